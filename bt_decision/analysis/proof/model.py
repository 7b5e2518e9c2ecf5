"""Who answers the leaves in a proof: every possible answer, in turn.

A model wraps one node of a private copy of the flow. Nodes that steer keep their own code. Nodes
that do work are replaced by a choice among all that they could reply, on any tick. A model may
allow more than a real run can do, and must never allow less.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from bt_decision.analysis.proof import conditions
from bt_decision.analysis.proof.alternatives import Test
from bt_decision.analysis.proof.facts import Facts
from bt_decision.analysis.proof.happenings import Kind, Verdict
from bt_decision.analysis.proof.trial import Pause, Trial
from bt_decision.core.expressions import Expression
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault, Missing
from bt_decision.core.node import RUNNING, SUCCESS, Node, Renewal, Reply
from bt_decision.core.values import Fields
from bt_decision.nodes import HumanGate

ANYONE = {"by": "a person", "roles": []}
# These go straight back to their running child when a paused tick resumes. Others have more to do.
_RESUME_ELSEWHERE = ("AtLeast", "First", "Aggregate", "Rule")
# Unless they are reactive, these neither halt a child nor go back to one.
_GO_FORWARD = ("Sequence", "Selector", "Boundary", "Rule", "Subtree", "Skill", "FailureIsSuccess")


def trial_of(frame: Frame) -> Trial:
    return frame.run  # type: ignore[return-value]


def remake(node: Node, **parts: Any) -> None:
    vars(node).update(parts)


def refusals_of(gate: HumanGate) -> list[str]:
    """The options that end the tree."""
    spec = gate.spec
    return [option for option in spec.options if option not in (*spec.passing, *spec.ask_again)]


def failing_boundaries(nodes: Iterable[Node]) -> list[Node]:
    """Those whose `then` can fail, and so end the run."""
    thens = ((node, node.spec.then) for node in nodes if node.kind == "Boundary")
    return [node for node, then in thens if then is not None and then.may_fail()]


def may_undo(node: Node) -> bool:
    """Whether a proposal made below it may be taken back, or made again."""
    return node.is_reactive or node.kind not in _GO_FORWARD


class Model:
    """A node with its own code. Whatever it asks of the facts is answered every possible way."""

    def __init__(self, node: Node, facts: Facts) -> None:
        self.node, self.facts = node, facts
        above = list(node.ancestors())
        self.in_plan = any(one.has_alternatives for one in above)
        self.is_revisited = _is_revisited(node)
        self.can_pause = not any(
            one.kind in _RESUME_ELSEWHERE or (one.kind == "Boundary" and _is_revisited(one))
            for one in above
        )
        self.keys = frozenset(node.writes.values())
        self.tests: list[Test] = []
        self.own = {
            name: getattr(node, name) for name in ("advance", "cancel", "reset", "revise", "renew")
        }
        recovers = node.call != node.advance
        remake(node, **{name: getattr(self, name) for name in self.own})
        self._advance = node.advance_or_recover if recovers else self.advance
        node.call = self.call
        self.prepare()

    def prepare(self) -> None:
        for expression in self.node.expressions:
            test = conditions.read(expression, self.facts)
            self.tests.append(test)
            choose = partial(self.evaluate, test, self._awaitable(expression))
            if vars(self.node).get("evaluate") is expression.evaluate:
                remake(self.node, evaluate=choose)
            expression.evaluate = choose

    def _awaitable(self, expression: Expression) -> list[Missing]:
        program = self.node.program
        for fact in expression.needed:
            if fact.key in program.inputs and self.facts.presence(fact):
                return [Missing(fact.key, fact.label)]
            if program.may_supply(fact.key, self.node):
                return [Missing(fact.key, fact.label)]
        return []

    def evaluate(self, test: Test, missing: list[Missing], frame: Frame) -> tuple[bool, Fields]:
        run, node = trial_of(frame), self.node
        true, false, may_fault = test.split(run.outcome)
        options: list[Any] = [holds for holds, ways in ((False, false), (True, true)) if ways]
        options += missing
        if may_fault or not options or self.facts.stored(test.expression.keys):
            options.append(None)
        result = run.pick(options)
        if type(result) is bool:
            verdict = Verdict(test.expression.text, result, true if result else false)
            run.log(Kind.TESTED, node, verdict)
            return result, {}
        if result is None:
            run.tell(node, "its expression cannot be evaluated", 6)
            raise Fault("")
        run.tell(node, f"waits for {result.label}", 2)
        run.log(Kind.AWAITED, node, node.absences)
        raise Missing(result.key, result.label)

    def call(self, frame: Frame) -> Reply:
        run, node = trial_of(frame), self.node
        if run.resuming is None or run.resuming is node:
            if self.can_pause and run.has_worked and run.resuming is None:
                run.resuming = node
                raise Pause
            run.resuming, run.has_worked = None, True
            self.start(run)
        run.running.add(node.slot)
        run.catch_up()
        try:
            reply = self._advance(frame)
        finally:
            # Each tick is a step of its own here, so that anything can happen between two.
            run.again = False
            run.lacking.clear()
            run.witnessed += 1
        self.conclude(frame, reply)
        if reply is not RUNNING:
            run.running.discard(node.slot)
            if reply is SUCCESS and f"!{node.slot}" not in run.memory:
                run.log(Kind.SUCCEEDED, node)
            if not self.is_revisited:
                self.tidy(frame)
        return reply

    def start(self, run: Trial) -> None:
        run.log(Kind.TICKED, self.node, run.outcome)
        if self.keys and self.in_plan:
            run.memory[f"+{self.node.slot}"] = True

    def advance(self, frame: Frame) -> Reply:
        reply: Reply = self.own["advance"](frame)
        return reply

    def conclude(self, frame: Frame, reply: Reply) -> None:
        run, node = trial_of(frame), self.node
        if self.keys:
            run.log(Kind.STORED if reply is SUCCESS else Kind.UNSETTLED, node, self.keys)
        if reply is RUNNING and node.absences and node.expressions and not node.branches:
            run.log(Kind.AWAITED, node, node.absences)

    def tidy(self, frame: Frame) -> None:
        """Drop what only a new attempt or a restart would look at, so that more paths meet."""
        if self.node.kind in ("Boundary", "Count") or frame.memory.get(self.node.slot) == "met":
            frame.run.forget(self.node.slot)

    def cancel(self, frame: Frame) -> None:
        run = trial_of(frame)
        run.running.discard(self.node.slot)
        self.own["cancel"](frame)
        if self.keys:
            run.log(Kind.UNSETTLED, self.node, self.keys)

    def renew(self, frame: Frame, why: Renewal) -> None:
        self.own["renew"](frame, why)
        if why is Renewal.REPEAT or not self.node.has_effect:
            trial_of(frame).log(Kind.RENEWED, self.node)
        if self.keys:
            trial_of(frame).log(Kind.UNSETTLED, self.node, self.keys)

    def reset(self, frame: Frame, why: Renewal) -> None:
        self.own["reset"](frame, why)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        is_spared = self.may_be_spared(frame) and trial_of(frame).pick((False, True))
        self.own["revise"](frame, {""} if is_spared else changed)

    def may_be_spared(self, frame: Frame) -> bool:
        """Whether it would keep something, if what it reads were not among the corrected facts."""
        return self.node.is_race and self.node.slot in frame.memory

    def between_ticks(self, run: Trial) -> Sequence[Callable[[Frame], None]]:
        """What can befall it while it runs, and takes effect before it is next ticked."""
        return ()


def _is_revisited(node: Node) -> bool:
    """Whether it can be ticked after it has finished, with no new attempt or restart between."""
    return any(
        above.is_reactive
        or above.has_alternatives
        or above.kind in ("AtLeast", "First")
        # Retrying a run that ran out of time ticks the child again from its start.
        or (above.kind == "Deadline" and above.spec.on_timeout is None)
        for above in node.ancestors()
    )
