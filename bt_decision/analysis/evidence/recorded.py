"""The world of a replay: it answers every leaf from one recorded step, and calls no function."""

from collections.abc import Iterable

from bt_decision.core import events
from bt_decision.core.calls import Call
from bt_decision.core.frame import Frame
from bt_decision.core.record import Head, Payload
from bt_decision.core.values import Fields
from bt_decision.core.world import Request

_RESULTS = (events.SIGNAL_GENERATED, events.SIGNAL_FAILED, events.LEAF_TICKED)
_DISPATCHES = (events.ACTION_DISPATCHED, events.NOTICE_DISPATCHED)


class Unrecorded(Exception):
    """The tree asked for a result that the step does not hold."""


class RecordedWorld:
    """A result is noted as soon as it is known, so the one asked for is the record's next event."""

    def __init__(self, head: Head, payload: Payload, held: dict[str, str | None]) -> None:
        """`held` gives the claims that the run had taken before this step."""
        self._trail, self._held = head.trail, held
        noted = [(code, slot) for _, code, slot in events.tokens(head.trail) if code.isupper()]
        self._noted = [(*token, data) for token, data in zip(noted, payload.events, strict=True)]
        self._had: dict[Call, bool] = {}

    def has(self, frame: Frame, call: Call) -> bool:
        """Whether the process that took the step had the function, which shows in what it did."""
        if call not in self._had:
            slot = call.node.slot + frame.scope
            # A signal that lost a race has no result, and is seen only to wait for it.
            signs = tuple(f"{code}{slot} " for code in (*_RESULTS, events.NODE_WAITING))
            called = self._trail.startswith(signs, _position(frame))
            self._had[call] = called or self._was_dispatched(call)
        return self._had[call]

    def ask(self, frame: Frame, call: Call, args: Fields) -> Fields:
        slot = call.node.slot + frame.scope
        code, noted_slot, result = self._event(len(frame.run.notes))
        if code not in _RESULTS or noted_slot != slot:
            raise Unrecorded(f"{call.node.title} is called, and the record has no result for it")
        # With the arguments of the replay, so that other recorded ones show as a difference.
        return result | {"args": args}

    def ask_together(self, requests: dict[str, Request]) -> Iterable[tuple[str, Fields]]:
        """Those recorded before the next tick, in the order in which they came."""
        frame, call, _ = next(iter(requests.values()))
        start, noted = _position(frame), len(frame.run.notes)
        end = self._trail.find(events.TICK, start)
        count = self._trail.count(" ", start, None if end < 0 else end)
        results = [
            (slot, result | {"args": requests[slot].args})
            for code, slot, result in self._noted[noted : noted + count]
            if code in _RESULTS and slot in requests
        ]
        if not results:
            raise Unrecorded(f"{call.node.title} is called, and the record has no result for it")
        return results

    def claimant(self, frame: Frame, slot: str, claim: str) -> str | None:
        code, noted_slot, refusal = self._event(len(frame.run.notes))
        if (code, noted_slot) == (events.ACTION_DUPLICATE, slot):
            return str(refusal["holder"])
        return self._held.get(claim)

    def _event(self, index: int) -> tuple[str, str, Fields]:
        return self._noted[index] if index < len(self._noted) else ("", "", {})

    def _was_dispatched(self, call: Call) -> bool:
        for code, slot, data in self._noted:
            if slot.partition("/")[0] == call.node.slot and (
                (code in _DISPATCHES and data.get("role") == call.role)
                or (code == events.ACTION_DUPLICATE and call.role == "fn")
            ):
                return True
        return False


def _position(frame: Frame) -> int:
    """How much of the recorded trail the replay has covered."""
    return sum(map(len, frame.run.trail))
