"""What lets a step in a large run pass over the waits and the items that it does not concern.

Both follow from the run's state and are never saved. A run without them takes the same steps.
"""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from heapq import heappop, heappush
from itertools import chain
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from bt_decision.core.state import OpenWait

# Up to this many waits, looking at each is quicker than keeping an index.
FEW_WAITS = 16
# Only their own cause, or their time, ends these. The others matter to every step.
_QUIET = frozenset({"human", "task", "timer", "event"})
_ITEM = re.compile(r"/([0-9]+)")


class WaitIndex:
    """`keys` and the timers keep the entries of closed waits, so check a hit against the waits."""

    def __init__(self, waits: "dict[str, OpenWait]") -> None:
        self.keys: dict[str, str] = {}  # By the number that ends a wait's id.
        self.pressing: dict[str, OpenWait] = {}  # In the order in which they became so.
        self.is_in_order = True
        self._newest = 0
        self._timers: list[tuple[int, int, str]] = []
        for key, wait in waits.items():
            self.put(key, wait, None)

    def put(self, key: str, wait: "OpenWait", earlier: "OpenWait | None") -> None:
        if earlier is None and wait.number > self._newest:
            self._newest = wait.number
        elif earlier is None or earlier.number != wait.number:
            self.is_in_order = False
        self.keys[str(wait.number)] = key
        if wait.kind in _QUIET:
            self.pressing.pop(key, None)
        else:
            self.pressing[key] = wait
        if wait.wake is not None and wait.kind != "poll":
            heappush(self._timers, (wait.wake, wait.number, key))

    def first_timer(self, waits: "dict[str, OpenWait]") -> "OpenWait | None":
        while self._timers:
            wake, number, key = self._timers[0]
            if (wait := waits.get(key)) and (wait.wake, wait.number) == (wake, number):
                return wait
            heappop(self._timers)
        return None

    def copy(self, waits: "dict[str, OpenWait]") -> Self:
        self.first_timer(waits)  # Or every copy would drop the same closed timers again.
        other = copy(self)
        other.keys, other.pressing = self.keys.copy(), self.pressing.copy()
        other._timers = self._timers.copy()
        return other


class Awake:
    """Of the items from `first` up to `seen`, only those in `items` may have something to do."""

    def __init__(self, first: int, seen: int = 0, items: Iterable[int] = ()) -> None:
        self.first, self.seen = first, max(first, seen)
        self.items = {index for index in items if index >= first}

    def since(self, first: int) -> "Awake":
        """A copy. Of a list that has started over, nothing is known."""
        return Awake(first, self.seen, self.items) if first >= self.first else Awake(first)

    def indexes(self, count: int) -> Iterator[int]:
        return chain(sorted(n for n in self.items if n < count), range(self.seen, count))

    def visit(self, index: int) -> None:
        self.items.discard(index)
        self.seen = max(self.seen, index + 1)


def stir(loops: dict[str, Awake], key: str) -> None:
    """The memory or the wait under this key has changed. If it is an item's, wake that item."""
    if match := _ITEM.search(key):
        index = int(match[1])
        for awake in loops.values():
            if index < awake.seen:
                awake.items.add(index)
