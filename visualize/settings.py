"""What a node's box says under its name: its expression, its limits and its other settings."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import fields

from bt_decision.analysis.explanation import wording
from bt_decision.core.calls import FunctionSpec
from bt_decision.core.node import Node
from bt_decision.nodes import assignment

# Said in another way, or of no use to a reader of the picture.
_UNSAID = {"name", "when", "roles", "reviewers", "form", "show", "has_result", "args", "how"}
_PHRASES = {
    "outcome": "→ {}",
    "why": "“{}”",
    "reason": "“{}”",
    "duration": "{}",
    "deadline": "within {}",
    "timeout": "within {}",
    "quorum": "{} people",
    "attempts": "{} attempts",
    "count": "{} must succeed",
    "key": "stored as {}",
    "on_expiry": "on expiry → {}",
    "valid_until": "valid until {}",
    "override": "may override",
    "require_reason": "needs a reason",
    "memory": "re-checks on every tick",
    "synchronise": "ticks finished children again",
    "exclude_starter": "the starter may answer",
    "num_success": "{} times",
    "num_failures": "up to {} failures",
    "method": "by {}",
}
_LIST_ROOM = 40


class Line(NamedTuple):
    text: str
    is_code: bool = False
    # Of the earlier of two versions.
    is_gone: bool = False


def settings_of(node: Node) -> tuple[Line, ...]:
    """Every setting that differs from its default, so a new kind of node needs nothing here."""
    lines = [*_expression(node), *_people(node)]
    for field in fields(node.spec):
        name, value = field.name, getattr(node.spec, field.name)
        default = field.default_factory() if callable(field.default_factory) else field.default
        is_chosen = value != default or name == "attempts"
        if is_chosen and name not in _UNSAID and name not in node.branch_fields:
            lines += _setting(node, name, value)
    return tuple(lines)


def _expression(node: Node) -> Iterator[Line]:
    if when := getattr(node.spec, "when", None):
        yield Line(when, is_code=True)
    params = node.program.param_views
    read = [fact.key for expression in node.expressions for fact in expression.facts]
    for name in dict.fromkeys([*read, *sorted(node.reads)]):
        if name in params:
            value = wording.value(params[name], exact=True, room=_LIST_ROOM)
            yield Line(f"{name} = {value}", is_code=True)


def _people(node: Node) -> Iterator[Line]:
    if hasattr(node.spec, "reviewers"):
        people = assignment.group(node.spec.roles, node.spec.reviewers)
        yield Line(f"asks {assignment.describe([people])}")


def _setting(node: Node, name: str, value: Any) -> Iterator[Line]:
    if isinstance(value, FunctionSpec):
        call = f"{value.name}{'()' * (node.kind != 'Leaf')}"
        yield Line(call if name in ("fn", "worker") else f"{name}: {call}", is_code=True)
        if value.version:
            yield Line(f"version {value.version}")
    elif name == "options":
        yield Line(" / ".join(value))
    elif name == "passing":
        if value != node.spec.options[:1]:
            yield Line(f"goes on after {' or '.join(value)}")
    elif name == "escalate":
        yield Line(f"escalates after {', '.join(step.after for step in value)}")
    elif name == "selected":
        yield Line(", ".join(node.branches[position].name for position in value))
    elif name == "policy":
        is_parallel = node.kind == "Parallel"
        yield Line(f"{value} must succeed" if is_parallel else value.replace("_", " ").lower())
    elif name in _PHRASES:
        if not (node.kind == "Decide" and name == "outcome" and value == node.name):
            yield Line(_PHRASES[name].format(value))
    else:
        words = name.replace("_", " ")
        yield Line(words if value is True else f"{words}: {_bare(value)}")


def _bare(value: Any) -> str:
    if isinstance(value, dict):
        return wording.listed((f"{a} = {_bare(b)}" for a, b in value.items()), len(value))
    if isinstance(value, list):
        return wording.listed(map(_bare, value), len(value))
    return value if isinstance(value, str) else wording.value(value)
