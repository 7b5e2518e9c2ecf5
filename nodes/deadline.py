"""Deadline: its child's status, unless the time runs out first.

Then the child is cancelled and `on_timeout` runs in its place. Without one, a timeout is a fault.
"""

from py_trees.behaviour import Behaviour

from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault
from bt_decision.core.names import Scope
from bt_decision.core.node import RUNNING, Branch, Node, NodeSpec, Reply
from bt_decision.core.state import OpenWait
from bt_decision.core.times import Duration, duration_micros, duration_text


class Deadline(Node):
    """The durable form of py_trees' Timeout."""

    class Spec(NodeSpec, tag="Deadline"):
        duration: str
        child: Branch
        on_timeout: Branch = None

    branch_fields = ("child", "on_timeout")

    def __init__(
        self, name: str, duration: Duration, child: Behaviour, on_timeout: Behaviour | None = None
    ) -> None:
        text = duration_text(duration)
        super().__init__(self.Spec(name=name, duration=text, child=child, on_timeout=on_timeout))

    def bind(self, scope: Scope) -> None:
        self.duration = duration_micros(self.spec.duration)

    def advance(self, frame: Frame) -> Reply:
        run, slot = frame.run, self.slot + frame.scope
        stage = frame.memory.get(slot)
        if stage == "overdue" and (status := frame.tick(self.spec.child)) is not RUNNING:
            run.remember(slot, "met")
            return status
        if stage in ("due", "overdue"):
            run.forget(slot)
            frame.halt(self.spec.child)
            raise Fault(f"it did not finish within {self.spec.duration}", timeout=True)
        if stage is None:
            self._start(frame)
        status = frame.tick(self.spec.child)
        if status is RUNNING:
            self._start(frame)
        elif slot in run.waits:
            frame.close_wait(slot, "cancelled")
            run.remember(slot, "met")
        return status

    def wake(self, frame: Frame, wait: OpenWait) -> None:
        """The run may be stopped, and tick only much later. What came in time must still count,
        and nothing that comes from now on."""
        super().wake(frame, wait)
        run, child = frame.run, self.spec.child
        slots = (node.slot + inner.scope for inner, node in frame.walk(child))
        below = (run.waits.get(key) for slot in slots for key in (slot, f"{slot}?"))
        if any(other and other.kind != "code" for other in below):
            frame.halt(child)
        else:
            run.remember(wait.slot, "overdue")

    def _start(self, frame: Frame) -> None:
        slot = self.slot + frame.scope
        if slot not in frame.run.waits:
            frame.open_wait(slot, "timer", {}, frame.run.now + self.duration)

    def cancel(self, frame: Frame) -> None:
        super().cancel(frame)
        frame.run.forget(self.slot + frame.scope)
