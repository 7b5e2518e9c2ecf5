"""Load, step, commit, and perform what was announced. No user function runs under a lock."""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from bt_decision.calling import LiveWorld, describe, invoke
from bt_decision.core import limits
from bt_decision.core.calls import Call
from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.step import step
from bt_decision.core.ticking import due_timer
from bt_decision.core.times import to_micros
from bt_decision.core.values import Fields, is_simple
from bt_decision.engine.arguments import is_printable, refuse_object, run_of
from bt_decision.engine.catalog import Catalog
from bt_decision.engine.leases import Leases
from bt_decision.engine.loading import Loader
from bt_decision.engine.routes import Routes
from bt_decision.errors import BTError, InvalidInput, StoreError, UnknownRun, UnknownWait
from bt_decision.flow import Flow
from bt_decision.journal import Commit, Journal, Moved
from bt_decision.journal.commit import WaitKey

Cause = tuple[str, Fields]
TIME: Cause = "time", {"cause": "time"}
# Given the run as it now stands, what to apply to it; None if there is nothing to do.
Prepare = Callable[[RunState], Cause | None]


class Runner:
    def __init__(
        self,
        journal: Journal,
        clock: Callable[[], datetime] | None,
        lease: int,
        committed: Callable[[int], None],
    ) -> None:
        self.journal, self.catalog = journal, Catalog(journal)
        self.now: Callable[[], int] = (lambda: to_micros(clock())) if clock else _system_time
        self.leases = Leases(journal, self.now, lease)
        self.world = LiveWorld(journal.claimant)
        self.loader = Loader(journal, self.catalog, self.new_run)
        self.proceed = Routes().proceed
        self._committed, self._read_snapshot = committed, journal.snapshot
        self._holds_simulation = journal.holds_simulation()
        self._pid = os.getpid()

    def new_run(self, flow: Flow, run_id: str, now: int) -> RunState:
        run = RunState(run_id, flow.program, self.world, now)
        run.read_snapshot = self._read_snapshot
        return run

    def load(self, run_id: str) -> RunState:
        if type(run_id) is not str and isinstance(run_id, int | UUID):  # As `start` takes it.
            run_id = str(run_id)
        is_id = isinstance(run_id, str) and is_printable(run_id)
        run = self.loader.load(run_id) if is_id else None
        if run is None:
            refuse_object(run_id)
            shown = run_id if is_id else ascii(run_id)
            raise UnknownRun(f'No run has the id "{shown:.300}".{self._hint(shown)}')
        return run

    def _hint(self, unknown_id: str) -> str:
        with suppress(UnknownWait):
            if self.journal.existing([run_id := run_of(unknown_id)]):
                return f' That is the id of a wait, in the run "{run_id}".'
        return ""

    def new_commit(self, flow: Flow | None = None) -> Commit:
        commit = Commit()
        if flow is not None and flow.version not in self.catalog.saved:
            commit.flows.append((flow.version, flow.name, flow.stored))
        return commit

    def commit(self, commit: Commit) -> None:
        if self._holds_simulation:
            raise StoreError(
                "This store holds a simulation. It can be read, but its runs are not real."
            )
        # Its threads, such as the one that renews leases, have stayed with the parent.
        if os.getpid() != self._pid and self.journal.folder is not None:
            raise StoreError(
                "This engine was opened before its process was forked, and can only read. "
                "Open an Engine in each process."
            )
        if commit.leased:
            commit.lease_until = self.now() + self.leases.length
        self.journal.commit(commit)
        if commit.announced:
            self.leases.hold(*[(run_id, wait.number) for run_id, wait in commit.announced])
        for version, _, _ in commit.flows:
            self.catalog.saved.add(version)
        self._committed(len(commit.steps))

    def take(
        self, run: RunState, cause: str, given: Fields, now: int, flow: Flow | None = None
    ) -> list[OpenWait]:
        """Take one step and commit it. Returns its effects, which this process must now perform."""
        was_error = run.status == "error"
        if not step(run, cause, given, now, self.proceed):
            return []
        commit = self.new_commit(flow)
        commit.add(run, cause, was_error)
        self.commit(commit)
        if run.awake:
            self.loader.note_step(run)
        return [wait for _, wait in commit.announced] if commit.announced else []

    def apply(self, run_id: str, prepare: Prepare, run: RunState | None = None) -> RunState:
        """Apply a cause to a run, and go on until the run waits or ends."""
        announced: list[OpenWait] = []
        try:
            run = self.apply_once(run_id, prepare, announced, run)
        except BTError:
            # The cause was refused, but timers that were due have fired, and may have effects.
            if announced:
                self.serve(self.load(run_id), announced)
            raise
        return self.serve(run, announced) if announced else run

    def apply_once(
        self, run_id: str, prepare: Prepare, announced: list[OpenWait], run: RunState | None = None
    ) -> RunState:
        now = self.now()
        while True:
            run, has_ticked = run or self.load(run_id), False
            try:
                if run.waits and due_timer(run, now):
                    announced += self.take(run, *TIME, now)
                    has_ticked = True
                cause = prepare(run)
                if cause and not (has_ticked and cause is TIME):
                    announced += self.take(run, *cause, now)
            except Moved:
                run = None
            else:
                return run

    def serve(self, run: RunState, announced: list[OpenWait]) -> RunState:
        """Perform effects and record their results, until none is left."""
        queue, run_id = deque(announced), run.id
        turns: dict[str, int] = {}
        while queue:
            wait = queue.popleft()
            more: list[OpenWait] = []
            try:
                turns[wait.slot] = turns.get(wait.slot, 0) + 1
                if turns[wait.slot] > limits.STEPS_PER_CALL:
                    return self._stop_runaway(run_id, [wait, *queue])
                outcome = self.perform(run, wait)
                run = self.report(run_id, wait, outcome, more, run)
            except BaseException:
                self.give_back(run_id, [*queue, *more])
                raise
            finally:
                self.leases.held.discard((run_id, wait.number))
            queue.extend(more)
        return run

    def perform(self, run: RunState, wait: OpenWait, **supplied: Any) -> Cause:
        """Call the function of an action, a notice or a task. Returns its result or its failure."""
        detail = wait.detail
        call: Call = run.program.at(wait.slot).calls[detail.get("role", "worker")]
        function = call.function
        assert function is not None
        arguments = function.arguments(run, detail["args"])
        if call.supplied:
            supplied["idempotency_key"] = detail["key"]
            wanted = function.spec.parameters
            extra = {n: supplied[n] for n in call.supplied if n in supplied and n in wanted}
            arguments = arguments | extra
        given = {"wait": run.wait_id(wait), "code": function.digest}
        try:
            value = invoke(function.fn, arguments)
        except Exception as error:
            return "failure", given | {"error": describe(error, run, call)}
        if call.node.key is None or "about" in detail:
            return "result", given
        given["value"] = value
        return "result", given

    def report(
        self,
        run_id: str,
        wait: OpenWait,
        outcome: Cause,
        announced: list[OpenWait],
        run: RunState | None = None,
    ) -> RunState:
        """Record what a function did, whatever has become of the run since."""

        def prepare(run: RunState) -> Cause | None:
            if run.erased:  # Nothing personal may be added to it again.
                return None
            cause, given = outcome[0], frozen_result(run, wait, outcome[1])
            if run.find_wait(given["wait"]):
                return cause, given
            late = {"attempt": cause, "why": "the wait was over when the function returned"}
            return "refusal", given | late

        return self.apply_once(run_id, prepare, announced, run)

    def nudge(self, key: WaitKey | None, run: RunState) -> Cause | None:
        """Recover the wait whose lease has lapsed or, without one, just tick."""
        if key is None:
            return TIME
        wait_id = f"{run.id}:{key[1]}"
        found, until = run.find_wait(wait_id), self.journal.lease(key)
        if not found or not found[1].leased or key in self.leases.held:
            return None
        if until is None or until > self.now():
            return None
        return "abandoned", {"wait": wait_id, "error": "its process stopped renewing the lease"}

    def give_back(self, run_id: str, waits: list[OpenWait]) -> None:
        """Say that announced effects were never begun, so that they need not count as unknown."""
        for wait in waits:
            self.leases.held.discard((run_id, wait.number))
            with suppress(StoreError, Moved):  # Then the lease lapses, which is safe too.
                run = self.load(run_id)
                found = run.find_wait(run.wait_id(wait))
                if found and found[1].kind == "action":
                    self.take(run, "release", {"wait": run.wait_id(wait)}, self.now())

    def _stop_runaway(self, run_id: str, waits: list[OpenWait]) -> RunState:
        self.give_back(run_id, waits)
        error = f"it ran {limits.STEPS_PER_CALL:,} times in one call. Does a loop lack an end?"
        return self.apply(run_id, lambda _: ("stop", {"slot": waits[0].slot, "error": error}))


def frozen_result(run: RunState, wait: OpenWait, given: Fields) -> Fields:
    """A result that cannot be saved is left out, with a note: the effect has happened anyway."""
    if is_simple(given.get("value")):
        return given
    try:
        return given | {"value": run.freeze(given["value"], run.program.at(wait.slot).key or "")}
    except InvalidInput as error:
        return {name: v for name, v in given.items() if name != "value"} | {"unsaved": str(error)}


def _system_time() -> int:
    return time.time_ns() // 1000
