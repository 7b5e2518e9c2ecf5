"""Which ticks can become a route, and what a case must do for itself at each event of one."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from bt_decision.core import effects, events
from bt_decision.core.calls import Call
from bt_decision.core.frame import Frame
from bt_decision.core.node import Node
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields
from bt_decision.nodes import Action, AsyncAction, Boundary, Condition, HumanGate, Rule, Signal
from bt_decision.nodes.decide import Decider
from bt_decision.nodes.decorators import Constant

# Gives the branch to take, and the event's payload.
Act = Callable[[Frame], tuple[bool, Fields]]


class Lesson(NamedTuple):
    """One event of a route, and the branch that it took."""

    act: Act
    answer: bool = True
    signal: Call | None = None
    # The keys of the run's memory that the act sets.
    remembers: tuple[str, ...] = ()


# What follows these depends on no value of the case, apart from the run's outcome.
_CAUSES = {events.FLOW_STARTED, events.ACTION_EXECUTED, events.GATE_APPROVED, events.GATE_REJECTED}
_TESTS = {events.CONDITION_MET, events.CONDITION_NOT_MET, events.BOUNDARY_TRIGGERED}
_FIXED = {events.FLOW_WAITING, events.FLOW_COMPLETED, events.FLOW_FAILED}
_OPENINGS = {events.GATE_ASSIGNED, events.ACTION_DISPATCHED}


def lessons_of(run: RunState, trail: str, notes: list[Fields]) -> list[Lesson] | None:
    """For the tick that the run has just taken. None if another case might take it differently."""
    tokens = [(code, slot) for _, code, slot in events.tokens(trail)]
    if trail.count(events.TICK) != 1 or not _has_plain_past(run):
        return None
    lessons = []
    if gate := _gate_just_passed(run, tokens):
        decides = ("decided",) if gate.passing_decides else ()
        lessons.append(Lesson(_advancing(gate), remembers=(gate.slot, *decides)))
    if _hides_a_choice(run, tokens, gate):
        return None
    noted = [(code, slot) for code, slot in tokens if code.isupper()]
    for (code, slot), note in zip(noted, notes, strict=True):
        is_opening = code == events.WAIT_OPENED and note["kind"] in ("human", "task")
        if is_opening or (gate and slot == gate.slot):
            continue  # Its node notes this as it advances.
        if (lesson := _lesson(code, run.program.at(slot) if slot else None, note)) is None:
            return None
        lessons.append(lesson)
    return lessons


def _has_plain_past(run: RunState) -> bool:
    for trail in (*run.trails, "".join(run.trail)):
        tokens = list(events.tokens(trail))
        if not tokens or tokens[0][1] not in _CAUSES:
            return False
        if not all(_is_plain(run.program.at(slot)) for _, _, slot in tokens if slot):
            return False
    return True


def _is_plain(node: Node) -> bool:
    """Whether its events say all that happened in it."""
    if isinstance(node, Action | AsyncAction):
        return node.once_per is None
    if isinstance(node, Signal):
        return not node.spec.finding
    is_known = isinstance(node, Condition | Decider | Boundary | HumanGate | Constant)
    return is_known or (node.is_stock and not node.is_concurrent)


def _gate_just_passed(run: RunState, tokens: list[tuple[str, str]]) -> HumanGate | None:
    """If the tick began there, and any passing answer would have left the same outcome."""
    _, cause, slot = next(events.tokens(run.trail[0]))
    gate = run.program.at(slot) if cause == events.GATE_APPROVED else None
    if not isinstance(gate, HumanGate) or (gate.passing_decides and len(gate.spec.passing) > 1):
        return None
    way_down = takewhile(lambda token: token[0] == events.NODE_RESUMED, tokens)
    return gate if (events.NODE_RESUMED, slot) in way_down else None


def _hides_a_choice(run: RunState, tokens: list[tuple[str, str]], passed: Node | None) -> bool:
    """Whether a node read a value or the clock, and left no event by which to branch."""
    seen = set(tokens)
    for code, slot in tokens:
        node = run.program.at(slot) if slot else None
        if code == events.NODE_CANCELLED or (code == events.NODE_WAITING and node.is_reactive):  # type: ignore[union-attr]
            return True
        if isinstance(node, Rule) and code == events.CONDITION_MET and node.last_valid is not None:
            return True
        is_gate = isinstance(node, HumanGate) and node is not passed
        if is_gate and (events.GATE_ASSIGNED, slot) not in seen:
            return True
        is_boundary = isinstance(node, Boundary) and code == events.NODE_STARTED
        if is_boundary and seen.isdisjoint((test, slot) for test in _TESTS):
            return True
    return False


def _lesson(code: str, node: Node | None, note: Fields) -> Lesson | None:
    if code in _FIXED:
        return Lesson(lambda _: (True, note))
    if code == events.DECISION_MADE and isinstance(node, Decider):
        return Lesson(partial(_decide, note))
    if code in _TESTS and isinstance(node, Condition | Rule | Boundary):
        return Lesson(node.evaluate, code != events.CONDITION_NOT_MET)
    if code == events.SIGNAL_GENERATED and isinstance(node, Signal):
        return Lesson(_computing(node), signal=node.fn, remembers=(node.slot,))
    if code in _OPENINGS and node is not None:
        return Lesson(_advancing(node))
    return None


def _decide(made: Fields, frame: Frame) -> tuple[bool, Fields]:
    frame.run.outcome = made["outcome"]
    return True, made


def _computing(signal: Signal) -> Act:
    call, key, slot = signal.fn, signal.key, signal.slot

    def compute(frame: Frame) -> tuple[bool, Fields]:
        args, run = call.gather(frame), frame.run
        result = run.world.ask(frame, call, args)
        if "error" in result:
            return False, result
        frame.board[key] = result["value"]
        run.remembered[slot] = {"args": args}
        return True, result

    return compute


def _advancing(node: Node) -> Act:
    """The node's own code. The last payload so far is taken off, since the follower adds one."""
    slot, is_action = node.slot, isinstance(node, Action)

    def advance(frame: Frame) -> tuple[bool, Fields]:
        node.advance(frame)
        if is_action:
            effects.announce(frame, slot, frame.run.waits[slot])
        return True, frame.run.notes.pop()

    return advance
