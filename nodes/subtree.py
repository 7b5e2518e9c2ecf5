"""Subtree: its child's status. It gives one use of a shared subtree its own keys."""

from collections.abc import Mapping, Sequence

from py_trees.behaviour import Behaviour
from py_trees.decorators import PassThrough

from bt_decision.core.names import Scope
from bt_decision.core.node import Branch, Node, NodeSpec
from bt_decision.errors import FlowError


class Subtree(Node):
    """`keys` maps a name inside `child` to the key that it stands for here.

    Whatever else the child stores, say "risk", is stored as "<name>.risk".
    """

    class Spec(NodeSpec, tag="Subtree"):
        child: Branch
        keys: dict[str, str] = {}

    branch_fields = ("child",)
    is_stock = True

    def __init__(self, name: str, child: Behaviour, keys: Mapping[str, str] | None = None) -> None:
        super().__init__(self.Spec(name=name, child=child, keys=dict(keys or {})))

    def inner_scope(self, scope: Scope) -> Scope:
        self.inner = Scope(self.program, scope, self.name, self.spec.keys)
        return self.inner

    def bind(self, scope: Scope) -> None:
        if self.inner.unused:
            raise FlowError(f'keys maps "{min(self.inner.unused)}", which nothing inside uses.')

    def behaviour(self, children: Sequence[Behaviour]) -> Behaviour:
        return PassThrough(self.name, children[0])
