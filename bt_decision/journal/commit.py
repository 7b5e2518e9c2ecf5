"""What one transaction writes: steps of any number of runs, and all that follows from them."""

import os
from struct import Struct

from bt_decision.core import record
from bt_decision.core.effects import urgency
from bt_decision.core.record import SALT_BYTES, Step
from bt_decision.core.state import OpenWait, RunState, cited_snapshots
from bt_decision.journal.index import WaitRow, error_row, rows_of

WaitKey = tuple[str, int]
_SALTS = Struct(f"{SALT_BYTES}s" * 64)
_salts: list[bytes] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_salts.clear)


def _salt() -> bytes:
    """One system call serves many steps."""
    while True:
        try:
            return _salts.pop()
        except IndexError:
            _salts.extend(_SALTS.unpack(os.urandom(_SALTS.size)))


class Commit:
    def __init__(self) -> None:
        self.lease_until = 0
        self.steps: list[Step] = []
        # The effects that whoever commits this must then perform, in order.
        self.announced: list[tuple[str, OpenWait]] = []
        self.flows: list[tuple[str, str, bytes]] = []
        self.closed: list[WaitKey] = []
        self.opened: dict[WaitKey, list[WaitRow]] = {}
        self.released: list[WaitKey] = []
        self.leased: list[WaitKey] = []
        self.snapshots: dict[str, bytes] = {}
        self.citations: list[tuple[str, str]] = []
        self.claims: list[tuple[str, str]] = []
        self.unclaimed: list[tuple[str]] = []

    def add(self, run: RunState, cause: str, was_error: bool = False) -> None:
        """Seal the step that the run has just taken."""
        run_id = run.id
        if run.waits_before:
            # A migration changes the version in every row, and may have renumbered the slots.
            self._index_waits(run, cause == "arrive")
        if was_error:
            self._close((run_id, 0))
        if run.status == "error":
            self.opened[run_id, 0] = [error_row(run)]
        if run.claims:
            self.claims += [(claim, holder) for claim, holder in run.claims.items() if holder]
            self.unclaimed += [(claim,) for claim, holder in run.claims.items() if not holder]
        snapshots = run.new_snapshots
        step = record.seal(run, cause, _salt())
        self.steps.append(step)
        if snapshots:  # One that was frozen and then dropped is cited by nothing, and is not kept.
            for snapshot in cited_snapshots(step.payload or b"") & snapshots.keys():
                self.snapshots[snapshot] = snapshots[snapshot]
                self.citations.append((snapshot, run_id))
                if run.contents is not None:
                    run.contents[snapshot] = snapshots[snapshot]

    def _index_waits(self, run: RunState, moved: bool) -> None:
        run_id, count = run.id, len(self.announced)
        for key, earlier in run.waits_before.items():
            wait = run.waits.get(key)
            if wait is earlier and not moved:
                continue
            if earlier:
                if earlier.kind != "action":
                    self._close((run_id, earlier.number))
                if earlier.leased and not (wait and _same_lease(earlier, wait)):
                    self.released.append((run_id, earlier.number))
            if wait:
                if wait.leased and not (earlier and _same_lease(wait, earlier)):
                    self.leased.append((run_id, wait.number))
                if wait.kind == "action":
                    self.announced.append((run_id, wait))
                else:
                    self.opened[run_id, wait.number] = rows_of(run, wait)
        if len(self.announced) > count + 1:
            self.announced[count:] = sorted(self.announced[count:], key=lambda e: urgency(e[1]))

    def _close(self, key: WaitKey) -> None:
        self.opened.pop(key, None)
        self.closed.append(key)


def _same_lease(wait: OpenWait, other: OpenWait) -> bool:
    return other.leased and other.number == wait.number
