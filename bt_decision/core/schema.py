"""A model's JSON Schema: how a spec states its input, and how it is read back without the class."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    ValidationError,
    create_model,
)
from pydantic.json_schema import GenerateJsonSchema

from bt_decision.core.values import Fields
from bt_decision.errors import FlowError, did_you_mean

# Marks a schema whose class checks or converts values in ways that the schema cannot state.
NEEDS_CLASS = "x-needs-class"

_BOUNDS = {
    "minimum": "ge",
    "maximum": "le",
    "exclusiveMinimum": "gt",
    "exclusiveMaximum": "lt",
    "multipleOf": "multiple_of",
    "x-digits": "max_digits",
    "x-places": "decimal_places",
}
_CONSTRAINTS = _BOUNDS | {
    "minLength": "min_length",
    "maxLength": "max_length",
    "minItems": "min_length",
    "maxItems": "max_length",
    "pattern": "pattern",
    "description": "description",
}
_SCALARS: dict[str, Any] = {
    "integer": int,
    "number": float,
    "boolean": bool,
    "string": str,
}
_FORMATS: dict[str, Any] = {
    "decimal": Decimal,
    "date": date,
    "date-time": datetime,
    "time": time,
    "duration": timedelta,
    "uuid": UUID,
    "binary": bytes,
}
_UNSTATED = {"strict", "strip_whitespace", "to_lower", "to_upper", "now_op", "tz_constraint"}
_UNSTATED |= {"str_strip_whitespace", "str_to_lower", "str_to_upper", "str_max_length"}
_UNSTATED |= {"str_min_length", "default_factory", "custom_init", "post_init", "validation_alias"}


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value

    def decimal_schema(self, schema: Any) -> Any:
        bounds = {
            ours: schema[theirs] if type(schema[theirs]) is int else float(schema[theirs])
            for ours, theirs in _BOUNDS.items()
            if schema.get(theirs) is not None
        }
        return {"type": ["string", "number"], "format": "decimal", **bounds}

    def datetime_schema(self, schema: Any) -> Any:
        aware = {"x-aware": True} if schema.get("tz_constraint") == "aware" else {}
        return {**super().datetime_schema(schema), **aware}


def schema_of(model: type[BaseModel]) -> Fields:
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise FlowError(f"{model!r} is not a pydantic model class.")
    try:
        schema = model.model_json_schema(by_alias=False, schema_generator=_Generator)
    except PydanticUserError as error:
        raise FlowError(f"{model.__name__} cannot be saved: {error.message}.") from None
    if "$ref" in schema:  # A model that refers to itself.
        schema |= schema["$defs"][schema.pop("$ref").rpartition("/")[2]]
    # Docstrings arrive as descriptions, and an edited comment must not make a new version.
    for definition in (schema, *schema.get("$defs", {}).values()):
        definition.pop("description", None)
    if _runs_code(model.__pydantic_core_schema__):
        schema[NEEDS_CLASS] = True
    return schema


def problems(error: ValidationError) -> str:
    def one(problem: Any) -> str:
        where = ".".join(map(str, problem["loc"]))
        got = "" if problem["type"] == "missing" or not where else f", got {problem['input']!r:.60}"
        return f"{where}{where and ': '}{problem['msg']}{got}"

    return "; ".join(map(one, error.errors(include_url=False)[:10]))


def _runs_code(core: Any) -> bool:
    if isinstance(core, list | tuple):
        return any(map(_runs_code, core))
    if not isinstance(core, dict):
        return False
    kind = core.get("type")
    if isinstance(kind, str) or "title" in core:  # A schema or a config, not a model's fields.
        stated = {"tz_constraint"} if core.get("tz_constraint") == "aware" else set()
        if core.get("default_factory") in (list, dict):
            stated.add("default_factory")
        if any(core.get(option) for option in _UNSTATED - stated):
            return True
        if str(kind).startswith("function"):
            return True
        if kind in ("date", "datetime", "time", "timedelta") and {"ge", "gt", "le", "lt"} & {*core}:
            return True
        core = {name: part for name, part in core.items() if name not in ("metadata", "default")}
    return any(map(_runs_code, core.values()))


def model_of(schema: Fields) -> type[BaseModel]:
    """A model that validates as the schema says, with classes named as in the schema."""
    model: type[BaseModel] = _Builder(schema.get("$defs", {})).model(schema)
    return model


class _Builder:
    def __init__(self, definitions: Fields) -> None:
        self.definitions = definitions
        self.built: dict[str, Any] = {}

    def model(self, schema: Fields) -> Any:
        fields: dict[str, Any] = {}
        for name, field in schema.get("properties", {}).items():
            annotation = self.annotation(field)
            empty: Any = {"array": [], "object": {}}.get(str(field.get("type")))
            default = field.get("default", empty)
            if name in schema.get("required", ()):
                fields[name] = (annotation, ...)
            elif default is None:
                fields[name] = (annotation | None, None)
            else:
                fields[name] = (annotation, Field(default, validate_default=True))
        extra: Any = {False: "forbid", True: "allow"}.get(schema.get("additionalProperties", ""))
        config = ConfigDict(extra=extra, protected_namespaces=())
        config["frozen"] = True  # So that it may stand in a set.
        return create_model(schema.get("title", "Input"), __config__=config, **fields)

    def annotation(self, schema: Fields) -> Any:
        if schema.get("type") == "null":  # Bare, so that pydantic sees an optional and no union.
            return type(None)
        rules = {ours: schema[theirs] for theirs, ours in _CONSTRAINTS.items() if theirs in schema}
        if schema.get("format") == "decimal":
            rules = {
                name: Decimal(repr(bound)) if type(bound) is float else bound
                for name, bound in rules.items()
            }
        return Annotated[self.bare(schema), Field(**rules)]

    def bare(self, schema: Fields) -> Any:
        kind = schema.get("type")
        if "$ref" in schema:
            return self.definition(schema["$ref"].rpartition("/")[2])
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return reduce(or_, map(self.annotation, choices))
        if "enum" in schema or "const" in schema:
            return Literal[tuple(schema.get("enum") or [schema["const"]])]
        if schema.get("format") in _FORMATS:
            return AwareDatetime if schema.get("x-aware") else _FORMATS[schema["format"]]
        if isinstance(kind, list):
            return reduce(or_, (self.annotation({**schema, "type": one}) for one in kind))
        if kind == "array":
            if "prefixItems" in schema:
                return tuple.__class_getitem__(tuple(map(self.annotation, schema["prefixItems"])))
            container: Any = set if schema.get("uniqueItems") else list
            return container[self.annotation(schema.get("items", {}))]
        if kind == "object":
            if "properties" in schema:
                return self.model(schema)
            values = schema.get("additionalProperties")
            return dict.__class_getitem__(
                (str, self.annotation(values) if isinstance(values, dict) else Any)
            )
        return _SCALARS.get(str(kind), Any)

    def definition(self, name: str) -> Any:
        if name not in self.built:
            self.built[name] = Any  # Where a model refers to itself.
            schema = self.definitions[name]
            if "enum" in schema:
                members = {f"member_{n}": value for n, value in enumerate(schema["enum"])}
                self.built[name] = Enum(schema.get("title", name), members)
            else:
                self.built[name] = self.annotation(schema)
        return self.built[name]


class Shape:
    """What a schema says about one value. An empty schema says nothing."""

    def __init__(self, schema: Fields, definitions: Fields, optional: bool = False) -> None:
        self.definitions = definitions
        choices = list(self._choices(schema))
        self.choices = [choice for choice in choices if choice.get("type") != "null"]
        self.optional = optional or len(self.choices) < len(choices)

    def _choices(self, schema: Fields) -> Iterator[Fields]:
        if "$ref" in schema:
            yield self.definitions.get(schema["$ref"].rpartition("/")[2], {})
        elif choices := schema.get("anyOf") or schema.get("oneOf"):
            for choice in choices:
                yield from self._choices(choice)
        else:
            yield schema

    def inside(self, path: Sequence[str | int]) -> "Shape":
        if not path:
            return self
        only = self.choices[0] if len(self.choices) == 1 else {}
        inner, optional = {}, self.optional
        if "properties" in only and not only.get("additionalProperties"):
            if path[0] not in only["properties"]:
                fields = only["properties"]
                raise FlowError(
                    f"Its fields are {', '.join(fields)}.{did_you_mean(str(path[0]), fields)}"
                )
            inner = only["properties"][path[0]]
        elif only.get("type") == "array":
            inner = only.get("items", {})
        elif only.get("type") == "object":
            optional = True
        return Shape(inner, self.definitions, optional).inside(path[1:])

    def mismatch(self, literal: Any, equality: bool) -> str | None:
        """Why this value can never compare with a literal, if it cannot."""
        problems = [_mismatch(choice, literal, equality) for choice in self.choices]
        return problems[0] if problems and all(problems) else None


def _mismatch(schema: Fields, literal: Any, equality: bool) -> str | None:
    kind, form = schema.get("type"), schema.get("format")
    members = schema.get("enum") or ([schema["const"]] if "const" in schema else None)
    if members and equality and literal not in members:
        return f"It is one of {', '.join(map(repr, members))}."
    if kind == "boolean" and type(literal) is str:
        return "It is True or False: use its name alone, or with not."
    if (kind in ("integer", "number") or form == "decimal") and type(literal) is str:
        return "It is a number: drop the quotes."
    if form in ("date", "date-time"):
        return "It is a date: write date(field) and date('2027-01-31')."
    if kind == "string" and form in (None, "uuid") and type(literal) is not str:
        return "It is text: add quotes, or change its declared type."
    return None
