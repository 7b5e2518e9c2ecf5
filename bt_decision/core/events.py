"""Event types, and the trail in which a step lists its events.

A trail is text such as `FS |s0 s1 SG1 o1 w0 `. `|` starts a tick. Every other token is one event:
a code, the node's slot and a space. A slot is the node's number in the spec, then `/item` for each
ForEach around it. Events of the flow itself have no slot. Each upper-case code takes the step's
next payload; lower-case codes have none, so that whole stretches of them can be cached.
"""

import re
from collections.abc import Iterable, Iterator

TICK = "|"

TYPES: dict[str, str] = {}


def _event(code: str, name: str) -> str:
    assert code not in TYPES
    TYPES[code] = name
    return code


NODE_STARTED = _event("s", "node.started")
NODE_RESUMED = _event("r", "node.resumed")
NODE_WAITING = _event("w", "node.waiting")
NODE_SUCCEEDED = _event("o", "node.succeeded")
NODE_FAILED = _event("f", "node.failed")
NODE_CANCELLED = _event("c", "node.cancelled")
NODE_FAULTED = _event("NF", "node.faulted")
NODE_RECOVERING = _event("NR", "node.recovering")

FLOW_STARTED = _event("FS", "flow.started")
FLOW_WAITING = _event("FW", "flow.waiting")
FLOW_RESUMED = _event("FR", "flow.resumed")
FLOW_COMPLETED = _event("FC", "flow.completed")
FLOW_FAILED = _event("FF", "flow.failed")
FLOW_STOPPED = _event("FE", "flow.stopped")
FLOW_RETRIED = _event("FT", "flow.retried")
FLOW_CANCELLED = _event("FX", "flow.cancelled")
FLOW_RESTARTED = _event("FV", "flow.restarted")
FLOW_LEAVING = _event("FL", "flow.migrating")
FLOW_MIGRATED = _event("FM", "flow.migrated")

FACTS_PROVIDED = _event("IP", "facts.provided")
CONDITION_MET = _event("CM", "condition.met")
CONDITION_NOT_MET = _event("CN", "condition.not_met")
SIGNAL_GENERATED = _event("SG", "signal.generated")
SIGNAL_FAILED = _event("SF", "signal.failed")
SIGNAL_AGGREGATED = _event("SA", "signal.aggregated")
JUDGEMENT_RECORDED = _event("SJ", "judgement.recorded")
PLAN_MADE = _event("PM", "plan.made")
RULE_EXPIRED = _event("RX", "rule.expired")
DECISION_MADE = _event("DM", "decision.made")
DECISION_WITHDRAWN = _event("DW", "decision.withdrawn")
BOUNDARY_TRIGGERED = _event("BT", "boundary.triggered")
BOUNDARY_FAILED = _event("BF", "boundary.failed")
LEAF_TICKED = _event("LT", "leaf.ticked")

GATE_ASSIGNED = _event("GA", "human_gate.assigned")
GATE_APPROVED = _event("GP", "human_gate.approved")
GATE_REJECTED = _event("GR", "human_gate.rejected")
GATE_ANSWERED = _event("GN", "human_gate.answered")
GATE_ESCALATED = _event("GE", "human_gate.escalated")
GATE_EXPIRED = _event("GX", "human_gate.expired")
GATE_CLAIMED = _event("GC", "human_gate.claimed")
GATE_RELEASED = _event("GL", "human_gate.released")
GATE_REASSIGNED = _event("GS", "human_gate.reassigned")

ACTION_DISPATCHED = _event("AD", "action.dispatched")
ACTION_EXECUTED = _event("AE", "action.executed")
ACTION_FAILED = _event("AF", "action.failed")
ACTION_SKIPPED = _event("AK", "action.skipped")
ACTION_CLAIMED = _event("AC", "action.claimed")
ACTION_RELEASED = _event("AR", "action.released")
ACTION_ABANDONED = _event("AA", "action.abandoned")
ACTION_SETTLED = _event("AS", "action.settled")
ACTION_DUPLICATE = _event("AP", "action.duplicate")
NOTICE_DISPATCHED = _event("MD", "notice.dispatched")
NOTICE_SENT = _event("MS", "notice.sent")
NOTICE_FAILED = _event("MF", "notice.failed")

WAIT_OPENED = _event("WO", "wait.opened")
WAIT_CLOSED = _event("WC", "wait.closed")
EVENT_RECEIVED = _event("ER", "event.received")
EVENT_CONSUMED = _event("EC", "event.consumed")
RETRY_SCHEDULED = _event("RS", "retry.scheduled")
ATTEMPT_REFUSED = _event("XR", "attempt.refused")
RUN_LABELLED = _event("XL", "run.labelled")
RUN_ERASED = _event("XE", "run.erased")
RULE_FEEDBACK = _event("XF", "rule.feedback")

_TOKEN = re.compile(r"\||([A-Za-z]+)(\S*) ")
_MARK = re.compile(r"([a-z])(\S*) ")


def tokens(trail: str) -> Iterator[tuple[int, str, str]]:
    """Each event of a trail: how many of its ticks had begun, the code and the slot."""
    ticks = 0
    for code, slot in _TOKEN.findall(trail):
        if code:
            yield ticks, code, slot
        else:
            ticks += 1


def last_marks(trails: Iterable[str]) -> dict[str, str]:
    """The latest lower-case code of every slot that the trails visit."""
    return {slot: code for trail in trails for code, slot in _MARK.findall(trail)}


def compact(trails: Iterable[str]) -> str:
    """Each slot's last start and last mark, in the order in which they happened."""
    kept: dict[tuple[str, bool], str] = {}
    for code, slot in (mark for trail in trails for mark in _MARK.findall(trail)):
        kept.pop((slot, code == NODE_STARTED), None)
        kept[slot, code == NODE_STARTED] = f"{code}{slot} "
    return "".join(kept.values())


def node_number(slot: str) -> int:
    return int(slot.partition("/")[0])


def item_of(slot: str) -> tuple[int, ...]:
    """Its item's position in each list around it, outermost first."""
    return tuple(map(int, slot.split("/")[1:]))
