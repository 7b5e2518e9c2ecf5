"""What a verification found, and what it could not check."""

from dataclasses import dataclass

from bt_decision.words import counted

LISTED = 100


@dataclass(frozen=True)
class Finding:
    """One thing that is not as it was recorded.

    `kind` is step, position, spec, snapshot, state (a table that follows from the steps), anchor,
    replay, ledger or receipt. `step` counts within the run from 0, and `position` within the store
    from 1.
    """

    kind: str
    problem: str
    run_id: str | None = None
    step: int | None = None
    position: int | None = None

    def __str__(self) -> str:
        if self.run_id is None:
            return f"{self.problem[:1].upper()}{self.problem[1:]}."
        step = "" if self.step is None else f", step {self.step}"
        return f'Run "{self.run_id}"{step}: {self.problem}.'


@dataclass(frozen=True)
class Verification:
    """`findings` holds the first hundred, damaged steps first and in the order of their commits.

    `anchor` is the one that was checked against. `notes` say how far the result goes.
    """

    ok: bool
    runs: int
    steps: int
    erased: int
    anchor: str | None
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]

    @property
    def first(self) -> Finding | None:
        return self.findings[0] if self.findings else None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        size = f"{counted(self.steps, 'step')} of {counted(self.runs, 'run')}"
        size += f" ({self.erased:,} erased)" if self.erased else ""
        if self.ok:
            return [f"Verified: {size}.", *self.notes]
        others = [f"  {finding}" for finding in self.findings[1:10]]
        if more := len(self.findings[10:]):
            at_least = "at least " if len(self.findings) == LISTED else ""
            others.append(f"  And {at_least}{more} more.")
        return [f"Not verified. {self.first}", *others, f"Read {size}.", *self.notes]
