"""Starting many runs with shared commits.

A batch is worked in two halves that take turns: while one half's commit is being written and
synced, the other is ticked. No action of a half runs before that half's commit has returned.
"""

import gc
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from time import perf_counter

from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.step import step
from bt_decision.core.ticking import due_timer
from bt_decision.core.values import Fields
from bt_decision.engine.arguments import identifier, is_id
from bt_decision.engine.runner import Cause, Runner, frozen_result
from bt_decision.engine.starting import Started, begin, start_one
from bt_decision.errors import Conflict, InvalidInput
from bt_decision.flow import Flow
from bt_decision.journal import Commit, Moved
from bt_decision.run import Run

# Larger batches save little in commits, and lose more by outgrowing the processor's cache.
LARGEST_BATCH = 400
# A crash leaves every effect of the batch unknown, so a batch holds only this much of their work.
EFFECT_SECONDS = 0.02
BATCH_SECONDS = 0.5
_SMALLEST_HALF = 32
# A run with more actions in a row than this goes on alone, under the limit on loops.
_ROUNDS = 100

Cases = list[tuple[str, object]]
Done = list[tuple[str, OpenWait, Cause]]


def start_each(
    runner: Runner, flow: Flow, cases: Iterable[tuple[str, object]], by: Fields, largest: int
) -> Iterator[Started]:
    """Batches begin small and grow while they are quick."""
    remaining, size = iter(cases), 1
    with ThreadPoolExecutor(1, "bt_decision-commit") as writer:
        while chunk := list(islice(remaining, size)):
            began, batch = perf_counter(), _Batch(runner, flow, by, writer)
            with _no_collection():
                started, effect_seconds = batch.run(chunk), batch.effect_seconds
                del batch
            room = min(
                EFFECT_SECONDS / max(effect_seconds, 1e-9),
                BATCH_SECONDS / max(perf_counter() - began, 1e-9),
            )
            size = max(1, min(int(size * min(room, 4)), largest))
            yield from started


@contextmanager
def _no_collection() -> Iterator[None]:
    """A batch's objects all live until it ends. Searching them for garbage costs a third more."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Batch:
    def __init__(self, runner: Runner, flow: Flow, by: Fields, writer: ThreadPoolExecutor) -> None:
        self.runner, self.flow, self.by, self.writer = runner, flow, by, writer
        self.runs: dict[str, RunState] = {}
        self.effect_seconds = 0.0
        # Once set, each half records what it has done and gives back what it has not begun.
        self.interruption: BaseException | None = None

    def run(self, chunk: Cases) -> list[Started]:
        firsts: dict[str, object] = {}
        for run_id, case in chunk:
            if is_id(run_id) and run_id not in firsts:
                firsts[run_id] = case
        for run_id in self.runner.journal.existing(list(firsts)):
            del firsts[run_id]
        fresh = list(firsts.items())
        middle = len(fresh) // 2 if len(fresh) >= 2 * _SMALLEST_HALF else len(fresh)
        turns = deque(self._work(half) for half in (fresh[:middle], fresh[middle:]) if half)
        while turns:
            half = turns.popleft()
            try:
                next(half)
                turns.append(half)
            except StopIteration:
                pass
            except BaseException as error:
                self.interruption = self.interruption or error
        if self.interruption is not None:
            raise self.interruption
        runs = self.runs
        return [
            Started(run_id, Run(runs.pop(run_id)))
            if type(run_id) is str and run_id in runs
            else self._alone(run_id, case)
            for run_id, case in chunk
        ]

    def _alone(self, run_id: str, case: object) -> Started:
        """A repeat, a bad case, or one whose batch lost a race."""
        try:
            return start_one(self.runner, self.flow, identifier(run_id, "An id"), case, self.by)
        except (InvalidInput, Conflict) as error:
            return Started(run_id, None, error)

    def _work(self, cases: Cases) -> Iterator[None]:
        """Pauses whenever it has a commit under way."""
        runner = self.runner
        queue: deque[tuple[str, OpenWait]] = deque()
        try:
            if self.interruption is None:
                yield from self._start(cases, queue)
            for _ in range(_ROUNDS):
                if not queue or self.interruption is not None:
                    break
                done = self._perform(queue)
                try:
                    yield from self._record(done, queue)
                finally:
                    runner.leases.held.difference_update([(key, w.number) for key, w, _ in done])
            while queue and self.interruption is None:
                run_id, wait = queue.popleft()
                self.runs[run_id] = runner.serve(runner.load(run_id), [wait])
        finally:
            for run_id, wait in queue:
                runner.give_back(run_id, [wait])

    def _commit(
        self,
        commit: Commit,
        announced: list[tuple[str, OpenWait]],
        queue: deque[tuple[str, OpenWait]],
    ) -> Generator[None, None, bool]:
        """False if another process has moved one of its runs."""
        if not commit.steps:
            return True
        written = self.writer.submit(self.runner.commit, commit)
        yield
        while not written.done():
            try:
                written.exception()
            except BaseException as error:  # Ctrl-C. What this commit announces must not be lost.
                self.interruption = self.interruption or error
        if isinstance(written.exception(), Moved):
            return False
        written.result()
        self.runner.leases.hold(*[(run_id, wait.number) for run_id, wait in announced])
        queue.extend(announced)
        return True

    def _start(self, cases: Cases, queue: deque[tuple[str, OpenWait]]) -> Iterator[None]:
        runner, flow, by = self.runner, self.flow, self.by
        commit, runs, announced = runner.new_commit(flow), {}, []
        for run_id, case in cases:
            try:
                run, fields = begin(runner, flow, run_id, case, runner.now())
            except InvalidInput:
                continue
            step(run, "start", {"input": fields, **by}, run.now)
            runs[run_id] = run
            for wait in commit.add(run, "start"):
                announced.append((run_id, wait))
        if (yield from self._commit(commit, announced, queue)):
            self.runs |= runs

    def _perform(self, queue: deque[tuple[str, OpenWait]]) -> Done:
        done: Done = []
        began = perf_counter()
        # If they turn out slow, their results are recorded as they come.
        until = began + 5 * EFFECT_SECONDS
        while queue and (not done or perf_counter() < until):
            run_id, wait = queue.popleft()
            try:
                done.append((run_id, wait, self.runner.perform(self.runs[run_id], wait)))
            except BaseException as error:
                self.runner.leases.held.discard((run_id, wait.number))
                self.interruption = error
                break
        self.effect_seconds += perf_counter() - began
        return done

    def _record(self, done: Done, queue: deque[tuple[str, OpenWait]]) -> Iterator[None]:
        runner, now = self.runner, self.runner.now()
        commit, announced, alone = runner.new_commit(), [], []
        together: set[str] = set()
        for run_id, wait, outcome in done:
            run = self.runs[run_id]
            if run_id in together or due_timer(run, now) or wait not in run.waits.values():
                alone.append((run_id, wait, outcome))
                continue
            together.add(run_id)
            was_error, (cause, given) = run.status == "error", outcome
            step(run, cause, frozen_result(run, wait, given), now)
            for effect in commit.add(run, cause, was_error):
                announced.append((run_id, effect))
        if not (yield from self._commit(commit, announced, queue)):
            alone = done
        for run_id, wait, outcome in alone:
            more: list[OpenWait] = []
            self.runs[run_id] = runner.report(run_id, wait, outcome, more)
            queue.extend((run_id, effect) for effect in more)
