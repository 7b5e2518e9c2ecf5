"""Retry: its child's status. After a fault in the child it is RUNNING, then tries again.

FAILURE is an answer, and is not tried again. When the last attempt faults, so does the Retry.
"""

from typing import Annotated

from msgspec import Meta
from py_trees.behaviour import Behaviour

from bt_decision.core import events
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault
from bt_decision.core.names import Scope
from bt_decision.core.node import RUNNING, Branch, Node, NodeSpec, Renewal, Reply
from bt_decision.core.state import OpenWait
from bt_decision.core.times import LONGEST, Duration, duration_micros, optional_duration, to_iso


class Retry(Node):
    """Up to `attempts` tries in all. The pause is `backoff`, times `factor` after each fault.

    A new attempt computes signals again, but repeats a finished action only if it is idempotent.
    """

    class Spec(NodeSpec, tag="Retry"):
        child: Branch
        attempts: Annotated[int, Meta(ge=1)] = 3
        backoff: str | None = None
        factor: Annotated[float, Meta(ge=1, le=100)] = 1.0
        on_error: Branch = None

    branch_fields = ("child", "on_error")
    can_wait = True

    def __init__(
        self,
        name: str,
        child: Behaviour,
        attempts: int = 3,
        backoff: Duration | None = None,
        *,
        factor: float = 1.0,
        on_error: Behaviour | None = None,
    ) -> None:
        spec = self.Spec(
            name=name,
            child=child,
            attempts=attempts,
            backoff=optional_duration(backoff),
            factor=factor,
            on_error=on_error,
        )
        super().__init__(spec)

    def bind(self, scope: Scope) -> None:
        self.backoff = duration_micros(self.spec.backoff or "0s")

    def advance(self, frame: Frame) -> Reply:
        run, slot, spec = frame.run, self.slot + frame.scope, self.spec
        if slot in run.waits:
            return RUNNING
        try:
            return frame.tick(spec.child)
        except Fault as fault:
            frame.abort(spec.child, fault.slot or "")
            spec.child.renew(frame, Renewal.RETRY)
            failed = frame.memory.get(slot, 0) + 1
            if failed >= spec.attempts:
                run.forget(slot)
                where = self.program.at(fault.slot or slot).title
                raise Fault(f"attempt {failed} of {failed} failed in {where}: {fault}") from None
            run.remember(slot, failed)
            due = run.now + min(round(self.backoff * spec.factor ** min(failed - 1, 100)), LONGEST)
            run.note(events.RETRY_SCHEDULED, slot, {"attempt": failed + 1, "due": to_iso(due)})
            if self.backoff:
                frame.open_wait(slot, "timer", {"attempt": failed + 1, "after": str(fault)}, due)
            else:
                run.again = True
            return RUNNING

    def wake(self, frame: Frame, wait: OpenWait) -> None:
        frame.close_wait(wait.slot, "expired")
