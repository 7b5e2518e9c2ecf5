"""Starting many runs with shared commits."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from time import perf_counter
from typing import Any

from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.step import step
from bt_decision.core.ticking import due_timer
from bt_decision.core.values import Fields
from bt_decision.engine.arguments import identifier, is_id
from bt_decision.engine.runner import Cause, Runner, frozen_result
from bt_decision.engine.starting import Started, as_pair, begin, start_one
from bt_decision.errors import Conflict, InvalidInput
from bt_decision.flow import Flow
from bt_decision.journal import Commit, Moved
from bt_decision.run import Run

# Larger batches save little in commits, and lose more by outgrowing the processor's cache.
LARGEST_BATCH = 250
# A crash leaves every effect of the batch unknown, so a batch holds only this much of their work.
EFFECT_SECONDS = 0.02
BATCH_SECONDS = 0.5
# A run with more actions in a row than this goes on alone, under the limit on loops.
_ROUNDS = 100


def start_each(
    runner: Runner, flow: Flow, cases: Iterable[Any], by: Fields, largest: int
) -> Iterator[Started]:
    """Batches begin small and grow while they are quick."""
    remaining, size = iter(cases), 1
    while chunk := list(islice(remaining, size)):
        if {*map(type, chunk)} != {tuple} or {*map(len, chunk)} != {2}:
            chunk = list(map(as_pair, chunk))
        began, batch = perf_counter(), _Batch(runner, flow, by)
        with _no_collection():
            started = batch.run(chunk)
        room = min(
            EFFECT_SECONDS / max(batch.effect_seconds, 1e-9),
            BATCH_SECONDS / max(perf_counter() - began, 1e-9),
        )
        size = max(1, min(int(size * min(room, 4)), largest))
        yield from started


@contextmanager
def _no_collection() -> Iterator[None]:
    """A batch's objects all live until it ends. Searching them for garbage costs a third more."""
    if not gc.isenabled():  # Then it is for whoever turned it off to turn it on.
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()


class _Batch:
    def __init__(self, runner: Runner, flow: Flow, by: Fields) -> None:
        self.runner, self.flow, self.by = runner, flow, by
        self.runs: dict[str, RunState] = {}
        self.queue: deque[tuple[str, OpenWait]] = deque()
        self.effect_seconds = 0.0

    def run(self, chunk: list[tuple[str, object]]) -> list[Started]:
        runner, runs, queue = self.runner, self.runs, self.queue
        self._start(chunk)
        try:
            for _ in range(_ROUNDS):
                if not queue:
                    break
                self._perform_round()
            while queue:
                run_id, wait = queue.popleft()
                runs[run_id] = runner.serve(runner.load(run_id), [wait])
        finally:
            for run_id, wait in queue:
                runner.give_back(run_id, [wait])
        return [
            Started(run_id, Run(runs.pop(run_id)))
            if type(run_id) is str and run_id in runs
            else self._alone(run_id, case)
            for run_id, case in chunk
        ]

    def _alone(self, run_id: str, case: object) -> Started:
        """A repeat, a bad case, or one whose batch lost a race."""
        if isinstance(case, InvalidInput):
            return Started(run_id, None, case)
        try:
            return start_one(self.runner, self.flow, identifier(run_id, "An id"), case, self.by)
        except (InvalidInput, Conflict) as error:
            return Started(run_id, None, error)

    def _commit(self, commit: Commit) -> bool:
        """False if another process has moved one of its runs."""
        try:
            if commit.steps:
                self.runner.commit(commit)
        except Moved:
            return False
        self.queue.extend(commit.announced)
        return True

    def _start(self, chunk: list[tuple[str, object]]) -> None:
        runner, flow, by, runs = self.runner, self.flow, self.by, self.runs
        usable = [run_id for run_id, _ in chunk if is_id(run_id)]
        fresh = set(usable) - runner.journal.existing(usable)
        commit = runner.new_commit(flow)
        for run_id, case in chunk:
            if type(run_id) is str and run_id in fresh:
                fresh.remove(run_id)
                try:
                    run, fields = begin(runner, flow, run_id, case, runner.now())
                except InvalidInput:
                    continue
                step(run, "start", {"input": fields, **by}, run.now, runner.proceed)
                commit.add(run, "start")
                runs[run_id] = run
        if not self._commit(commit):
            runs.clear()

    def _perform_round(self) -> None:
        """Perform the announced effects, then record their results together."""
        queue, runs, perform = self.queue, self.runs, self.runner.perform
        done: list[tuple[str, OpenWait, Cause]] = []
        began = perf_counter()
        # If they turn out slow, their results are recorded as they come.
        until = began + 5 * EFFECT_SECONDS
        try:
            while queue and (not done or perf_counter() < until):
                run_id, wait = queue.popleft()
                done.append((run_id, wait, perform(runs[run_id], wait)))
        finally:
            self.effect_seconds += perf_counter() - began
            held = self.runner.leases.held
            try:
                self._record(done)
            finally:
                held.discard((run_id, wait.number))
                held.difference_update([(key, effect.number) for key, effect, _ in done])

    def _record(self, done: list[tuple[str, OpenWait, Cause]]) -> None:
        runner, now = self.runner, self.runner.now()
        commit, alone = runner.new_commit(), []
        together: set[str] = set()
        for run_id, wait, outcome in done:
            run = self.runs[run_id]
            if run_id in together or due_timer(run, now) or wait not in run.waits.values():
                alone.append((run_id, wait, outcome))
                continue
            together.add(run_id)
            was_error, (cause, given) = run.status == "error", outcome
            step(run, cause, frozen_result(run, wait, given), now, runner.proceed)
            commit.add(run, cause, was_error)
        for run_id, wait, outcome in alone if self._commit(commit) else done:
            more: list[OpenWait] = []
            self.runs[run_id] = runner.report(run_id, wait, outcome, more)
            self.queue.extend((run_id, effect) for effect in more)
