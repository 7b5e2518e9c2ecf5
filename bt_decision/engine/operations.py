"""The calls that keep a store moving: sweeps, retries, cancellations, and settling the unknown."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.values import Fields
from bt_decision.engine.addressing import address
from bt_decision.engine.arguments import count, identifier, signature
from bt_decision.engine.runner import Cause, Runner
from bt_decision.engine.store import Store
from bt_decision.errors import InvalidInput, StoreBusy
from bt_decision.journal.commit import WaitKey
from bt_decision.run import Run


class Operations(Store):
    def cancel(self, run_id: str, by: str | None = None, reason: str | None = None) -> Run:
        """End a run now. Its waits close in the same commit, and its pending tasks are told."""
        given = signature(by, reason)

        def prepare(run: RunState) -> Cause | None:
            return None if run.status == "cancelled" else ("cancel", given)

        return Run.keeping(self._runner.apply(run_id, prepare))

    def retry(self, run_id: str, by: str | None = None, reason: str | None = None) -> Run:
        """Go on from the node whose fault stopped the run."""
        given = signature(by, reason)
        return Run.keeping(self._runner.apply(run_id, lambda _: ("retry", given)))

    def settle(
        self,
        wait_id: str,
        *,
        happened: bool,
        by: str,
        reason: str | None = None,
        result: Any = None,
    ) -> Run:
        """Say whether an action took effect before its process died. If not, it is tried again."""
        if type(happened) is not bool:
            raise InvalidInput(f"happened must be True or False, not {happened!r:.60}.")
        given = {"happened": happened, **signature(identifier(by, "by"), reason)}

        def frozen(run: RunState, wait: OpenWait | None) -> Fields:
            return {"value": run.freeze(result, "result")} if happened else {}

        return Run.keeping(address(self._runner, wait_id, "settle", ("effect",), given, frozen))

    def errors(self, limit: int | None = None) -> list[Run]:
        """The runs in error, oldest first."""
        rows = islice(self._journal.waits("kind:error"), count(limit))
        return [self.get(row.run_id) for row in rows]

    def sweep(self, *, stop: Callable[[], bool] = lambda: False) -> list[str]:
        """Fire what is due, recover what was abandoned, and run what waits for this process's code.

        Returns the ids of the runs that moved. It returns early once `stop()` is true.
        """
        runner = self._runner
        moved: dict[str, None] = {}
        failure: Exception | None = None
        for run_id, key in _work(runner):
            if stop():
                break
            try:
                run = runner.load(run_id)
                seq = run.seq
                if runner.apply(run_id, partial(runner.nudge, key), run).seq != seq:
                    moved[run_id] = None
            except StoreBusy:
                raise
            except Exception as error:  # One damaged run must not hold up all the others.
                failure = failure or error
        if failure is not None:
            raise failure
        return list(moved)


def _work(runner: Runner) -> Iterator[tuple[str, WaitKey | None]]:
    journal, now = runner.journal, runner.now()
    yield from ((key[0], key) for key in journal.lapsed_leases(now))
    ticked: set[str] = set()  # One tick deals with all the waits of a run.
    for run_id, _ in chain(journal.reserving(journal.due_waits(now)), servable(runner, "code:")):
        if run_id not in ticked:
            ticked.add(run_id)
            yield run_id, None


def servable(runner: Runner, prefix: str) -> Iterator[WaitKey]:
    """The code waits or tasks for which this process has the function."""
    for audience, version in runner.journal.audiences(prefix):
        _, _, number, role = audience.split(":")
        if runner.catalog.version(version).program.nodes[int(number)].calls[role].function:
            yield from offered(runner, audience)


def offered(runner: Runner, audience: str) -> Iterator[WaitKey]:
    rows = runner.journal.waits(audience, page=16)
    return runner.journal.reserving((row.run_id, row.number) for row in rows)
