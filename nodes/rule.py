"""Rule: decides and succeeds if its expression holds; otherwise as a Condition."""

from bt_decision.core.events import CONDITION_MET, CONDITION_NOT_MET
from bt_decision.core.frame import Frame
from bt_decision.core.names import Scope
from bt_decision.core.node import FAILURE, Name, NodeSpec, Reply
from bt_decision.nodes.decide import Decider


class Rule(Decider):
    """A condition and a decision in one. `why` is recorded as the decision's reason."""

    class Spec(NodeSpec, tag="Rule"):
        when: str
        outcome: Name
        why: str | None = None
        override: bool = False

    steers = True

    def __init__(
        self, name: str, when: str, outcome: str, why: str | None = None, *, override: bool = False
    ) -> None:
        super().__init__(
            self.Spec(name=name, when=when, outcome=outcome, why=why, override=override)
        )

    def bind(self, scope: Scope) -> None:
        self.evaluate = self.bind_expression(self.spec.when, scope).evaluate
        self.prepare(self.spec.why)

    def may_fail(self) -> bool:
        return True

    def advance(self, frame: Frame) -> Reply:
        holds, read = self.evaluate(frame)
        frame.run.note(CONDITION_MET if holds else CONDITION_NOT_MET, self.slot + frame.scope, read)
        return self.decide(frame) if holds else FAILURE
