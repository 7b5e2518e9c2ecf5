"""One run's stored steps, read in order: whether they hold, and the rows that they call for."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, Self

from msgspec import Struct, field, json

from bt_decision.analysis.evidence.chain import BrokenLink, checked_head
from bt_decision.analysis.evidence.report import Finding
from bt_decision.core import record
from bt_decision.core.program import Program
from bt_decision.core.record import Head, Step
from bt_decision.core.state import RunState, cited_snapshots
from bt_decision.journal.index import all_rows
from bt_decision.journal.journal import Row


class Rows(NamedTuple):
    """A run's rows in the tables that follow from its steps."""

    waits: set[Row]
    leases: set[Row]
    citations: set[Row]


class _Wait(Struct, gc=False):
    pass


class _StateOutline(Struct, gc=False):
    waits: dict[str, _Wait | None] = field(default_factory=dict)
    claims: dict[str, str | None] = field(default_factory=dict)


class _Outline(Struct, gc=False):
    """Enough of a payload to tell whether the run may still wait, at a fraction of the cost."""

    state: _StateOutline


_read_outline = json.Decoder(_Outline).decode


class Audit:
    """It keeps only the steps since the last whole state, so a long run takes no more memory."""

    # Most runs never change these.
    finding: Finding | None = None
    head: Head
    erased = False
    payload_bytes = 0
    _seq = 0
    _hash = b""
    _position = 0
    # The first step since the last erasure that has lost its data, and the first that has not.
    _emptied: tuple[int, int] | None = None
    _filled: tuple[int, int] | None = None

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.snapshots: set[str] = set()
        self.claims: dict[str, str | None] = {}
        self._recent: list[Step] = []
        self._waits: dict[str, _Wait | None] = {}

    @classmethod
    def of(cls, run_id: str, steps: Iterable[Step]) -> Self:
        """All of a run's steps, whatever their positions."""
        audit = cls(run_id)
        for position, step in enumerate(steps, 1):
            audit.add(position, step)
        if finding := audit.close():
            audit.finding = replace(finding, position=None)
        return audit

    def add(self, position: int, step: Step) -> bool:
        """False if this step, or one before it, does not hold."""
        if self.finding:
            return False
        seq, payload = self._seq, step.payload
        try:
            self.head = head = checked_head(step, seq, self._hash)
        except BrokenLink as broken:
            return self._fail(str(broken), seq, position)
        if position <= self._position:
            return self._fail("its position is out of order", seq, position)
        self._seq, self._hash, self._position = seq + 1, step.hash, position
        self._recent.append(step)

        if head.cause == "erasure":
            if payload is None:
                return self._fail("its account of the erasure is gone", seq, position)
            if self._filled:
                return self._fail(f"it holds data that step {seq} erased", *self._filled)
            self.erased, self._emptied = True, None
        elif payload is None:
            self._emptied = self._emptied or (seq, position)
            return True
        elif self._filled is None:
            self._filled = seq, position
        self.payload_bytes += len(payload)
        try:
            outline, is_whole = _read_outline(payload).state, seq and record.is_whole(step)
        except ValueError:
            return self._fail("its payload is not one that a step has", seq, position)
        if is_whole:
            self._recent = [step]
        if outline.waits:
            self._waits |= outline.waits
        if outline.claims:
            self.claims |= outline.claims
        if b'"$snapshot"' in payload:
            self.snapshots.update(cited_snapshots(payload))
        return True

    def close(self) -> Finding | None:
        """Every step has been added. Returns the first thing wrong with them."""
        if self._emptied and not self.finding:
            self._fail("its data is gone, and no erasure is recorded", *self._emptied)
        return self.finding

    def rows(self, program_of: Callable[[str], Program]) -> Rows | None:
        """None if there should be none at all."""
        waits: set[Row] = set()
        leases: set[Row] = set()
        if any(self._waits.values()) or self.head.status == "error":
            run = RunState(self.run_id, program_of(self.head.version), None, 0)  # type: ignore[arg-type]
            record.restore(run, self._recent)
            waits.update(all_rows(run))
            leases.update((run.id, wait.number) for wait in run.waits.values() if wait.leased)
        if not (waits or leases or self.snapshots):
            return None
        return Rows(waits, leases, {(self.run_id, snapshot) for snapshot in self.snapshots})

    def _fail(self, problem: str, seq: int, position: int) -> bool:
        self.finding = Finding("step", problem, self.run_id, seq, position)
        return False
