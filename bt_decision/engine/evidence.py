"""The calls that check the record, vouch for it, and erase from it."""

from collections.abc import Iterable
from functools import cached_property, partial

from bt_decision.analysis.evidence.contents import Contents
from bt_decision.analysis.evidence.erase import Erasure, erase
from bt_decision.analysis.evidence.merkle import Anchor
from bt_decision.analysis.evidence.receipt import Receipt, issue
from bt_decision.analysis.evidence.replay import Replay, replay
from bt_decision.analysis.evidence.report import Verification
from bt_decision.analysis.evidence.tree import StepTree
from bt_decision.analysis.evidence.verify import verify
from bt_decision.core.record import Step
from bt_decision.engine.arguments import identifier, signature
from bt_decision.engine.store import Store
from bt_decision.errors import StoreError, UnknownRun
from bt_decision.journal import erasure


class Evidence(Store):
    def anchor(self) -> str:
        """A short string that stands for every step so far. Keep it outside the store."""
        return str(self._step_tree.anchor(self._journal.last_position()))

    def verify(self, anchor: str | None = None, *, replay: bool = False) -> Verification:
        """Check the journal and the ledger against their hashes, while deciding goes on.

        Only an `anchor` can show that nothing is missing. With `replay`, every run is replayed too.
        """
        parsed = None if anchor is None else Anchor.parse(anchor)
        return verify(self._journal, self._ledger.verify, parsed, replaying=replay)

    def replay(self, run_id: str) -> Replay:
        """Take a run's steps again on the recorded results and times. No user code is called."""
        contents = Contents(self._journal)
        return replay(self._steps_of(run_id), contents.program, contents.snapshot)

    def receipt(self, run_id: str, anchor: str | None = None) -> Receipt:
        """One run's record, for someone who has no store. With `anchor`, as it stood then."""
        parsed = None if anchor is None else Anchor.parse(anchor)
        return issue(self._journal, self._step_tree, self._steps_of(run_id), parsed)

    def erase(self, run_id: str | Iterable[str], by: str, reason: str | None = None) -> Erasure:
        """Remove the data of one finished run, or of many, from every file of the store.

        `by` and `reason` stay on record. If another program keeps a file from being cleaned, a
        StoreError says so, and repeating the call finishes the job.
        """
        given = signature(identifier(by, "by"), reason)
        is_many = isinstance(run_id, Iterable) and not isinstance(run_id, str | bytes)
        ids = dict.fromkeys(
            identifier(one, "A run's id") for one in (run_id if is_many else [run_id])
        )
        report = erase(self._journal, self._runner.load, list(ids), given, self._runner.now())
        obstacles = []
        for clean in (partial(erasure.scrub, self._journal), self._ledger.purge):
            try:
                clean()
            except StoreError as error:
                obstacles.append(error)
        if obstacles:
            raise type(obstacles[0])(
                f"The erasure is recorded, but the data is still on disk. "
                f"{' '.join(map(str, obstacles))} Repeat the erasure to finish it."
            )
        return report

    @cached_property
    def _step_tree(self) -> StepTree:
        return StepTree(self._journal)

    def _steps_of(self, run_id: str) -> list[Step]:
        steps = self._journal.steps(identifier(run_id, "A run's id"))
        if not steps:
            raise UnknownRun(f'No run has the id "{run_id}".')
        return steps
