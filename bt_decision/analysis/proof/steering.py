"""Nodes that keep their own code, and need only their people, clocks and counts answered for."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from bt_decision.analysis.proof.happenings import Kind
from bt_decision.analysis.proof.model import ANYONE, Model, remake, trial_of
from bt_decision.analysis.proof.trial import Trial
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault, NeedsCode
from bt_decision.core.node import Node, Renewal, Reply
from bt_decision.core.state import OpenWait
from bt_decision.core.values import Fields
from bt_decision.nodes import Aggregate, HumanGate, Retry, Rule
from bt_decision.nodes.decide import Decider
from bt_decision.nodes.decorators import Looping


class Gate(Model):
    """A passing answer does nothing until the gate is ticked, so it is given only then."""

    node: HumanGate

    def prepare(self) -> None:
        gate = self.node
        gate.spec = replace(gate.spec, roles=[], reviewers=[], quorum=1, require_reason=False)
        gate.escalations, gate.deadline = [], gate.deadline if gate.deadline != 0 else 1
        gate.calls.clear()
        self.not_passing = [one for one in gate.spec.options if one not in gate.spec.passing]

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

    def between_ticks(self, run: Trial) -> Sequence[Callable[[Frame], None]]:
        if self.node.slot not in run.waits:
            return ()
        expiry = [self.expire] if self.node.deadline else []
        return [*(partial(self.answer, option) for option in self.not_passing), *expiry]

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
        slot = self.node.slot
        may_keep_key = self.node.spec.show is not None and (
            slot in frame.run.waits or f"+{slot}" in frame.memory
        )
        super().revise(frame, changed)
        if self.in_plan and may_keep_key:
            frame.memory[f"+{slot}"] = True

    def may_be_spared(self, frame: Frame) -> bool:
        return self.node.spec.show is not None and self.node.slot in frame.run.waits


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
            remake(self.node, duration=1, wake=self.run_out)

    def run_out(self, frame: Frame, wait: OpenWait) -> None:
        """A Deadline halts a child that still waits, and gives any other one last tick. Work keeps
        no waits in a proof, so both are tried."""
        Node.wake(self.node, frame, wait)
        if trial_of(frame).pick((True, False)):
            frame.halt(self.node.spec.child)
        else:
            frame.run.remember(wait.slot, "overdue")

    def advance(self, frame: Frame) -> Reply:
        run, node = trial_of(frame), self.node
        reply = super().advance(frame)
        # Attempts are not counted. Any of them may be the last.
        if isinstance(node, Retry) and run.memory.pop(node.slot, None):
            if run.pick((True, False)):
                frame.run.drop_wait(node.slot)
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

    def may_be_spared(self, frame: Frame) -> bool:
        return self.node.slot in frame.memory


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
