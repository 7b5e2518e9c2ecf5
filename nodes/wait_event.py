"""WaitEvent: RUNNING until an outside event arrives, then stores its payload and succeeds."""

from bt_decision.core import events, mailbox
from bt_decision.core.frame import Frame
from bt_decision.core.node import RUNNING, SUCCESS, Claim, Name, Node, NodeSpec, Renewal, Reply


class WaitEvent(Node):
    """Takes the oldest event of this name, even one that came before the run got here."""

    class Spec(NodeSpec, tag="WaitEvent"):
        event: Name
        key: Name | None = None

    can_wait = True

    def __init__(self, name: str, event: str, *, key: str | None = None) -> None:
        super().__init__(self.Spec(name=name, event=event, key=key))

    def stores(self) -> dict[str, Claim]:
        return self.own_key(Claim.OPTIONAL)

    def advance(self, frame: Frame) -> Reply:
        run, slot = frame.run, self.slot + frame.scope
        if slot in frame.memory:
            return SUCCESS
        event = mailbox.take(run, self.spec.event)
        if event is None:
            if slot not in run.waits:
                frame.open_wait(slot, "event", {"event": self.spec.event})
            return RUNNING
        frame.close_wait(slot, "answered")
        run.note(events.EVENT_CONSUMED, slot, event)
        run.remember(slot, True)
        if self.key:
            frame.write(self.key, event["payload"])
        return SUCCESS

    def reset(self, frame: Frame, why: Renewal) -> None:
        if why is Renewal.REPEAT:  # Nobody sends an event again because we had a fault.
            super().reset(frame, why)
