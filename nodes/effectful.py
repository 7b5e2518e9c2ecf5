"""What Action and AsyncAction share: one effect, its idempotency key and its result.

Memory holds `done`, or the `error` of the last try with the `key` that the next try reuses.
`tried` marks one that was cut off and may have happened, and `unknown` holds such a task's detail.
`round` counts the effects that a Repeat has already had. A `claim` is held for `once_per`.
"""

from datetime import UTC, datetime
from decimal import Decimal

from blake3 import blake3
from msgspec.structs import replace

from bt_decision.core import effects, events
from bt_decision.core.calls import Call
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault
from bt_decision.core.names import Scope
from bt_decision.core.node import RUNNING, SUCCESS, Claim, Node, Renewal, Reply
from bt_decision.core.state import OpenWait
from bt_decision.core.values import Fields, snapshot_id
from bt_decision.errors import InvalidInput

_NOTHING: Fields = {}


class Effectful(Node):
    has_effect = True
    can_wait = True
    work: Call

    def stores(self) -> dict[str, Claim]:
        return self.own_key(Claim.OPTIONAL)

    def bind(self, scope: Scope) -> None:
        once_per = self.spec.once_per
        self.once_per = self.bind_expression(once_per, scope, test=False) if once_per else None

    def advance(self, frame: Frame) -> Reply:
        slot = self.slot + frame.scope
        memory = frame.memory.get(slot, _NOTHING)
        if "done" in memory:
            return SUCCESS
        if "error" in memory:
            self.amend(frame, error=None, timeout=None)
            raise Fault(memory["error"], timeout="timeout" in memory)
        if "dry_run" in frame.memory:
            frame.run.note(events.ACTION_SKIPPED, slot, {"args": self.work.gather(frame)})
            self.amend(frame, done=True)
            return SUCCESS
        if "unknown" in memory:
            self.amend(frame, unknown=None)
            frame.open_wait(slot, "effect", memory["unknown"])
        if slot not in frame.run.waits:
            key = memory.get("key") or effects.idempotency_key(
                frame.run, self.path + frame.scope, memory.get("round", 0)
            )
            self.begin(frame, {"key": key} | self._claim(frame) if self.once_per else {"key": key})
        return RUNNING

    def begin(self, frame: Frame, detail: Fields) -> None:
        """Request the effect. `detail` holds its key and any claim."""
        raise NotImplementedError

    def amend(self, frame: Frame, **changes: object) -> None:
        slot = self.slot + frame.scope
        memory = frame.memory.get(slot, _NOTHING) | changes
        frame.run.remember(slot, {name: v for name, v in memory.items() if v is not None})

    def _claim(self, frame: Frame) -> Fields:
        assert self.once_per is not None
        value, _ = self.once_per.evaluate(frame)
        if value is None:
            raise Fault(f'once_per "{self.once_per.text}" is None')
        parts = [_spelling(part) for part in (value if type(value) is tuple else (value,))]
        scope = self.spec.claim_scope or self.name
        return {"claim": blake3(snapshot_id([scope, parts]).encode()).hexdigest(20)}

    def may_dispatch(self, frame: Frame, wait: OpenWait) -> bool:
        return "claim" not in wait.detail or self.take_claim(frame, wait.detail)

    def take_claim(self, frame: Frame, detail: Fields) -> bool:
        run, slot, claim = frame.run, self.slot + frame.scope, detail["claim"]
        mine = f"{detail['key']} {run.id}"
        holder = run.claims.get(claim) or run.world.claimant(frame, slot, claim)
        if holder is None:
            run.claims[claim] = mine
            if (earlier := frame.memory.get(slot, _NOTHING).get("claim")) not in (None, claim):
                run.claims[earlier] = None  # Its try failed, and the fact has been corrected since.
        elif holder != mine:
            run.note(events.ACTION_DUPLICATE, slot, {"holder": holder})
            other = holder.partition(" ")[2]
            self.amend(frame, error=f'run "{other}" has claimed this {self.spec.once_per}')
            return False
        return True

    def receive(self, frame: Frame, key: str, wait: OpenWait, cause: str, given: Fields) -> None:
        run = frame.run
        if cause == "result":
            run.note(events.ACTION_EXECUTED, key, given)
            self._succeed(frame, wait, given)
        elif cause == "failure":
            run.note(events.ACTION_FAILED, key, given)
            self.close(frame, wait, "answered")
            self.fail(frame, wait, given["error"])
        elif cause == "abandoned":
            run.note(events.ACTION_ABANDONED, key, given)
            self._recover(frame, wait)
        elif cause == "settle" and wait.kind == "effect":
            run.note(events.ACTION_SETTLED, key, given)
            if given["happened"]:
                self._succeed(frame, wait, given)
            else:
                self.close(frame, wait, "answered")
                self.amend(frame, key=wait.detail["key"], claim=wait.detail.get("claim"))
        elif cause == "release" and wait.kind == "action":
            effects.release(frame, key, wait, given)
        else:
            raise InvalidInput(f'Wait "{given["wait"]}" is of kind {wait.kind}: it cannot {cause}.')

    def close(self, frame: Frame, wait: OpenWait, how: str) -> None:
        if wait.kind == "action":
            frame.run.drop_wait(wait.slot)
        else:
            frame.close_wait(wait.slot, how)

    def _succeed(self, frame: Frame, wait: OpenWait, given: Fields) -> None:
        self.close(frame, wait, "answered")
        if wait.slot in frame.memory:
            self.amend(frame, done=True, claim=None)
        else:
            frame.run.remember(wait.slot, {"done": True})
        if self.key and "value" in given:
            frame.write(self.key, given["value"])

    def fail(self, frame: Frame, wait: OpenWait, error: str, timeout: bool | None = None) -> None:
        detail = wait.detail
        self.amend(
            frame, error=error, timeout=timeout, key=detail["key"], claim=detail.get("claim")
        )

    def _recover(self, frame: Frame, wait: OpenWait) -> None:
        """Its process died. Only an idempotent effect may simply be tried again."""
        if self.spec.idempotent:
            self.amend(frame, tried=True)
            self.try_again(frame, wait)
            return
        unknown = replace(wait, kind="effect", leased=False, due=None, wake=None)
        frame.run.put_wait(wait.slot, unknown)
        if wait.kind == "action":
            frame.announce_wait(unknown)

    def try_again(self, frame: Frame, wait: OpenWait) -> None:
        raise NotImplementedError

    def has_acted(self, frame: Frame) -> bool:
        slot = self.slot + frame.scope
        memory, wait = frame.memory.get(slot, _NOTHING), frame.run.waits.get(slot)
        has_begun = wait is not None and wait.kind != "code"
        return has_begun or not {"done", "round", "tried"}.isdisjoint(memory)

    def abandon(self, frame: Frame) -> None:
        """A cancelled run gives up the claim of an effect that failed, for another run to take."""
        slot = self.slot + frame.scope
        claim = frame.memory.get(slot, _NOTHING).get("claim")
        if claim and slot not in frame.run.waits:
            frame.run.claims[claim] = None

    def reset(self, frame: Frame, why: Renewal) -> None:
        memory = frame.memory.get(self.slot + frame.scope, _NOTHING)
        if "done" not in memory:
            if "error" in memory:
                self.amend(frame, error=None, timeout=None)
        elif why is Renewal.REPEAT:
            self.amend(frame, done=None, key=None, round=memory.get("round", 0) + 1)
        elif self.spec.idempotent:
            self.amend(frame, done=None)


def _spelling(value: object) -> str:
    """One text for equal values, so that 7, 7.0, "7" and Decimal("7.00") are one invoice."""
    if isinstance(value, float | Decimal):
        digits = f"{Decimal(str(value)):f}"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    if isinstance(value, datetime) and value.tzinfo:
        return str(value.astimezone(UTC))
    return str(value)
