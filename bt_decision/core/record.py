"""A step as stored bytes, and a run's state from its steps. docs/format.md is the specification.

    digest = BLAKE3(salt + payload)
    hash   = BLAKE3(previous step's hash + digest + head)

The head holds no value of the case, and the payload holds them all. Erasure keeps the digest and
drops the salt and the payload, so the chain still verifies and the payload cannot be guessed.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from blake3 import blake3
from msgspec import Struct
from msgspec.structs import replace

from bt_decision.core import events
from bt_decision.core.state import OpenWait, RunState, cited_snapshots
from bt_decision.core.values import Fields, encode

FORMAT = 1
SALT_BYTES = 16
# Steps hold changes. One in this many holds the whole state, so that a load need not read them all;
# fewer where the state is so large that repeating it would outweigh the changes.
WHOLE_EVERY = 32


class Step(NamedTuple):
    run_id: str
    seq: int
    head: bytes
    salt: bytes | None
    payload: bytes | None
    hash: bytes
    # Stored only once the salt and the payload are erased.
    digest: bytes | None = None


class Head(Struct, array_like=True, gc=False):
    """`ticks` and `events` count those of the run's earlier steps."""

    run_id: str
    seq: int
    at: int
    version: str
    cause: str
    status: str
    outcome: str | None
    ticks: int
    events: int
    trail: str


class Changes(Struct, omit_defaults=True, gc=False):
    """In `memory` and `waits`, null removes. `started` and `marks` appear only in a whole state."""

    board: Fields = {}
    unset: list[str] = []
    memory: Fields = {}
    waits: dict[str, OpenWait | None] = {}
    wait_count: int = 0
    started: int | None = None
    marks: str = ""
    erased: bool = False
    # Each `once_per` claim that the step takes, with its holder, or gives up.
    claims: dict[str, str | None] = {}


class Payload(Struct, gc=False):
    """One entry of `events` for each upper-case code in the trail. The first is the cause's."""

    events: list[Fields]
    state: Changes


read_head = msgspec.json.Decoder(Head).decode
read_payload = msgspec.json.Decoder(Payload).decode
_read_changes = msgspec.json.Decoder(Changes).decode
_new_tuple = tuple.__new__


def payload_digest(salt: bytes, payload: bytes) -> bytes:
    return blake3(salt + payload).digest()


def chain_hash(previous: bytes, digest: bytes, head: bytes) -> bytes:
    return blake3(previous + digest + head).digest()


def seal(run: RunState, cause: str, salt: bytes) -> Step:
    """Turn the step just taken into its record, and make the run ready for the next."""
    trail = "".join(run.trail)
    run_id, seq = run.id, run.seq + 1
    run.trails.append(trail)
    if run.whole or (seq and not seq % WHOLE_EVERY and _whole_pays(run, seq)):
        run.trails, run.whole = [events.compact(run.trails)], False
        state, run.last_whole = whole_state(run), seq
        run.index = None  # Built anew, without the waits that have closed.
    else:
        state = _changes(run)
    state.claims = run.claims
    ticks, version = run.ticks - trail.count("|"), run.program.version
    head = encode(
        Head(
            run_id,
            seq,
            run.now,
            version,
            cause,
            run.status,
            run.outcome,
            ticks,
            run.event_count,
            trail,
        )
    )
    payload = encode(Payload(run.notes, state))
    run.hash = chain = chain_hash(run.hash, payload_digest(salt, payload), head)
    run.seq = seq
    run.event_count += trail.count(" ")
    run.begin_step()
    return _new_tuple(Step, (run_id, seq, head, salt, payload, chain, None))


def _whole_pays(run: RunState, seq: int) -> bool:
    entries = len(run.board) + len(run.memory) + len(run.waits)
    return 4 * (seq - run.last_whole) >= entries


def is_whole(step: Step) -> bool:
    """Whether a run can be restored from this step on."""
    if not step.seq or step.payload is None:
        return not step.seq
    return b'"started":' in step.payload and read_payload(step.payload).state.started is not None


def whole_state(run: RunState) -> Changes:
    waits: Any = run.waits
    marks = "".join(run.trails)
    return Changes(run.board, [], run.memory, waits, run.wait_count, run.started, marks, run.erased)


def snapshots_of(run: RunState, content: bytes | None = None) -> dict[str, bytes]:
    """Those that some content cites, by default the run's whole state."""
    if not run.cites_snapshots:
        return {}
    cited = cited_snapshots(encode(whole_state(run)) if content is None else content)
    return {name: run.snapshot_bytes(name) for name in cited}


def load_whole(run: RunState, content: bytes) -> None:
    """The other half of `encode(whole_state(run))`."""
    _apply_changes(run, _read_changes(content))


def _changes(run: RunState) -> Changes:
    board, unset = {}, []
    for key in run.written:
        if key in run.board:
            board[key] = run.board[key]
        else:
            unset.append(key)
    waits: dict[str, OpenWait | None] = {}
    for key, earlier in run.waits_before.items():
        if (wait := run.waits.get(key)) is not earlier:
            if wait and wait.kind == "action":  # Its detail is in the event that announces it.
                wait = OpenWait(wait.number, "action", wait.slot, wait.opened, leased=True)
            waits[key] = wait
    return Changes(board, unset, run.remembered, waits, run.wait_count)


def restore(run: RunState, steps: Sequence[Step]) -> None:
    """Fill a new RunState from consecutive steps that include the first or a whole state."""
    for step in steps:
        head = read_head(step.head)
        if not head.seq:
            run.started = head.at
        if step.payload is None:
            run.erased = True
            run.trails.append(head.trail)
        else:
            run.cites_snapshots |= b'"$snapshot"' in step.payload
            _apply(run, head, read_payload(step.payload))
    run.seq, run.hash, run.now = head.seq, step.hash, head.at
    run.status, run.outcome = head.status, head.outcome
    run.ticks = head.ticks + head.trail.count("|")
    run.event_count = head.events + head.trail.count(" ")
    run.begin_step()


def _apply(run: RunState, head: Head, payload: Payload) -> None:
    run.trails.append(head.trail)
    if head.cause in ("start", "facts"):
        run.board.update(payload.events[0]["input"])
    if payload.state.started is None:
        _add_details(run, payload)
    else:
        run.last_whole = head.seq
    _apply_changes(run, payload.state)


def _add_details(run: RunState, payload: Payload) -> None:
    waits = payload.state.waits
    if actions := {
        run.wait_id(w): (key, w) for key, w in waits.items() if w and w.kind == "action"
    }:
        for event in payload.events:
            if "role" in event and (found := actions.get(event.get("wait", ""))):
                key, wait = found
                waits[key] = replace(wait, detail={n: v for n, v in event.items() if n != "wait"})


def _apply_changes(run: RunState, state: Changes) -> None:
    run.wait_count = state.wait_count
    if state.started is not None:
        run.started, run.trails = state.started, [state.marks]
        run.board, run.memory = state.board, state.memory
        run.replace_waits(state.waits)  # type: ignore[arg-type]
        run.erased |= state.erased
        return
    run.board.update(state.board)
    for key in state.unset:
        run.board.pop(key, None)
    for slot, value in state.memory.items():
        if value is None:
            run.forget(slot)
        else:
            run.remember(slot, value)
    for key, wait in state.waits.items():
        if wait is None:
            run.drop_wait(key)
        else:
            run.put_wait(key, wait)
