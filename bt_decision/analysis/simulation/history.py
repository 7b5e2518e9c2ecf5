"""A recorded run, taken apart into what the outside world did: to be done again to another flow."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from bt_decision.analysis.simulation.batches import label_text
from bt_decision.analysis.simulation.virtual import VirtualRun
from bt_decision.core import events
from bt_decision.core.frame import Frame
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.record import Head, Step, read_head, read_payload, restore
from bt_decision.core.state import FINISHED, OpenWait, RunState
from bt_decision.core.ticking import due_timer
from bt_decision.core.values import Fields
from bt_decision.flow import Flow
from bt_decision.journal import Journal
from bt_decision.journal.journal import STEP_COLUMNS

_PAGE = 2000
_RESULTS = (events.SIGNAL_GENERATED, events.SIGNAL_FAILED, events.LEAF_TICKED)
_TO_RUN = ("time", "facts", "event", "retry", "stop", "cancel")
_TO_WAIT = ("answer", "claim", "release", "reassign", "result", "failure", "abandoned", "settle")


class Note(NamedTuple):
    """An event with a payload. `scope` is the item's place, inside a ForEach."""

    code: str
    node: Node
    scope: str
    payload: Fields
    seq: int
    tick: int


class Cause(NamedTuple):
    seq: int
    at: int
    cause: str
    given: Fields
    program: Program


@dataclass(eq=False)
class Asked:
    """A recorded wait: what it was about, what came of it, and until when it was open."""

    node: Node
    scope: str
    wait: OpenWait
    seq: int
    proposed: str | None
    board: Fields
    closed: int | None = None
    replies: list[Cause] = field(default_factory=list)


def notes_of(program: Program, trail: str, payloads: Iterable[Fields], seq: int) -> Iterator[Note]:
    remaining = iter(payloads)
    for tick, code, slot in events.tokens(trail):
        if code.isupper():
            payload = next(remaining)
            if slot:
                yield Note(code, program.at(slot), scope_of(slot), payload, seq, tick)


def scope_of(slot: str) -> str:
    return slot[slot.find("/") :] if "/" in slot else ""


class RecordedRun(VirtualRun):
    """`run` is the run as it stands."""

    def __init__(
        self, steps: list[Step], versions: Callable[[str], Flow], journal: Journal, now: int
    ) -> None:
        first = read_head(steps[0].head)
        self.first_program = versions(first.version).program
        super().__init__(RunState(first.run_id, self.first_program, None, first.at), {})  # type: ignore[arg-type]
        run = self.run
        run.read_snapshot, self.claimant = journal.snapshot, journal.claimant
        self.start: Fields = {}
        self.label: str | None = None
        self.notes: list[Note] = []
        self.causes: list[Cause] = []
        self.asked: dict[int, Asked] = {}
        # The timers that were left to a sweep, and the functions that a step's process lacked.
        self.swept: set[int] = set()
        self.lacked: set[tuple[int, Node, str]] = set()
        self.is_erased = any(step.payload is None for step in steps)
        last = first.at
        for step in () if self.is_erased else steps:
            head = read_head(step.head)
            run.program = versions(head.version).program
            was_over = run.status in FINISHED
            self._read(step, head)
            last = last if was_over or head.cause not in (*_TO_RUN, *_TO_WAIT) else self.now
        run.now = last
        self.is_over = run.status in FINISHED
        # Nothing is known of the time after this.
        self.known_until = last if self.is_over else max(now, self.now)
        self._note_swept(self.known_until)
        self.results = [note for note in self.notes if note.code in _RESULTS]

    def _note_swept(self, now: int) -> None:
        waits = self.run.waits if due_timer(self.run, now) else self.run.pressing_waits()
        for wait in waits.values():
            if wait.wake is not None and wait.wake <= now:
                self.swept.add(wait.wake)

    def _read(self, step: Step, head: Head) -> None:
        run = self.run
        self.now = max(self.now, head.at)
        self._note_swept(head.at)
        payload = read_payload(step.payload or b"")
        payloads, changed = payload.events, payload.state.waits
        keys = changed if payload.state.started is None else run.waits
        before = [run.waits[key] for key in keys if key in run.waits]
        restore(run, [step])
        after = sorted(filter(None, map(run.waits.get, changed)), key=attrgetter("number"))
        # A migration's steps number the nodes in two ways, and ask nothing of the outside.
        if head.cause != "leave":
            self.notes += notes_of(run.program, head.trail, payloads, head.seq)
        cause = Cause(head.seq, self.now, head.cause, payloads[0], run.program)
        if head.cause == "start":
            self.start = cause.given
        elif head.cause == "label":
            self.label = label_text(cause.given.get("label"))
        elif head.cause in _TO_RUN:
            self.causes.append(cause)
        elif head.cause in _TO_WAIT:
            self.asked[int(cause.given["wait"].rpartition(":")[2])].replies.append(cause)
        still = {wait.number for wait in after}
        for wait in before:
            if wait.number not in still:
                asked = self.asked[wait.number]
                asked.closed = self.now
                self.note_closed(asked.node, wait)
        for wait in after:
            if wait.number not in self.asked:
                frame, node = Frame(run).locate(wait.slot)
                board = frame.board.copy() if wait.kind == "human" else {}
                self.asked[wait.number] = Asked(
                    node, frame.scope, wait, head.seq, run.outcome, board
                )
        for wait in run.pressing_waits().values():
            if wait.kind == "code":
                self.lacked.add((head.seq, run.program.at(wait.slot), wait.detail["role"]))


def recorded_runs(journal: Journal) -> Iterator[list[Step]]:
    """The steps of every run, in the order of the runs' ids, a page at a time."""
    for _, steps in groupby(_all_steps(journal), attrgetter("run_id")):
        yield list(steps)


def _all_steps(journal: Journal) -> Iterator[Step]:
    query = (
        f"SELECT {STEP_COLUMNS} FROM steps WHERE (run_id, seq) > (?, ?) "
        f"ORDER BY run_id, seq LIMIT {_PAGE}"
    )
    after = ("", -1)
    while rows := journal.read(query, after):
        yield from (Step(*row) for row in rows)
        after = rows[-1][0], rows[-1][1]
