"""Who answers the leaves in a proof: every possible answer, in turn.

A model wraps one node of a private copy of the flow. Nodes that steer keep their own code. Nodes
that do work are replaced by a choice among all that they could reply, on any tick. A model may
allow more than a real run can do, and must never allow less.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from bt_decision.analysis.proof.conditions import Facts, Test
from bt_decision.analysis.proof.happenings import Kind, Verdict
from bt_decision.analysis.proof.trial import Pause, Trial
from bt_decision.core.expressions import Expression
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault, Missing, NeedsCode
from bt_decision.core.node import FAILURE, RUNNING, SUCCESS, Node, Renewal, Reply
from bt_decision.core.values import Fields
from bt_decision.nodes import Aggregate, HumanGate, Retry, Rule, Signal
from bt_decision.nodes.decide import Decider
from bt_decision.nodes.decorators import Looping

ANYONE = {"by": "a person", "roles": []}
# These go straight back to their running child when a paused tick resumes. Others have more to do.
_RESUME_ELSEWHERE = ("AtLeast", "First", "Aggregate", "Rule")


def trial_of(frame: Frame) -> Trial:
    return frame.run  # type: ignore[return-value]


def remake(node: Node, **parts: Any) -> None:
    vars(node).update(parts)


class Model:
    """A node with its own code. Whatever it asks of the facts is answered every possible way."""

    def __init__(self, node: Node, facts: Facts) -> None:
        self.node, self.facts = node, facts
        above = list(node.ancestors())
        self.in_plan = any(one.has_alternatives for one in above)
        # Whether it can be ticked after it has finished, with no new attempt or restart between.
        self.is_revisited = self.in_plan or any(one.is_reactive for one in above)
        self.can_pause = not any(
            one.kind in _RESUME_ELSEWHERE or (one.kind == "Boundary" and _under_reactive(one))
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
            test = self.facts.read(expression)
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
        node = self.node
        if node.slot in frame.memory or node.slot in frame.run.waits:
            # What it read may or may not be among the facts that were corrected.
            is_touched = not node.reads or trial_of(frame).pick((True, False))
            self.own["revise"](frame, changed if is_touched else {""})

    def endings(self, memory: Fields, waits: Fields) -> Sequence[Any]:
        """The ways in which it can end its tree from outside, each a function of the frame."""
        return ()


def _under_reactive(node: Node) -> bool:
    return any(one.is_reactive or one.has_alternatives for one in node.ancestors())


class Work(Model):
    """A node that calls out or waits, or several that do nothing else and count as one."""

    def __init__(self, node: Node, facts: Facts, members: Sequence[Node] = ()) -> None:
        self.members = members or [node]
        super().__init__(node, facts)
        self.keys = frozenset(key for member in self.members for key in member.writes.values())

    def prepare(self) -> None:
        node, members = self.node, self.members
        self.acts = any(member.has_effect for member in members)
        # The loser of a race may still store its result afterwards.
        self.settles = not (self.acts and any(member.is_race for member in members))
        self.replies: list[Any] = [SUCCESS]
        if node.kind == "Leaf":
            self.replies.append(FAILURE)
        if not isinstance(node, Signal) or len(members) > 1 or self._may_wait(node):
            self.replies.append(RUNNING)
        if any(member.calls or member.has_effect or member.branches for member in members):
            self.replies.append("fault")
        if getattr(node.spec, "timeout", None) and getattr(node.spec, "on_timeout", None):
            self.replies.append("timeout")
        if any("fn" in member.calls and not member.has_effect for member in members):
            self.replies.append("no code")

    def _may_wait(self, signal: Signal) -> bool:
        program = signal.program
        return signal.overlaps or any(
            not self.facts.is_required(key)
            if key in program.inputs
            else program.may_supply(key, signal)
            for _, key, absent in signal.fn.facts
            if absent == "wait"
        )

    def start(self, run: Trial) -> None:
        if self.node.slot not in run.memory and f"!{self.node.slot}" not in run.memory:
            run.log(Kind.TICKED, self.node, run.outcome)
            if self.acts:
                run.log(Kind.ACTED, self.node)

    def call(self, frame: Frame) -> Reply:
        try:
            return super().call(frame)
        finally:
            if not self.in_plan:
                trial_of(frame).running.discard(self.node.slot)

    def advance(self, frame: Frame) -> Reply:
        run, node = trial_of(frame), self.node
        if node.slot in run.memory:
            return SUCCESS
        reply = run.pick(self.replies)
        is_final = reply in (SUCCESS, FAILURE)
        if self.keys and is_final:
            run.log(Kind.STORED, node, self.keys)
        if self.keys and not (is_final and self.settles):
            run.log(Kind.UNSETTLED, node, self.keys)
        if self.in_plan and (reply is SUCCESS or node.kind == "Leaf"):
            run.memory[f"+{node.slot}"] = True
        if reply == "no code":
            run.tell(node, "waits for a process that has its code", 7)
            raise NeedsCode(next(m.calls["fn"] for m in self.members if "fn" in m.calls), node.slot)
        if type(reply) is str:
            run.tell(node, "times out" if reply == "timeout" else "faults", 3)
            raise Fault("", timeout=reply == "timeout")
        text = {SUCCESS: "succeeds", FAILURE: "fails", RUNNING: "is still running"}[reply]
        others = ", as does the work beside it" if reply is SUCCESS and self._is_group() else ""
        run.tell(node, text + others, reply is RUNNING)
        if reply is SUCCESS and self.is_revisited and node.kind != "Leaf":
            run.memory[node.slot] = True
        return Reply(reply)

    def _is_group(self) -> bool:
        return not self.node.contains(self.members[-1])

    def conclude(self, frame: Frame, reply: Reply) -> None:
        pass

    def tidy(self, frame: Frame) -> None:
        frame.run.forget(f"!{self.node.slot}")

    def cancel(self, frame: Frame) -> None:
        run = trial_of(frame)
        self._leave(run)
        run.running.discard(self.node.slot)
        for child in self.node.branches:
            frame.halt(child)
        if self.node.kind == "Leaf":
            run.log(Kind.UNSETTLED, self.node, self.keys)

    def _leave(self, run: Trial) -> None:
        """An effect that was under way may have stored its result, though nothing waits for it."""
        if self.node.slot in run.running and not isinstance(self.node, Signal):
            run.memory[f"+{self.node.slot}"] = True

    def reset(self, frame: Frame, why: Renewal) -> None:
        node = self.node
        if why is Renewal.REPEAT or not node.has_effect or node.spec.idempotent or self._is_group():
            frame.run.forget(node.slot)
        if isinstance(node, Signal):
            frame.run.forget(f"+{node.slot}")

    def revise(self, frame: Frame, changed: set[str]) -> None:
        run, node = trial_of(frame), self.node
        self._leave(run)
        run.running.discard(node.slot)
        run.forget(f"!{node.slot}")
        if not (self.in_plan and node.has_effect):
            self.reset(frame, Renewal.REPEAT)


class Covered(Work):
    """Work that the Work before it answers for."""

    def prepare(self) -> None:
        self.acts = False

    def call(self, frame: Frame) -> Reply:
        frame.run.again = False
        return SUCCESS


class Gate(Model):
    """An answer that lets the run go on may have come at any time, so it is given when needed."""

    node: HumanGate

    def prepare(self) -> None:
        gate = self.node
        gate.spec = replace(gate.spec, roles=[], reviewers=[], quorum=1, require_reason=False)
        gate.escalations, gate.deadline = [], gate.deadline if gate.deadline != 0 else 1
        gate.calls.clear()
        going_on = {*gate.spec.passing, *gate.spec.ask_again}
        self.refusals = [option for option in gate.spec.options if option not in going_on]

    def start(self, run: Trial) -> None:
        run.log(Kind.TICKED, self.node, run.outcome)

    def advance(self, frame: Frame) -> Reply:
        run, gate = trial_of(frame), self.node
        reply = super().advance(frame)
        if gate.slot in run.waits:
            # A gate that outlived a correction can have any earlier answer, or have expired.
            expiry = [self.expire] if gate.deadline else []
            answers = [partial(self.answer, option) for option in gate.spec.options]
            if answer := run.pick([*answers, *expiry, None]):
                answer(frame)
                reply = super().advance(frame)
            else:
                run.tell(gate, "waits for an answer", 1)
        return reply

    def answer(self, option: str, frame: Frame) -> None:
        run, gate = trial_of(frame), self.node
        run.tell(gate, f'a person answers "{option}"', option not in gate.spec.passing)
        wait = run.waits[gate.slot]
        given = {"wait": run.wait_id(wait), "option": option, **ANYONE}
        gate.receive(frame, gate.slot, wait, "answer", given)
        if self.in_plan:
            run.memory[f"+{gate.slot}"] = True

    def expire(self, frame: Frame) -> None:
        trial_of(frame).tell(self.node, "expires", 2)
        self.node.wake(frame, frame.run.waits[self.node.slot])

    def endings(self, memory: Fields, waits: Fields) -> Sequence[Any]:
        if self.node.slot not in waits:
            return ()
        expiry = [self.expire] if self.node.deadline else []
        return [*(partial(self.answer, option) for option in self.refusals), *expiry]

    def conclude(self, frame: Frame, reply: Reply) -> None:
        if frame.memory.get(self.node.slot, {}).get("applied") and self.is_revisited:
            if f"={self.node.slot}" in frame.memory:
                return
            frame.memory[f"={self.node.slot}"] = True
        super().conclude(frame, reply)

    def tidy(self, frame: Frame) -> None:
        if not isinstance(self.node.above, Rule):
            frame.run.forget(self.node.slot)

    def cancel(self, frame: Frame) -> None:
        if self.in_plan:
            frame.memory[f"+{self.node.slot}"] = True
        super().cancel(frame)

    def reset(self, frame: Frame, why: Renewal) -> None:
        super().reset(frame, why)
        frame.run.forget(f"={self.node.slot}")
        frame.run.forget(f"+{self.node.slot}")

    def revise(self, frame: Frame, changed: set[str]) -> None:
        frame.run.forget(f"={self.node.slot}")
        if self.in_plan and self.node.spec.show is not None and self.node.slot in frame.run.waits:
            frame.memory[f"+{self.node.slot}"] = True
        super().revise(frame, changed)


class Deciding(Model):
    """Decide and Rule. A rule with a last day may or may not have expired."""

    node: Decider

    def prepare(self) -> None:
        super().prepare()
        self._decide = self.node.decide
        remake(self.node, has_expired=self.has_expired, decide=self.decide)

    def decide(self, frame: Frame) -> Reply:
        run = trial_of(frame)
        try:
            return self._decide(frame)
        except Fault:
            run.log(Kind.CLASHED, self.node, run.outcome)
            run.tell(self.node, f'faults, since the outcome is "{run.outcome}" already', 2)
            raise

    def has_expired(self, frame: Frame) -> bool:
        run = trial_of(frame)
        if has_expired := run.pick((False, True)):
            run.tell(self.node, "has expired", 1)
        return has_expired

    def tidy(self, frame: Frame) -> None:
        for gate in self.node.branches:
            frame.run.forget(gate.slot)


class Timed(Model):
    """Deadline and Retry. No clock is modelled: a timer can fire whenever the run rests."""

    def prepare(self) -> None:
        if isinstance(self.node, Retry):
            self.node.backoff = min(self.node.backoff, 1)
        else:
            remake(self.node, duration=1)

    def advance(self, frame: Frame) -> Reply:
        run, node = trial_of(frame), self.node
        reply = super().advance(frame)
        # Attempts are not counted. Any of them may be the last.
        if isinstance(node, Retry) and run.memory.pop(node.slot, None):
            if run.pick((True, False)):
                frame.drop_wait(node.slot)
                run.tell(node, "has no attempt left")
                raise Fault("")
            run.tell(node, "will try again")
        return reply


class Loop(Model):
    """py_trees' Repeat and Retry. A long count is known only as begun, or as nearly over."""

    node: Looping

    def advance(self, frame: Frame) -> Reply:
        run, node = trial_of(frame), self.node
        before = run.memory.get(node.slot)
        reply = super().advance(frame)
        (limit,), (counter,) = node.arguments(), node.counters
        counts = run.memory.get(node.slot)
        if counts and counts != before and "spent" not in counts and not 0 < limit <= 3:
            run.memory[node.slot] = {counter: run.pick((limit - 1, 1) if limit > 0 else (1,))}
        return reply


class Counter(Model):
    """py_trees' Count, whose numbers decide nothing."""

    def conclude(self, frame: Frame, reply: Reply) -> None:
        frame.run.forget(self.node.slot)

    def cancel(self, frame: Frame) -> None:
        super().cancel(frame)
        frame.run.forget(self.node.slot)


class Combining(Model):
    node: Aggregate

    def prepare(self) -> None:
        remake(self.node, sources=[], _combine=self.combine)

    def combine(self, frame: Frame, values: object) -> Fields:
        run, node = trial_of(frame), self.node
        result = run.pick(("value", "fault", "no code") if node.calls else ("value", "fault"))
        if result == "value":
            return {"value": None, "disagreement": None}
        run.tell(node, "cannot combine its values", 4)
        raise Fault("") if result == "fault" else NeedsCode(node.calls["fn"], node.slot)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        self.own["revise"](frame, changed)
