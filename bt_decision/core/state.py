"""Everything that a run knows, and what the step under way has changed."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from blake3 import blake3
from msgspec import Struct

from bt_decision.core import events, limits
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

    # Most runs never touch these, so they cost nothing to set up.
    seq = -1
    hash = b""
    ticks = 0
    event_count = 0
    wait_count = 0
    status = "waiting"
    outcome: str | None = None
    erased = False
    cites_snapshots = False
    read_snapshot: Callable[[str], bytes] = staticmethod(no_snapshots)
    # Counters that show whether a tick changed anything, wrote a value, or called a user's leaf.
    edits = 0
    writes = 0
    witnessed = 0
    again = False
    starved = False
    ending: tuple[str, bool] | None = None
    culprit = ""
    whole = False

    def __init__(self, run_id: str, program: "Program", world: "World", now: int) -> None:
        self.id, self.program, self.world = run_id, program, world
        self.started = self.now = now
        self.board: Fields = {}
        self.memory: Fields = {}
        self.waits: dict[str, OpenWait] = {}
        self.trails: list[str] = []
        self.snapshots: dict[str, Frozen] = {}
        self.views: dict[str, tuple[Frozen, Any]] = {}
        self.lacking: dict[str, tuple[str, Fields]] = {}
        self.requests: dict[str, Request] = {}
        self.begin_step()

    def begin_step(self) -> None:
        self.trail: list[str] = []
        self.notes: list[Fields] = []
        self.written: dict[str, None] = {}
        self.remembered: Fields = {}
        self.waits_before = self.waits.copy()
        self.new_snapshots: dict[str, bytes] = {}
        self.claims: dict[str, str | None] = {}

    def copy_to_keep(self) -> tuple[Any, ...]:
        """Its lasting parts, compactly, with the large values that they cite at hand."""
        contents = None
        if self.cites_snapshots:
            cited = cited_snapshots(encode([self.board, self.waits]))
            contents = {name: self.snapshot_bytes(name) for name in cited}
        parts = self.board.copy(), self.memory.copy(), self.waits.copy(), tuple(self.trails)
        return (
            self.program,
            self.started,
            self.now,
            self.seq,
            self.hash,
            self.erased,
            contents,
            *parts,
        )

    @classmethod
    def from_kept(
        cls, run_id: str, status: str, outcome: str | None, kept: tuple[Any, ...]
    ) -> "RunState":
        program, started, now, seq, chain, erased, contents, board, memory, waits, trails = kept
        run = cls(run_id, program, None, started)  # type: ignore[arg-type]
        run.status, run.outcome, run.now, run.seq, run.hash = status, outcome, now, seq, chain
        run.board, run.memory, run.waits, run.trails = board, memory, waits, list(trails)
        run.erased = erased
        if contents:
            run.read_snapshot = contents.__getitem__
        return run

    def note(self, code: str, slot: str, payload: Fields) -> None:
        self.trail.append(f"{code}{slot} ")
        self.notes.append(payload)

    def remember(self, slot: str, value: Any) -> None:
        self.memory[slot] = self.remembered[slot] = value
        self.edits += 1

    def forget(self, slot: str) -> None:
        if self.memory.pop(slot, None) is not None:
            self.remembered[slot] = None
            self.edits += 1

    def wait_id(self, wait: OpenWait) -> str:
        return f"{self.id}:{wait.number}"

    def find_wait(self, wait_id: str) -> tuple[str, OpenWait] | None:
        """An open wait and its key in `waits`."""
        for key, wait in self.waits.items():
            if wait_id == f"{self.id}:{wait.number}":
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
            self.snapshots[snapshot] = decode(self.read_snapshot(snapshot))
        return self.snapshots[snapshot]

    def snapshot_bytes(self, snapshot: str) -> bytes:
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
