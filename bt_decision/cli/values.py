"""Values typed on a command line. The type that is wanted decides how the text is read."""

import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from bt_decision.cases.fields import Field
from bt_decision.cases.notation import ORDERS, Conventions
from bt_decision.cases.values import read_value
from bt_decision.errors import InvalidInput, did_you_mean


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def json_value(text: str, what: str) -> Any:
    """JSON, or the JSON in the file that "@path" names."""
    try:
        source = Path(text[1:]).read_bytes() if text.startswith("@") else text
        return json.loads(source, parse_float=_finite, parse_constant=_finite)
    except OSError as error:
        raise InvalidInput(f"{what}: {text[1:]}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"{what} is not JSON ({error}). "
            """Write, for example, 42, '"some text"', '{"score": 0.4}' or @file.json."""
        ) from None


def _as_cell(text: str, field: Field) -> Any:
    """Read text as a case file's cell is read. No column settles a comma here, so none is taken."""
    if field.kind == "number" and "," in text:
        raise InvalidInput(f'{field.name}: write "{text}" with a decimal point and no commas.')
    try:
        return read_value(text, field, Conventions(".", ORDERS))
    except ValueError as error:
        problem = str(error).replace("Give --date-order.", "Write it as 2027-03-25.")
        raise InvalidInput(f"{field.name}: {problem.partition(', or give --')[0]}") from None


def read_fields(model: type[BaseModel], texts: Mapping[str, str]) -> dict[str, Any]:
    """Some of a model's fields, for the engine to validate. An empty text is None."""
    root, values = Field("", model), {}
    for name, text in texts.items():
        path = root.find(name)
        if len(path) != 1:
            known = list(model.model_fields)
            hint = did_you_mean(name, known) or f" Its fields: {', '.join(known)}."
            if path:
                hint = f' Give the whole of "{path[0].name}", as JSON.'
            raise InvalidInput(f'"{name}" is not a field of {model.__name__}.{hint}')
        name, value = path[0].name, _as_cell(text, path[0])
        if name in values:
            raise InvalidInput(f'"{name}" is given twice.')
        annotation: Any = model.model_fields[name].annotation
        try:  # A strict model takes no text for a number. What does not convert is its to judge.
            values[name] = TypeAdapter(annotation).validate_python(value, strict=False)
        except (ValidationError, PydanticUserError):
            values[name] = value
    return values


def value_like(current: Any, text: str, what: str) -> Any:
    """A value of the same type as the current one."""
    if current is None:
        return json_value(text, what)
    if type(current) is str:
        return text
    # A threshold that happens to be whole may become a fraction.
    wanted: Any = int | float if type(current) is int else type(current)
    is_json = isinstance(current, Collection | BaseModel) and not isinstance(current, str)
    value = json_value(text, what) if is_json else _as_cell(text, Field(what, wanted))
    if is_json and not isinstance(current, Mapping | BaseModel):
        kinds = {type(item) for item in current}
        # Otherwise a list of dates or Decimals would become one of texts that equal nothing.
        if len(kinds) == 1 and kinds.isdisjoint((int, float)):
            wanted = wanted[kinds.pop(), ...] if wanted is tuple else wanted[kinds.pop()]
    try:
        return TypeAdapter(wanted).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[-1]["msg"].partition(", unable")[0].removeprefix("Input ")
        raise InvalidInput(f'{what}: "{text}" {problem}.') from None
