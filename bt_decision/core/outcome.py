"""Who may set the outcome.

`memory["decided"]` holds the deciding slot and, for a gate, who. Where one rule's proposal took the
place of another's, `memory["replaced"]` holds the earlier slot and outcome, newest last.
"""

from typing import TYPE_CHECKING

from bt_decision.core import events
from bt_decision.core.interrupts import Fault
from bt_decision.core.node import Node
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields

if TYPE_CHECKING:
    from bt_decision.core.frame import Frame


def propose(frame: "Frame", node: Node, made: Fields, override: bool) -> None:
    """A rule's decision. `made` holds the outcome and any reason."""
    run, slot = frame.run, node.slot + frame.scope
    if run.outcome is None:
        return settle(run, slot, made)
    decider, *people = run.memory["decided"]
    is_same = run.outcome == made["outcome"]
    if not is_same and (people or not override):
        earlier = f'"{run.outcome}" by {run.program.at(decider).title}'
        change = f'it would change the outcome from {earlier} to "{made["outcome"]}"'
        if people:
            raise Fault(f"{change}, and only a person overrides a person")
        raise Fault(f"{change}. Pass override=True if that is meant")
    if people or decider == slot:
        return None
    # One entry for each node is enough to go back to, however long a loop or a list is.
    others = [one for one in run.memory.get("replaced", ()) if run.program.at(one[0]) is not node]
    is_itself = run.program.at(decider) is node
    run.remember("replaced", others if is_itself else [*others, [decider, run.outcome]])
    return run.remember("decided", [slot]) if is_same else settle(run, slot, made)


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
        run.forget("replaced")


def take_back(frame: "Frame", branch: Node) -> None:
    """A branch that does not finish leaves no proposal, which might be one that it had yet to
    have reviewed. The proposal before it, if any, stands again. What a person decided stays."""
    run = frame.run
    if run.outcome is None or len(run.memory["decided"]) > 1:
        return
    proposals = [*run.memory.get("replaced", ()), [run.memory["decided"][0], run.outcome]]
    gone = [p for p in proposals if frame.holds(branch, p[0]) and not run.program.at(p[0]).can_wait]
    if not gone:
        return
    left = [one for one in proposals if one not in gone]
    for slot, _ in gone:
        run.forget(slot)
    if not left:
        withdraw(run)
        return
    slot, earlier = left.pop()
    if earlier != run.outcome:
        withdraw(run)
        settle(run, slot, {"outcome": earlier})
    run.remember("decided", [slot])
    run.remember("replaced", left)
