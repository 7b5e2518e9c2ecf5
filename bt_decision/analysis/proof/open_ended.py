"""Models of the nodes whose course depends on data that has no bound: ForEach and Plan."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from bt_decision.analysis.proof.happenings import Kind
from bt_decision.analysis.proof.model import (
    ANYONE,
    Model,
    failing_boundaries,
    may_undo,
    refusals_of,
    remake,
    trial_of,
)
from bt_decision.analysis.proof.trial import Trial
from bt_decision.core import outcome
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Ended, Fault
from bt_decision.core.node import FAILURE, RUNNING, SUCCESS, Node, Renewal, Reply
from bt_decision.core.values import Fields
from bt_decision.nodes import ForEach, HumanGate, Plan, Signal
from bt_decision.nodes.planner import Move

_OTHER_ITEMS = "What the list's other items do is not followed step by step."
_ANY_PLAN = "A plan's costs are not compared: any step whose inputs can be there may be chosen."


class Items(Model):
    """Follows one item of a list of any length. Before and after it, the other items may do all
    that an item can do to the run: decide, fail, fault, wait, or end the tree."""

    node: ForEach

    def prepare(self) -> None:
        node = self.node
        remake(node, children_in=partial(Node.children_in, node))
        inside = node.subtree()[1:]
        self.item = frozenset([node.item_key])
        self.decisions: list[tuple[Node, Fields | None]] = []
        self.ends: list[tuple[Node, str | None]] = []
        for one in inside:
            if isinstance(one, HumanGate):
                spec = one.spec
                passing = spec.passing if one.passing_decides else ()
                self.decisions += [(one, {"outcome": o, "by": [ANYONE["by"]]}) for o in passing]
                expiry = [spec.on_expiry] if spec.deadline else []
                self.ends += [(one, option) for option in refusals_of(one) + expiry]
            else:
                self.decisions += [(one, {"outcome": decided}) for decided in one.outcomes()]
        if self.decisions and any(may_undo(one) for one in inside if one.branches):
            self.decisions.append((node, None))
        self.failures = failing_boundaries(inside)
        self.may_fail = node.spec.child.may_fail()

    def advance(self, frame: Frame) -> Reply:
        run, node = trial_of(frame), self.node
        child, stage = node.spec.child, run.memory.get(node.slot)
        if stage == "done":
            return SUCCESS
        if run.resuming is None:
            if reply := self._others(frame):
                return reply
            if stage is None and run.pick((True, False)):
                stage = run.memory[node.slot] = "begun"
                run.log(Kind.STORED, node, self.item)
            elif stage is None:
                run.tell(node, "has no item, or has not reached this one", 1)
            elif stage == "begun" and node.spec.one_at_a_time and run.pick((False, True)):
                return RUNNING
        if stage == "begun":
            reply = frame.tick(child)
            if reply is FAILURE:
                return FAILURE
            if reply is SUCCESS:
                stage = run.memory[node.slot] = "through"
        if reply := self._others(frame):
            return reply
        if stage == "begun":
            return RUNNING
        if run.pick((False, True)):
            run.tell(node, "waits for other items", 2, _OTHER_ITEMS)
            return RUNNING
        run.memory[node.slot] = "done"
        return SUCCESS

    def _others(self, frame: Frame) -> Reply | None:
        run, node = trial_of(frame), self.node
        if decision := run.pick([None, *self.decisions]):
            decider, made = decision
            if made is None:
                run.pick(
                    (partial(outcome.withdraw, run), partial(outcome.take_back, frame, node))
                )()
            else:
                run.tell(decider, f'decides "{made["outcome"]}" for another item', 4, _OTHER_ITEMS)
                if "by" in made or len(run.memory.get("decided", ())) > 1:
                    outcome.settle(run, f"{decider.slot}/0", made)
                else:
                    outcome.propose(Frame(run, scope="/0"), decider, made, override=True)
        ending = [partial(self.end, gate, option) for gate, option in self.ends]
        ending += [partial(self.end, boundary, None) for boundary in self.failures]
        event: Any = run.pick([None, "faults", *["fails"] * self.may_fail, *ending])
        if event is None:
            return None
        if callable(event):
            event(frame)
            raise Ended
        run.tell(node, f"another item {event}", 4, _OTHER_ITEMS)
        if event == "faults":
            raise Fault("")
        frame.halt(node.spec.child)
        return FAILURE

    def end(self, culprit: Node, option: str | None, frame: Frame) -> None:
        run = trial_of(frame)
        what = "fails" if option is None else f'ends with "{option}"'
        run.tell(culprit, f"{what} for another item", 4, _OTHER_ITEMS)
        decides = option is not None and run.program.root.contains(culprit)
        if decides:
            outcome.settle(run, culprit.slot, {"outcome": option, "by": [ANYONE["by"]]})
        run.ending = culprit.slot, not decides

    def between_ticks(self, run: Trial) -> Sequence[Callable[[Frame], None]]:
        if f"*{self.node.slot}" not in run.memory:
            return ()
        return [partial(self.end, gate, option) for gate, option in self.ends]

    def start(self, run: Trial) -> None:
        super().start(run)
        if self.ends:
            run.memory[f"*{self.node.slot}"] = True  # Other items' gates may be open.
        if any(one.has_effect for one in self.node.subtree()):
            run.log(Kind.ACTED, self.node)

    def conclude(self, frame: Frame, reply: Reply) -> None:
        super().conclude(frame, reply)
        if reply is not RUNNING:
            frame.run.forget(f"*{self.node.slot}")

    def tidy(self, frame: Frame) -> None:
        frame.run.forget(self.node.slot)

    def cancel(self, frame: Frame) -> None:
        super().cancel(frame)
        frame.run.forget(f"*{self.node.slot}")

    def reset(self, frame: Frame, why: Renewal) -> None:
        frame.run.forget(self.node.slot)
        trial_of(frame).log(Kind.UNSETTLED, self.node, self.item)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        frame.run.forget(self.node.slot)


class Planning(Model):
    """Runs any step whose inputs may be there. `+slot` in memory marks a node that may have stored
    its keys, and the Plan's own memory is the position of the step under way."""

    node: Plan

    def prepare(self) -> None:
        plan = self.node
        wanted = {plan.goal}.union(*(move.needs for move in plan.moves))
        self.gives = [move.gives & wanted for move in plan.moves]

    def advance(self, frame: Frame) -> Reply:
        run, plan = trial_of(frame), self.node
        tried: set[int] = set()
        while True:
            if plan.slot not in run.memory:
                ready = [m for m in plan.moves if m.position not in tried and self._ready(run, m)]
                reached = [SUCCESS] if self._may_have(run.memory, plan.goal) else []
                choice: Any = run.pick([*reached, *ready, RUNNING, None])
                if choice is None:
                    run.tell(plan, "finds no plan", 4)
                    raise Fault("")
                if isinstance(choice, Reply):
                    text = "has its goal" if choice is SUCCESS else "waits for a fact"
                    run.tell(plan, text, 3 * (choice is RUNNING))
                    return choice
                run.memory[plan.slot] = [choice.position]
                run.tell(plan, f'takes "{plan.branches[choice.position].name}"', 0, _ANY_PLAN)
            (position,) = run.memory[plan.slot]
            step = plan.branches[position]
            tried.add(position)
            try:
                status = frame.tick(step)
            except Fault as fault:
                frame.abort(step, fault.slot or "")
                status = FAILURE
            if status is RUNNING:
                return RUNNING
            if status is FAILURE:
                step.renew(frame, Renewal.RETRY)
            run.forget(plan.slot)

    def _may_have(self, memory: Fields, key: str) -> bool:
        plan = self.node
        return key not in plan.made or any(
            f"+{writer.slot}" in memory or not plan.contains(writer)
            for writer in plan.program.writers[key]
        )

    def _ready(self, run: Trial, move: Move) -> bool:
        gives, writers = self.gives[move.position], self.node.program.writers
        is_one_of_a_kind = all(other == gives or not other & gives for other in self.gives)
        is_needless = is_one_of_a_kind and all(
            any(isinstance(one, Signal) and one.slot in run.memory for one in writers[key])
            for key in gives
        )
        return not is_needless and all(self._may_have(run.memory, key) for key in move.needs)

    def tidy(self, frame: Frame) -> None:
        for node in self.node.subtree():
            if isinstance(node, Signal):
                frame.run.forget(node.slot)
                frame.run.forget(f"+{node.slot}")

    def revise(self, frame: Frame, changed: set[str]) -> None:
        frame.run.forget(self.node.slot)
