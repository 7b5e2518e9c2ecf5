"""What a node sees of a run while it is ticked: the blackboard, its memory, waits and subtrees."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from bt_decision.core import events, outcome
from bt_decision.core.interrupts import Fault, Interrupt, Missing
from bt_decision.core.names import RUN_NAMES
from bt_decision.core.node import RUNNING, Node, Reply
from bt_decision.core.operations import ExactDecimal
from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.times import to_iso
from bt_decision.core.values import Fields, Frozen, thaw

_UNSET = object()


class Frame:
    """The run itself has the scope "". Each item of a ForEach has a frame with its own, as "/3"."""

    __slots__ = ("board", "memory", "run", "scope")

    def __init__(self, run: RunState, board: Fields | None = None, scope: str = "") -> None:
        self.run, self.memory, self.scope = run, run.memory, scope
        self.board = run.board if board is None else board

    def tick(self, root: Node) -> Reply:
        """Tick a subtree once, along the cached control path where there is one."""
        run, scope, graph = self.run, self.scope, root.graph
        control_slot = root.control_slot + scope
        saved = self.memory.get(control_slot, "")
        lead, entry = graph.starts.get(saved) or self._begin(root, saved)
        trail = run.trail
        replies: list[str] = []
        try:
            while True:
                trail.append(lead.replace(" ", f"{scope} ") if scope else lead)
                call = entry.call
                if call is None:
                    break
                try:
                    reply = call(self)
                except Missing as missing:
                    reply = self._wait_for(entry.node, missing)
                replies.append(reply)
                lead, entry = entry.next.get(reply) or graph.explore(saved, replies, entry)
        except Interrupt as interrupt:
            if isinstance(interrupt, Fault):
                self.blame(interrupt, entry.node)
            suspended = saved + ("" if "|" in saved else "|") + "".join(replies)
            if suspended != saved:
                run.remember(control_slot, suspended)
            raise
        if entry.control != saved:
            if entry.control:
                run.remember(control_slot, entry.control)
            else:
                run.forget(control_slot)
        return entry.status

    def _begin(self, root: Node, saved: str) -> Any:
        if "|" in saved:
            # The nodes before the suspended one are not visited now, and may have news.
            self.run.again = True
        return root.graph.begin(saved)

    def halt(self, root: Node) -> None:
        """Cancel whatever is RUNNING in a subtree. Nodes above `run.culprit` count as failed."""
        run = self.run
        control_slot = root.control_slot + self.scope
        if control_slot not in self.memory:
            return
        active = root.graph.active(self.memory[control_slot])
        run.forget(control_slot)
        for node in active:
            if not node.is_stock:
                node.cancel(self)
            failed = run.culprit and self.holds(node, run.culprit)
            code = events.NODE_FAILED if failed else events.NODE_CANCELLED
            run.trail.append(f"{code}{node.slot}{self.scope} ")
        if not run.culprit and run.status != "cancelled":
            outcome.take_back(self, root)

    def holds(self, root: Node, slot: str) -> bool:
        """Whether a slot lies in a subtree as this frame runs it."""
        node = self.run.program.at(slot)
        return root.contains(node) and f"{slot}/".startswith(f"{node.slot}{self.scope}/")

    def abort(self, root: Node, culprit: str) -> None:
        """Halt a subtree because of what happened at one slot in it."""
        self.run.culprit = culprit
        self.halt(root)
        self.run.culprit = ""

    def blame(self, fault: Fault, node: Node) -> None:
        if fault.slot is None:
            fault.slot = node.slot + self.scope
            self.run.note(events.NODE_FAULTED, fault.slot, {"error": str(fault)})

    def walk(self, root: Node) -> Iterator[tuple["Frame", Node]]:
        """Every node of a subtree, once for each item that it runs for, children first."""
        for inner, child in list(root.children_in(self)):
            yield from inner.walk(child)
        yield self, root

    def locate(self, slot: str) -> tuple["Frame", Node]:
        """The node of a slot and the frame in which it runs, starting from the run's frame."""
        program, frame = self.run.program, self
        node = program.at(slot)
        if "/" in slot:
            loops: list[Any] = [above for above in node.ancestors() if hasattr(above, "item_frame")]
            for loop, item in zip(reversed(loops), slot.split("/")[1:], strict=True):
                frame = loop.item_frame(frame, int(item))
        return frame, node

    # The blackboard

    def write(self, key: str, value: Frozen) -> None:
        self.board[key] = value
        self.run.written[key] = None
        self.run.writes += 1
        self.run.edits += 1

    def unset(self, key: str) -> None:
        if self.board.pop(key, _UNSET) is not _UNSET:
            self.run.written[key] = None
            self.run.edits += 1

    def constant(self, key: str) -> Frozen:
        """A param, or one of the run's own names."""
        run = self.run
        if key == "outcome":
            return run.outcome
        if key == "run_id":
            return run.id
        if key == "now":
            return {"$datetime": to_iso(run.now)}
        return run.program.recorded_params[key]

    def read(self, key: str) -> Frozen:
        """Any key's frozen value, or None if it has none."""
        is_constant = key in RUN_NAMES or key in self.run.program.params
        return self.constant(key) if is_constant else self.board.get(key)

    def view(self, key: str, label: str) -> Any:
        """A value as expressions see it: without users' classes, so replay needs none of them."""
        program = self.run.program
        if key in program.param_views:
            return program.param_views[key]
        frozen = self.constant(key) if key in RUN_NAMES else self.board.get(key, _UNSET)
        if frozen is _UNSET:
            raise Missing(key, label)
        known = self.run.views.get(key)
        if known is None or known[0] is not frozen:
            known = self.run.views[key] = frozen, thaw(frozen, {}, self.run.snapshot, ExactDecimal)
        return known[1]

    # Waits

    def open_wait(
        self, slot: str, kind: str, detail: Fields, due: int | None = None, wake: int | None = None
    ) -> OpenWait:
        run = self.run
        run.wait_count += 1
        wait = OpenWait(run.wait_count, kind, slot, run.now, detail, due, wake or due)
        run.put_wait(slot, wait)
        self.announce_wait(wait)
        return wait

    def announce_wait(self, wait: OpenWait) -> None:
        payload = {"wait": self.run.wait_id(wait), "kind": wait.kind, "due": to_iso(wait.due)}
        if wait.kind in ("fact", "event"):
            payload |= wait.detail
        self.run.note(events.WAIT_OPENED, wait.slot, payload)

    def amend_wait(self, wait: OpenWait, **detail: Any) -> OpenWait:
        amended = replace(wait, detail=wait.detail | detail)
        self.run.put_wait(wait.slot, amended)
        return amended

    def close_wait(self, key: str, how: str) -> None:
        """End a wait as answered, expired or cancelled."""
        if wait := self.run.drop_wait(key):
            payload = {"wait": self.run.wait_id(wait), "how": how}
            self.run.note(events.WAIT_CLOSED, wait.slot, payload)

    def hold(self, node: Node, keys: set[str] | frozenset[str], polls: bool = False) -> Reply:
        """Wait for any of some facts to change, or else to be ticked again by the next sweep."""
        self.run.unmet += 1
        if polls or "now" in keys:
            self.run.lacking[node.slot + self.scope] = "poll", {}
        else:
            facts = sorted(keys - self.run.program.params.keys())
            self.run.lacking[node.slot + self.scope] = "fact", {"changes": facts}
        return RUNNING

    def _wait_for(self, node: Node, missing: Missing) -> Reply:
        program = self.run.program
        if node.is_hurried():
            raise Fault(f'"{missing.label}" has no value, and a decorator above forbids waiting')
        if missing.key not in program.inputs and (
            self.run.starved or not program.may_supply(missing.key, node)
        ):
            raise Fault(f'"{missing.label}" has no value, and nothing can still supply it')
        detail = {"key": missing.key, "needs": missing.label}
        self.run.lacking[node.slot + self.scope] = "fact", detail
        self.run.unmet += 1
        return RUNNING
