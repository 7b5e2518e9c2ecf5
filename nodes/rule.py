"""Rule: decides and succeeds if its expression holds; otherwise as a Condition.

Past `valid_until`, a rule that matches is RUNNING until a person says whether to apply or skip it.
"""

from datetime import UTC, date, datetime, time

from bt_decision.core.events import CONDITION_MET, CONDITION_NOT_MET, RULE_EXPIRED
from bt_decision.core.frame import Frame
from bt_decision.core.names import Scope
from bt_decision.core.node import FAILURE, RUNNING, Branch, Name, NodeSpec, Reply
from bt_decision.core.times import to_micros
from bt_decision.errors import FlowError
from bt_decision.nodes.decide import Decider
from bt_decision.nodes.gate import SignOff

APPLY, SKIP = "apply", "skip"


class Rule(Decider):
    """A condition and a decision in one.

    `why` is recorded as the decision's reason; `how` says how to apply the rule, and `owner` who
    keeps it current. A date in `valid_until` is its last day, in UTC. After that, `role` says who
    is asked.
    """

    class Spec(NodeSpec, tag="Rule"):
        when: str
        outcome: Name
        why: str | None = None
        how: str | None = None
        owner: Name | None = None
        valid_until: str | None = None
        override: bool = False
        if_expired: Branch = None

    branch_fields = ("if_expired",)
    steers = True

    def __init__(
        self,
        name: str,
        when: str,
        outcome: str,
        why: str | None = None,
        valid_until: date | str | None = None,
        *,
        how: str | None = None,
        owner: str | None = None,
        role: str | None = None,
        override: bool = False,
    ) -> None:
        both = (APPLY, SKIP)
        spec = self.Spec(
            name=name,
            when=when,
            outcome=outcome,
            why=why,
            how=how,
            owner=owner,
            valid_until=valid_until.isoformat() if isinstance(valid_until, date) else valid_until,
            override=override,
            if_expired=SignOff(f"{name} has expired", both, both, role) if valid_until else None,
        )
        super().__init__(spec)

    def bind(self, scope: Scope) -> None:
        spec = self.spec
        self.evaluate = self.bind_expression(spec.when, scope).evaluate
        self.prepare(spec.why)
        self.last_valid = None if spec.valid_until is None else _last_instant(spec.valid_until)
        gate = spec.if_expired
        asks = isinstance(gate, SignOff) and gate.spec.passing == gate.spec.options == [APPLY, SKIP]
        if asks != (self.last_valid is not None):
            raise FlowError("valid_until goes with if_expired, a SignOff passing apply and skip.")

    def may_fail(self) -> bool:
        return True

    def has_expired(self, frame: Frame) -> bool:
        return self.last_valid is not None and frame.run.now > self.last_valid

    def advance(self, frame: Frame) -> Reply:
        holds, read = self.evaluate(frame)
        slot = self.slot + frame.scope
        frame.run.note(CONDITION_MET if holds else CONDITION_NOT_MET, slot, read)
        if self.last_valid is None:
            return self.decide(frame) if holds else FAILURE
        gate = self.spec.if_expired
        if not holds:
            frame.halt(gate)
            return FAILURE
        gate_slot = gate.slot + frame.scope
        asked = gate_slot in frame.memory or gate_slot in frame.run.waits
        if asked or (slot not in frame.memory and self.has_expired(frame)):
            if not asked:
                expiry = {"valid_until": self.spec.valid_until, "owner": self.spec.owner}
                frame.run.note(RULE_EXPIRED, slot, expiry)
            if frame.tick(gate) is RUNNING:
                return RUNNING
            if frame.memory[gate_slot]["outcome"] == SKIP:
                return FAILURE
        return self.decide(frame)


def _last_instant(text: str) -> int:
    try:
        if "T" in text or ":" in text:
            return to_micros(datetime.fromisoformat(text))
        return to_micros(datetime.combine(date.fromisoformat(text), time.max, UTC))
    except ValueError:
        raise FlowError(f'valid_until must be a date such as "2027-08-31", not {text!r}.') from None
