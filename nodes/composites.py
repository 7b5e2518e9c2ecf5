"""py_trees' own Sequence, Selector and Parallel: short ways to write them, and their specs."""

from collections.abc import Sequence
from typing import Literal, TypeVar

from py_trees import composites
from py_trees.behaviour import Behaviour
from py_trees.common import ParallelPolicy

from bt_decision.core.names import Scope
from bt_decision.core.node import Branch, Node, NodeSpec
from bt_decision.errors import FlowError

AnyComposite = TypeVar("AnyComposite", bound=composites.Composite)


def sequence(name: str, *children: Behaviour, memory: bool = True) -> composites.Sequence:
    """Each child in turn, until one fails. Without memory, earlier conditions are checked again."""
    return _adopting(composites.Sequence(_text(name), memory), children)


def selector(name: str, *children: Behaviour, memory: bool = True) -> composites.Selector:
    """Each child in turn, until one succeeds. Without memory, an earlier child can pre-empt."""
    return _adopting(composites.Selector(_text(name), memory), children)


def parallel(name: str, *children: Behaviour) -> composites.Parallel:
    """All children side by side. All must succeed."""
    return _adopting(composites.Parallel(_text(name), ParallelPolicy.SuccessOnAll()), children)


def _text(name: object) -> str:
    if not isinstance(name, str):
        raise FlowError("A sequence, selector or parallel takes its name first, then its children.")
    return name


def _adopting(composite: AnyComposite, children: Sequence[Behaviour]) -> AnyComposite:
    for child in children:
        if not isinstance(child, Behaviour):
            raise FlowError(
                f'"{composite.name}": each child must be a node, not {child!r:.80}. '
                "Wrap a function in a Signal or an Action, and unpack a list with *."
            )
        # A Flow copies its tree, so one node may be part of several.
        child.parent = None
        composite.add_child(child)
    return composite


class StockSequence(Node):
    class Spec(NodeSpec, tag="Sequence"):
        children: list[Branch]
        memory: bool = True

    branch_fields = ("children",)
    is_stock = True

    @property
    def is_reactive(self) -> bool:  # type: ignore[override]
        return not self.spec.memory

    def behaviour(self, children: Sequence[Behaviour]) -> Behaviour:
        return sequence(self.name, *children, memory=self.spec.memory)


class StockSelector(StockSequence):
    class Spec(StockSequence.Spec, tag="Selector"):
        pass

    def may_fail(self) -> bool:
        return all(child.may_fail() for child in self.branches)

    def behaviour(self, children: Sequence[Behaviour]) -> Behaviour:
        return selector(self.name, *children, memory=self.spec.memory)


class StockParallel(Node):
    class Spec(NodeSpec, tag="Parallel"):
        children: list[Branch]
        policy: Literal["all", "one", "selected"] = "all"
        selected: list[int] = []
        synchronise: bool = True

    branch_fields = ("children",)
    is_stock = True
    is_concurrent = True

    @property
    def is_reactive(self) -> bool:  # type: ignore[override]
        return not self.spec.synchronise

    @property
    def is_race(self) -> bool:  # type: ignore[override]
        return bool(self.spec.policy != "all")

    def bind(self, scope: Scope) -> None:
        selected, positions = set(self.spec.selected), set(range(len(self.branches)))
        if self.spec.policy == "selected" and not (selected and selected <= positions):
            raise FlowError("its policy must select one or more of its own children.")

    def behaviour(self, children: Sequence[Behaviour]) -> Behaviour:
        spec = self.spec
        policy: ParallelPolicy.Base = ParallelPolicy.SuccessOnAll(spec.synchronise)
        if spec.policy == "one":
            policy = ParallelPolicy.SuccessOnOne()
        elif spec.policy == "selected":
            chosen = [children[position] for position in spec.selected]
            policy = ParallelPolicy.SuccessOnSelected(chosen, spec.synchronise)
        return _adopting(composites.Parallel(self.name, policy), children)
