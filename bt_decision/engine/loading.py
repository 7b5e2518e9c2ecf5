"""Restoring runs from their steps. Of a large run, only the steps that are new are read again."""

from collections.abc import Callable, Sequence
from threading import Lock

from msgspec import DecodeError

from bt_decision.core import record
from bt_decision.core.record import Step
from bt_decision.core.state import FINISHED, RunState
from bt_decision.engine.catalog import Catalog
from bt_decision.errors import StoreError
from bt_decision.flow import Flow
from bt_decision.journal import Journal

# A run is large once it takes this many steps, or this many bytes of them, to restore it.
_LARGE_STEPS, _LARGE_BYTES = 16, 16_384
_MOST_KEPT = 8


class Loader:
    def __init__(
        self, journal: Journal, catalog: Catalog, new_run: Callable[[Flow, str, int], RunState]
    ) -> None:
        self._journal, self._catalog, self._new_run = journal, catalog, new_run
        self._kept: dict[str, RunState] = {}
        self._lock = Lock()

    def load(self, run_id: str) -> RunState | None:
        run = self._caught_up(run_id) if self._kept else None
        if run is None:
            if not (steps := self._journal.recent_steps(run_id)):
                return None
            run = self.restore(steps)
            if len(steps) < _LARGE_STEPS and len(steps[0].payload or b"") < _LARGE_BYTES:
                return run
        if run.status in FINISHED:  # It may be erased, and should not linger here.
            return run
        copy = run.copy()
        with self._lock:
            self._kept[run_id] = run
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        return copy

    def restore(self, steps: Sequence[Step], run: RunState | None = None) -> RunState:
        """From steps that include a whole state, or that follow on from `run`."""
        last = steps[-1]
        try:
            flow = self._catalog.version(record.read_head(last.head).version)
            run = run or self._new_run(flow, last.run_id, 0)
            run.program = flow.program
            record.restore(run, steps)
        except DecodeError:
            raise StoreError(f'Run "{last.run_id}" cannot be read. Run `btd verify`.') from None
        return run

    def _caught_up(self, run_id: str) -> RunState | None:
        with self._lock:
            run = self._kept.pop(run_id, None)
        if run is None:
            return None
        steps = self._journal.steps(run_id, since=run.seq)
        # It may have been erased since, or the store restored from a backup.
        if not steps or steps[0].hash != run.hash or steps[0].payload is None:
            return None
        if len(steps) > 1:
            return self.restore(steps[1:], run)
        # The engine may have been given the flow's code since.
        run.program = self._catalog.version(run.program.version).program
        return run
