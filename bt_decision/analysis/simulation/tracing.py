"""What a run learnt about its case, in order.

The step is a pure function of a few things: whether each expression held, whether an optional input
was absent, what the signals gave and how the outside world replied. Two cases that agree on all of
those end alike. A TracedRun is an ordinary simulated run that writes them down as probes. It gives
up at any node that might look at the case in another way, so no new kind is guessed at.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from bt_decision.analysis.simulation.playing import ModelRun, Stage
from bt_decision.analysis.simulation.responders import Responder, Response
from bt_decision.core.calls import Call
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault, Missing
from bt_decision.core.node import Node
from bt_decision.core.values import PLAIN, Fields, Frozen
from bt_decision.flow import Flow
from bt_decision.nodes.decorators import StockDecorator

LONGEST_TRACE = 5000
# What these store is fixed by the replies on the path.
_REPLYING = {"HumanGate", "SignOff", "Action", "AsyncAction", "WaitEvent", "StatusToBlackboard"}
_TESTING = {"Condition", "Rule", "Boundary"}
_BLIND = {"Decide", "Sleep", "Deadline", "Retry", "Constant", "AtLeast", "First"}


class Told(NamedTuple):
    """The value of the path's signal or reply with this number."""

    number: int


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


Probe = Test | Absent | Ask | Draw


class TracedRun(ModelRun):
    """`told` has the signals and replies that the case has had already: none is asked for twice."""

    def __init__(
        self, stage: Stage, case_id: object, label: str | None, told: Iterable[Any], trace: bool
    ) -> None:
        super().__init__(stage, case_id, label)
        self.told, self.is_tracing = deque(told), trace
        self.probes: list[tuple[Probe, Any]] = []
        self._count = 0
        self._signals: dict[str, Told] = {}
        self._asked_at: dict[Call, Place] = {}
        self._seen: dict[object, Place | None] = {}

    def record(self, probe: Probe, result: Any) -> None:
        if self.is_tracing:
            self.probes.append((probe, result))
            self.is_tracing = len(self.probes) < LONGEST_TRACE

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
            result = {"error": value.error} if type(value) is Failed else {"value": value}
            result["args"] = args
        else:
            result = super().ask(frame, call, args)
        if self.is_tracing:
            self._asked_at[call] = self.place(call.keys)
            keys = {*call.keys, *(_keys_of(responder) if responder else ())}
            self.is_tracing &= responder is None or _sees_only_keys(responder)
            self.record(Ask(call, args, self.place(keys), turn + 1, self._count), None)
            self._signals[call.node.key or ""] = Told(self._count)
            self._count += 1
            self.is_tracing &= "error" not in result
        return result

    def draw_turn(self, responder: Responder, frame: Frame, turn: int) -> Response | None:
        if responder.is_fixed or responder.is_signal:
            return super().draw_turn(responder, frame, turn)
        response: Response | None = (
            self.told.popleft() if self.told else super().draw_turn(responder, frame, turn)
        )
        self.is_tracing &= _sees_only_keys(responder) and not callable(responder.delay)
        if responder.call and response:
            is_plain = response.value is None or type(response.value) in PLAIN
            self.is_tracing &= is_plain and response.form is responder.form
        self.record(Draw(responder, self.place(_keys_of(responder)), turn, self._count), response)
        self._count += 1
        return response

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
        for role, call in node.calls.items():
            call.function = original.calls[role].function
        if not _is_understood(node):
            node.call = partial(_give_up, node.call)
            continue
        if node.kind in _TESTING:
            vars(node)["evaluate"] = partial(_evaluate, node, node.expressions[0].evaluate)
        for call in {*node.calls.values(), getattr(node, "work", None)} - {None}:
            vars(call)["gather"] = partial(_gather, call, call.gather)  # type: ignore[union-attr]
        if node.kind == "Signal":
            node.call = partial(_advance_signal, node, node.call)
    return copy


def _is_understood(node: Node) -> bool:
    if node.kind == "Signal":
        return not node.spec.finding
    if node.has_effect and node.expressions:  # Whether a claim is free depends on other cases.
        return False
    known = node.kind in _REPLYING or node.kind in _TESTING or node.kind in _BLIND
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
        tracer.is_tracing = False
        raise
    tracer.tested(node, bool(result[0]))
    return result


def _gather(
    call: Call, gather: Callable[..., Fields], frame: Frame, patient: bool = True
) -> Fields:
    if patient and _tracer(frame).is_tracing:
        _tracer(frame).gathering(call)
    return gather(frame, patient=patient)
