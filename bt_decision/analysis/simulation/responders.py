"""`respond`, checked against a flow: for each node, what draws the outside world's next reply."""

from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from bt_decision.analysis.simulation.models import Answer, Draws, Person, Service, delay_drawer
from bt_decision.calling import describe, invoke
from bt_decision.core.calls import Call
from bt_decision.core.frame import Frame
from bt_decision.core.functions import Function
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.times import duration_micros
from bt_decision.errors import FlowError, InvalidInput, did_you_mean
from bt_decision.nodes import HumanGate
from bt_decision.run import public_wait

# What a responding function may ask for, besides the blackboard's keys.
_SUPPLIED = ("random", "label", "case", "wait")


class Response(NamedTuple):
    after: int
    value: Any
    error: str | None = None
    form: Any = None


class Subject(NamedTuple):
    """The case in hand. `key` holds the seed and the case's id, and begins every draw's key."""

    key: str
    label: str | None = None


class Responder:
    def __init__(self, node: Node, given: Any) -> None:
        self.node, self.is_person = node, isinstance(node, HumanGate)
        self.is_signal = node.kind in ("Signal", "Judge")
        if not isinstance(given, Person | Service):
            given = Person(given) if self.is_person else Service(given)
        if isinstance(given, Person) != self.is_person:
            raise self._refuse(f"it takes a {'Person' if self.is_person else 'Service'}")
        self.source = given.answers if self.is_person else given.result
        self.delay, self.silent = delay_drawer(given.delay), given.silent
        self.fails, self.form = getattr(given, "fails", 0), getattr(given, "form", None)
        # A name outlives a change in the tree around it, so that both versions get the same draws.
        self.name = node.name if len(node.program.named[node.name]) == 1 else node.path
        self.call = self._bind(self.source) if callable(self.source) else None
        self.weights: list[float] | None = None
        self._check()
        self.is_fixed = not (
            self.call or self.weights or self.silent or self.fails or callable(self.delay)
        )

    def _refuse(self, problem: str) -> InvalidInput:
        return InvalidInput(
            f"respond, {self.node.title}: {problem.rstrip('.')}.".replace("?.", "?")
        )

    def _bind(self, fn: Callable[..., Any]) -> Call:
        scope = self.node.scope
        try:
            function = Function(fn)
            supplied = [name for name in _SUPPLIED if scope.find(name) is None]
            call = Call(self.node, "respond", function.spec, scope, supplied)
        except FlowError as error:
            also = f" It may ask for blackboard keys and for {', '.join(_SUPPLIED)}"
            raise self._refuse(f"{error}{also}") from None
        call.function = function
        return call

    def _check(self) -> None:
        node, source = self.node, self.source
        if self.is_person and not self.call:
            if isinstance(source, Mapping):
                self.weights = list(accumulate(source.values()))
            self.source = list(source) if isinstance(source, Mapping | list | tuple) else [source]
            for answer in self.source or [""]:
                self._require_option(answer.value if isinstance(answer, Answer) else answer)
        elif self.is_signal and (self.delay or self.silent):
            raise self._refuse("a signal is there at once. Use an AsyncAction for slow work")
        elif self.fails and not (self.is_signal or node.has_effect):
            raise self._refuse("only a signal, an action or a task can fail")
        elif not (self.is_person or self.is_signal or node.has_effect or node.kind == "WaitEvent"):
            facts = source.value if isinstance(source, Answer) else source
            if node.is_stock or not (self.call or isinstance(facts, Mapping)):
                raise self._refuse(
                    "it waits for nobody. Name a gate, an action, a task, an event or a signal, or "
                    "give a mapping of the facts that it waits for"
                )

    def _require_option(self, option: object) -> None:
        options = self.node.spec.options
        if option is not None and option not in options:
            raise self._refuse(
                f"{option!r:.60} is not one of its options ({', '.join(options)})."
                f"{did_you_mean(str(option), options)}"
            )

    def draw(self, frame: Frame, subject: Subject, turn: int) -> Response | None:
        """The reply to this node's request number `turn` in this case, or None for silence."""
        key = f"{subject.key}\n{self.name}{frame.scope}\n{turn}\n"
        fate = Draws(key + "fate").random() if self.silent or self.fails else 1.0
        if fate < self.silent:
            return None
        after = self.delay(Draws(key + "delay")) if callable(self.delay) else self.delay
        if fate < self.silent + self.fails:
            return Response(after, None, "a simulated failure")
        if self.call:
            value = self._ask(self.call, frame, subject, key)
        elif self.weights:
            value = Draws(key).choices(self.source, cum_weights=self.weights)[0]
        else:
            value = self.source[min(turn, len(self.source) - 1)] if self.is_person else self.source
        if isinstance(value, Answer):
            after = after if value.after is None else duration_micros(value.after)
            response = Response(after, value.value, value.error, value.form or self.form)
        else:
            response = Response(after, value, None, self.form)
        if self.is_person:
            self._require_option(response.value)
        return None if self.is_person and response.value is None else response

    def _ask(self, call: Call, frame: Frame, subject: Subject, key: str) -> Any:
        run, function = frame.run, call.function
        assert function is not None
        arguments = function.arguments(run, call.gather(frame, patient=False))
        for name in call.supplied:
            if name == "case":
                arguments[name] = {key: run.thaw(value) for key, value in frame.board.items()}
            elif name == "wait":
                slot = self.node.slot + frame.scope
                wait = run.waits.get(slot) or run.waits.get(f"{slot}?")
                arguments[name] = wait and public_wait(run, wait)
            else:
                arguments[name] = Draws(key) if name == "random" else subject.label
        try:
            return invoke(function.fn, arguments)
        except Exception as error:
            if self.is_signal or self.node.has_effect:
                return Answer(error=describe(error))
            raise self._refuse(f'for run "{run.id}" it raised {describe(error)}') from error


def responders_of(program: Program, respond: Mapping[str, Any] | None) -> dict[Node, Responder]:
    if not isinstance(respond or {}, Mapping):
        raise InvalidInput(f"respond maps a node's name to an answer, and is {respond!r:.60}.")
    nodes = {program.find(name): given for name, given in (respond or {}).items()}
    return {node: Responder(node, given) for node, given in nodes.items()}
