"""The outside world played by models. Signals are real; actions, notices and tasks never are."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime, time
from functools import partial
from typing import Any

from bt_decision.analysis.simulation.responders import Responder, Response, Subject, responders_of
from bt_decision.analysis.simulation.virtual import Ending, VirtualRun
from bt_decision.calling import LiveWorld, describe
from bt_decision.core import corrections
from bt_decision.core.calls import Call
from bt_decision.core.effects import NOTICES, is_notice
from bt_decision.core.frame import Frame
from bt_decision.core.node import Node
from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.times import Duration, duration_micros, to_micros
from bt_decision.core.values import Fields
from bt_decision.core.world import Request
from bt_decision.errors import Conflict, InvalidInput
from bt_decision.flow import Flow, require_flow
from bt_decision.flow.validation import freeze_fields, revalidated, validate
from bt_decision.nodes import assignment
from bt_decision.nodes.signal_function import SignalFunction

# The engine performs a run's actions before anyone can answer it.
ACTION_RANK, OUTSIDE_RANK = -1, 2**62
_DONE = Response(0, None)
_LIVE = LiveWorld()


def start_micros(start: datetime | None) -> int:
    """By default a simulation starts when today did, in UTC."""
    return to_micros(start or datetime.combine(datetime.now(UTC), time(), UTC))


class Stage:
    """What the runs of one simulation share."""

    def __init__(
        self,
        flow: Flow,
        respond: Mapping[str, Any] | None,
        seed: int | str,
        start: int,
        until: Duration | None = None,
        sweep: Duration = "1h",
        assume_silence: bool = False,
    ) -> None:
        require_flow(flow)
        self.flow, self.seed, self.start = flow, seed, start
        self.end = None if until is None else start + duration_micros(until)
        self.sweep, self.assume_silence = max(duration_micros(sweep), 1), assume_silence
        self._respond, self.responders = respond, responders_of(flow.program, respond)
        # Cases that compete for a `once_per` claim must be taken in order, by one process.
        self.has_claims = any(node.has_effect and node.expressions for node in flow.program.nodes)
        self.claims: dict[str, str] = {}
        calls = [one.call for one in self.responders.values() if one.call]
        # Whether a run that is put off by any time goes just as it would have.
        self.is_timeless = not (
            until is not None
            or any("now" in call.keys for call in calls)
            or any(
                "now" in n.reads or getattr(n.spec, "valid_until", 0) for n in flow.program.nodes
            )
        )
        self._read = {key for node in flow.program.nodes for key in self.steering_reads(node)}

    def for_flow(self, flow: Flow) -> "Stage":
        """The same for a copy of the flow."""
        stage = copy(self)
        stage.flow, stage.responders = flow, responders_of(flow.program, self._respond)
        return stage

    def subject(self, case_id: object, label: str | None) -> Subject:
        return Subject(f"{self.seed}\n{case_id}", label)

    def may_assume(self, action: Node) -> bool:
        """An action with no model succeeds, unless what follows depends on its result."""
        return action.key not in self._read

    def steering_reads(self, node: Node) -> set[str]:
        """What is only passed on to an effect, shown to a person or collected changes no path."""
        tested = {key for expression in node.expressions for key in expression.keys}
        if node.has_effect or node.kind in ("HumanGate", "SignOff"):
            return tested
        is_collecting = node.kind in ("AtLeast", "First", "ForEach")
        readers = (other for other in node.program.nodes if node.key in other.reads)
        return (
            tested if is_collecting and not any(map(self.steering_reads, readers)) else node.reads
        )


class ModelRun(VirtualRun):
    """A run and, as its World, the models that answer it."""

    def __init__(self, stage: Stage, case_id: object, label: str | None = None) -> None:
        super().__init__(
            RunState(str(case_id), stage.flow.program, self, stage.start), stage.claims
        )
        self.stage, self.subject, self.sweep = stage, stage.subject(case_id, label), stage.sweep
        self._turns: dict[str, int] = {}
        self._asked: dict[int, int] = {}
        # Some may have closed or changed since.
        self._unmodelled: list[OpenWait] = []

    def decide(self, fields: Fields) -> Ending:
        self.take("start", {"input": fields})
        self.play(self.stage.end)
        return self.ending()

    # The World

    def has(self, frame: Frame, call: Call) -> bool:
        node = call.node
        if call.role in NOTICES or node in self.stage.responders:
            return True
        return self.stage.may_assume(node) if node.has_effect else call.function is not None

    def claimant(self, frame: Frame, slot: str, claim: str) -> str | None:
        return self.claims.get(claim)

    def ask(self, frame: Frame, call: Call, args: Fields) -> Fields:
        responder = self.stage.responders.get(call.node)
        if responder is None or not responder.is_signal:
            return _LIVE.ask(frame, call, args)
        response = self.draw(responder, frame)
        assert response is not None
        if response.error is not None:
            return {"args": args, "error": response.error}
        return {"args": args, **recorded(self.run, call, response.value)}

    def ask_together(self, requests: dict[str, Request]) -> Iterable[tuple[str, Fields]]:
        """One after another, so that no race depends on threads: signals take no virtual time."""
        return [(slot, self.ask(*request)) for slot, request in requests.items()]

    # The waits

    def draw(self, responder: Responder, frame: Frame) -> Response | None:
        slot = responder.node.slot + frame.scope
        turn = self._turns[slot] = self._turns.get(slot, -1) + 1
        return self.draw_turn(responder, frame, turn)

    def draw_turn(self, responder: Responder, frame: Frame, turn: int) -> Response | None:
        return responder.draw(frame, self.subject, turn)

    def notice(self, wait: OpenWait) -> None:
        if wait.kind in ("timer", "poll"):
            return
        responder = None if wait.kind == "code" or is_notice(wait) else self._responder(wait)
        if responder is None and wait.kind != "action":
            self._unmodelled.append(wait)
            return
        if wait.kind == "effect":
            return
        rank = ACTION_RANK if wait.kind == "action" else OUTSIDE_RANK
        asked, wanted = self._asked.get(wait.number, 0), self._wanted(wait)
        self._asked[wait.number] = max(asked, wanted)
        for _ in range(asked, wanted):
            frame = Frame(self.run).locate(wait.slot)[0] if responder else None
            response = self.draw(responder, frame) if responder and frame else _DONE
            if response is not None:
                act = partial(self.deliver, wait.number, response)
                self.plan(self.now + response.after, rank, wait.number, act)

    def may_reach(self, instant: int) -> bool:
        """To let time pass over a wait with no model would be to guess that nobody answers it."""
        if instant <= self.now or self.stage.assume_silence:
            return True
        unmodelled = self._unmodelled
        while unmodelled and self.open_wait(unmodelled[-1].number) is not unmodelled[-1]:
            unmodelled.pop()
        return not unmodelled

    def _responder(self, wait: OpenWait) -> Responder | None:
        responder = self.stage.responders.get(self.run.program.at(wait.slot))
        if responder is None or wait.kind != "fact":
            return responder
        return None if responder.is_signal or responder.node.has_effect else responder

    def _wanted(self, wait: OpenWait) -> int:
        """How many replies to draw. Each escalation or reminder is one more chance of an answer."""
        if wait.kind != "human":
            return 1
        quorum, detail = self.run.program.at(wait.slot).spec.quorum, wait.detail
        return int(max(quorum + detail.get("level", 0), len(detail.get("votes", ())) + 1))

    def deliver(self, number: int, response: Response) -> None:
        run, wait = self.run, self.open_wait(number)
        assert wait is not None
        node, given = run.program.at(wait.slot), {"wait": run.wait_id(wait)}
        if wait.kind == "human":
            self.answer(wait, response, {})
        elif wait.kind == "event":
            payload = run.freeze(response.value, "payload")
            self.take("event", {"event": wait.detail["event"], "payload": payload})
        elif wait.kind == "fact":
            self.provide(response.value or {})
        elif response.error is not None:
            self.take("failure", given | {"error": response.error})
        elif node.key is None or is_notice(wait):
            self.take("result", given)
        else:
            self.take("result", given | {"value": run.freeze(response.value, node.key)})

    def checked(self, facts: Mapping[str, Any]) -> Fields:
        return revalidated(self.stage.flow.input, self.run, facts)

    def provide(self, facts: Mapping[str, Any]) -> None:
        if changes := corrections.differences(self.run, self.checked(facts)):
            # The engine would refuse them too, and the run would go on waiting.
            with suppress(Conflict):
                self.take("facts", {"input": changes})

    def answer(self, wait: OpenWait, response: Response, said: Fields) -> None:
        """`said` has `by`, `roles` and `reason`, where they are not to be made up."""
        gate, voter = self.run.program.at(wait.slot), _voter(wait)
        if voter is None and "by" not in said:  # An escalation may bring more people.
            if wait.wake is not None:
                act = partial(self.deliver, wait.number, response)
                self.plan(wait.wake, OUTSIDE_RANK, wait.number, act)
            return
        given = {"wait": self.run.wait_id(wait), "option": response.value, "roles": []}
        given |= voter or {}
        if gate.spec.require_reason:
            given["reason"] = "Simulated"
        if gate.spec.form and (response.form is not None or response.value in gate.spec.passing):
            what = f"The form for {gate.title}, which Person(..., form=) fills in,"
            form = validate(self.stage.flow.form_of(gate), response.form or {}, what)
            given["form"] = self.run.freeze(form, "form")
        self.take("answer", given | said)


def fields_of(flow: Flow, run: RunState, case: object) -> Fields:
    try:
        return freeze_fields(run, validate(flow.input, case, "it"))
    except InvalidInput as error:
        raise InvalidInput(f"Case {run.id}: {error}") from None


def _voter(wait: OpenWait) -> Fields | None:
    """Someone who may answer now, from the latest group that has anyone."""
    anyone = f"simulated {len(wait.detail.get('votes', ())) + 1}"
    for group in reversed(wait.detail["groups"]):
        for name in group["reviewers"] or [anyone]:
            if not assignment.refusal(wait.detail, name, group["roles"]):
                return {"by": name, "roles": group["roles"]}
    return None


def recorded(run: RunState, call: Call, value: Any) -> Fields:
    """A signal's value, checked and frozen as if its function had returned it."""
    try:
        return (call.function or _UNTYPED).record(run, call.node.key or "", value)
    except Exception as error:
        return {"error": describe(error)}


_UNTYPED = SignalFunction(lambda: None)
