"""The spec: a flow as JSON data. Every Flow is built from one, whether it began as code or not."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import FieldInfo, fields, replace
from py_trees.behaviour import Behaviour

from bt_decision.core import limits
from bt_decision.core.node import Branch, Name, Node
from bt_decision.core.values import Fields
from bt_decision.errors import FlowError, did_you_mean
from bt_decision.nodes.kinds import KINDS, adopt


class Guarantee(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """`node` never starts before one of `only_after` has succeeded, for any case that meets
    `assuming`. With an empty list, it never starts for such a case. A flow is refused unless each
    of its guarantees is proved."""

    node: Name
    only_after: Name | list[Name]
    assuming: str | None = None

    def __post_init__(self) -> None:
        after = self.only_after
        self.only_after = [after] if isinstance(after, str) else list(after)


class Change(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Why this version of a flow exists."""

    background: str = ""
    impact: str = ""
    alternatives: str = ""
    by: str | None = None


class FlowSpec(Struct, kw_only=True, forbid_unknown_fields=True):
    """A bt_decision flow. `input` is the JSON Schema of a case."""

    format: Literal[1] = 1
    name: Name
    input: dict[str, Any]
    params: dict[str, Any] = {}
    guarantees: list[Guarantee] = []
    change: Change | None = None
    root: Branch
    on: dict[str, Branch] = {}
    always: Branch = None


_fields: Callable[[Any], tuple[FieldInfo, ...]] = cache(fields)
_FLOW_BRANCHES = ("root", "on", "always")


def flow_schema() -> Fields:
    """The JSON Schema of a flow's JSON form."""
    specs = {
        kind: msgspec.defstruct(kind, [], bases=(node.Spec,), tag=kind)
        for kind, node in KINDS.items()
    }
    (flow, *nodes), definitions = msgspec.json.schema_components([FlowSpec, *specs.values()])
    definitions["Node"] = {"anyOf": nodes}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **flow, "$defs": definitions}


def _map_branch(value: Any, convert: Callable[[Any], Any], is_mapping: bool) -> Any:
    if is_mapping:
        return {name: convert(value[name]) for name in sorted(value)}
    if isinstance(value, list | tuple):
        return [convert(child) for child in value]
    return convert(value)


class _Walk:
    """Goes through a tree in the order in which the Program numbers it, within the limits."""

    def __init__(self, flow: object) -> None:
        self.flow = flow
        self.nodes: list[Node] = []
        self.count = 0

    def visit(self, depth: int) -> None:
        self.count += 1
        if self.count > limits.TREE_NODES:
            raise FlowError(f'Flow "{self.flow}" has more than {limits.TREE_NODES:,} nodes.')
        if depth > limits.TREE_DEPTH:
            raise FlowError(f'Flow "{self.flow}" is nested more than {limits.TREE_DEPTH} deep.')

    def refuse(self, kind: object, name: object, problem: object) -> FlowError:
        return FlowError(f'Flow "{self.flow}", {kind} "{name}": {problem}')

    def describe(self, behaviour: Any, depth: int) -> Fields:
        self.visit(depth)
        if not isinstance(behaviour, Behaviour):
            remedy = " Wrap a function in an Action or a Signal." if callable(behaviour) else ""
            raise FlowError(f'Flow "{self.flow}": {behaviour!r:.80} is not a node.{remedy}')
        try:
            node = adopt(behaviour)
        except FlowError as error:
            raise self.refuse(type(behaviour).__name__, behaviour.name, error) from None
        self.nodes.append(node)
        return {"kind": node.kind, "name": node.spec.name} | self.data(
            node.spec, node.branch_fields, depth, node.kind
        )

    def data(self, spec: Any, branches: tuple[str, ...], depth: int, kind: str) -> Fields:
        data = {}
        for field in _fields(type(spec)):
            value = getattr(spec, field.name)
            default = field.default_factory() if callable(field.default_factory) else field.default
            if field.name in branches or (value == default and field.name != "format"):
                continue
            try:
                data[field.name] = msgspec.to_builtins(value)
            except TypeError:
                problem = f"{field.name} cannot be {value!r:.60}."
                if field.name in ("when", "once_per"):
                    problem += " Write an expression in a string, and put code in a Signal."
                raise self.refuse(kind, spec.name, problem) from None
        for name in branches:
            value = getattr(spec, name)
            if value is not None and value != {}:
                is_mapping = isinstance(value, Mapping)
                data[name] = _map_branch(value, lambda b: self.describe(b, depth + 1), is_mapping)
        return data

    def build(self, data: Any, depth: int) -> Node:
        self.visit(depth)
        if not isinstance(data, dict) or not isinstance(kind := data.get("kind"), str):
            raise FlowError(f'Flow "{self.flow}": {data!r:.80} is not a node with a "kind".')
        if kind not in KINDS:
            raise self.refuse(kind, data.get("name"), f"no such kind.{did_you_mean(kind, KINDS)}")
        try:
            spec = msgspec.convert(data, KINDS[kind].Spec)
        except msgspec.ValidationError as error:
            raise self.refuse(kind, data.get("name"), f"{error}.") from None
        return KINDS[kind].from_spec(self.grow(spec, KINDS[kind].branch_fields, depth))

    def grow(self, spec: Any, branches: tuple[str, ...], depth: int) -> Any:
        built = {}
        for field in _fields(type(spec)):
            value = getattr(spec, field.name)
            if field.name in branches and (value is not None or field.required):
                if field.type is Branch:
                    built[field.name] = self.build(value, depth + 1)
                else:
                    is_mapping = isinstance(value, Mapping)
                    built[field.name] = _map_branch(
                        value, lambda b: self.build(b, depth + 1), is_mapping
                    )
        return replace(spec, **built)


def describe(spec: FlowSpec) -> tuple[Fields, list[Node]]:
    """The data of a spec whose subtrees are behaviours, and their nodes in numbered order."""
    walk = _Walk(spec.name)
    return walk.data(spec, _FLOW_BRANCHES, 0, "Flow"), walk.nodes


def build(data: Any) -> FlowSpec:
    """A spec whose subtrees are new nodes, from its data."""
    try:
        spec = msgspec.convert(data, FlowSpec)
    except msgspec.ValidationError as error:
        raise FlowError(f"This is not a flow: {error}.") from None
    built: FlowSpec = _Walk(spec.name).grow(spec, _FLOW_BRANCHES, 0)
    return built
