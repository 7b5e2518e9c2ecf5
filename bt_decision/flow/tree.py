"""A program's nodes as a new py_trees tree, for looking at."""

from collections.abc import Mapping

from msgspec.structs import replace
from py_trees.behaviour import Behaviour
from py_trees.common import Status

from bt_decision.core import events
from bt_decision.core.node import Node
from bt_decision.core.values import Fields
from bt_decision.nodes.decorators import Counting

_STATUSES = {
    events.NODE_SUCCEEDED: Status.SUCCESS,
    events.NODE_FAILED: Status.FAILURE,
    events.NODE_WAITING: Status.RUNNING,
    events.NODE_STARTED: Status.RUNNING,
    events.NODE_RESUMED: Status.RUNNING,
}


def grow_tree(root: Node, trail: str = "", memory: Fields | None = None) -> Behaviour:
    """Each behaviour has the status with which a run's trail last left it."""
    marks, started = {}, {}
    for position, (_, code, slot) in enumerate(events.tokens(events.compact([trail]))):
        marks[slot] = code
        if code == events.NODE_STARTED:
            started[slot] = position
    for node in root.subtree()[1:]:
        # A node that has not started since its parent last did is on a path that the run has left.
        parent = node.above.slot if node.above else ""
        if parent not in marks or started.get(node.slot, -1) < started.get(parent, -1):
            marks.pop(node.slot, None)
    return _grow(root, marks, memory or {})


def _grow(node: Node, marks: Mapping[str, str], memory: Fields) -> Behaviour:
    children = {child: _grow(child, marks, memory) for child in node.branches}
    if type(node).behaviour is not Node.behaviour and node.kind not in ("Subtree", "Skill"):
        behaviour = node.behaviour(list(children.values()))
    else:
        copies: Fields = {}
        for field in node.branch_fields:
            value = getattr(node.spec, field)
            if isinstance(value, Mapping):
                copies[field] = {name: children[child] for name, child in value.items()}
            elif isinstance(value, list):
                copies[field] = [children[child] for child in value]
            elif value is not None:
                copies[field] = children[value]
        behaviour = copy = type(node).from_spec(replace(node.spec, **copies))
        copy.functions = {role: c.function for role, c in node.calls.items() if c.function}
        copy.models = node.models
    if isinstance(node, Counting):
        vars(behaviour).update(memory.get(node.slot, {}))
    behaviour.status = _STATUSES.get(marks.get(node.slot, ""), Status.INVALID)
    ticked = [child for child in children.values() if child.status is not Status.INVALID]
    if ticked and hasattr(behaviour, "current_child"):
        running = [child for child in ticked if child.status is Status.RUNNING]
        behaviour.current_child = (running or ticked)[-1]
    return behaviour
