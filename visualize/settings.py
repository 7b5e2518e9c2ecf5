"""What a node's box says under its name: its expression, its limits and its other settings."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import fields

from bt_decision.core.calls import FunctionSpec
from bt_decision.core.node import Node
from bt_decision.core.values import no_snapshots, plain
from bt_decision.nodes import assignment
from bt_decision.visualize.text import value_text

# Said in another way, or of no use to a reader of the picture.
_UNSAID = {"name", "when", "form", "show", "has_result", "passing", "reviewers", "selected", "args"}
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
    "override": "may override",
    "require_reason": "needs a reason",
    "memory": "checks again on every tick",
    "synchronise": "ticks finished children again",
    "exclude_starter": "the starter may answer",
    "policy": "{} must succeed",
    "num_success": "{} times",
    "num_failures": "up to {} failures",
}


class Line(NamedTuple):
    text: str
    is_code: bool = False
    # Of the earlier of two versions.
    is_gone: bool = False


def settings_of(node: Node) -> tuple[Line, ...]:
    return (*_expression(node), *_people(node), *_others(node))


def _expression(node: Node) -> Iterator[Line]:
    if when := getattr(node.spec, "when", None):
        yield Line(when, is_code=True)
    params = node.program.params
    read = [fact.key for expression in node.expressions for fact in expression.facts]
    for name in dict.fromkeys([*read, *sorted(node.reads)]):
        if name in params:
            yield Line(f"{name} = {value_text(plain(params[name], no_snapshots))}", is_code=True)


def _people(node: Node) -> Iterator[Line]:
    if hasattr(node.spec, "reviewers"):
        people = assignment.group(node.spec.roles, node.spec.reviewers)
        yield Line(f"asks {assignment.describe([people])}")


def _others(node: Node) -> Iterator[Line]:
    """Every setting that differs from its default, so a new kind of node needs nothing here."""
    for field in fields(node.spec):
        name, value = field.name, getattr(node.spec, field.name)
        default = field.default_factory() if callable(field.default_factory) else field.default
        if name in _UNSAID or name in node.branch_fields or name == "roles":
            continue
        if value == default and name != "attempts":
            continue
        if isinstance(value, FunctionSpec):
            call = f"{value.name}(){f' {value.version}' if value.version else ''}"
            yield Line(call if name in ("fn", "worker") else f"{name}: {call}", is_code=True)
        elif name == "options":
            yield Line(" / ".join(value))
        elif name == "escalate":
            yield Line(f"escalates after {', '.join(step.after for step in value)}")
        elif name == "outcome" and value == node.name and node.kind == "Decide":
            continue
        elif name == "policy" and node.kind != "Parallel":
            yield Line(value.replace("_", " ").lower())
        elif name in _PHRASES:
            yield Line(_PHRASES[name].format(value))
        else:
            words = name.replace("_", " ")
            yield Line(words if value is True else f"{words}: {value_text(value, quote=False)}")
