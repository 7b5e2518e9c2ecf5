"""Sleep: RUNNING until a duration has passed, then SUCCESS."""

from bt_decision.core.frame import Frame
from bt_decision.core.names import Scope
from bt_decision.core.node import RUNNING, SUCCESS, Node, NodeSpec, Reply
from bt_decision.core.times import Duration, duration_micros, duration_text


class Sleep(Node):
    """A durable pause. The instant at which it ends is saved once."""

    class Spec(NodeSpec, tag="Sleep"):
        duration: str

    can_wait = True

    def __init__(self, name: str, duration: Duration) -> None:
        super().__init__(self.Spec(name=name, duration=duration_text(duration)))

    def bind(self, scope: Scope) -> None:
        self.duration = duration_micros(self.spec.duration)

    def advance(self, frame: Frame) -> Reply:
        slot = self.slot + frame.scope
        if slot in frame.memory:
            return SUCCESS
        if slot not in frame.run.waits:
            frame.open_wait(slot, "timer", {}, frame.run.now + self.duration)
        return RUNNING
