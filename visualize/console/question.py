"""What a reviewer is shown for one open gate. A gate with `show` is about those keys alone."""

from dataclasses import dataclass
from typing import Any

from msgspec import structs

from bt_decision.analysis.explanation import Entry, explain
from bt_decision.core.frame import Frame
from bt_decision.core.names import RUN_NAMES
from bt_decision.core.node import Node
from bt_decision.engine.addressing import closed_error
from bt_decision.engine.arguments import run_of
from bt_decision.errors import InvalidInput, NotAllowed
from bt_decision.nodes import assignment
from bt_decision.run import Wait, public_wait
from bt_decision.visualize.console.sight import Sight

_TESTS = ("check", "boundary", "decision", "expiry")
_SIGNALS = ("signal", "judgement")
# A signal's line may cut a longer value short, so that is listed with the facts as well.
_FITS_A_LINE = 60


@dataclass(frozen=True)
class Question:
    """`barred` says why this user cannot answer now, if they cannot."""

    wait: Wait
    spec: Any
    proposed: str | None
    barred: str | None
    referrals: list[Entry]
    tests: list[Entry]
    signals: list[Entry]
    earlier: list[Entry]
    facts: dict[str, Any]


def question(sight: Sight, wait_id: str) -> Question:
    user, past = sight.user, sight.past(run_of(wait_id))
    state = past.state
    found = state.find_wait(wait_id)
    if found is None:
        raise closed_error(sight.engine._runner, state, wait_id)
    held = found[1]
    if held.kind != "human":
        raise InvalidInput(f'Wait "{wait_id}" is of kind {held.kind}, and no person answers it.')
    if not sight.shows(held):
        raise NotAllowed(f"This question is for {assignment.describe(held.detail['groups'])}.")
    gate: Any
    frame, gate = Frame(state).locate(held.slot)
    wait = public_wait(state, held)
    nodes = {node.path: node for node in state.program.nodes}
    fact_keys = gate.fact_keys(frame)
    keys = {*fact_keys.values()}
    shown = None if gate.spec.show is None else {*keys, *state.program.params, *RUN_NAMES}
    entries = [
        entry
        for entry in explain(past).entries
        if not entry.superseded and (not wait.item or wait.item[: len(entry.item)] == entry.item)
    ]
    tests = [_limited(e, nodes[e.path or ""], shown) for e in entries if e.kind in _TESTS]
    signals = [
        _limited(entry, nodes[entry.path or ""], shown)
        for entry in entries
        if entry.kind in _SIGNALS and nodes[entry.path or ""].key in keys
    ]
    around = {node.path for node in gate.ancestors()}
    told = {key for entry in signals for key in nodes[entry.path or ""].writes.values()}
    return Question(
        wait=wait,
        spec=gate.spec,
        proposed=state.outcome,
        barred=assignment.refusal(held.detail, user.name, user.roles)
        if user.may("answer")
        else "you may read but not answer",
        referrals=[entry for entry in tests if entry.path in around],
        tests=[entry for entry in tests if entry.path not in around],
        signals=signals,
        earlier=[
            entry
            for entry in entries
            if (entry.kind in ("answer", "assignment") and entry.path == gate.path)
            or (entry.kind in ("answer", "correction", "event") and shown is None)
        ],
        facts={
            name: value
            for name, value in wait.facts.items()
            if fact_keys[name] not in told or len(str(value)) > _FITS_A_LINE
        },
    )


def _limited(entry: Entry, node: Node, shown: set[str] | None) -> Entry:
    """Without its values, or what an agent made of them, unless the gate shows all that it read."""
    if shown is None or node.reads <= shown:
        return entry
    source = entry.detail if entry.kind == "signal" and not node.branches else ""
    return structs.replace(entry, detail=source, checks=[], notes=[], data={})
