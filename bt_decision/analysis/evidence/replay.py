"""Replay: take a run's recorded steps again, and see whether the same record comes out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import msgspec

from bt_decision.analysis.evidence.audit import Audit
from bt_decision.analysis.evidence.chain import MALFORMED, Altered
from bt_decision.analysis.evidence.recorded import RecordedWorld, Unrecorded
from bt_decision.core import events, record
from bt_decision.core.program import Program
from bt_decision.core.record import Head, Step, read_head, read_payload
from bt_decision.core.state import RunState
from bt_decision.core.step import step
from bt_decision.core.values import decode
from bt_decision.errors import BTError, StoreError
from bt_decision.words import counted


@dataclass(frozen=True)
class Replay:
    """If `ok`, all `steps` came out as recorded, and left this `status` and `outcome`.

    Otherwise `steps` is the number of the first that did not, from 0, and `problem` says why. An
    `erased` run cannot be replayed.
    """

    run_id: str
    ok: bool
    steps: int
    status: str | None = None
    outcome: str | None = None
    problem: str | None = None
    erased: bool = False

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.erased:
            return f'Run "{self.run_id}" cannot be replayed: {self.problem}.'
        if not self.ok:
            return f'Run "{self.run_id}" does not replay. Step {self.steps}: {self.problem}.'
        steps = counted(self.steps, "step")
        end = f"{self.status}: {self.outcome}" if self.outcome else self.status
        return f'Run "{self.run_id}" replays exactly, in {steps}, and is {end}.'


def replay(
    steps: Sequence[Step],
    program_of: Callable[[str], Program],
    read_snapshot: Callable[[str], bytes],
) -> Replay:
    """`steps` are all of one run's. Nothing but the stored spec and the record is consulted."""
    run_id = steps[0].run_id
    audit = Audit.of(run_id, steps)
    if audit.finding:
        return Replay(run_id, False, audit.finding.step or 0, problem=audit.finding.problem)
    if audit.erased:
        return Replay(run_id, False, 0, problem="its data was erased", erased=True)

    run: RunState | None = None
    held: dict[str, str | None] = {}
    for stored in steps:
        try:
            head = read_head(stored.head)
            if run is None:
                run = RunState(run_id, program_of(head.version), None, head.at)  # type: ignore[arg-type]
                run.read_snapshot = read_snapshot
            elif head.cause == "arrive":
                run.program = program_of(head.version)
            problem = _take_again(run, head, stored, held)
        except Altered as altered:
            problem = altered.problem
        except StoreError:
            raise
        except (Unrecorded, BTError) as error:
            problem = str(error).rstrip(".")
        except MALFORMED as error:
            problem = f"it cannot be taken ({type(error).__name__}: {error})"
        if problem:
            return Replay(run_id, False, stored.seq, problem=problem)
    assert run is not None
    outcome = run.outcome if run.status == "completed" else None
    return Replay(run_id, True, len(steps), run.status, outcome)


def _take_again(run: RunState, head: Head, stored: Step, held: dict[str, str | None]) -> str | None:
    assert stored.salt is not None and stored.payload is not None
    if (head.cause == "start") != (head.seq == 0):
        return "a run has one start, which is its first step"
    payload = read_payload(stored.payload)
    run.world = RecordedWorld(head, payload, held)
    if not step(run, head.cause, payload.events[0], head.at):
        return "taken again, it changes nothing"
    held |= run.claims
    again = record.seal(run, head.cause, stored.salt)
    run.hash = stored.hash
    if again.hash == stored.hash:
        return None
    return next(_differences(run.program, stored, again), None)


def _differences(program: Program, stored: Step, again: Step) -> Iterator[str]:
    """Two steps that differ only in the order of their JSON keys are the same step."""
    for recorded, replayed in zip_longest(_events(program, stored), _events(program, again)):
        if recorded != replayed:
            yield _contrast("", recorded or "no further event", replayed or "no further event")
    heads = read_head(stored.head), read_head(again.head)
    for name in Head.__struct_fields__:
        one, other = (getattr(head, name) for head in heads)
        if one != other:
            yield _contrast(f"for the run's {name}, ", _text(one), _text(other))
    states = [decode(taken.payload or b"")["state"] for taken in (stored, again)]
    for name in states[0] | states[1]:
        one, other = (state.get(name) for state in states)
        if isinstance(one, dict) and isinstance(other, dict):
            keys = [k for k in one | other if _text(one.get(k, ())) != _text(other.get(k, ()))]
            one, other = ({k: part[k] for k in keys if k in part} for part in (one, other))
        if _text(one) != _text(other):
            yield _contrast(f"in the run's state ({name}), ", _text(one), _text(other))


def _events(program: Program, taken: Step) -> Iterator[str]:
    payloads = iter(read_payload(taken.payload or b"").events)
    for _, code, slot in events.tokens(read_head(taken.head).trail):
        where = f" at {program.at(slot).title}" if slot else ""
        data = f" {_text(next(payloads))}" if code.isupper() else ""
        yield f"{events.TYPES[code]}{where}{data}"


def _text(value: Any) -> str:
    return msgspec.json.encode(value, order="sorted").decode()


def _contrast(where: str, recorded: str, replayed: str) -> str:
    return f"{where}the record has {recorded:.400}, and the replay gives {replayed:.400}"
