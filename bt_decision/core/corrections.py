"""New and corrected facts: when the run must think again, and when it is too late to."""

from collections.abc import Iterable, Iterator

from bt_decision.core import effects, events, outcome
from bt_decision.core.expressions import Fact, load
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Missing
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields, Frozen
from bt_decision.errors import Conflict


def provide(frame: Frame, given: Fields) -> None:
    """`given["input"]` holds the fields that differ from the blackboard."""
    run, facts = frame.run, given["input"]
    marks = run.marks()
    visited = {run.program.at(slot) for slot in marks}
    concluded = [frame.locate(slot) for slot in marks if f"{slot}?" not in run.waits]
    corrected, noticed = set(), set()
    for key, value in facts.items():
        before = run.board.get(key)
        is_awaited = any(wait.detail.get("key") == key for wait in run.waits.values())
        if not _only_adds(run.unshelve(before), run.unshelve(value), is_awaited):
            corrected.add(key)
        elif any(_saw_gap(*place, key, whole=before is None) for place in concluded):
            noticed.add(key)

    for key in sorted(corrected):
        if action := _relying_action(frame, {key}, visited):
            raise Conflict(
                f'Run "{run.id}": "{key}" cannot be corrected, because {action.title} has already '
                "relied on it. Cancel the run and start another."
            )
    # An action that was taken for want of a fact stands; the fact is simply there from now on.
    noticed = {key for key in noticed if not _relying_action(frame, {key}, visited)}

    run.note(events.FACTS_PROVIDED, "", given)
    run.board.update(facts)
    run.edits += 1
    if noticed or any(node.reads & corrected for node in visited):
        restart(frame, affected(run.program, corrected | noticed, visited))
        error = run.memory.get("error")
        if error and not run.program.at(error["slot"]).has_effect:
            run.forget("error")
    for key, wait in list(run.waits.items()):
        is_action = effects.is_request(wait) and not effects.is_notice(wait)
        if is_action and "tried" not in run.memory.get(wait.slot, ()):
            effects.retract(frame, key)  # It is requested again, with the new facts.


def restart(frame: Frame, changed: set[str]) -> None:
    """Make the next tick start at the root. Waits stay open until it shows which it wants."""
    run = frame.run
    run.note(events.FLOW_RESTARTED, "", {"changed": sorted(changed)})
    outcome.withdraw(run)
    for top in run.program.tops():
        for inner, node in list(frame.walk(top)):
            node.revise(inner, changed)
            _reconsider_fault(inner, node, changed)
    for slot in [slot for slot in run.memory if slot.startswith("~")]:
        run.forget(slot)
    run.forget("phase")
    run.forget("failed")
    run.remember("restarted", True)


def _reconsider_fault(frame: Frame, node: Node, changed: set[str]) -> None:
    """A node that faulted on the old facts tries again, unless its fallback has acted."""
    slot = f"!{node.slot}{frame.scope}"
    if frame.memory.get(slot) == "on_error":
        fallback = node.spec.on_error
        is_stale = any(n.reads & changed for n in node.subtree() if not fallback.contains(n))
        if is_stale and not any(n.has_acted(inner) for inner, n in frame.walk(fallback)):
            frame.run.forget(slot)


def affected(program: Program, keys: set[str], visited: Iterable[Node]) -> set[str]:
    """The keys, and every stored value that was worked out from them."""
    changed, nodes = set(keys), sorted(visited, key=lambda node: node.number)
    size = -1
    while size != len(changed):
        size = len(changed)
        for node in nodes:
            if node.reads & changed:
                changed |= node.derived_keys()
                if node.steers and program.root.contains(node):
                    changed.add("outcome")
    return changed


def acted(frame: Frame) -> Iterator[Node]:
    for top in frame.run.program.tops():
        yield from (node for inner, node in frame.walk(top) if node.has_acted(inner))


def differences(run: RunState, fields: Fields) -> Fields:
    return {key: value for key, value in fields.items() if not run.same(value, run.board.get(key))}


def _only_adds(before: Frozen, after: Frozen, is_awaited: bool) -> bool:
    """Whether it only fills gaps. A new key in a mapping does so only if the run waits for one."""
    if type(before) is dict and type(after) is dict:
        parts = (_only_adds(value, after.get(name), is_awaited) for name, value in before.items())
        return (is_awaited or before.keys() == after.keys()) and all(parts)
    return before is None or bool(before == after)


def _saw_gap(frame: Frame, node: Node, key: str, *, whole: bool) -> bool:
    """Whether the node went ahead knowing that the fact, or a part of it, was absent."""
    if node.saw_gap(frame, key):
        return True
    if whole or "notify" in node.calls:
        return False
    facts = (fact for e in node.expressions for fact in e.needed if fact.key == key)
    return any(key in call.keys for call in node.calls.values()) or any(
        _is_mapping(frame, fact) for fact in facts
    )


def _is_mapping(frame: Frame, fact: Fact) -> bool:
    """As in `'x' in flags`, where an added key changes the answer."""
    try:
        return isinstance(load(frame, fact), dict)
    except (Missing, LookupError, TypeError):
        return False


def _relying_action(frame: Frame, keys: set[str], visited: set[Node]) -> Node | None:
    changed = affected(frame.run.program, keys, visited)
    readers = [node for node in visited if node.steers and node.reads & changed]
    for action in dict.fromkeys(acted(frame)):
        if action.reads & changed or any(_leads_to(reader, action) for reader in readers):
            return action
    return None


def _leads_to(reader: Node, action: Node) -> bool:
    """Whether the action was reached because of what the reader concluded."""
    if any(getattr(above.spec, "ask_again", None) for above in action.ancestors()):
        return False  # Asking for more information must not forbid giving it.
    shared = reader.common_ancestor(action)
    if shared is None or shared is reader:
        return reader.number < action.number
    if shared.is_concurrent or reader.number > action.number:
        return False
    branch = next(child for child in shared.branches if child.contains(reader))
    if shared.kind != "Sequence" or branch.may_fail():
        return True
    return any(node.steers and node.can_wait for node in branch.subtree())
