"""Values typed on a command line. The type that is wanted decides how the text is read."""

import json
import math
from pathlib import Path
from typing import Any, NoReturn

from pydantic import TypeAdapter, ValidationError

from bt_decision.errors import InvalidInput


def _not_finite(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a number")


def json_value(text: str, what: str) -> Any:
    """JSON, or the JSON in the file that "@path" names."""
    try:
        source = Path(text[1:]).read_bytes() if text.startswith("@") else text
        return json.loads(source, parse_constant=_not_finite)
    except OSError as error:
        raise InvalidInput(f"{what}: {text[1:]}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"{what} is not JSON ({error}). "
            """Write, for example, 42, '"some text"', '{"score": 0.4}' or @file.json."""
        ) from None


def value_like(current: Any, text: str, what: str) -> Any:
    """A value of the same type as the current one."""
    if current is None or isinstance(current, list | tuple | dict | set | frozenset):
        value = json_value(text, what)
    elif hasattr(current, "model_fields"):
        value = json_value(text, what)
    else:
        value = text
    if current is None:
        return value
    # A threshold that happens to be whole may become a fraction.
    wanted: Any = int | float if type(current) is int else type(current)
    try:
        value = TypeAdapter(wanted).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[-1]["msg"].partition(", unable")[0].removeprefix("Input ")
        raise InvalidInput(f'{what}: "{text}" {problem}.') from None
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidInput(f'{what}: "{text}" should be a finite number.')
    return value
