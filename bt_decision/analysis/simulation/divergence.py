"""Where a rerun first parts from the recorded run."""

from collections.abc import Callable, Iterable
from typing import Any

from bt_decision.analysis.simulation.history import Note
from bt_decision.analysis.simulation.rerun import Rerun
from bt_decision.core import events
from bt_decision.core.node import Node

_ABSENT = "not reached"
_FIXED = {
    events.CONDITION_MET: "met",
    events.CONDITION_NOT_MET: "not met",
    events.BOUNDARY_TRIGGERED: "triggered",
    events.GATE_ASSIGNED: "asked",
    events.GATE_EXPIRED: "expired",
    events.RULE_EXPIRED: "out of date",
    events.NODE_FAULTED: "faulted",
    events.ACTION_DISPATCHED: "started",
    events.ACTION_EXECUTED: "done",
}
_ANSWERS = (events.GATE_APPROVED, events.GATE_REJECTED, events.GATE_ANSWERED)
_VALUES = (events.SIGNAL_GENERATED, events.SIGNAL_AGGREGATED)

Verdicts = dict[tuple[Node, str], list[str]]


def first_difference(rerun: Rerun, values: bool = True) -> tuple[Node | None, str, str]:
    """The node, what it did before and what it does now. Signals count if `values` do."""
    history = rerun.history
    old = _verdicts(history.notes, history.run.plain, lambda node: rerun.match(node) or node)
    new = _verdicts(rerun.notes(), rerun.run.plain, lambda node: node)
    if not values:
        old, new = ({k: v for k, v in side.items() if v[0][0] != "="} for side in (old, new))
    # A node that only one run met matters if it did something, and not if it merely let it pass.
    news = [key for key in new if new[key] != old.get(key) and (key in old or _acts(key, new))]
    gone = [key for key in old if key not in new and _acts(key, old)]
    shared = old.keys() & new.keys()

    def position(key: tuple[Node, str], order: Verdicts) -> tuple[int, int]:
        """At one place, a node that was removed explains more than the one that took over."""
        earlier = list(order)[: list(order).index(key)]
        is_removed = key[0].program is not rerun.run.program
        return len(shared.intersection(earlier)), -1 if is_removed else key not in new

    firsts = [(position(keys[0], v), keys[0]) for keys, v in ((news, new), (gone, old)) if keys]
    if not firsts:
        return _first_moved(rerun), "", ""
    key = min(firsts, key=lambda first: first[0])[1]
    return key[0], ", ".join(old.get(key, [_ABSENT])), ", ".join(new.get(key, [_ABSENT]))


def _acts(key: tuple[Node, str], verdicts: Verdicts) -> bool:
    if key[0].kind == "Condition":
        return verdicts[key] != ["met"]
    return any(v != "not met" and not v.startswith("=") for v in verdicts[key])


def _first_moved(rerun: Rerun) -> Node | None:
    """With no verdict to tell them apart, the first node that waited in only one of the runs."""
    waits = (rerun.run.program.at(wait.slot) for wait in rerun.run.waits.values())
    before = (asked.node for asked in rerun.history.asked.values() if asked.closed is None)
    return next(waits, None) or next(before, None)


def _verdicts(
    notes: Iterable[Note], plain: Callable[[Any], Any], rename: Callable[[Node], Node]
) -> Verdicts:
    found: Verdicts = {}
    for code, node, scope, payload, _, _ in notes:
        if code in _VALUES:
            verdict = f"= {plain(payload.get('value'))!r:.200}"
        elif code in _ANSWERS:
            verdict = f"answered {payload['option']}"
        elif code == events.DECISION_MADE and "by" not in payload and "expired" not in payload:
            verdict = f"decides {payload['outcome']}"
        elif code == events.LEAF_TICKED:
            verdict = str(payload.get("status", "faulted")).lower()
        elif (verdict := _FIXED.get(code, "")) == "":
            continue
        said = found.setdefault((rename(node), scope), [])
        if verdict not in said[-2:]:
            said.append(verdict)
    return found
