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


def grow_tree(
    node: Node, marks: Mapping[str, str] | None = None, memory: Fields | None = None
) -> Behaviour:
    """Each behaviour has the status with which a run last left it, according to `marks`."""
    children = {child: grow_tree(child, marks, memory) for child in node.branches}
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
    if isinstance(node, Counting) and memory:
        vars(behaviour).update(memory.get(node.slot, {}))
    behaviour.status = _STATUSES.get((marks or {}).get(node.slot, ""), Status.INVALID)
    ticked = [child for child in children.values() if child.status is not Status.INVALID]
    if ticked and hasattr(behaviour, "current_child"):
        running = [child for child in ticked if child.status is Status.RUNNING]
        behaviour.current_child = (running or ticked)[-1]
    return behaviour
