"""ForEach: its child, once for each item of a list, side by side or one at a time.

SUCCESS when it has succeeded for every item, FAILURE as soon as it fails for one. Each item has a
frame of its own, so its stored keys and its waits are its own too.
"""

from collections.abc import Iterator
from typing import Any

from py_trees.behaviour import Behaviour

from bt_decision.core import limits
from bt_decision.core.frame import Frame
from bt_decision.core.indexes import Awake, stir
from bt_decision.core.interrupts import Fault, Interrupt, Missing
from bt_decision.core.names import Scope
from bt_decision.core.node import (
    FAILURE,
    RUNNING,
    SUCCESS,
    Branch,
    Claim,
    Name,
    Node,
    NodeSpec,
    Renewal,
    Reply,
)
from bt_decision.core.values import Frozen, split_marked
from bt_decision.errors import FlowError, InvalidInput
from bt_decision.nodes.action import Action
from bt_decision.nodes.async_action import AsyncAction
from bt_decision.nodes.at_least import AtLeast
from bt_decision.nodes.boundary import Boundary
from bt_decision.nodes.condition import Condition
from bt_decision.nodes.deadline import Deadline
from bt_decision.nodes.decide import Decide
from bt_decision.nodes.decorators import Looping
from bt_decision.nodes.gate import HumanGate
from bt_decision.nodes.retry import Retry
from bt_decision.nodes.rule import Rule
from bt_decision.nodes.signal import Signal
from bt_decision.nodes.sleep import Sleep

# Actions run one after another anyway, and a crash leaves each announced one unknown.
_ACTIONS_AT_ONCE = 8
_PARKING = (AsyncAction, HumanGate)
_ACTING = ("code", "action")


class ItemFrame(Frame):
    """Its blackboard is the outer one plus the item's own keys, which are kept in memory."""

    __slots__ = ()

    def write(self, key: str, value: Frozen) -> None:
        self.board[key] = value
        self.run.remember(f"={self.scope}={key}", [value])
        self.run.writes += 1

    def unset(self, key: str) -> None:
        self.board.pop(key, None)
        self.run.forget(f"={self.scope}={key}")


class ForEach(Node):
    """Runs `child` for each item of the list `items`, which it sees under the name `item`.

    With `collect`, the name of a key that the child stores, it stores the list of those values.
    """

    class Spec(NodeSpec, tag="ForEach"):
        items: str
        child: Branch
        item: Name = "item"
        collect: Name | None = None
        one_at_a_time: bool = False
        key: Name | None = None

    branch_fields = ("child",)

    def __init__(
        self,
        name: str,
        items: str,
        child: Behaviour,
        *,
        item: str = "item",
        collect: str | None = None,
        one_at_a_time: bool = False,
        key: str | None = None,
    ) -> None:
        spec = self.Spec(
            name=name,
            items=items,
            child=child,
            item=item,
            collect=collect,
            one_at_a_time=one_at_a_time,
            key=key,
        )
        super().__init__(spec)

    def stores(self) -> dict[str, Claim]:
        return self.own_key() if self.spec.collect else {}

    def inner_scope(self, scope: Scope) -> Scope:
        self.is_concurrent = not self.spec.one_at_a_time
        self.inner = Scope(self.program, scope, self.path, private=True)
        self.item_key = self.inner.declare(self.spec.item)
        return self.inner

    def bind(self, scope: Scope) -> None:
        expression = self.bind_expression(self.spec.items, scope, test=False)
        if len(expression.facts) != 1 or expression.facts[0].label != self.spec.items.strip():
            raise FlowError('items must name a list, as "lines" or "order.lines" does.')
        self.items = expression.facts[0]
        if scope.find(self.spec.item) or self.item_key in self.program.writers:
            raise FlowError(f'"{self.spec.item}" means something else here. Choose another item=.')
        self.own_keys = [key for key in self.inner.keys.values() if key != self.item_key]
        if self.spec.collect:
            self.collected = self.inner.require(self.spec.collect, "in collect")
            self.reads.add(self.collected)
        below = self.spec.child.subtree()
        self.items_rest = self.is_concurrent and all(map(_minds_only_itself, below))
        is_one_line = self.items_rest and not any(
            node.is_concurrent or isinstance(node, _BRANCHING) for node in below
        )
        self.parking = [n.slot for n in below if is_one_line and isinstance(n, _PARKING)]

    def derived_keys(self) -> set[str]:
        return super().derived_keys() | {self.item_key}

    def advance(self, frame: Frame) -> Reply:
        run, slot = frame.run, self.slot + frame.scope
        memory = frame.memory.get(slot, {})
        if "done" in memory:
            return SUCCESS
        if f"{slot}[]" not in frame.memory:  # Apart from the counters, which change at each step.
            run.remember(f"{slot}[]", run.shelve(self._read_items(frame), self.spec.items))
            run.remember(slot, memory)
        count = len(run.unshelve(frame.memory[f"{slot}[]"]))
        status = self._tick_items(frame, count)
        if status is not SUCCESS:
            return status
        if self.key:
            values = [self.item_frame(frame, n).board.get(self.collected) for n in range(count)]
            try:
                frame.write(self.key, run.shelve([run.unshelve(v) for v in values], self.key))
            except InvalidInput as error:
                raise Fault(str(error)) from None
        run.remember(slot, frame.memory[slot] | {"done": True})
        return SUCCESS

    def _tick_items(self, frame: Frame, count: int) -> Reply:
        """Items before `first` are done, and those from `begun` on have never been ticked."""
        run, slot = frame.run, self.slot + frame.scope
        acting = sum(wait.kind in _ACTING for wait in run.pressing_waits().values())
        awake = self._awake(frame)
        for index in awake.indexes(count):
            if index < awake.first:
                continue
            if index >= frame.memory[slot].get("begun", 0):
                if acting >= _ACTIONS_AT_ONCE:
                    stir(run.awake, slot)  # An item of an outer list that waits for its turn.
                    return RUNNING
                run.remember(slot, frame.memory[slot] | {"begun": index + 1})
            awake.visit(index)
            if f"#{slot}/{index}" in frame.memory or self._is_parked(frame, index):
                continue
            waits = run.wait_count
            status = self._tick_item(frame, index, awake)
            if status is FAILURE:
                self.cancel(frame)
                return FAILURE
            if status is SUCCESS:
                awake.first = self._finish(frame, index)
            elif self.spec.one_at_a_time:
                return RUNNING
            else:
                newest = next(reversed(run.waits.values()), None)
                acting += bool(newest and newest.number > waits and newest.kind in _ACTING)
        if awake.first < count:
            return RUNNING
        run.awake.pop(slot, None)
        return SUCCESS

    def _awake(self, frame: Frame) -> Awake:
        """What the run knows of which items need a tick. Often that is nothing, and all get one."""
        loops, first = frame.run.awake, frame.memory[self.slot + frame.scope].get("first", 0)
        if frame.scope or not self.items_rest:
            return Awake(first)
        loops[self.slot] = loops.get(self.slot, Awake(first)).since(first)
        return loops[self.slot]

    def _is_parked(self, frame: Frame, index: int) -> bool:
        """Whether it plainly waits for a person or a task, so that a tick would do nothing."""
        for slot in self.parking:
            wait = frame.run.waits.get(f"{slot}{frame.scope}/{index}")
            if wait and wait.kind in ("human", "task"):
                return "restarted" not in frame.memory
        return False

    def _tick_item(self, frame: Frame, index: int, awake: Awake) -> Reply:
        """An item that only goes on waiting leaves no events, and rests until its state changes."""
        run = frame.run
        before, unmet = (run.edits, run.witnessed, len(run.requests)), run.unmet
        trail_length, notes_length = len(run.trail), len(run.notes)
        try:
            status = self.item_frame(frame, index).tick(self.spec.child)
        except Interrupt:
            awake.items.add(index)
            raise
        is_still = status is RUNNING and before == (run.edits, run.witnessed, len(run.requests))
        if is_still:
            del run.trail[trail_length:], run.notes[notes_length:]
        if not is_still or run.unmet != unmet:
            awake.items.add(index)
        return status

    def _finish(self, frame: Frame, index: int) -> int:
        """Note that an item is done. Returns the first that is not."""
        run, slot = frame.run, self.slot + frame.scope
        first: int = frame.memory[slot].get("first", 0)
        if index != first:
            run.remember(f"#{slot}/{index}", True)
            return first
        while f"#{slot}/{(first := first + 1)}" in frame.memory:
            run.forget(f"#{slot}/{first}")
        run.remember(slot, frame.memory[slot] | {"first": first})
        return first

    def _read_items(self, frame: Frame) -> list[Frozen]:
        run, fact = frame.run, self.items
        self.expressions[0].evaluate(frame)  # Waits for an absent list, as any expression does.
        value = run.unshelve(frame.read(fact.key))
        for part in fact.path:
            mark, parts = split_marked(value) if type(value) is list else (None, value)
            holder: Any = {_name(k): v for k, v in parts} if mark == "dict" else parts
            value = run.unshelve(holder[part])
        if value is None and fact.key in self.program.inputs:
            raise Missing(fact.key, fact.label)
        mark, items = split_marked(value) if type(value) is list else ("other", [])
        if mark in ("dict", "other"):
            raise Fault(f'"{fact.label}" is not a list')
        if len(items) > limits.LIST_ITEMS:
            raise Fault(f'"{fact.label}" has more than {limits.LIST_ITEMS:,} items')
        return items

    def item_frame(self, frame: Frame, index: int) -> Frame:
        run, scope = frame.run, f"{frame.scope}/{index}"
        items = run.unshelve(frame.memory.get(f"{self.slot}{frame.scope}[]", ()))
        board = frame.board.copy()
        if index < len(items):
            board[self.item_key] = items[index]
        for key in self.own_keys:
            if stored := frame.memory.get(f"={scope}={key}"):
                board[key] = stored[0]
        return ItemFrame(run, board, scope)

    def children_in(self, frame: Frame) -> Iterator[tuple[Frame, Node]]:
        count = frame.memory.get(self.slot + frame.scope, {}).get("begun", 0)
        return ((self.item_frame(frame, index), self.spec.child) for index in range(count))

    def reset(self, frame: Frame, why: Renewal | None) -> None:
        """Read the list again. `begun` stays, so that what earlier items did is still found."""
        slot = self.slot + frame.scope
        # Items are known by position, so a new attempt at their effects needs the same list.
        if why is not Renewal.RETRY or not any(node.has_effect for node in self.subtree()):
            frame.run.forget(f"{slot}[]")
        if count := frame.memory.get(slot, {}).get("begun"):
            for index in range(count):
                frame.run.forget(f"#{slot}/{index}")
            frame.run.remember(slot, {"begun": count})
        else:
            frame.run.forget(slot)
        if self.key:
            frame.unset(self.key)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        self.reset(frame, None)


# A tick goes straight through the first kind to where it waits. The second may have more to do.
_STRAIGHT = (*_PARKING, Action, Boundary, Condition, Decide, Signal, Sleep)
_BRANCHING = (AtLeast, Deadline, ForEach, Looping, Retry)


def _minds_only_itself(node: Node) -> bool:
    """Whether, once RUNNING, it reads no more than its own state and ticks no finished child."""
    if isinstance(node, Rule):
        return node.spec.valid_until is None
    return not node.is_reactive and (node.is_stock or isinstance(node, _STRAIGHT + _BRANCHING))


def _name(key: Frozen) -> object:
    """A frozen key as an expression would name it."""
    return (
        key.get("$enum", str(key)) if type(key) is dict else str(key) if type(key) is list else key
    )
