"""A first, rough look, in which gates and plans that no claim names keep no state.

Which of them are open, and which steps a plan has taken, is what multiplies a search. A sketch
allows all that they could ever do, at any time. So what holds of it holds of every run, and a path
that it finds shows nothing until the full machine has found one too.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from bt_decision.analysis.proof.budget import Budget
from bt_decision.analysis.proof.happenings import Kind
from bt_decision.analysis.proof.machine import MODELS, PLAIN_PARENTS, Machine, is_plain
from bt_decision.analysis.proof.model import ANYONE, failing_boundaries, refusals_of, trial_of
from bt_decision.analysis.proof.trial import Trial
from bt_decision.analysis.proof.work import Work
from bt_decision.core import outcome, ticking
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Ended, Fault, NeedsCode
from bt_decision.core.node import RUNNING, SUCCESS, Node, Reply
from bt_decision.flow import Flow
from bt_decision.nodes import HumanGate, Signal


class Answer(NamedTuple):
    """Gates that can give the same answer are alike, so one stands for them all."""

    option: str
    is_expiry: bool = False

    def settle(self, run: Trial, gate: Node) -> None:
        people = {} if self.is_expiry else {"by": [ANYONE["by"]]}
        outcome.settle(run, gate.slot, {"outcome": self.option, **people})

    def end(self, gate: Node, frame: Frame) -> None:
        run = trial_of(frame)
        in_root = run.program.root.contains(gate)
        if in_root:
            self.settle(run, gate)
        run.ending = gate.slot, not in_root


class Blur(Work):
    """On any tick it may decide as its gates can, and then succeed, wait, fault or end the tree."""

    def prepare(self) -> None:
        members = self.members
        self._advance = self.advance  # Its handlers are among the members.
        self.acts = any(member.has_effect for member in members)
        self.absences = {key for member in members for key in member.absences}
        # A gate that outlived a correction, or an effect that was outrun, may store its key later.
        self.late = {k for m in members if not isinstance(m, Signal) for k in m.writes.values()}
        self.passing: dict[Answer, Node] = {}
        self.refusals: dict[Answer, Node] = {}
        for gate in (member for member in members if isinstance(member, HumanGate)):
            spec = gate.spec
            self.refusals |= {Answer(option): gate for option in refusals_of(gate)}
            if gate.passing_decides:
                self.passing |= {Answer(option): gate for option in spec.passing}
            if spec.deadline:
                self.refusals[Answer(spec.on_expiry, is_expiry=True)] = gate
        failing = failing_boundaries(members)
        coded = [member.calls["fn"] for member in members if "fn" in member.calls]
        self.replies = [SUCCESS, RUNNING, None, *self.refusals, *failing[:1], *coded[:1]]

    def advance(self, frame: Frame) -> Reply:
        run, node = trial_of(frame), self.node
        run.log(Kind.UNSETTLED, node, self.keys)
        run.log(Kind.AWAITED, node, self.absences)
        if answer := run.pick([None, *self.passing]):
            answer.settle(run, self.passing[answer])
        reply: Any = run.pick(self.replies)
        if reply is SUCCESS:
            run.log(Kind.STORED, node, self.keys - self.late)
        if isinstance(reply, Reply):
            return reply
        if reply is None:
            raise Fault("")
        if isinstance(reply, Answer):
            reply.end(self.refusals[reply], frame)
        elif isinstance(reply, Node):
            run.ending = reply.slot, True
        else:
            raise NeedsCode(reply, node.slot)
        raise Ended


class Sketch(Machine):
    def __init__(self, flow: Flow, budget: Budget) -> None:
        super().__init__(flow, budget)
        self.blurs: list[Blur] = []

    def _join(self, nodes: list[Node], watched: Collection[Node]) -> Iterator[Work]:
        above = nodes[0].above if nodes else None
        side_by_side = above is not None and above.is_concurrent and not above.is_race
        joins = side_by_side or (above is not None and above.kind == "Sequence")

        def is_blurred(node: Node) -> bool:
            return _can_blur(node, watched) and (side_by_side or _multiplies([node]))

        for blurred, alike in groupby(nodes, is_blurred):
            for siblings in [list(alike)] if joins else [[node] for node in alike]:
                if blurred and _multiplies(siblings):
                    members = [member for node in siblings for member in node.subtree()]
                    self.blurs.append(Blur(siblings[0], self.facts, members))
                    yield self.blurs[-1]
                else:
                    yield from super()._join(siblings, watched)

    def _news(self, run: Trial) -> Sequence[Callable[[Frame], None]]:
        """Nothing says which gates are open, so any of this subtree may be refused now."""
        near = (blur for blur in self.blurs if ticking.is_in_phase(run, blur.node))
        refusals = {answer: gate for blur in near for answer, gate in blur.refusals.items()}
        return [*super()._news(run), *(partial(a.end, gate) for a, gate in refusals.items())]


def _multiplies(nodes: list[Node]) -> bool:
    inside = (member for node in nodes for member in node.subtree())
    return any(isinstance(member, HumanGate) or member.has_alternatives for member in inside)


def _can_blur(node: Node, watched: Collection[Node]) -> bool:
    """Whether it cannot return FAILURE, and holds nothing that is named and no Decide or Rule."""
    if node.above is not None and node.above.kind == "Rule":
        return False  # An expired rule reads its gate's memory.
    if node.kind in ("Plan", "Boundary") or isinstance(node, HumanGate):
        return all(
            member not in watched
            and member.kind not in ("Decide", "Rule")
            and (member.is_stock or member.kind in MODELS)
            for member in node.subtree()
        )
    if node.kind in PLAIN_PARENTS and node.branches and node not in watched:
        return all(_can_blur(child, watched) for child in node.branches)
    return is_plain(node, watched)
