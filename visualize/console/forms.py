"""A gate's form: from its JSON Schema to controls, and from posted text back to values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from bt_decision.analysis.explanation import wording
from bt_decision.core.values import Fields
from bt_decision.errors import InvalidInput

_INPUTS = {"date": "date", "time": "time", "decimal": "number"}
_LIMITS = {
    "minimum": "at least",
    "exclusiveMinimum": "more than",
    "maximum": "at most",
    "exclusiveMaximum": "less than",
}


@dataclass(frozen=True)
class Control:
    """`kind` is select, json, lines or an <input>'s type. A choice is its JSON and its label."""

    name: str
    kind: str
    required: bool
    hint: str
    choices: Mapping[str, str]

    @property
    def field(self) -> str:
        return f"form.{self.name}"


def controls(schema: Fields | None) -> list[Control]:
    if schema is None:
        return []
    return [
        _control(name, _resolved(field, schema), name in schema.get("required", ()))
        for name, field in schema.get("properties", {}).items()
    ]


def filled(schema: Fields | None, posted: Mapping[str, str]) -> Fields:
    """What was typed. An empty control gives nothing, so that its field keeps its default."""
    values: Fields = {}
    for control in controls(schema):
        if not (text := posted.get(control.field, "")).strip():
            continue
        if control.kind == "lines":
            values[control.name] = [line.strip() for line in text.split("\n") if line.strip()]
            continue
        try:
            is_json = control.kind in ("select", "json")
            values[control.name] = msgspec.json.decode(text) if is_json else text
        except (msgspec.DecodeError, RecursionError):
            raise InvalidInput(f'"{control.name}" must be JSON, such as ["a", "b"].') from None
    return values


def _resolved(field: Fields, schema: Fields) -> Fields:
    """A field without its reference, or its alternative of null."""
    others = [one for one in field.get("anyOf", ()) if one.get("type") != "null"]
    if len(others) == 1:
        field = others[0] | field
    if "$ref" in field:
        field = schema["$defs"][field["$ref"].rpartition("/")[2]] | field
    return field


def _control(name: str, field: Fields, required: bool) -> Control:
    kind: Any = field.get("type")
    choices = field.get("enum") or ([field["const"]] if "const" in field else [])
    labels = {msgspec.json.encode(choice).decode(): str(choice) for choice in choices}
    hints = [f"{words} {wording.value(field[k])}" for k, words in _LIMITS.items() if k in field]
    if kind == "boolean" and not labels:
        labels = {"true": "yes", "false": "no"}
    if labels:
        kind = "select"
    elif field.get("format") in _INPUTS:
        kind = _INPUTS[field["format"]]
    elif kind in ("integer", "number"):
        kind = "number"
    elif kind == "string":
        kind = "text"
        hints += ["such as 2027-01-05T09:14Z"] if field.get("format") == "date-time" else []
    elif kind == "array" and field.get("items", {}).get("type") in ("string", "integer", "number"):
        kind = "lines"
        hints.append("one on each line")
    else:
        kind = "json"
        hints.append("as JSON")
    if (default := field.get("default")) not in (None, [], {}):
        named = labels.get(msgspec.json.encode(default).decode()) or wording.value(default)
        hints.append(f"{named} if left empty")
    hint = "; ".join(filter(None, [field.get("description"), *hints]))
    return Control(name, kind, required, hint, labels)
