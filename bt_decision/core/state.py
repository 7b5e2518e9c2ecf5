"""Everything that a run knows, and what the step under way has changed."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from blake3 import blake3
from msgspec import Struct

from bt_decision.core import events, indexes, limits
from bt_decision.core.indexes import Awake, WaitIndex, stir
from bt_decision.core.values import (
    INLINE_BYTES,
    Fields,
    Frozen,
    decode,
    encode,
    freeze,
    is_simple,
    no_snapshots,
    plain,
    thaw,
)
from bt_decision.errors import InvalidInput

if TYPE_CHECKING:
    from bt_decision.core.program import Program
    from bt_decision.core.world import Request, World

FINISHED = frozenset({"completed", "failed", "cancelled"})
_SAVED_SCALARS = (
    *("started", "seq", "hash", "last_whole", "ticks", "event_count", "wait_count", "status"),
    *("outcome", "erased", "cites_snapshots", "read_snapshot"),
)
_SNAPSHOT = re.compile(rb'\{"\$snapshot":"([0-9a-f]{64})"\}')


def cited_snapshots(content: bytes) -> set[str]:
    return {name.decode() for name in _SNAPSHOT.findall(content)}


class OpenWait(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a run waits for.

    `kind` is human, task, fact, event, timer, poll, code (a function that no process has run yet),
    action (one under way) or effect (one whose result is unknown). `wake` is when the node must
    next act by itself. A leased wait is in some process's hands, and is abandoned if that dies.
    """

    number: int
    kind: str
    slot: str
    opened: int
    detail: Fields = {}
    due: int | None = None
    wake: int | None = None
    leased: bool = False


class RunState:
    """A run in memory. Values in `board`, `memory` and `waits` are replaced, never edited.

    `memory` holds each node's own state under its slot, each subtree's control state under `~slot`,
    and the run's under plain words: starter, decided, phase, failed, error, restarted.
    """

    __slots__ = (
        *_SAVED_SCALARS,
        *("id", "program", "world", "now", "board", "memory", "waits", "trails", "snapshots"),
        *("views", "lacking", "requests", "edits", "writes", "witnessed", "again", "starved"),
        *("ending", "culprit", "whole", "trail", "notes", "written", "remembered", "waits_before"),
        *("new_snapshots", "claims", "index", "awake", "contents", "unmet", "__weakref__"),
    )

    def __init__(self, run_id: str, program: "Program", world: "World", now: int) -> None:
        self.id, self.program, self.world = run_id, program, world
        self.read_snapshot: Callable[[str], bytes] = no_snapshots
        self.started = self.now = now
        self.seq, self.hash = -1, b""
        self.last_whole = self.ticks = self.event_count = self.wait_count = 0
        self.status = "waiting"
        self.outcome: str | None = None
        self.erased = self.cites_snapshots = False
        self.board: Fields = {}
        self.memory: Fields = {}
        self.waits: dict[str, OpenWait] = {}
        self.trails: list[str] = []

        # What follows is never saved.
        self.snapshots: dict[str, Frozen] = {}
        # Every snapshot that it cites and perhaps more, where an engine keeps them between calls.
        self.contents: dict[str, bytes] | None = None
        self.index: WaitIndex | None = None
        # By the slot of each outermost ForEach that is under way.
        self.awake: dict[str, Awake] = {}
        self.views: dict[str, tuple[Frozen, Any]] = {}
        self.lacking: dict[str, tuple[str, Fields]] = {}
        self.requests: dict[str, Request] = {}
        # Counters that show whether a tick changed anything, wrote a value, called a leaf, or
        # added to `lacking` or `requests`.
        self.edits = self.writes = self.witnessed = self.unmet = 0
        self.again = self.starved = self.whole = False
        # The slot that is ending its tree, and whether the run then counts as failed.
        self.ending: tuple[str, bool] | None = None
        self.culprit = ""
        self.new_snapshots: dict[str, bytes] = {}
        self.claims: dict[str, str | None] = {}
        self.begin_step()

    def copy(self) -> "RunState":
        """Between steps: another that can move on without this one."""
        other = RunState(self.id, self.program, self.world, self.now)
        for name in _SAVED_SCALARS:
            setattr(other, name, getattr(self, name))
        other.board, other.memory = self.board.copy(), self.memory.copy()
        other.waits, other.trails = self.waits.copy(), self.trails.copy()
        other.index, other.awake = self.index and self.index.copy(self.waits), self.copy_awake()
        # Shared, since a snapshot never changes.
        other.snapshots, other.contents = self.snapshots, self.contents
        return other

    def copy_awake(self) -> dict[str, Awake]:
        return {slot: awake.since(awake.first) for slot, awake in self.awake.items()}

    def begin_step(self) -> None:
        if len(self.waits) > 1 and not (self.index and self.index.is_in_order):
            # In one order, whether or not the run was loaded in between.
            numbers = [wait.number for wait in self.waits.values()]
            if numbers != sorted(numbers):
                self.waits = dict(sorted(self.waits.items(), key=lambda item: item[1].number))
            self.index = WaitIndex(self.waits) if len(numbers) > indexes.FEW_WAITS else None
        self.trail: list[str] = []
        self.notes: list[Fields] = []
        self.written: dict[str, None] = {}
        self.remembered: Fields = {}
        # What each key that this step has changed held before it.
        self.waits_before: dict[str, OpenWait | None] = {}
        if self.new_snapshots or self.claims:
            self.new_snapshots, self.claims = {}, {}

    def note(self, code: str, slot: str, payload: Fields) -> None:
        self.trail.append(f"{code}{slot} ")
        self.notes.append(payload)

    def remember(self, slot: str, value: Any) -> None:
        self.memory[slot] = self.remembered[slot] = value
        self.edits += 1
        if self.awake:
            stir(self.awake, slot)

    def forget(self, slot: str) -> None:
        if self.memory.pop(slot, None) is not None:
            self.remembered[slot] = None
            self.edits += 1
            if self.awake:
                stir(self.awake, slot)

    def put_wait(self, key: str, wait: OpenWait) -> None:
        earlier = self.waits.get(key)
        self.waits_before.setdefault(key, earlier)
        self.waits[key] = wait
        self.edits += 1
        if self.index:
            self.index.put(key, wait, earlier)
        if self.awake:
            stir(self.awake, key)

    def drop_wait(self, key: str) -> OpenWait | None:
        wait = self.waits.pop(key, None)
        if wait is not None:
            self.waits_before.setdefault(key, wait)
            self.edits += 1
            if self.index:
                self.index.pressing.pop(key, None)
            if self.awake:
                stir(self.awake, key)
        return wait

    def replace_waits(self, waits: dict[str, OpenWait]) -> None:
        """With the rest of the state, so that nothing derived from that still holds."""
        self.waits, self.index, self.awake = waits, None, {}

    def wait_before(self, key: str) -> OpenWait | None:
        """As the last step left it."""
        return self.waits_before.get(key, self.waits.get(key))

    def was_visible(self, key: str, wait: OpenWait) -> bool:
        """False for a wait that this step has opened."""
        before = self.wait_before(key)
        return before is not None and before.number == wait.number

    def pressing_waits(self) -> dict[str, OpenWait]:
        """All but, in a large run, those for people, tasks, timers and events."""
        return self.index.pressing if self.index else self.waits

    def first_timer(self) -> OpenWait | None:
        if self.index:
            return self.index.first_timer(self.waits)
        first = None
        for wait in self.waits.values():
            if wait.wake is None or wait.kind == "poll":
                continue
            if first is None or (wait.wake, wait.number) < (first.wake, first.number):
                first = wait
        return first

    def wait_id(self, wait: OpenWait) -> str:
        return f"{self.id}:{wait.number}"

    def find_wait(self, wait_id: str) -> tuple[str, OpenWait] | None:
        """An open wait and its key in `waits`."""
        keys: Iterable[str] = self.waits
        if self.index:
            keys = [self.index.keys.get(wait_id.rpartition(":")[2], "")]
        for key in keys:
            if (wait := self.waits.get(key)) and wait_id == f"{self.id}:{wait.number}":
                return key, wait
        return None

    def marks(self) -> dict[str, str]:
        """How each visited slot last stood, as an event code."""
        return events.last_marks([*self.trails, "".join(self.trail)])

    def freeze(self, value: object, key: str) -> Frozen:
        if is_simple(value):
            return value
        return self.shelve(freeze(value, key, self.program.types), key)

    def shelve(self, frozen: Frozen, key: str) -> Frozen:
        """Replace a large value with its snapshot's id, so that it is stored once."""
        content = encode(frozen)
        if len(content) <= INLINE_BYTES:
            return frozen
        if len(content) > limits.VALUE_BYTES:
            raise InvalidInput(
                f'"{key}" cannot be saved: it is larger than {limits.VALUE_BYTES >> 20} MiB.'
            )
        snapshot = blake3(content).hexdigest()
        self.snapshots[snapshot] = frozen
        self.new_snapshots[snapshot] = content
        self.cites_snapshots = True
        return {"$snapshot": snapshot}

    def snapshot(self, snapshot: str) -> Frozen:
        if snapshot in self.program.params:
            return self.program.params[snapshot]
        if snapshot not in self.snapshots:
            self.snapshots[snapshot] = decode(self.snapshot_bytes(snapshot))
        return self.snapshots[snapshot]

    def snapshot_bytes(self, snapshot: str) -> bytes:
        if self.contents and snapshot in self.contents:
            return self.contents[snapshot]
        if snapshot in self.snapshots:
            return encode(self.snapshots[snapshot])
        return self.read_snapshot(snapshot)

    def unshelve(self, frozen: Frozen) -> Frozen:
        if type(frozen) is dict and (name := frozen.get("$snapshot") or frozen.get("$param")):
            return self.snapshot(name)
        return frozen

    def thaw(self, frozen: Frozen) -> Any:
        return thaw(frozen, self.program.types, self.snapshot)

    def plain(self, frozen: Frozen) -> Any:
        return plain(frozen, self.snapshot)

    def same(self, one: Frozen, other: Frozen) -> bool:
        return bool(one == other or self.unshelve(one) == self.unshelve(other))
