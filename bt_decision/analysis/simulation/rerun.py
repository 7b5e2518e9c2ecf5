"""A recorded run taken again on another flow, with the record as its outside world.

Events, corrections and cancellations come at their recorded times. An answer or a result comes as
long after its request as it did, and only to the same request. The clock never passes the time up
to which the record says what happened to an open wait: silence is evidence only while someone was
being asked.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from heapq import heappop, heappush
from typing import Any

from bt_decision.analysis.simulation.history import Asked, Cause, Note, RecordedRun, notes_of
from bt_decision.analysis.simulation.playing import ModelRun, Stage, recorded
from bt_decision.core import corrections, events
from bt_decision.core.calls import Call
from bt_decision.core.effects import is_notice
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import NeedsCode
from bt_decision.core.migration import counterparts
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.state import FINISHED, OpenWait
from bt_decision.core.values import Fields
from bt_decision.core.world import Request
from bt_decision.errors import BTError, Conflict
from bt_decision.flow.validation import freeze_fields, validate

pairs_of = lru_cache(maxsize=256)(counterparts)


class Rerun(ModelRun):
    """`inputs` and `signals` replace recorded values, by key. `recompute` lists signals to call."""

    def __init__(
        self,
        stage: Stage,
        history: RecordedRun,
        recompute: Iterable[Node] = (),
        inputs: Mapping[str, Any] | None = None,
        signals: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(stage, history.run.id, history.label)
        run = self.run
        run.started = run.now = self.now = self._swept = history.run.started
        run.read_snapshot = history.run.snapshot_bytes
        self.history, self.recompute = history, set(recompute)
        self.inputs, self.signals = inputs or {}, signals or {}
        # Why the record cannot say how this run ends, where the open waits do not tell.
        self.obstacle: str | None = None
        # Signals whose recorded result was reused although their code has changed since.
        self.edited: set[str] = set()
        # Whether a model has answered a request that the real run still has open.
        self.is_continued = False
        # An unfinished run's clock stops at the present, unless a model takes it further.
        self._stops = not history.is_over
        self.matches: dict[int, Asked | None] = {}
        # By wait, the instant past which the record says nothing; and the same as a heap.
        self._limits: dict[int, int] = {}
        self._soonest: list[tuple[int, int]] = []
        self._used: set[int] = set()
        self._steps: list[tuple[str, list[Fields]]] = []
        self._results: dict[tuple[Node | None, str], list[Note]] = {}
        self._requests: dict[tuple[Node | None, str], list[Asked]] = {}
        for asked in history.asked.values():
            self._requests.setdefault((self.match(asked.node), asked.scope), []).append(asked)
        for note in history.results:
            self._results.setdefault((self.match(note.node), note.scope), []).append(note)

    def match(self, old: Node) -> Node | None:
        program = self.run.program
        return old if old.program is program else pairs_of(old.program, program).get(old)

    def rerun(self) -> None:
        history = self.history
        try:
            fields = self._input()
        except BTError as error:
            self.obstacle = str(error)
            return
        for cause in history.causes:
            is_sweep = cause.cause == "time"
            self.plan(cause.at, cause.seq, 0, None if is_sweep else partial(self._address, cause))
        self.rank = 0
        self.take("start", history.start | {"input": fields})
        self.play()

    def _input(self) -> Fields:
        fields: Fields = self.history.start["input"]
        run = self.run
        if not self.inputs and run.program.input_schema == self.history.first_program.input_schema:
            return fields
        case = {key: run.thaw(value) for key, value in fields.items() if key in run.program.inputs}
        valid = freeze_fields(
            run, validate(self.stage.flow.input, case | {**self.inputs}, "The case")
        )
        if run.program.input_schema != self.history.first_program.input_schema:
            return valid
        # A validator that converts must not convert the other fields a second time.
        return fields | {key: valid[key] for key in self.inputs}

    def observe(self, trail: str) -> None:
        self._steps.append((trail, self.run.notes))

    def notes(self) -> list[Note]:
        program = self.run.program
        return [note for trail, notes in self._steps for note in notes_of(program, trail, notes, 0)]

    # What addressed the run

    def _address(self, cause: Cause) -> None:
        run, given = self.run, cause.given
        if run.status in FINISHED or (cause.cause == "retry" and run.status != "error"):
            return
        try:
            if cause.cause == "facts":
                self._correct(cause)
            elif cause.cause == "stop":
                if node := self.match(cause.program.at(given["slot"])):
                    self.take("stop", given | {"slot": node.slot})
            elif cause.cause != "event" or given["event"] in _events_of(run.program):
                self.take(cause.cause, given)
        except Conflict as error:
            self.obstacle = f"What was recorded next would be refused. {error}"
        except BTError as error:
            self.obstacle = str(error)

    def _correct(self, cause: Cause) -> None:
        run, program = self.run, self.run.program
        facts = cause.given["input"]
        facts = {k: v for k, v in facts.items() if k in program.inputs and k not in self.inputs}
        if program.input_schema != cause.program.input_schema:
            facts = self.checked({key: run.thaw(value) for key, value in facts.items()})
        if changes := corrections.differences(run, facts):
            self.take("facts", cause.given | {"input": changes})

    # Signals and claims

    def has(self, frame: Frame, call: Call) -> bool:
        return not any(
            (seq, role) == (self.rank, call.role) and self.match(node) is call.node
            for seq, node, role in self.history.lacked
        )

    def _recorded(self, frame: Frame, call: Call, args: Fields) -> Note | None:
        """The first unused result for these arguments or, failing that, the last good one."""
        if call.node in self.recompute:
            return None
        found = None
        for note in self._results.get((call.node, frame.scope), ()):
            if _is_same_function(note.node, call) and call.same_args(note.payload["args"], args):
                if id(note) not in self._used:
                    return note
                found = note if note.code == events.SIGNAL_GENERATED else found
        return found

    def ask(self, frame: Frame, call: Call, args: Fields) -> Fields:
        node = call.node
        if note := self._recorded(frame, call, args):
            self._used.add(id(note))
            result = note.payload | {"args": args}
            if call.function and result.get("code", call.function.digest) != call.function.digest:
                self.edited.add(node.path)
        elif call.function is not None or node in self.stage.responders:
            result = super().ask(frame, call, args)
        elif args.get("cancel") is True and node.kind == "Leaf":
            result = {"args": args, "error": call.missing}
        else:
            raise NeedsCode(call, node.slot + frame.scope)
        for part, key in getattr(node, "parts", {}).items() if self.signals else ():
            if key in self.signals and "error" not in result:
                value = self.signals[key]
                result |= recorded(self.run, call, value) if part == "value" else {part: value}
        return result

    def ask_together(self, requests: dict[str, Request]) -> Iterable[tuple[str, Fields]]:
        """A race goes as it went."""
        if any(above.is_race for one in requests.values() for above in one.call.node.ancestors()):
            notes = {slot: self._recorded(*request) for slot, request in requests.items()}
            if order := {slot: (n.seq, n.tick) for slot, n in notes.items() if n}:
                first = min(order.values())
                requests = {slot: requests[slot] for slot in order if order[slot] == first}
        return super().ask_together(requests)

    def claimant(self, frame: Frame, slot: str, claim: str) -> str | None:
        node = self.run.program.at(slot)
        refusals = [
            note
            for note in self.history.notes
            if note.code == events.ACTION_DUPLICATE
            and (self.match(note.node), note.scope, note.seq) == (node, frame.scope, self.rank)
        ]
        if refusals:
            return str(refusals[0].payload["holder"])
        holder = self.claims.get(claim)
        if holder and holder.partition(" ")[2] == self.run.id:
            return holder
        if any(asked.wait.detail.get("claim") == claim for asked in self.history.asked.values()):
            return None
        holder = holder or self.history.claimant(claim)
        return holder if holder and holder.partition(" ")[2] != self.run.id else None

    # Waits

    def notice(self, wait: OpenWait) -> None:
        if wait.number not in self.matches:
            self.matches[wait.number] = asked = self._counterpart(wait)
            if asked:
                self._follow(wait, asked)
        if self.matches[wait.number] or wait.kind in ("timer", "poll"):
            return
        node = self.run.program.at(wait.slot)
        is_assumed = wait.kind == "action" and (is_notice(wait) or self.stage.may_assume(node))
        if node in self.stage.responders or is_assumed:
            self._stops &= is_notice(wait) or node not in self.stage.responders
            super().notice(wait)
        elif wait.kind == "fact" or wait.detail.get("event") in _events_of(
            self.history.run.program
        ):
            self._limit(wait, self.history.known_until)
        elif wait.kind != "code" or not any(seq == self.rank for seq, _, _ in self.history.lacked):
            self._limit(wait, wait.opened)

    def _limit(self, wait: OpenWait, instant: int) -> None:
        self._limits[wait.number] = instant
        heappush(self._soonest, (instant, wait.number))

    def _counterpart(self, wait: OpenWait) -> Asked | None:
        if wait.kind != "human" and "args" not in wait.detail:
            return None
        frame, node = Frame(self.run).locate(wait.slot)
        same = [
            asked
            for asked in self._requests.get((node, frame.scope), ())
            if id(asked) not in self._used and self._is_same_request(asked, node, wait, frame)
        ]
        asked = min(same, key=lambda a: (a.seq != self.rank, not a.replies), default=None)
        if asked is None:
            return None
        if node in self.stage.responders and asked.closed is None:
            self.is_continued = True
            return None
        self._used.add(id(asked))
        return asked

    def _is_same_request(self, asked: Asked, node: Node, wait: OpenWait, frame: Frame) -> bool:
        before, after = asked.wait.detail, wait.detail
        if wait.kind == "human" == asked.wait.kind:
            old, new = asked.node.spec, node.spec
            if (old.options, old.show, old.form) != (new.options, new.show, new.form):
                return False
            shown = asked.board.keys() & (frame.board.keys() if new.show is None else node.reads)
            return asked.proposed == self.run.outcome and all(
                self.run.same(asked.board[key], frame.board.get(key)) for key in shown
            )
        if "args" not in before or "args" not in after or before.get("role") != after.get("role"):
            return False
        work: Call | None = None if is_notice(wait) else getattr(node, "work", None)
        return work is None or work.same_args(before["args"], after["args"])

    def _follow(self, wait: OpenWait, asked: Asked) -> None:
        shift = wait.opened - asked.wait.opened
        end = self.history.known_until if asked.closed is None else asked.closed
        if asked.wait.due is not None:  # Nobody could answer later, whenever the sweep came.
            end = min(end, asked.wait.due) if wait.due != asked.wait.due + shift else end
        if not is_notice(wait):
            self._limit(wait, end + shift)
        for reply in asked.replies:
            self.plan(reply.at + shift, reply.seq, wait.number, partial(self._reply, wait, reply))

    def _reply(self, wait: OpenWait, reply: Cause) -> None:
        """One that this flow would refuse, for want of a role perhaps, leaves the wait open."""
        with suppress(BTError):
            self.take(reply.cause, reply.given | {"wait": self.run.wait_id(wait)})

    def wake_of(self, wait: OpenWait) -> int | None:
        """A timer that the record has too fires when its sweep came, and not before."""
        if wait.kind == "poll":
            return super().wake_of(wait) if self.history.is_over and not self.agenda else None
        if wait.wake not in self.history.swept:
            return wait.wake
        return None if self._stops or any(plan[-1] is None for plan in self.agenda) else wait.wake

    def may_reach(self, instant: int) -> bool:
        while self._soonest and self._soonest[0][0] < instant:
            limit, number = self._soonest[0]
            if self._limits[number] == limit and self.open_wait(number):
                return False
            heappop(self._soonest)
        return self.obstacle is None and not (self._stops and instant > self.history.known_until)


def _is_same_function(old: Node, call: Call) -> bool:
    before, after = old.calls[call.role].spec if call.role in old.calls else None, call.spec
    if before is None or getattr(old.spec, "finding", 0) != getattr(call.node.spec, "finding", 0):
        return False
    return before.version == after.version and bool(after.version or before.name == after.name)


@lru_cache(maxsize=256)
def _events_of(program: Program) -> frozenset[str]:
    return frozenset(node.spec.event for node in program.nodes if node.kind == "WaitEvent")
