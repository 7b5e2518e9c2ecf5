"""Checking a case or a form against its model, and freezing what passes."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from os import PathLike
from typing import Any

from pydantic import BaseModel, ValidationError

from bt_decision.core.schema import NEEDS_CLASS, problems, schema_of
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields, are_simple
from bt_decision.errors import InvalidInput, did_you_mean


def case_list(cases: Any) -> Iterable[Any]:
    """Cases as something to iterate over. A data frame's blank cells become None."""
    if hasattr(cases, "itertuples"):  # Iterating over a data frame gives its column names.
        cases = cases.astype(object).where(cases.notna(), None).to_dict("records")
    is_single = isinstance(cases, str | bytes | PathLike | Mapping | BaseModel)
    if is_single or not isinstance(cases, Iterable):
        raise InvalidInput(
            f"cases must be a list or an iterator of cases, not {cases!r:.60}. "
            "bt_decision.cases.read_cases reads a file."
        )
    return cases


def validate(model: type[BaseModel], given: object, what: str) -> BaseModel:
    # An instance may have changed since it was made, but its own validators must not run twice.
    if type(given) is model and _has_validators(model):
        valid = given
    else:
        if type(given) is not dict and isinstance(given, BaseModel):
            given = _given_fields(given, model) | (given.__pydantic_extra__ or {})
        try:
            valid = model.__pydantic_validator__.validate_python(given, by_name=True)
        except ValidationError as error:
            raise InvalidInput(f"{what} is invalid: {problems(error)}.") from None
        fields, filled = valid.__dict__, valid.__pydantic_fields_set__
        if len(filled) < len(fields) and isinstance(given, Mapping) and len(filled) < len(given):
            unset = tuple(name for name in fields if name not in filled)
            if typo := _misspelling(tuple(given), unset, tuple(fields)):
                raise InvalidInput(f"{what} has {typo}")
    if valid.__pydantic_extra__:
        extra = next(iter(valid.__pydantic_extra__))
        raise InvalidInput(f'{what} has "{extra}", which is not a field of {model.__name__}.')
    return valid


def _given_fields(instance: BaseModel, model: type[BaseModel]) -> Fields:
    """Without its untouched defaults, which need not pass their field's rules."""
    fields, stated = instance.__dict__, instance.__pydantic_fields_set__
    if type(instance) is not model or len(stated) == len(fields):
        return fields
    declared = model.__pydantic_fields__
    return {
        name: value
        for name, value in fields.items()
        if name in stated or name not in declared or value is not declared[name].default
    }


@lru_cache(maxsize=256)
def made_up_fields(model: type[BaseModel]) -> frozenset[str]:
    """Those that the model fills in anew each time, such as an id or a timestamp."""
    fields = model.model_fields.items()
    return frozenset(
        n for n, field in fields if field.default_factory not in (None, list, dict, set)
    )


@lru_cache(maxsize=256)
def _has_validators(model: type[BaseModel]) -> bool:
    return NEEDS_CLASS in schema_of(model)


def freeze_fields(run: RunState, valid: BaseModel) -> Fields:
    fields = valid.__dict__
    if len(fields) != len(names := type(valid).__pydantic_fields__):  # A cached_property was used.
        fields = {name: fields[name] for name in names if name in fields}
    if are_simple(fields.values()):
        return fields.copy()
    return {name: run.freeze(value, name) for name, value in fields.items()}


def revalidated(model: type[BaseModel], run: RunState, facts: Mapping[str, Any]) -> Fields:
    """The fields that these facts set or change, once the whole case has passed with them."""
    if not isinstance(facts, Mapping):
        raise InvalidInput(f"Facts must be a mapping of field to value, not {facts!r:.60}.")
    inputs = run.program.inputs
    for name in facts:
        if name not in inputs:
            raise InvalidInput(
                f'"{name}" is not an input field of flow "{run.program.name}".'
                f"{did_you_mean(str(name), inputs)}"
            )

    def validated(changes: Mapping[str, Any]) -> BaseModel:
        fields = {name: run.thaw(run.board.get(name)) for name in inputs}
        return validate(model, fields | dict(changes), "With these facts, the case")

    after = validated(facts)
    try:
        before = vars(validated({}))
    except InvalidInput:
        before = vars(after)
    # A validator that converts must not convert the fields that nobody touched a second time.
    return {
        name: run.freeze(value, name)
        for name, value in vars(after).items()
        if name in inputs and (name in facts or value != before[name])
    }


@lru_cache(maxsize=256)
def _misspelling(
    keys: tuple[Any, ...], unset: tuple[str, ...], known: tuple[str, ...]
) -> str | None:
    """Other keys are ignored, but one that nearly names a field would leave it at its default."""
    for key in keys:
        if key not in known and (near := get_close_matches(str(key).lower(), unset, 1, 0.85)):
            return f'"{key}", which is not a field. Did you mean "{near[0]}"?'
    return None
