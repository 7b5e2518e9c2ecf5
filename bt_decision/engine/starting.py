"""Checking cases, and starting one run."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct
from pydantic import BaseModel

from bt_decision.core import record
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields
from bt_decision.engine.arguments import identifier, is_id, new_run_id
from bt_decision.engine.runner import Runner
from bt_decision.errors import BTError, Conflict, ErasedRun, InvalidInput, did_you_mean
from bt_decision.flow import Flow
from bt_decision.flow.validation import case_list, freeze_fields, made_up_fields, validate
from bt_decision.journal import Moved
from bt_decision.run import Run
from bt_decision.words import counted

# A URL drops these from its path, escaped or not, so no page could be found for such a run.
_DOTS = (".", "..")
_NAMED = 5  # of the cases that a batch refuses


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
    """Each case with its id. Raises if any could not start."""
    model, checked = flow.input, list[tuple[str, Any]]()
    scratch, makes_up = runner.new_run(flow, "", 0), made_up_fields(model)
    named, bad = list[str](), 0
    for position, case in enumerate(case_list(cases)):
        try:
            run_id = None
            if type(case) is not dict and not isinstance(case, Mapping | BaseModel):
                run_id, case = _from_row(case)
            valid = validate(model, case, "it")
            fields = freeze_fields(scratch, valid)
            if id_field is not None:
                run_id = _id_of(case, id_field)
            if run_id in _DOTS:
                raise _unreachable(run_id)
            run_id = run_id or new_run_id()
        except InvalidInput as error:
            if (bad := bad + 1) <= _NAMED:
                named.append(f"Case {position}: {error}")
            continue
        # Snapshots belong to its own run, and a repeat must know which fields were given.
        checked.append((run_id, valid if scratch.snapshots or makes_up else Checked(fields)))
        if scratch.snapshots:
            scratch = runner.new_run(flow, "", 0)
    if bad:
        count = (
            f"No run was started. Of {counted(len(checked) + bad, 'case')}, {bad:,} cannot start."
        )
        raise InvalidInput(listed(count, named, bad))
    return checked


def listed(count: str, problems: Sequence[object], total: int) -> str:
    """A batch's problems: their count, and then the first few."""
    more = [f"And {total - _NAMED:,} more."] if total > _NAMED else []
    return " ".join([count, *map(str, problems[:_NAMED]), *more])


def _from_row(row: Any) -> tuple[str, Any]:
    """The id and the case of a row that `read_cases` gave."""
    if not hasattr(row, "kept"):
        is_bad = hasattr(row, "message")
        raise InvalidInput(str(row) if is_bad else f"{row!r:.60} is not a mapping or a model.")
    return row.id, row.input


def _id_of(case: Any, field: str) -> str:
    is_mapping = type(case) is dict or isinstance(case, Mapping)
    value = case.get(field) if is_mapping else getattr(case, field, None)
    if value is None:
        raise InvalidInput(f'it has no "{field}".{did_you_mean(field, map(str, dict(case)))}')
    return value if is_id(value) else identifier(value, f'its "{field}"')


def _unreachable(run_id: str) -> InvalidInput:
    return InvalidInput(
        f'"{run_id}" cannot be a run\'s id, since no URL can name it. Give the case another.'
    )


def as_pair(given: Any) -> tuple[str, object]:
    """What `start_each` takes: a pair, or a row that `read_cases` gave."""
    if hasattr(given, "kept"):
        return _from_row(given)
    if hasattr(given, "message"):
        return "", InvalidInput(str(given))
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InvalidInput(f"start_each takes (id, case) pairs, not {given!r:.60}.")
    return given[0], given[1]


def begin(
    runner: Runner, flow: Flow, run_id: str, case: object, now: int
) -> tuple[RunState, Fields]:
    if run_id in _DOTS:
        raise _unreachable(run_id)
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
            _require_same(runner, run, _stated(flow, case, fields), first[0])
            return Started(run_id, Run(_carry_on(runner, runner.load(run_id))), repeated=True)
        try:
            announced = runner.take(run, "start", {"input": fields, **by}, run.now, flow)
        except Moved:
            is_new = False
        else:
            return Started(run_id, Run.keeping(runner.serve(run, announced) if announced else run))


def _stated(flow: Flow, case: object, fields: Fields) -> Fields:
    """Without the fields that the model has made up."""
    given = case.model_fields_set if isinstance(case, BaseModel) else case
    made_up = made_up_fields(flow.input).difference(given if isinstance(given, Iterable) else ())
    return {name: value for name, value in fields.items() if name not in made_up}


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
