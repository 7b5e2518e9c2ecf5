"""Boundary: where automation stops.

Not triggered: SUCCESS. Triggered: the status of `then`, or without one RUNNING until the facts
change. If `then` fails, the run ends as failed, so a Boundary never returns FAILURE.
"""

from py_trees.behaviour import Behaviour

from bt_decision.core import events
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Ended
from bt_decision.core.names import Scope
from bt_decision.core.node import FAILURE, SUCCESS, Branch, Node, NodeSpec, Reply

_ENTERED, _PASSED = "entered", "passed"


class Boundary(Node):
    """Hands the case to `then`, usually a HumanGate, when its expression holds."""

    class Spec(NodeSpec, tag="Boundary"):
        when: str
        then: Branch = None

    branch_fields = ("then",)
    can_wait = True
    steers = True

    def __init__(self, name: str, when: str, then: Behaviour | None = None) -> None:
        super().__init__(self.Spec(name=name, when=when, then=then))

    def bind(self, scope: Scope) -> None:
        self.evaluate = self.bind_expression(self.spec.when, scope).evaluate

    def may_fail(self) -> bool:
        return False

    def advance(self, frame: Frame) -> Reply:
        run, slot, then = frame.run, self.slot + frame.scope, self.spec.then
        stage = frame.memory.get(slot)
        if stage != _ENTERED or then is None:
            triggered, read = self.evaluate(frame)
            if not triggered:
                run.note(events.CONDITION_NOT_MET, slot, read)
                if stage:
                    run.forget(slot)
                return SUCCESS
            if stage is None:
                run.note(events.BOUNDARY_TRIGGERED, slot, read)
                run.remember(slot, _ENTERED)
            if then is None:
                return frame.hold(self, self.reads)
        status = frame.tick(then)
        if status is FAILURE:
            run.note(events.BOUNDARY_FAILED, slot, {})
            run.ending = slot, True
            raise Ended
        reached = _PASSED if status is SUCCESS else _ENTERED
        if frame.memory[slot] != reached:
            run.remember(slot, reached)
        return status

    def cancel(self, frame: Frame) -> None:
        super().cancel(frame)
        frame.run.forget(self.slot + frame.scope)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        frame.run.forget(self.slot + frame.scope)
