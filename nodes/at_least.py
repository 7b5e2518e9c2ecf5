"""AtLeast and First: children side by side, of which only some need to succeed.

SUCCESS once enough have, FAILURE once too few still can; either way the rest are cancelled.
py_trees' Parallel cannot say this: any failed child fails it.
"""

from typing import Annotated

from msgspec import Meta
from py_trees.behaviour import Behaviour

from bt_decision.core.frame import Frame
from bt_decision.core.names import Scope
from bt_decision.core.node import (
    FAILURE,
    RUNNING,
    SUCCESS,
    Branch,
    Claim,
    Name,
    Node,
    NodeSpec,
    Renewal,
    Reply,
)
from bt_decision.core.values import Fields, Frozen
from bt_decision.errors import FlowError


class AtLeast(Node):
    """Needs `count` of its children. Stores what those children stored, by their names."""

    class Spec(NodeSpec, tag="AtLeast"):
        count: Annotated[int, Meta(ge=1)]
        children: list[Branch]
        key: Name | None = None

    branch_fields = ("children",)
    is_concurrent = True
    is_race = True

    def __init__(self, name: str, count: int, *children: Behaviour, key: str | None = None) -> None:
        super().__init__(AtLeast.Spec(name=name, count=count, children=list(children), key=key))

    def stores(self) -> dict[str, Claim]:
        return self.own_key(Claim.OPTIONAL)

    def bind(self, scope: Scope) -> None:
        self.count = getattr(self.spec, "count", 1)
        if self.count > len(self.branches):
            raise FlowError(
                f"it needs {self.count} children to succeed and has {len(self.branches)}."
            )
        self.reads |= {child.key for child in self.branches if child.key}

    def advance(self, frame: Frame) -> Reply:
        run, slot = frame.run, self.slot + frame.scope
        finished: Fields = frame.memory.get(slot, {})
        if "winners" in finished:
            return self._recheck(frame, finished["winners"])
        for position, child in enumerate(self.branches):
            if self._status(finished) is not RUNNING:
                break
            if str(position) not in finished and (status := frame.tick(child)) is not RUNNING:
                finished = finished | {str(position): status is SUCCESS}
                run.remember(slot, finished)
        status = self._status(finished)
        if status is RUNNING:
            return RUNNING
        for child in self.branches:
            frame.halt(child)
        if status is FAILURE:
            run.forget(slot)
            return FAILURE
        winners = [int(position) for position, won in finished.items() if won]
        run.remember(slot, {"winners": winners})
        if self.key:
            frame.write(self.key, self._result(frame, [self.branches[n] for n in winners]))
        return SUCCESS

    def _status(self, finished: Fields) -> Reply:
        won = sum(finished.values())
        if won >= self.count:
            return SUCCESS
        return FAILURE if len(self.branches) - len(finished) + won < self.count else RUNNING

    def _recheck(self, frame: Frame, winners: list[int]) -> Reply:
        """Under a reactive parent, the losers do not start again while the winners still stand."""
        if all(frame.tick(self.branches[position]) is SUCCESS for position in winners):
            return SUCCESS
        self.reset(frame, Renewal.REPEAT)
        return self.advance(frame)

    def _result(self, frame: Frame, winners: list[Node]) -> Frozen:
        values = {child.name: frame.board.get(child.key or "") for child in winners}
        if any(name.startswith("$") for name in values):
            return [{"$": "dict"}, *map(list, values.items())]
        return values

    def cancel(self, frame: Frame) -> None:
        super().cancel(frame)
        self.reset(frame, Renewal.REPEAT)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        is_won = "winners" in frame.memory.get(self.slot + frame.scope, {})
        # A migration changes no key and may change any rule, so a race with rules is run again.
        if not is_won or any(
            node.outcomes() or node.expressions or node.reads & changed for node in self.subtree()
        ):
            self.reset(frame, Renewal.REPEAT)


class First(AtLeast):
    """Needs one of its children. Stores what the winner stored, or else the winner's name."""

    class Spec(NodeSpec, tag="First"):
        children: list[Branch]
        key: Name | None = None

    def __init__(self, name: str, *children: Behaviour, key: str | None = None) -> None:
        Node.__init__(self, First.Spec(name=name, children=list(children), key=key))

    def _result(self, frame: Frame, winners: list[Node]) -> Frozen:
        return frame.board.get(winners[0].key or "", winners[0].name)
