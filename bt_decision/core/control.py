"""py_trees decides control flow; this caches what it decided.

A tick is a pure function of the control state and of what the leaves reply. An Entry says "call
this leaf" and branches on the reply; a final Entry holds the status and the next control state.
A reply not seen before is put to a real py_trees tree. Entries that leave that tree in the same
state are one entry, so forty independent conditions need eighty edges rather than 2**40 paths.

A control state is text: the number of each RUNNING node, and of each finished child of a running
Parallel with its reply, as in `0 2 3S 4`. A suspended tick adds `|` and its replies so far.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Any

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.composites import Composite, Parallel

from bt_decision.core import events, outcome
from bt_decision.core.node import RUNNING, STATUSES, Node, Reply

if TYPE_CHECKING:
    from bt_decision.core.frame import Frame

MAX_ENTRIES = 20_000
# Telling wide states apart costs more than sharing them saves.
_WIDEST_SHARED = 32
_CANCELLED = "-"

_REPLIES = {status: Reply(reply) for reply, status in STATUSES.items()}
_CODES = {
    Status.SUCCESS: events.NODE_SUCCEEDED,
    Status.FAILURE: events.NODE_FAILED,
    Status.RUNNING: events.NODE_WAITING,
}


class Entry:
    """A point in a tick. Each edge in `next` carries the node events on the way to its entry."""

    __slots__ = ("call", "control", "next", "node", "status")

    def __init__(self, node: Node, call: Callable[["Frame"], str] | None) -> None:
        self.node, self.call = node, call
        self.next: dict[str, Edge] = {}
        self.control = ""
        self.status = RUNNING


Edge = tuple[str, Entry]


class ControlGraph:
    """The ticks of one subtree, down to the nodes that are not stock py_trees control flow."""

    def __init__(self, root: Node) -> None:
        self.root = root
        self.starts: dict[str, Edge] = {}
        self._shared: dict[tuple[int, str], Entry] = {}
        self._size = 0
        self._lock = Lock()
        self._live: _LiveTree | None = None

    def begin(self, saved: str) -> Edge:
        """The first edge of a tick, or for a suspended one the entry at which it stopped."""
        control, suspended, replies = saved.partition("|")
        edge = self.starts.get(control)
        if edge is None:
            with self._lock:
                edge = self.starts[control] = self._edge(self._drive(control, []))
        if not suspended:
            return edge
        given: list[str] = []
        for reply in replies:
            given.append(reply)
            edge = edge[1].next.get(reply) or self.explore(control, given, edge[1])
        return "", edge[1]

    def explore(self, saved: str, replies: list[str], entry: Entry) -> Edge:
        """Ask py_trees what follows the last of `replies`, which was given at `entry`."""
        with self._lock:
            edge = entry.next[replies[-1]] = self._edge(self._drive(saved, replies))
        return edge

    def active(self, saved: str) -> list[Node]:
        """The nodes that have started and not finished, each before those above it."""
        if "|" in saved:
            with self._lock:
                live = self._drive(saved, [])
                numbers = {*live.running, *live.entered}
        else:
            numbers = {int(token) for token in saved.split() if token.isdigit()}
        nodes = self.root.program.nodes
        return sorted((nodes[number] for number in numbers), key=lambda n: (n.end, -n.number))

    def _drive(self, saved: str, replies: list[str]) -> "_LiveTree":
        live = self._live = self._live or _LiveTree(self.root)
        # A tick goes on from where `begin`, or its own last miss, left the tree.
        following, live.following = live.following, None
        if following is not replies and (following != [] or live.saved != saved):
            control, _, earlier = saved.partition("|")
            live.start(control)
            live.feed(earlier)
            live.fed, live.saved = 0, saved
        live.feed(replies[live.fed :])
        live.following, live.fed = replies, len(replies)
        return live

    def _edge(self, live: "_LiveTree") -> Edge:
        if self._size > MAX_ENTRIES:
            self.starts.clear()
            self._shared.clear()
            self._size = 0
        self._size += 1 + len(live.stops)
        asked = live.asked
        if asked is None:
            entry = Entry(self.root, None)
            entry.status, entry.control = _REPLIES[live.root.status], live.save()
        else:
            entry = Entry(asked, asked.call)
            if live.width() <= _WIDEST_SHARED:
                entry = self._shared.setdefault((asked.number, live.save()), entry)
        edge = "".join(live.lead), entry
        for lead, node in reversed(live.stops):
            stop = Entry(node, partial(_cancel, node))
            stop.next[_CANCELLED] = edge
            edge = lead, stop
        return edge


def _cancel(node: Node, frame: "Frame") -> str:
    if not node.is_stock:
        node.cancel(frame)
    outcome.take_back(frame, node)
    return _CANCELLED


class _Probe(Behaviour):
    """Stands in for a leaf, and pauses py_trees' generator until the leaf has replied."""

    reply = Status.INVALID

    def tick(self) -> Iterator[Any]:
        yield (self,)
        self.status = self.reply
        yield self

    def update(self) -> Status:
        return self.reply


class _LiveTree:
    """A real py_trees tree, ticked one leaf at a time while its node events are written down."""

    def __init__(self, root: Node) -> None:
        self.behaviours: dict[int, Behaviour] = {}
        self.nodes: dict[Behaviour, Node] = {}
        self.root = self._build(root)
        self.touched: list[Behaviour] = []
        self.running: set[int] = set()
        self.entered: dict[int, None] = {}
        self.lead: list[str] = []
        self.stops: list[tuple[str, Node]] = []
        self.asked: Node | None = None
        self.following: list[str] | None = None
        self.fed, self.saved = 0, ""

    def _build(self, node: Node) -> Behaviour:
        if node.is_stock:
            behaviour = node.behaviour([self._build(child) for child in node.branches])
        else:
            behaviour = _Probe(node.name)
        behaviour.terminate = partial(self._terminated, node)  # type: ignore[method-assign]
        self.behaviours[node.number], self.nodes[behaviour] = behaviour, node
        return behaviour

    def start(self, control: str) -> None:
        for behaviour in self.touched:
            behaviour.status = Status.INVALID
        self.touched, self.running, self.entered = [], set(), {}
        for token in control.split():
            number = int(token.rstrip("SF"))
            behaviour = self.behaviours[number]
            self.touched.append(behaviour)
            if not token.isdigit():
                behaviour.status = STATUSES[token[-1]]
                continue
            behaviour.status = Status.RUNNING
            self.running.add(number)
            if isinstance(behaviour.parent, Composite):
                behaviour.parent.current_child = behaviour
        self._tick: Iterator[Any] = self.root.tick()
        self._advance()

    def feed(self, replies: Sequence[str]) -> None:
        for reply in replies:
            if reply != _CANCELLED:
                self._probe.reply = STATUSES[reply]
                self._advance()

    def _advance(self) -> None:
        self.lead, self.stops, self.asked = [], [], None
        for visited in self._tick:
            if type(visited) is tuple:
                self._probe: _Probe = visited[0]
                self._enter(self._probe)
                self.asked = self.nodes[self._probe]
                return
            self._enter(visited)
            number = self.nodes[visited].number
            del self.entered[number]
            self.lead.append(f"{_CODES[visited.status]}{number} ")
            if visited.status is Status.RUNNING:
                self.running.add(number)
            else:
                self.running.discard(number)

    def _enter(self, behaviour: Behaviour) -> None:
        number = self.nodes[behaviour].number
        if number not in self.entered:
            if behaviour.parent is not None:
                self._enter(behaviour.parent)
            self.entered[number] = None
            self.touched.append(behaviour)
            code = events.NODE_RESUMED if number in self.running else events.NODE_STARTED
            self.lead.append(f"{code}{number} ")

    def _terminated(self, node: Node, new_status: Status) -> None:
        # py_trees also invalidates nodes that finished or never started; those are not cancelled.
        if new_status is Status.INVALID and node.number in self.running:
            self.running.remove(node.number)
            if not node.is_stock or any(below.outcomes() for below in node.subtree()):
                self.stops.append(("".join(self.lead), node))
                self.lead = []
            self.lead.append(f"{events.NODE_CANCELLED}{node.number} ")

    def _parallels(self) -> list[Behaviour]:
        active = (self.behaviours[number] for number in sorted({*self.running, *self.entered}))
        return [behaviour for behaviour in active if isinstance(behaviour, Parallel)]

    def width(self) -> int:
        if len(self.running) > _WIDEST_SHARED:
            return len(self.running)
        return sum(len(parallel.children) for parallel in self._parallels())

    def save(self) -> str:
        tokens = [str(number) for number in sorted(self.running)]
        tokens += [
            f"{self.nodes[child].number}{_REPLIES[child.status]}"
            for parallel in self._parallels()
            for child in parallel.children
            if child.status in (Status.SUCCESS, Status.FAILURE)
        ]
        return " ".join(tokens)
