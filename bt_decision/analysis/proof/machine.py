"""Every state that a run of a flow can be in, found by running the real step function.

A state is a run at rest between two ticks, or paused before a node in the middle of one. Its edges
are all that can happen next. Facts are not part of a state: edges say what they require of them.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from bt_decision.analysis.proof import open_ended, steering
from bt_decision.analysis.proof.budget import Budget, Undecided
from bt_decision.analysis.proof.facts import Facts
from bt_decision.analysis.proof.happenings import Happening, Kind
from bt_decision.analysis.proof.model import Model, may_undo, remake, trial_of
from bt_decision.analysis.proof.trial import Choices, Pause, Trial
from bt_decision.analysis.proof.work import Covered, Work
from bt_decision.core import corrections, ticking
from bt_decision.core.frame import Frame
from bt_decision.core.node import Node, Renewal
from bt_decision.core.state import FINISHED, OpenWait
from bt_decision.core.step import step
from bt_decision.core.values import Fields, encode
from bt_decision.errors import InvalidInput
from bt_decision.flow import Flow

# A kind that is missing here makes a proof unknown, rather than wrong.
MODELS: dict[str, type[Model]] = {
    **dict.fromkeys(("Signal", "Judge", "Action", "AsyncAction", "Sleep", "WaitEvent"), Work),
    **dict.fromkeys(("Condition", "Boundary", "Constant", "Step"), Model),
    **dict.fromkeys(("AtLeast", "First", "OneShot", "StatusToBlackboard"), Model),
    **dict.fromkeys(("FailureIsRunning", "SuccessIsRunning", "WaitUntil"), Model),
    **dict.fromkeys(("HumanGate", "SignOff"), steering.Gate),
    **dict.fromkeys(("Deadline", "Retry"), steering.Timed),
    **dict.fromkeys(("Repeat", "RetryOnFailure"), steering.Loop),
    **dict.fromkeys(("Decide", "Rule"), steering.Deciding),
    "Leaf": Work,
    "Count": steering.Counter,
    "Aggregate": steering.Combining,
    "ForEach": open_ended.Items,
    "Plan": open_ended.Planning,
}
# Above plain work, these can only wait, fault or succeed, as that work can.
PLAIN_PARENTS = (
    "Sequence",
    "Parallel",
    "Aggregate",
    "AtLeast",
    "First",
    "Subtree",
    "Skill",
    "Retry",
    "Deadline",
)


class Edge(NamedTuple):
    happenings: tuple[Happening, ...]
    oddity: int
    target: "State"


class State(NamedTuple):
    memory: Fields
    waits: dict[str, OpenWait]
    outcome: str | None
    running: frozenset[str]
    paused_at: Node | None
    is_finished: bool
    number: int


class Machine:
    """Works on its own copy of the flow. Call `watch` once, with the nodes to be asked about."""

    def __init__(self, flow: Flow, budget: Budget, trusts_validators: bool = False) -> None:
        if not isinstance(flow, Flow):
            raise InvalidInput(f"Expected a Flow, not {flow!r:.60}.")
        self.program = program = Flow.from_stored(flow.stored).program
        self.budget, self.facts = budget, Facts(program, trusts_validators)
        # For a node that is not followed by itself, the node that answers for it.
        self.covered_by: dict[Node, Node] = {}
        self.states: dict[object, State] = {}
        self.start = State({}, {}, None, frozenset(), None, False, 0)
        self._edges: dict[int, list[Edge]] = {}
        self._positions: dict[tuple[str, str], object] = {}
        self.models: dict[Node, Model] = {}

    def watch(self, watched: Collection[Node]) -> None:
        program = self.program
        joined = list(self._join(program.tops(), watched))
        groups = {work.node: work.members for work in joined}
        self.models = {work.node: work for work in joined}
        self.covered_by = {member: head for head, group in groups.items() for member in group}
        followers = {n for head, group in groups.items() for n in group if n.above is head.above}
        for node in program.nodes:
            if node in followers and node not in groups:
                Covered(node, self.facts)
            elif node in self.covered_by:
                continue
            elif node.is_stock:
                remake(node, renew=partial(_renew_stock, node))
            elif node.kind in MODELS:
                self.models[node] = MODELS[node.kind](node, self.facts)
            else:
                raise Undecided(f"proofs know nothing of {node.title}")
        for node in followers:
            remake(node, is_stock=False, branches=[])
        self.facts.close()
        self._everything = {"", *(key for node in program.nodes for key in node.reads)}
        self._has_effects = any(node.has_effect for node in program.nodes)
        # Which node decided matters only to deciders that are ticked again, tried again or halted.
        self._minds_decider = any(
            node.outcomes() and any(map(may_undo, node.ancestors())) for node in program.nodes
        )
        program.is_reactive = False  # Every tick is a step here, so none needs another at once.
        program.findings = []  # No signal has a result for a decision to cite.

    def _join(self, nodes: list[Node], watched: Collection[Node]) -> Iterator[Work]:
        """Plain work side by side has 2**n states that all come to the same: it counts as one."""
        group: list[Node] = []
        for node in nodes:
            above = node.above
            joins = above is not None and above.is_concurrent and not above.is_race
            is_joined = (joins or node.is_concurrent) and is_plain(node, watched)
            if group and not (is_joined and joins):
                yield Work(group[0], self.facts, group)
                group = []
            if is_joined:
                group += node.subtree()
            elif not node.has_alternatives:
                yield from self._join(node.branches, watched)
        if group:
            yield Work(group[0], self.facts, group)

    def edges(self, state: State) -> list[Edge]:
        edges = self._edges.get(state.number)
        if edges is None:
            edges = self._edges[state.number] = list(self._explore(state))
        return edges

    def _explore(self, state: State) -> Iterator[Edge]:
        for move in self._moves(state):
            choices, more = Choices(), True
            while more:
                self.budget.spend(1)
                run = self._load(state, choices)
                try:
                    move(Frame(run))
                except Pause:
                    run.catch_up()
                else:
                    self._rest(run)
                told = (h.detail.oddity for h in run.happenings if h.kind is Kind.TOLD)
                yield Edge(tuple(run.happenings), sum(told), self._state_of(run))
                more = choices.advance()

    def _moves(self, state: State) -> list[Callable[[Frame], None]]:
        if state.paused_at or state is self.start:
            return [_tick]
        moves: list[Callable[[Frame], None]] = []
        # A run whose tree has finished still takes corrections while an action is under way.
        if self.program.inputs and (self._has_effects or not state.is_finished):
            moves.append(self._correct)
        if state.is_finished:
            return moves
        moves.append(_resume)
        moves += [partial(_wake, wait) for wait in state.waits.values() if wait.kind == "timer"]
        return moves + [partial(_befall, news) for news in self._news(self._load(state, Choices()))]

    def _news(self, run: Trial) -> Sequence[Callable[[Frame], None]]:
        running = map(self.program.at, sorted(run.running))
        near = (node for node in running if ticking.is_in_phase(run, node))
        return [news for node in near for news in self.models[node].between_ticks(run)]

    def _load(self, state: State, choices: Choices) -> Trial:
        run = Trial(self.program, choices)
        run.memory.update(state.memory)
        run.waits.update(state.waits)
        run.running.update(state.running)
        run.outcome, run.resuming = state.outcome, state.paused_at
        return run

    def _correct(self, frame: Frame) -> None:
        run = trial_of(frame)
        oddity = 40 if run.memory.get("phase") == ticking.DONE else 8
        run.tell(None, "A fact is corrected, and the run starts again from its root", oddity)
        run.log(Kind.CORRECTED)
        handlers = {slot: value for slot, value in run.memory.items() if slot.startswith("!")}
        corrections.restart(frame, self._everything)
        # A node stays with its handler if the correction is of facts that it does not read.
        for slot, handler in handlers.items():
            is_work = isinstance(self.models[self.program.at(slot[1:])], Work)
            if slot not in run.memory and not is_work and run.pick((False, True)):
                run.memory[slot] = handler
        kept = (run.memory, run.waits)
        run.running = {
            slot for slot in run.running if any(slot in k or f"*{slot}" in k for k in kept)
        }

    def _rest(self, run: Trial) -> None:
        # A run in error can be retried at any time, so it is as good as one that waits.
        if run.memory.pop("error", None):
            run.tell(None, "The run stops in error, and is retried", 4)
        if run.memory.pop("restarted", None) and run.running:
            run.memory["orphans"] = True
        if run.status in FINISHED:
            run.log(Kind.FINISHED, None, (run.status, run.outcome))
        run.log(Kind.RESTED)

    def _state_of(self, run: Trial) -> State:
        waits = {key: wait for key, wait in run.waits.items() if not key.endswith("?")}
        memory = frozenset((slot, self._essence(slot, v)) for slot, v in run.memory.items())
        parts = run.outcome, frozenset(run.running), run.resuming, run.status in FINISHED
        key = memory, frozenset(waits), *parts
        if key not in self.states:
            self.states[key] = State(run.memory, waits, *parts, len(self.states) + 1)
        return self.states[key]

    def _essence(self, slot: str, value: Any) -> object:
        if slot == "decided" and not self._minds_decider:
            return len(value) > 1
        if slot == "replaced" and not self._minds_decider:
            return None
        if type(value) is not str:
            return encode(value)
        if not (slot.startswith("~") and "|" in value):
            return value
        # The control graph knows which suspended ticks stand at the same point.
        if (slot, value) not in self._positions:
            self._positions[slot, value] = self.program.at(slot[1:]).graph.begin(value)[1]
        return self._positions[slot, value]


def _tick(frame: Frame) -> None:
    step(frame.run, "time", {}, 0)


def _resume(frame: Frame) -> None:
    """Waits that a restart left behind are cancelled after a whole tick: this one, or a later."""
    run = trial_of(frame)
    if "orphans" in run.memory and run.pick((True, False)):
        del run.memory["orphans"]
        run.memory["restarted"] = True
    _tick(frame)


def _wake(wait: OpenWait, frame: Frame) -> None:
    node = frame.run.program.at(wait.slot)
    is_deadline = node.kind == "Deadline"
    trial_of(frame).tell(node, "runs out of time" if is_deadline else "its pause is over", 2)
    node.wake(frame, wait)


def _befall(news: Callable[[Frame], None], frame: Frame) -> None:
    news(frame)
    if frame.run.ending:
        _resume(frame)


def _renew_stock(node: Node, frame: Frame, why: Renewal) -> None:
    Node.renew(node, frame, why)
    trial_of(frame).log(Kind.RENEWED, node)


def is_plain(node: Node, watched: Collection[Node]) -> bool:
    """Whether it is only work that nobody asks about, with no way to decide or to fail."""
    is_work = MODELS.get(node.kind) is Work and node.kind != "Leaf"
    is_parent = node.kind in PLAIN_PARENTS and bool(node.branches)
    return (
        (is_work or is_parent)
        and node not in watched
        and all(is_plain(child, watched) for child in node.branches)
    )
