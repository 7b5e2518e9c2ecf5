"""A run on trial: whenever the world could answer in several ways, it asks which to take now."""

from collections.abc import Sequence
from typing import Any, TypeVar

from bt_decision.analysis.proof.happenings import Happening, Kind, Remark
from bt_decision.core import events
from bt_decision.core.interrupts import Interrupt
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.state import RunState

T = TypeVar("T")


class Pause(Interrupt):
    """Suspends a tick before a node, so that paths that meet there are followed once."""


class Choices:
    """Goes through every sequence of choices, one sequence for each trial."""

    def __init__(self) -> None:
        self._made: list[list[int]] = []
        self._position = 0

    def pick(self, options: Sequence[T]) -> T:
        if len(options) == 1:
            return options[0]
        if self._position == len(self._made):
            self._made.append([0, len(options)])
        self._position += 1
        return options[self._made[self._position - 1][0]]

    def advance(self) -> bool:
        """Move on to the next sequence, if there is one."""
        made, self._position = self._made, 0
        while made and made[-1][0] + 1 == made[-1][1]:
            made.pop()
        if made:
            made[-1][0] += 1
        return bool(made)


class Trial(RunState):
    def __init__(self, program: Program, choices: Choices) -> None:
        super().__init__("", program, None, 0)  # type: ignore[arg-type]
        self.pick = choices.pick
        self.happenings: list[Happening] = []
        # The slots of the nodes with state of their own that have started and not finished.
        self.running: set[str] = set()
        # The node before which the tick was paused, until the tick is back there.
        self.resuming: Node | None = None
        self.has_worked = False
        self._read = 0

    def marks(self) -> dict[str, str]:
        return dict.fromkeys(sorted(self.running), events.NODE_WAITING)

    def log(self, kind: Kind, node: Node | None = None, detail: Any = None) -> None:
        self.catch_up()
        self.happenings.append(Happening(kind, node, detail))

    def tell(self, node: Node | None, text: str, oddity: int = 0, caveat: str = "") -> None:
        self.log(Kind.TOLD, node, Remark(text, oddity, caveat))

    def catch_up(self) -> None:
        """py_trees' own nodes are known only by the trail that they leave."""
        if self._read == len(self.trail):
            return
        unread, self._read = "".join(self.trail[self._read :]), len(self.trail)
        for _, code, slot in events.tokens(unread):
            if code in (events.NODE_STARTED, events.NODE_RESUMED, events.NODE_SUCCEEDED):
                node = self.program.nodes[int(slot)]
                if node.is_stock:
                    kind = Kind.SUCCEEDED if code == events.NODE_SUCCEEDED else Kind.TICKED
                    self.happenings.append(Happening(kind, node, self.outcome))
