"""The calls that check the record, vouch for it, and erase from it."""

from bt_decision.analysis.evidence.contents import Contents
from bt_decision.analysis.evidence.replay import Replay, replay
from bt_decision.core.record import Step
from bt_decision.engine.arguments import identifier
from bt_decision.engine.store import Store
from bt_decision.errors import UnknownRun


class Evidence(Store):
    def replay(self, run_id: str) -> Replay:
        """Take a run's steps again on the recorded results and times. No user code is called."""
        contents = Contents(self._journal)
        return replay(self._steps_of(run_id), contents.program, contents.snapshot)

    def _steps_of(self, run_id: str) -> list[Step]:
        steps = self._journal.steps(identifier(run_id, "A run's id"))
        if not steps:
            raise UnknownRun(f'No run has the id "{run_id}".')
        return steps
