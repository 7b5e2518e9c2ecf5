"""Restoring runs from their steps. Of a large run, only the steps that are new are read again."""

import os
from collections.abc import Callable, Sequence
from threading import RLock

from msgspec import DecodeError

from bt_decision.core import record
from bt_decision.core.indexes import Awake
from bt_decision.core.record import Step
from bt_decision.core.state import FINISHED, RunState
from bt_decision.engine.catalog import Catalog
from bt_decision.errors import StoreError
from bt_decision.flow import Flow
from bt_decision.journal import Journal

# A run is large once it takes this many steps, or this many bytes of them, to restore it.
_LARGE_STEPS, _LARGE_BYTES = 16, 16_384
_MOST_KEPT, _MOST_SNAPSHOT_BYTES = 8, 32 << 20


class _Kept:
    def __init__(self) -> None:
        # Taken out while it is changed, so that an error leaves none half restored.
        self.run: RunState | None = None
        self.turn = RLock()
        self.pid = os.getpid()  # After a fork, its turn may be held by a thread that is gone.
        # A later step's hash, and what was known of the run's items once that was taken.
        self.awake_after: tuple[bytes, dict[str, Awake]] = b"", {}


class Loader:
    def __init__(
        self, journal: Journal, catalog: Catalog, new_run: Callable[[Flow, str, int], RunState]
    ) -> None:
        self._journal, self._catalog, self._new_run = journal, catalog, new_run
        self._kept: dict[str, _Kept] = {}

    def load(self, run_id: str) -> RunState | None:
        if (kept := self._kept.get(run_id)) and kept.pid == os.getpid():
            with kept.turn:
                if run := self._caught_up(kept):
                    return self._keep(kept, run)
        if not (steps := self._journal.recent_steps(run_id)):
            return None
        run = self.restore(steps)
        is_large = len(steps) >= _LARGE_STEPS or len(steps[0].payload or b"") >= _LARGE_BYTES
        return self._keep(_Kept(), run) if is_large else run

    def note_step(self, run: RunState) -> None:
        """A step's record does not say which items it found at rest, so that is handed on."""
        if kept := self._kept.get(run.id):
            kept.awake_after = run.hash, run.copy_awake()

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

    def _caught_up(self, kept: _Kept) -> RunState | None:
        run, kept.run = kept.run, None
        if run is None:
            return None
        steps = self._journal.steps(run.id, since=run.seq)
        # It may have been erased since, or the store restored from a backup.
        if not steps or steps[0].hash != run.hash or steps[0].payload is None:
            return None
        # The engine may have been given the flow's code since.
        run.program = self._catalog.version(run.program.version).program
        after, awake = kept.awake_after
        for step in steps[1:]:
            self.restore([step], run)
            if step.hash == after:
                run.awake = awake
            if run.last_whole == step.seq:  # Now and then, let go of those no longer cited.
                run.contents = None
            elif run.contents is not None:
                run.contents |= record.snapshots_of(run, step.payload or b"")
        return run

    def _keep(self, kept: _Kept, run: RunState) -> RunState:
        """Returns a state that the caller may change."""
        if run.status in FINISHED:  # It may be erased, and should not linger here.
            return run
        if run.contents is None:
            run.contents, run.snapshots = record.snapshots_of(run), {}
        if sum(map(len, [*run.contents.values()])) > _MOST_SNAPSHOT_BYTES:
            return run
        kept.run = run.copy()  # The copy has no gaps where entries were, so it copies faster.
        # Replaced whole, so that threads need no lock. At worst, one run is read again.
        others = [item for item in self._kept.items() if item[0] != run.id]
        self._kept = dict([*others, (run.id, kept)][-_MOST_KEPT:])
        return run
