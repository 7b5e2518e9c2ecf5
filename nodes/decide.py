"""Decide: proposes the outcome and succeeds. Changing a proposal is a fault without `override`."""

from collections.abc import Sequence

from bt_decision.core import outcome as outcomes
from bt_decision.core.frame import Frame
from bt_decision.core.names import Scope
from bt_decision.core.node import SUCCESS, Name, Node, NodeSpec, Renewal, Reply


class Decider(Node):
    """What Decide and Rule share."""

    def prepare(self, reason: str | None) -> None:
        self.made = {"outcome": self.spec.outcome} | ({"reason": reason} if reason else {})
        self.may_repeat = any(above.is_reactive for above in self.ancestors())

    def outcomes(self) -> Sequence[str]:
        return (self.spec.outcome,)

    def decide(self, frame: Frame) -> Reply:
        if self.may_repeat and self._stands(frame):
            return SUCCESS
        outcomes.propose(frame, self, self.made, self.spec.override)
        if self.may_repeat:
            frame.run.remember(self.slot + frame.scope, True)
        return SUCCESS

    def _stands(self, frame: Frame) -> bool:
        """A decision is not made again, unless a rival branch of a selector has replaced it."""
        if self.slot + frame.scope not in frame.memory or frame.run.outcome is None:
            return False
        slot, *people = frame.memory["decided"]
        shared = self.common_ancestor(self.program.at(slot))
        return bool(people) or shared is None or shared.kind != "Selector"

    def reset(self, frame: Frame, why: Renewal) -> None:
        super().reset(frame, why)
        if why is Renewal.RETRY:
            outcomes.take_back(frame, self)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        frame.run.forget(self.slot + frame.scope)


class Decide(Decider):
    """Proposes an outcome. It becomes final when `root` ends."""

    class Spec(NodeSpec, tag="Decide"):
        outcome: Name
        reason: str | None = None
        override: bool = False

    def __init__(
        self,
        outcome: str,
        reason: str | None = None,
        *,
        override: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self.Spec(name=name or outcome, outcome=outcome, reason=reason, override=override)
        )

    def bind(self, scope: Scope) -> None:
        self.prepare(self.spec.reason)

    def advance(self, frame: Frame) -> Reply:
        return self.decide(frame)
