"""Starting runs: one at a time, or many that share their commits."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import islice
from time import perf_counter
from typing import Any, NamedTuple

from msgspec import Struct

from bt_decision.core import limits, record
from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.step import step
from bt_decision.core.ticking import due_timer
from bt_decision.core.values import Fields
from bt_decision.engine.arguments import identifier, is_id, new_run_id
from bt_decision.engine.runner import Cause, Runner, frozen_result
from bt_decision.errors import BTError, Conflict, ErasedRun, InvalidInput
from bt_decision.flow import Flow
from bt_decision.flow.validation import freeze_fields, validate
from bt_decision.journal import Moved
from bt_decision.run import Run

# Larger batches save little in commits, and lose more by outgrowing the processor's cache.
LARGEST_BATCH = 250
# A crash leaves every effect of the batch unknown, so a batch holds only this much of their work.
EFFECT_SECONDS = 0.02
BATCH_SECONDS = 0.5


class Started(NamedTuple):
    """One case's fate: a run, or why there is none. `repeated` if the store had it already."""

    id: str
    run: Run | None
    error: BTError | None = None
    repeated: bool = False


class Checked(Struct, gc=False):
    """A case that has passed its model and is frozen already."""

    fields: Fields


def check_all(
    runner: Runner, flow: Flow, cases: Iterable[Any], id_field: str | None
) -> list[tuple[str, Any]]:
    """Each case with its id. Raises for the first that could not start."""
    if not isinstance(cases, Iterable) or isinstance(cases, Mapping | str):
        raise InvalidInput(f"cases must be a list of cases, not {cases!r:.60}.")
    model, checked = flow.input, list[tuple[str, Any]]()
    scratch = runner.new_run(flow, "", 0)
    for position, case in enumerate(cases):
        try:
            valid = validate(model, case, "it")
            fields = freeze_fields(scratch, valid)
            if id_field is None:
                run_id = new_run_id()
            else:
                is_mapping = type(case) is dict or isinstance(case, Mapping)
                value = case.get(id_field) if is_mapping else getattr(case, id_field, None)
                run_id = value if is_id(value) else identifier(value, f'its "{id_field}"')
        except InvalidInput as error:
            raise InvalidInput(f"No run was started. Case {position}: {error}") from None
        if scratch.snapshots:  # They belong to its own run, so it is frozen again there.
            checked.append((run_id, valid))
            scratch = runner.new_run(flow, "", 0)
        else:
            checked.append((run_id, Checked(fields)))
    return checked


def begin(
    runner: Runner, flow: Flow, run_id: str, case: object, now: int
) -> tuple[RunState, Fields]:
    run = runner.new_run(flow, run_id, now)
    if type(case) is Checked:
        return run, case.fields
    return run, freeze_fields(run, validate(flow.input, case, "The case"))


def start_one(
    runner: Runner, flow: Flow, run_id: str, case: object, by: Fields, is_new: bool = False
) -> Started:
    while True:
        run, fields = begin(runner, flow, run_id, case, runner.now())
        # Asked first, so that a repeated start calls none of the flow's functions.
        if not is_new and (first := runner.journal.steps(run_id, 1)):
            _require_same(runner, run, fields, first[0])
            return Started(run_id, Run(_carry_on(runner, runner.load(run_id))), repeated=True)
        try:
            announced = runner.take(run, "start", {"input": fields, **by}, run.now, flow)
        except Moved:
            is_new = False
        else:
            return Started(run_id, Run(runner.serve(run, announced) if announced else run))


def _carry_on(runner: Runner, run: RunState) -> RunState:
    """The first start may have been cut short. Do for this one run what a sweep would."""
    for wait in list(run.waits.values()):
        if wait.kind in ("code", "action"):
            lease = (run.id, wait.number) if wait.leased else None
            run = runner.apply(run.id, partial(runner.nudge, lease), run)
    return run


def _require_same(runner: Runner, run: RunState, fields: Fields, first: record.Step) -> None:
    name = runner.catalog.version(record.read_head(first.head).version).name
    if name != run.program.name:
        raise Conflict(f'The id "{run.id}" is taken by a run of the flow "{name}".')
    if first.payload is None:
        raise ErasedRun(f'The id "{run.id}" belongs to a run whose data was erased.')
    earlier = record.read_payload(first.payload).events[0]["input"]
    # A field that only one version of the flow has says nothing about the case being another.
    differing = [
        key for key in earlier if key in fields and not run.same(earlier[key], fields[key])
    ]
    if differing:
        raise Conflict(
            f'Run "{run.id}" was started with another {" and ".join(differing[:5])}. '
            "Give a new case a new id, or correct this one with provide."
        )


def start_each(
    runner: Runner, flow: Flow, cases: Iterable[tuple[str, object]], by: Fields, largest: int
) -> Iterator[Started]:
    """Batches begin small and grow while they are quick."""
    remaining, size = iter(cases), 1
    while chunk := list(islice(remaining, size)):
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
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Batch:
    def __init__(self, runner: Runner, flow: Flow, by: Fields) -> None:
        self.runner, self.flow, self.by = runner, flow, by
        self.runs: dict[str, RunState] = {}
        self.queue: deque[tuple[str, OpenWait]] = deque()
        self.effect_seconds = 0.0

    def run(self, chunk: list[tuple[str, object]]) -> list[Started]:
        positions = self._start(chunk)
        try:
            for _ in range(limits.STEPS_PER_CALL // 100):
                if not self.queue:
                    break
                self._perform_round()
            while self.queue:  # Long loops go on alone, under the limit on steps.
                run_id, wait = self.queue.popleft()
                self.runs[run_id] = self.runner.serve(self.runner.load(run_id), [wait])
        except BaseException:
            for run_id, wait in self.queue:
                self.runner.give_back(run_id, [wait])
            raise
        return [
            Started(run_id, Run(self.runs[run_id])) if n in positions else self._alone(run_id, case)
            for n, (run_id, case) in enumerate(chunk)
        ]

    def _alone(self, run_id: str, case: object) -> Started:
        """A repeat, a bad case, or one whose batch lost a race."""
        try:
            return start_one(self.runner, self.flow, identifier(run_id, "An id"), case, self.by)
        except (InvalidInput, Conflict) as error:
            return Started(run_id, None, error)

    def _start(self, chunk: list[tuple[str, object]]) -> set[int]:
        runner, flow, runs = self.runner, self.flow, self.runs
        usable = [run_id for run_id, _ in chunk if is_id(run_id)]
        fresh = set(usable) - runner.journal.existing(usable)
        commit, positions = runner.new_commit(flow), set()
        for position, (run_id, case) in enumerate(chunk):
            if type(run_id) is not str or run_id not in fresh or run_id in runs:
                continue
            try:
                run, fields = begin(runner, flow, run_id, case, runner.now())
            except InvalidInput:
                fresh.remove(run_id)
                continue
            step(run, "start", {"input": fields, **self.by}, run.now)
            runs[run_id] = run
            positions.add(position)
            for wait in commit.add(run, "start"):
                self.queue.append((run_id, wait))
        try:
            if positions:
                runner.commit(commit)
        except Moved:
            self.queue.clear()
            return set()
        for run_id, wait in self.queue:
            runner.leases.hold((run_id, wait.number))
        return positions

    def _perform_round(self) -> None:
        """Perform the announced effects, then record their results together."""
        runner, queue = self.runner, self.queue
        done: list[tuple[str, OpenWait, Cause]] = []
        began = perf_counter()
        try:
            while queue and (not done or perf_counter() - began < 5 * EFFECT_SECONDS):
                run_id, wait = queue.popleft()
                done.append((run_id, wait, runner.perform(self.runs[run_id], wait)))
        finally:
            self.effect_seconds += perf_counter() - began
            try:
                self._record(done)
            finally:
                runner.leases.held.discard((run_id, wait.number))
                runner.leases.held.difference_update((key, w.number) for key, w, _ in done)

    def _record(self, done: list[tuple[str, OpenWait, Cause]]) -> None:
        runner, now = self.runner, self.runner.now()
        commit, announced, alone = runner.new_commit(), [], []
        together: set[str] = set()
        for run_id, wait, (cause, given) in done:
            run = self.runs[run_id]
            if run_id in together or due_timer(run, now) or wait not in run.waits.values():
                alone.append((run_id, wait, (cause, given)))
                continue
            together.add(run_id)
            was_error = run.status == "error"
            step(run, cause, frozen_result(run, wait, given), now)
            for effect in commit.add(run, cause, was_error):
                announced.append((run_id, effect))
        try:
            if together:
                runner.commit(commit)
        except Moved:
            announced, alone = [], done
        for run_id, effect in announced:
            runner.leases.hold((run_id, effect.number))
        self.queue.extend(announced)
        for run_id, wait, outcome in alone:
            more: list[OpenWait] = []
            self.runs[run_id] = runner.report(run_id, wait, outcome, more)
            self.queue.extend((run_id, effect) for effect in more)
