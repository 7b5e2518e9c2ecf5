"""What one transaction writes: steps of any number of runs, and all that follows from them."""

from os import urandom

from bt_decision.core import record
from bt_decision.core.record import Step
from bt_decision.core.state import OpenWait, RunState, cited_snapshots
from bt_decision.journal.index import WaitRow, error_row, rows_of

WaitKey = tuple[str, int]


class Commit:
    def __init__(self) -> None:
        self.lease_until = 0
        self.steps: list[Step] = []
        self.flows: list[tuple[str, str, bytes]] = []
        self.closed: list[WaitKey] = []
        self.opened: dict[WaitKey, list[WaitRow]] = {}
        self.released: list[WaitKey] = []
        self.leased: list[WaitKey] = []
        self.snapshots: dict[str, bytes] = {}
        self.citations: list[tuple[str, str]] = []
        self.claims: list[tuple[str, str]] = []
        self.unclaimed: list[tuple[str]] = []

    def add(self, run: RunState, cause: str, was_error: bool = False) -> list[OpenWait]:
        """Seal the step that the run has just taken. Returns the effects that it announces."""
        before, waits, run_id = run.waits_before, run.waits, run.id
        # A migration changes the version in every row, and may have renumbered the slots.
        moved = cause == "arrive"
        announced = []
        for key, wait in before.items():
            current = waits.get(key)
            if current is not wait or moved:
                if wait.kind != "action":
                    self._close((run_id, wait.number))
                if wait.leased and not _still_leased(wait, current):
                    self.released.append((run_id, wait.number))
        for key, wait in waits.items():
            earlier = before.get(key)
            if earlier is not wait or moved:
                if wait.leased and not _still_leased(wait, earlier):
                    self.leased.append((run_id, wait.number))
                if wait.kind == "action":
                    announced.append(wait)
                else:
                    self.opened[run_id, wait.number] = rows_of(run, wait)
        if was_error:
            self._close((run_id, 0))
        if run.status == "error":
            self.opened[run_id, 0] = [error_row(run)]
        for claim, holder in run.claims.items() if run.claims else ():
            if holder is None:
                self.unclaimed.append((claim,))
            else:
                self.claims.append((claim, holder))
        snapshots = run.new_snapshots
        step = record.seal(run, cause, urandom(record.SALT_BYTES))
        self.steps.append(step)
        if snapshots:  # One that was frozen and then dropped is cited by nothing, and is not kept.
            for snapshot in cited_snapshots(step.payload or b"") & snapshots.keys():
                self.snapshots[snapshot] = snapshots[snapshot]
                self.citations.append((snapshot, run_id))
        if len(announced) > 1:
            announced.sort(key=lambda wait: (wait.detail["role"] != "on_cancel", wait.number))
        return announced

    def _close(self, key: WaitKey) -> None:
        self.opened.pop(key, None)
        self.closed.append(key)


def _still_leased(wait: OpenWait, other: OpenWait | None) -> bool:
    return other is not None and other.leased and other.number == wait.number
