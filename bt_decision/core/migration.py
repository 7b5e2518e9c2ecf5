"""Moving a waiting run to another version of its flow, in two steps of one commit.

`leave` runs on the old version: it closes what the new one lacks. `arrive` runs on the new one:
it renumbers what is kept, and the tick that follows starts from the root.
"""

import re
from collections import Counter

from msgspec.structs import asdict, replace

from bt_decision.core import corrections, effects, events
from bt_decision.core.frame import Frame
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.values import Fields
from bt_decision.errors import Conflict

_SLOT = re.compile(r"([!#]?)(\d+)(.*)", re.DOTALL)


def counterparts(old: Program, new: Program) -> dict[Node, Node]:
    """Each old node's match: the same kind and path or, if it moved, the same kind and name."""
    by_path = {(node.kind, node.path): node for node in new.nodes}
    pairs = {n: by_path[n.kind, n.path] for n in old.nodes if (n.kind, n.path) in by_path}
    for node, other in list(pairs.items()):
        # Mistaking one of these for its namesake would repeat an effect, or pass a gate unasked.
        if (node.has_effect or node.can_wait) and not (
            node.has_firm_path() and other.has_firm_path()
        ):
            before, after = old.named[node.name], new.named[node.name]
            if [n.path for n in before] != [n.path for n in after]:
                alike = [
                    [n for n in side if n.kind == node.kind and settings(n) == settings(node)]
                    for side in (before, after)
                ]
                del pairs[node]
                if len(alike[0]) == len(alike[1]) == 1:
                    pairs[node] = alike[1][0]
    matched = set(pairs.values())
    left = [node for node in old.nodes if node not in pairs]
    right = [node for node in new.nodes if node not in matched]
    uses = Counter((node.kind, node.name) for node in (*left, *right))
    by_name = {(node.kind, node.name): node for node in right}
    for node in left:
        if uses[node.kind, node.name] == 2 and (node.kind, node.name) in by_name:
            pairs[node] = by_name[node.kind, node.name]
    return pairs


def settings(node: Node) -> Fields:
    """A node's spec without its subtrees."""
    return {name: v for name, v in asdict(node.spec).items() if name not in node.branch_fields}


def plan(run: RunState, new: Program, new_input: Fields) -> tuple[Fields, Fields]:
    """What `leave` and `arrive` are given. Raises Conflict for a run that cannot move safely."""
    old = run.program
    pairs = counterparts(old, new)
    kept = {node: other for node, other in pairs.items() if _keeps_state(node, other, pairs)}
    if run.memory.get("phase"):
        raise Conflict("its outcome is final")
    for action in corrections.acted(Frame(run)):
        if action not in kept:
            raise Conflict(
                f"{action.title} has run, and the new version has no node that is surely the same"
            )
    for wait in run.waits.values():
        if wait.kind == "effect":
            raise Conflict(f"the effect of {old.at(wait.slot).title} is unknown")
        if wait.leased:
            holder = wait.detail.get("holder", "a process")
            raise Conflict(f"{holder} is working on {old.at(wait.slot).title}")

    visited = {old.at(slot) for slot in run.marks()}
    changed = {key for key in old.inputs if not run.same(run.board.get(key), new_input.get(key))}
    changed |= {key for key in old.params if old.params[key] != new.params.get(key)}
    for node in visited:
        other = kept.get(node)
        is_computed = not (node.has_effect or node.can_wait)
        if is_computed and (other is None or settings(node) != settings(other)):
            changed |= node.derived_keys()
    # A limit is no fact of the case: a gate is asked again only if a value has followed from one.
    computing = [node for node in visited if node.derived_keys() and not node.can_wait]
    changed = corrections.affected(old, changed, computing) - old.params.keys() - {"outcome"}
    changed = corrections.affected(old, changed, visited) if changed else changed
    moves = {node.slot: other.slot for node, other in kept.items()}
    keys = {
        key: other.writes.get(name) or other.key
        for node, other in kept.items()
        for name, key in node.writes.items()
    }
    leaving = {"to": new.version, "kept": list(moves), "changed": sorted(changed)}
    return leaving, {"from": old.version, "input": new_input, "moves": moves, "keys": keys}


def _keeps_state(node: Node, other: Node, pairs: dict[Node, Node]) -> bool:
    loops = [pairs.get(above) for above in node.ancestors() if above.kind == "ForEach"]
    if loops != [above for above in other.ancestors() if above.kind == "ForEach"]:
        return False
    if node.kind in ("Signal", "Judge", "Leaf"):
        return bool(node.spec.fn.version == other.spec.fn.version)
    if node.kind in ("AtLeast", "First", "Plan"):  # They remember their children by position.
        return [pairs.get(child) for child in node.branches] == other.branches
    # A changed question is a new question.
    return node.kind not in ("HumanGate", "SignOff", "WaitEvent") or settings(node) == settings(
        other
    )


def leave(frame: Frame, given: Fields) -> None:
    run, kept = frame.run, set(given["kept"])
    run.note(events.FLOW_LEAVING, "", given)
    corrections.restart(frame, set(given["changed"]))
    for key, wait in list(run.waits.items()):
        stays = wait.slot.partition("/")[0] in kept
        if key.endswith("?") or not stays or (effects.is_request(wait) and key == wait.slot):
            frame.close_wait(key, "cancelled")
    run.forget("error")


def arrive(frame: Frame, given: Fields) -> None:
    """`run.program` is the new version already."""
    run, moves, keys = frame.run, given["moves"], given["keys"]

    def moved(slot: str) -> str | None:
        if slot.startswith("="):  # A value of one item of a list: "=/3=key".
            _, scope, key = slot.split("=", 2)
            return f"={scope}={keys[key]}" if keys.get(key) else None
        if match := _SLOT.fullmatch(slot):
            return f"{match[1]}{moves[match[2]]}{match[3]}" if match[2] in moves else None
        return slot

    def moved_wait(wait: OpenWait) -> OpenWait:
        return replace(wait, slot=moved(wait.slot))

    visits = events.tokens(events.compact(run.trails))
    marks = (f"{code}{to} " for _, code, slot in visits if (to := moved(slot)))
    run.trails = ["".join(marks)]
    run.note(events.FLOW_MIGRATED, "", given)
    board = {keys[key]: value for key, value in run.board.items() if keys.get(key)}
    memory = {to: value for slot, value in run.memory.items() if (to := moved(slot))}
    waits = {to: moved_wait(wait) for key, wait in run.waits.items() if (to := moved(key))}
    for current, new in ((run.board, given["input"] | board), (run.memory, memory)):
        current.clear()
        current.update(new)
    run.replace_waits(waits)
    run.waits_before = dict(waits)  # Each counts as changed, since its version has.
    run.whole = True
    run.edits += 1
