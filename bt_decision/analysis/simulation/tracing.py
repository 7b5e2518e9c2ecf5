"""What a run learnt about its case, in order.

The step is a pure function of a few things: whether each expression held, whether an optional input
was absent, what the signals gave and how the outside world replied. Two cases that agree on all of
those end alike. A TracedRun is an ordinary simulated run that writes them down as probes. It gives
up at any node that might look at the case in another way, so no new kind is guessed at.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from math import inf
from typing import Any, NamedTuple

from bt_decision.analysis.simulation.playing import ModelRun, Stage
from bt_decision.analysis.simulation.responders import Responder, Response
from bt_decision.analysis.simulation.tally import TESTING
from bt_decision.core.calls import Call
from bt_decision.core.effects import is_notice
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault, Missing
from bt_decision.core.node import Node
from bt_decision.core.state import OpenWait, cited_snapshots
from bt_decision.core.values import PLAIN, Fields, Frozen, encode
from bt_decision.flow import Flow
from bt_decision.nodes.decorators import StockDecorator

LONGEST_TRACE = 5000
# What these store is fixed by the replies on the path.
_REPLYING = {"HumanGate", "SignOff", "Action", "AsyncAction", "WaitEvent", "StatusToBlackboard"}
_BLIND = {"Decide", "Sleep", "Deadline", "Retry", "Constant", "AtLeast", "First"}


class Told(NamedTuple):
    """The value of the path's signal with this number, or one part of its finding."""

    number: int
    part: str | None = None


class Found(NamedTuple):
    value: Frozen
    confidence: float | None
    candidates: Frozen


class Fixed(NamedTuple):
    value: Frozen


class Failed(NamedTuple):
    error: str


class Place(NamedTuple):
    """What a probe can see besides the input. A stored key that is absent has the source None."""

    sources: dict[str, Told | Fixed | None]
    outcome: str | None
    now: int


class Test(NamedTuple):
    """Gives True, False, or the label of the fact that is missing."""

    node: Node
    place: Place


class Absent(NamedTuple):
    key: str


class Ask(NamedTuple):
    """A signal. Its value is never compared, so all cases go on from it together."""

    call: Call
    args: Fields
    place: Place
    turn: int
    told: int


class Draw(NamedTuple):
    responder: Responder
    place: Place
    turn: int
    told: int
    # Where the delay is random: any that is shorter than this leads down the same path.
    slack: float | None = None


class Shift(NamedTuple):
    """A random delay on a path: the reply's number, the length traced and the wait it ended."""

    told: int
    after: int
    wait: int | None


def blurred(response: Response | None, slack: float) -> Response | str | None:
    """A reply without its exact delay."""
    if response is None:
        return None
    return Response(-1, *response[1:]) if 0 < response.after < slack else "untimely"


Probe = Test | Absent | Ask | Draw


class TracedRun(ModelRun):
    """`told` has the signals and replies that the case has had already: none is asked for twice."""

    def __init__(
        self, stage: Stage, case_id: object, label: str | None, told: Iterable[Any], trace: bool
    ) -> None:
        super().__init__(stage, case_id, label)
        self.told = deque(told)
        self.is_tracing = self.is_lesson = trace
        self.probes: list[tuple[Probe, Any]] = []
        self.shifts: dict[int, Shift] = {}
        # The large replies that the probes cite, which must outlive this run.
        self.snapshots: dict[str, Frozen] = {}
        self._count = 0
        self._signals: dict[str, Told] = {}
        self._asked_at: dict[Call, Place] = {}
        self._seen: dict[object, Place | None] = {}

    def record(self, probe: Probe, result: Any) -> None:
        if self.is_tracing:
            self.probes.append((probe, result))
            self.is_tracing = len(self.probes) < LONGEST_TRACE

    def abandon(self) -> None:
        """A fault is this case's own, and says nothing about the path."""
        self.is_tracing = self.is_lesson = False

    def place(self, keys: Collection[str]) -> Place:
        run = self.run
        sources: dict[str, Told | Fixed | None] = {}
        for key in keys if self.is_tracing else ():
            writers = run.program.writers.get(key)
            if not writers:
                continue
            if key not in run.board:
                sources[key] = None
            elif len(writers) == 1 and key in self._signals:
                sources[key] = self._signals[key]
            elif all(writer.kind in _REPLYING for writer in writers):
                sources[key] = Fixed(run.board[key])
                for snapshot in cited_snapshots(encode(run.board[key])):
                    self.snapshots[snapshot] = run.snapshot(snapshot)
            else:
                self.is_tracing = False
        return Place(
            sources, run.outcome if "outcome" in keys else None, run.now if "now" in keys else 0
        )

    def tested(self, node: Node, result: bool | str) -> None:
        place = self.place(node.expressions[0].keys)
        # A reactive parent tests the same values again and again.
        if self._seen.get(node) != place or Fixed in map(type, place.sources.values()):
            self._seen[node] = place
            self.record(Test(node, place), result)

    def gathering(self, call: Call) -> None:
        for _, key, _ in call.facts:
            if key in self.run.program.inputs and key not in self._seen:
                self._seen[key] = None
                self.record(Absent(key), self.run.board.get(key) is None)

    def comparing(self, call: Call) -> None:
        """Arguments from the same sources are the same. Others may or may not be."""
        if self._asked_at.get(call) != self.place(call.keys):
            self.is_tracing = False

    def ask(self, frame: Frame, call: Call, args: Fields) -> Fields:
        responder, turn = self.stage.responders.get(call.node), self._turns.get(call.node.slot, -1)
        if self.told:
            value = self.told.popleft()
            self._turns[call.node.slot] = turn + 1
            result: Fields = {"error": value.error} if type(value) is Failed else {"value": value}
            result = (value._asdict() if type(value) is Found else result) | {"args": args}
        else:
            result = super().ask(frame, call, args)
        if self.is_tracing:
            self._asked_at[call] = self.place(call.keys)
            keys = {*call.keys, *(_keys_of(responder) if responder else ())}
            self.is_tracing &= responder is None or _sees_only_keys(responder)
            self.record(Ask(call, args, self.place(keys), turn + 1, self._count), None)
            for part, key in vars(call.node)["parts"].items():
                self._signals[key] = Told(self._count, part if call.node.spec.finding else None)
            self._count += 1
            if "error" in result:
                self.abandon()
        return result

    def draw_turn(self, responder: Responder, frame: Frame, turn: int) -> Response | None:
        if responder.is_fixed or responder.is_signal:
            return super().draw_turn(responder, frame, turn)
        response: Response | None = (
            self.told.popleft() if self.told else super().draw_turn(responder, frame, turn)
        )
        self.is_tracing &= _sees_only_keys(responder)
        if responder.call and response:
            is_plain = response.value is None or type(response.value) in PLAIN
            self.is_tracing &= is_plain and response.form is responder.form
        probe = Draw(responder, self.place(_keys_of(responder)), turn, self._count)
        if not callable(responder.delay):
            self.record(probe, response)
        elif self.is_tracing and (wait := self._only_wait()):
            slack = inf if wait.wake is None else wait.wake - self.now
            self.record(probe._replace(slack=slack), result := blurred(response, slack))
            self.is_tracing &= not isinstance(result, str)
            if response:
                self.shifts[wait.number] = Shift(self._count, response.after, None)
        else:
            self.is_tracing = False
        self._count += 1
        return response

    def _only_wait(self) -> OpenWait | None:
        """While one reply is all that a run waits for, its delay merely shifts what follows."""
        waits = [wait for wait in self.run.waits.values() if not is_notice(wait)]
        if len(waits) != 1 or not self.stage.is_timeless or waits[0].number in self.shifts:
            return None
        quorum = getattr(self.run.program.at(waits[0].slot).spec, "quorum", 1)
        return waits[0] if quorum == 1 else None

    def note_closed(self, node: Node, wait: OpenWait) -> None:
        if shift := self.shifts.get(wait.number):
            self.shifts[wait.number] = shift._replace(wait=len(self.waited))
        super().note_closed(node, wait)

    def provide(self, facts: Mapping[str, Any]) -> None:
        self.is_tracing = False
        super().provide(facts)


def _keys_of(responder: Responder) -> Collection[str]:
    return responder.call.keys if responder.call else ()


def _sees_only_keys(responder: Responder) -> bool:
    return responder.call is None or not {"case", "wait"} & {*responder.call.supplied}


def instrumented(flow: Flow) -> Flow:
    """A private copy of the flow, whose nodes report to the TracedRun that ticks them."""
    copy = Flow.from_stored(flow.stored, [flow])
    for node, original in zip(copy.program.nodes, flow.program.nodes, strict=True):
        node.models = original.models
        for role in node.calls:
            node.calls[role].function = original.calls[role].function
        if not _is_understood(node):
            node.call = partial(_give_up, node.call)
            continue
        if node.kind in TESTING:
            vars(node)["evaluate"] = partial(_evaluate, node, node.expressions[0].evaluate)
        if call := getattr(node, "work", None) or node.calls.get("fn"):
            vars(call)["gather"] = partial(_gather, call, call.gather)
        if node.kind == "Signal":
            node.call = partial(_advance_signal, node, node.call)
    return copy


def _is_understood(node: Node) -> bool:
    if node.kind == "Signal":
        return True
    if node.has_effect and node.expressions:  # Whether a claim is free depends on other cases.
        return False
    known = node.kind in _REPLYING or node.kind in TESTING or node.kind in _BLIND
    return known or node.is_stock or isinstance(node, StockDecorator)


def _tracer(frame: Frame) -> TracedRun:
    return frame.run.world  # type: ignore[return-value]


def _give_up(advance: Callable[[Frame], Any], frame: Frame) -> Any:
    _tracer(frame).is_tracing = False
    return advance(frame)


def _advance_signal(node: Node, advance: Callable[[Frame], Any], frame: Frame) -> Any:
    tracer = _tracer(frame)
    if tracer.is_tracing and "value" in frame.memory.get(node.slot, ()):
        tracer.comparing(node.calls["fn"])
    return advance(frame)


def _evaluate(node: Node, evaluate: Callable[[Frame], Any], frame: Frame) -> Any:
    tracer = _tracer(frame)
    if not tracer.is_tracing:
        return evaluate(frame)
    try:
        result = evaluate(frame)
    except Missing as missing:
        tracer.tested(node, missing.label)
        raise
    except Fault:
        tracer.abandon()
        raise
    tracer.tested(node, bool(result[0]))
    return result


def _gather(
    call: Call, gather: Callable[..., Fields], frame: Frame, patient: bool = True
) -> Fields:
    if patient and _tracer(frame).is_tracing:
        _tracer(frame).gathering(call)
    return gather(frame, patient=patient)
