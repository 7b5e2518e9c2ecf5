"""Condition: SUCCESS if its expression holds, FAILURE if not, RUNNING while a fact is absent."""

from bt_decision.core.events import CONDITION_MET, CONDITION_NOT_MET
from bt_decision.core.frame import Frame
from bt_decision.core.names import Scope
from bt_decision.core.node import FAILURE, SUCCESS, Node, NodeSpec, Reply


class Condition(Node):
    """A test of the blackboard, written as a Python expression in a string."""

    class Spec(NodeSpec, tag="Condition"):
        when: str

    steers = True

    def __init__(self, name: str, when: str) -> None:
        super().__init__(self.Spec(name=name, when=when))

    def bind(self, scope: Scope) -> None:
        self.evaluate = self.bind_expression(self.spec.when, scope).evaluate

    def may_fail(self) -> bool:
        return True

    def advance(self, frame: Frame) -> Reply:
        holds, read = self.evaluate(frame)
        frame.run.note(CONDITION_MET if holds else CONDITION_NOT_MET, self.slot + frame.scope, read)
        return SUCCESS if holds else FAILURE
