"""Erasing finished runs: their data goes, their hashes stay, and a step says who did it and why."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bt_decision.core.record import read_head, read_payload
from bt_decision.core.state import FINISHED, RunState
from bt_decision.core.step import step
from bt_decision.core.values import Fields
from bt_decision.errors import Conflict
from bt_decision.journal import Commit, Journal, Moved, erasure
from bt_decision.journal.journal import PAGE
from bt_decision.words import counted

Load = Callable[[str], RunState]


@dataclass(frozen=True)
class Erasure:
    """`erased` runs lost their data in this call, and `repeated` ones had lost it already.

    `shared` maps the id of each large value that stays to one of the other runs that hold it too.
    `beyond_reach` names the places that may still hold the data, and that `erase` cannot clean.
    """

    erased: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    shared: dict[str, str] = field(default_factory=dict)
    beyond_reach: tuple[str, ...] = ()

    def __str__(self) -> str:
        text = f"Erased {counted(len(self.erased), 'run')}."
        if self.repeated:
            text += f" Erased before: {counted(len(self.repeated), 'run')}."
        if self.shared:
            holder = next(iter(self.shared.values()))
            kept = counted(len(self.shared), "large value")
            text += f' Kept {kept} that other runs hold too, such as "{holder}".'
        if self.beyond_reach:
            text += f" The data may still be in {'; and in '.join(self.beyond_reach)}."
        return text


def erase(journal: Journal, load: Load, run_ids: Sequence[str], given: Fields, now: int) -> Erasure:
    """If one run cannot be erased, none is. Many go in batches, so that deciding can go on."""
    for run_id in run_ids:
        _require_over(load(run_id))
    report, released = Erasure(beyond_reach=erasure.beyond_reach(journal)), set()
    for start in range(0, len(run_ids), PAGE):
        batch = run_ids[start : start + PAGE]
        while True:
            commit, emptied = Commit(), []
            for run_id in batch:
                emptied += _prepare(journal, load(run_id), given, now, commit)
            try:
                released |= erasure.commit(journal, commit.steps, emptied)
                break
            except Moved:
                continue
        done = {taken.run_id for taken in commit.steps}
        for run_id in batch:
            (report.erased if run_id in done else report.repeated).append(run_id)
    for name in sorted(released):
        query = "SELECT run_id FROM citations WHERE snapshot = ? LIMIT 1"
        report.shared.update((name, row[0]) for row in journal.read(query, (name,)))
    return report


def _require_over(run: RunState) -> None:
    if run.status not in FINISHED:
        state = "in error" if run.status == "error" else run.status
        raise Conflict(f'Run "{run.id}" is {state}. Finish or cancel it first. Nothing was erased.')
    for wait in run.waits.values():
        advice = "Settle it" if wait.kind == "effect" else "Let a worker or a sweep finish it"
        raise Conflict(
            f'Run "{run.id}" has ended, but its wait "{run.wait_id(wait)}" ({wait.kind}) still '
            f"needs its data. {advice} first. Nothing was erased."
        )


def _prepare(
    journal: Journal, run: RunState, given: Fields, now: int, commit: Commit
) -> list[erasure.Emptied]:
    """Add the run's erasure step to the commit. Returns the steps whose data it takes away."""
    emptied = []
    claims: dict[str, str | None] = {}
    for stored in journal.steps(run.id, run.seq + 1):
        if stored.payload is None:
            continue
        claims |= read_payload(stored.payload).state.claims
        if read_head(stored.head).cause != "erasure":
            emptied.append(erasure.emptied(stored))
    if emptied:
        # A whole state, and an empty one, so that loading the run needs nothing that is erased.
        run.board.clear()
        run.memory.clear()
        run.whole = run.erased = True
        step(run, "erasure", given, now)
        # Its effects have happened, so its claims stand. This step is now their only record.
        run.claims = {claim: holder for claim, holder in claims.items() if holder}
        commit.add(run, "erasure")
    return emptied
