"""A run's steps, read back as events that still have their nodes and their values' types."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from bt_decision.core import events
from bt_decision.core.node import Node
from bt_decision.core.operations import ExactDecimal
from bt_decision.core.program import Program
from bt_decision.core.record import Step, read_head, read_payload
from bt_decision.core.state import RunState
from bt_decision.core.times import to_datetime
from bt_decision.core.values import Fields, Frozen, plain, thaw

# A node's path and its position in each ForEach around it. Unlike a slot, it outlives a migration.
Place = tuple[str | None, tuple[int, ...]]


class Moment(NamedTuple):
    """One event. Its payload is frozen, and empty once erased."""

    type: str
    at: datetime
    node: Node | None
    item: tuple[int, ...]
    payload: Fields
    program: Program
    step: int

    @property
    def place(self) -> Place:
        return self.node.path if self.node else None, self.item


@dataclass(frozen=True)
class History:
    """`state` is the run after the last of `steps`. Events that are `withheld` go untold."""

    steps: list[tuple[Step, Program]]
    state: RunState
    as_of: datetime | None = None
    withheld: Callable[[Moment], bool] = lambda moment: False

    def moments(self) -> Iterator[Moment]:
        for step, program in self.steps:
            head = read_head(step.head)
            payloads = iter(read_payload(step.payload).events if step.payload else ())
            at = to_datetime(head.at)
            for _, code, slot in events.tokens(head.trail):
                node = program.at(slot) if slot else None
                payload = next(payloads, {}) if code.isupper() else {}
                moment = Moment(
                    events.TYPES[code], at, node, events.item_of(slot), payload, program, head.seq
                )
                if not self.withheld(moment):
                    yield moment

    def thaw(self, frozen: Frozen, program: Program | None = None) -> Any:
        """A value as expressions see it, built without any class of the user's."""
        return thaw(frozen, {}, partial(self._resolve, program or self.state.program), ExactDecimal)

    def plain(self, moment: Moment) -> Any:
        """An event's payload as ordinary JSON."""
        return plain(moment.payload, partial(self._resolve, moment.program))

    def _resolve(self, program: Program, name: str) -> Frozen:
        return program.params[name] if name in program.params else self.state.snapshot(name)


def cited(frozen: Frozen) -> Any:
    """Ordinary JSON in which a large value is named, since many events may cite the same one."""
    return plain(frozen, _named)


def sketched(frozen: Frozen) -> Any:
    """As `cited`, but numbers, dates and the like keep their types, for wording."""
    return thaw(frozen, {}, _named)


def _named(snapshot: str) -> str:
    return f"(stored as {snapshot})"
