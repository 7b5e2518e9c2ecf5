"""The entries so far, and what must be remembered to word the next."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any

from bt_decision.analysis.explanation import wording
from bt_decision.analysis.explanation.history import History, Moment, Place, cited
from bt_decision.analysis.explanation.model import Entry
from bt_decision.core.migration import counterparts
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.values import Fields

# What a restart makes the run work out again, and of that, what may turn out to stand.
_RETHOUGHT = frozenset({"check", "boundary", "decision", "leaf", "expiry"})
_MAY_STAND = frozenset({"signal", "answer", "judgement", "plan"})


def label(node: Node, item: tuple[int, ...]) -> str:
    """Its name, after those of the Subtrees around it, as in "buyer.risk[2]"."""
    around = [above.name for above in node.ancestors() if above.kind == "Subtree"]
    return ".".join([*reversed(around), node.name]) + "".join(f"[{n}]" for n in item)


class Story:
    def __init__(self, history: History) -> None:
        self.history, self.program = history, history.steps[0][1]
        self.entries: list[Entry] = []
        # The paths visited since the run last started from its root.
        self.reached: set[str] = set()
        # The entry that gave the present outcome, and the answers that went into it.
        self.decision: Entry | None = None
        self.deciders: list[Entry] = []
        self.inputs: Fields = {}
        self.latest: dict[tuple[str, Place], Entry] = {}
        self.current: list[Entry] = []
        self.in_doubt: dict[Place, list[Entry]] = defaultdict(list)
        self.answers: dict[Place, list[Entry]] = defaultdict(list)
        self.opened: dict[Place, tuple[datetime, Fields]] = {}
        self.dispatched: dict[str, Fields] = {}
        self.failures: dict[Place, str] = {}

    def add(self, moment: Moment, kind: str, what: str, detail: str = "", **more: Any) -> Entry:
        """Add "node: what", unless it only repeats what that node last said."""
        node = moment.node
        text = f"{label(node, moment.item)}: {what}" if node else what
        entry = Entry(
            kind=kind,
            text=more.pop("text", text),
            detail=detail,
            at=moment.at,
            node=node.name if node else None,
            path=moment.place[0],
            item=moment.item,
            data=cited(moment.payload),
            **more,
        )
        last = self.latest.get((kind, moment.place))
        may_repeat = last and kind in _RETHOUGHT and not last.superseded
        if last and may_repeat and (last.result, last.detail) == (entry.result, detail):
            return last
        self.latest[kind, moment.place] = entry
        self.entries.append(entry)
        self.current.append(entry)
        return entry

    def thawed(self, moment: Moment, *, without: tuple[str, ...] = ()) -> Fields:
        return {
            name: self.history.thaw(value, moment.program)
            for name, value in moment.payload.items()
            if name not in without
        }

    def show(self, moment: Moment, name: str) -> str:
        return wording.value(self.history.thaw(moment.payload[name], moment.program))

    def after(self, moment: Moment, due: str | None = None) -> str:
        """For a timer, up to when it was `due`: how late a sweep came is no part of the case."""
        opened = self.opened.get(moment.place)
        until = datetime.fromisoformat(due) if due else moment.at
        return f" after {wording.duration(until - opened[0])}" if opened else ""

    def migrate(self, new: Program) -> None:
        """Follow each node that has moved to its new path, so that what it did still counts."""
        moved: dict[str | None, str] = {
            node.path: other.path for node, other in counterparts(self.program, new).items()
        }
        for entry in self.entries:
            entry.path = moved.get(entry.path, entry.path)
        tables: list[dict[Place, Any]] = [self.in_doubt, self.answers, self.opened]
        for by_place in tables:
            kept: dict[Place, Any] = {
                (moved[path], item): v for (path, item), v in by_place.items() if path in moved
            }
            by_place.clear()
            by_place.update(kept)
        self.program = new

    def restart(self) -> None:
        for entry in self.current:
            entry.superseded = entry.kind in _RETHOUGHT or entry.kind in _MAY_STAND
            if entry.kind in _MAY_STAND:
                self.in_doubt[entry.path, entry.item].append(entry)
        self.current, self.reached = [], set()

    def reinstate(self, moment: Moment) -> None:
        """After a restart, a node that goes on without a new result has kept its old one."""
        doubted = self.in_doubt.get(moment.place)
        if doubted and (moment.type != "node.waiting" or doubted[0].kind == "answer"):
            for entry in self.in_doubt.pop(moment.place):
                entry.superseded = False
                self.current.append(entry)


# Adds what an event of one type has to say.
Teller = Callable[[Story, Moment], None]
