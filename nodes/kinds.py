"""Every kind of node that a spec can name, and the node that stands for each py_trees behaviour."""

from typing import Any

from py_trees import behaviours, composites, decorators, timers
from py_trees.behaviour import Behaviour
from py_trees.common import ParallelPolicy

from bt_decision import nodes
from bt_decision.core.node import Node
from bt_decision.errors import FlowError
from bt_decision.nodes.composites import StockParallel, StockSelector, StockSequence
from bt_decision.nodes.decorators import STOCK_DECORATORS, Constant
from bt_decision.nodes.leaf import Leaf
from bt_decision.nodes.leaf_runner import LeafFunction, registered_keys

_PUBLIC = [getattr(nodes, name) for name in nodes.__all__]
_ALL: list[Any] = [
    *(kind for kind in _PUBLIC if isinstance(kind, type) and issubclass(kind, Node)),
    *(StockSequence, StockSelector, StockParallel, Constant, Leaf),
    *STOCK_DECORATORS.values(),
]
KINDS: dict[str, type[Node]] = {kind.Spec.__struct_config__.tag: kind for kind in _ALL}

_CONSTANTS = {
    behaviours.Success: "SUCCESS",
    behaviours.Failure: "FAILURE",
    behaviours.Running: "RUNNING",
    behaviours.Dummy: "RUNNING",
}
_REFUSED: dict[type, str] = {
    decorators.Timeout: "its deadline would not survive a restart. Use Deadline",
    timers.Timer: "its time would not survive a restart. Use Sleep",
    behaviours.ProbabilisticBehaviour: "its draw cannot be replayed. Draw in a Signal",
    decorators.EternalGuard: (
        "its function cannot be saved or replayed. "
        "Use sequence(name, Condition(...), child, memory=False)"
    ),
    decorators.ForEach: "its iterator cannot be saved. Use bt_decision.nodes.ForEach",
}
_POLICIES = {
    ParallelPolicy.SuccessOnAll: "all",
    ParallelPolicy.SuccessOnOne: "one",
    ParallelPolicy.SuccessOnSelected: "selected",
}


def adopt(behaviour: Behaviour) -> Node:
    """The node whose spec describes a behaviour. Its children are still the behaviour's own."""
    kind, name, children = type(behaviour), behaviour.name, list(behaviour.children)
    if isinstance(behaviour, Node):
        own = KINDS.get(behaviour.kind)
        if (
            own is None
            or type(behaviour).advance is not own.advance
            or kind.update is not own.update
        ):
            raise FlowError("a subclass that changes how it ticks cannot be saved. Use a Signal.")
        return behaviour
    for refused, why in _REFUSED.items():
        if isinstance(behaviour, refused):
            raise FlowError(f"{why}.")
    if kind in _CONSTANTS:
        return Constant(Constant.Spec(name=name, status=_CONSTANTS[kind]))  # type: ignore[arg-type]
    if wrapper := STOCK_DECORATORS.get(kind):
        settings = wrapper.settings_of(behaviour) | {"child": children[0]}
        return wrapper(wrapper.Spec(name=name, **settings))
    if type(behaviour) is composites.Sequence:
        return StockSequence(
            StockSequence.Spec(name=name, children=children, memory=behaviour.memory)
        )
    if type(behaviour) is composites.Selector:
        return StockSelector(
            StockSelector.Spec(name=name, children=children, memory=behaviour.memory)
        )
    if type(behaviour) is composites.Parallel and type(behaviour.policy) in _POLICIES:
        chosen = getattr(behaviour.policy, "children", ())
        spec = StockParallel.Spec(
            name=name,
            children=children,
            policy=_POLICIES[type(behaviour.policy)],  # type: ignore[arg-type]
            selected=[children.index(child) if child in children else -1 for child in chosen],
            synchronise=behaviour.policy.synchronise,
        )
        return StockParallel(spec)
    if children or isinstance(behaviour, composites.Composite):
        raise FlowError(
            "a custom composite or decorator cannot be saved or replayed. Build it from py_trees' "
            "stock composites and decorators, with your own code in the leaves."
        )
    function = LeafFunction(behaviour)
    reads, writes = registered_keys(behaviour)
    return Leaf(Leaf.Spec(name=name, fn=function.spec, reads=reads, writes=writes), fn=function)
