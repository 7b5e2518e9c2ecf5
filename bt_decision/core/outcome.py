"""Who may set the outcome. `memory["decided"]` holds the deciding slot and, for a gate, who."""

from bt_decision.core import events
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault
from bt_decision.core.node import Node
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields


def propose(frame: Frame, node: Node, made: Fields, override: bool) -> None:
    """A rule's decision. `made` holds the outcome and any reason."""
    run = frame.run
    if run.outcome is not None:
        if run.outcome == made["outcome"]:
            return
        decider, *people = run.memory["decided"]
        earlier = f'"{run.outcome}" by {run.program.at(decider).title}'
        change = f'it would change the outcome from {earlier} to "{made["outcome"]}"'
        if people:
            raise Fault(f"{change}, and only a person overrides a person")
        if not override:
            raise Fault(f"{change}. Pass override=True if that is meant")
    settle(run, node.slot + frame.scope, made)


def settle(run: RunState, slot: str, made: Fields) -> None:
    """Set the outcome. `made` has `by` when people gave it, and `expired` when time did."""
    if run.outcome is not None:
        made = made | {"replaces": run.outcome}
    if run.program.findings and (cites := _cited(run)):
        made = made | {"cites": cites}
    run.outcome = made["outcome"]
    run.writes += 1
    run.remember("decided", [slot, *made["by"]] if "by" in made else [slot])
    run.note(events.DECISION_MADE, slot, made)


def _cited(run: RunState) -> Fields:
    """The input and output snapshots of each finding that stands at the time of a decision."""
    results = ((node, run.memory.get(node.slot, {})) for node in run.program.findings)
    return {
        node.path: result["snapshots"]
        for node, result in results
        if "snapshots" in result and "value" not in result
    }


def withdraw(run: RunState) -> None:
    if run.outcome is not None:
        run.note(events.DECISION_WITHDRAWN, "", {"outcome": run.outcome})
        run.outcome = None
        run.forget("decided")
