"""Nodes that call out or wait: on any tick, each may give any reply that its kind can give."""

from collections.abc import Sequence
from typing import Any

from bt_decision.analysis.proof.facts import Facts
from bt_decision.analysis.proof.happenings import Kind
from bt_decision.analysis.proof.model import Model, trial_of
from bt_decision.analysis.proof.trial import Trial
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault, NeedsCode
from bt_decision.core.node import FAILURE, RUNNING, SUCCESS, Node, Renewal, Reply
from bt_decision.nodes import Signal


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
        races = any(member.is_race or member.kind == "Deadline" for member in members)
        self.settles = not (self.acts and races)
        if len(members) > 1:
            self._advance = self.advance  # Its handlers are among the members.
        self.replies: list[Any] = [SUCCESS]
        if node.kind == "Leaf":
            self.replies.append(FAILURE)
        if not isinstance(node, Signal) or len(members) > 1 or self._may_wait(node):
            self.replies.append(RUNNING)
        if any(member.calls or member.has_effect or member.branches for member in members):
            self.replies.append("fault")
        if len(members) == 1 and getattr(node.spec, "timeout", None) and node.spec.on_timeout:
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
        stays_done = node.has_effect and not node.spec.idempotent and len(self.members) == 1
        if why is Renewal.REPEAT or not stays_done:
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
