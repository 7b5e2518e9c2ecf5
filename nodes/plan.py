"""Plan: reaches a goal by the cheapest of its steps. SUCCESS once the goal's key has a value.

RUNNING while a step is. When a step fails or faults, it plans again without that step. Having no
plan is a fault that names what is missing, so a Plan never returns FAILURE.

Its memory holds the positions of the steps that are `ahead`, and of those that have `failed`.
"""

import re
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from msgspec import Meta
from msgspec.structs import replace
from py_trees.behaviour import Behaviour

from bt_decision.core import events
from bt_decision.core.frame import Frame
from bt_decision.core.functions import Function
from bt_decision.core.interrupts import Fault, Missing
from bt_decision.core.names import RUN_NAMES, Scope
from bt_decision.core.node import (
    FAILURE,
    RUNNING,
    SUCCESS,
    Branch,
    Name,
    Node,
    NodeSpec,
    Renewal,
    Reply,
)
from bt_decision.core.values import Fields
from bt_decision.errors import FlowError
from bt_decision.nodes.planner import Move, cheapest, lacking
from bt_decision.nodes.signal import Signal


class Step(Node):
    """One way to get somewhere: a function, which becomes a Signal, or any subtree.

    It needs the keys that it reads and gives the keys that it stores. A function's result is stored
    under `key`, or else under its class's name in snake case. `when` is a precondition.
    """

    class Spec(NodeSpec, tag="Step"):
        child: Branch
        cost: Annotated[float, Meta(ge=0, le=1e15)] = 1.0
        when: str | None = None

    branch_fields = ("child",)

    def __init__(
        self,
        work: Callable[..., Any] | Behaviour,
        cost: float = 1.0,
        when: str | None = None,
        *,
        name: str | None = None,
        key: str | None = None,
        version: str | None = None,
    ) -> None:
        if isinstance(work, Behaviour):
            child = work
            if key is not None or version is not None:
                raise FlowError(f'Step "{work.name}": give key= and version= to the node itself.')
        else:
            called = name or Function(work).spec.name
            child = Signal(called, work, version)
            made = _output_type(child)
            child.spec = replace(child.spec, key=key or (_key_for(made) if made else called))
        super().__init__(self.Spec(name=name or child.name, child=child, cost=cost, when=when))

    def bind(self, scope: Scope) -> None:
        if not isinstance(self.above, Plan):
            raise FlowError("a Step belongs directly in a Plan.")
        self.steers = self.spec.when is not None
        self.when = self.bind_expression(self.spec.when, scope) if self.spec.when else None

    def may_fail(self) -> bool:
        return True

    def advance(self, frame: Frame) -> Reply:
        if self.when and self.spec.child.control_slot + frame.scope not in frame.memory:
            holds, read = self.when.evaluate(frame)
            code = events.CONDITION_MET if holds else events.CONDITION_NOT_MET
            frame.run.note(code, self.slot + frame.scope, read)
            if not holds:
                return FAILURE
        return frame.tick(self.spec.child)


class Plan(Node):
    """`goal` is a key, or a class that some step returns.

    A step's parameter is filled by name or, if it is annotated with a class that a step returns,
    with that step's result.
    """

    class Spec(NodeSpec, tag="Plan"):
        goal: Name
        steps: list[Branch]

    branch_fields = ("steps",)
    has_alternatives = True

    def __init__(
        self, name: str, goal: str | type, *steps: Step | Callable[..., Any] | Behaviour
    ) -> None:
        listed = [step if isinstance(step, Step) else Step(step) for step in steps]
        workers = [node for step in listed for node in step.iterate() if isinstance(node, Node)]
        keys = _keys_by_type(workers)
        for node in workers:
            _wire(node, keys)
        if not isinstance(goal, str):
            if len(keys.get(goal, ())) != 1:
                several = " under one key" if goal in keys else ""
                raise FlowError(f'Plan "{name}": no step gives a {goal.__name__}{several}.')
            (goal,) = keys[goal]
        super().__init__(self.Spec(name=name, goal=goal, steps=list(listed)))

    def bind(self, scope: Scope) -> None:
        if not all(isinstance(step, Step) for step in self.branches):
            raise FlowError("each of its steps must be a Step.")
        self.goal = scope.require(self.spec.goal, "as the goal")
        self.made = {key for node in self.subtree() for key in node.writes.values()}
        self.moves = [self._move(position, step) for position, step in enumerate(self.branches)]
        needed = {key for move in self.moves for key in move.needs}
        # Its choice depends on which facts are there, so one that arrives later is news.
        self.absences = {key for key in needed if key in self.program.inputs}
        if self.goal not in self.made:
            raise FlowError(f'no step gives "{self.spec.goal}".')
        if missing := lacking(self.goal, needed - self.made, self.moves):
            raise FlowError(f"no plan can reach its goal: {_nothing_gives(missing)}.")

    def _move(self, position: int, step: Node) -> Move:
        inside = step.subtree()
        gives = {key for node in inside for key in node.writes.values()}
        needs = {fact.key for node in inside for e in node.expressions for fact in e.needed}
        for call in (call for node in inside for call in node.calls.values()):
            needs |= {
                key
                for _, key, absent in call.facts
                if absent == "wait" or (absent == "none" and key in self.made)
            }
        needs -= {*gives, *RUN_NAMES, *self.program.params}
        return Move(position, frozenset(needs), frozenset(gives), step.spec.cost)

    def may_fail(self) -> bool:
        return False

    def advance(self, frame: Frame) -> Reply:
        run, slot = frame.run, self.slot + frame.scope
        while True:
            memory = frame.memory.get(slot) or {"ahead": [], "failed": {}}
            if not memory["ahead"]:
                if self.goal in frame.board:
                    return SUCCESS
                memory = memory | {"ahead": self._plan(frame, memory["failed"])}
                run.remember(slot, memory)
            position, *rest = memory["ahead"]
            step = self.branches[position]
            try:
                status = frame.tick(step)
                problem = "it failed" if status is FAILURE else None
            except Fault as fault:
                frame.abort(step, fault.slot or "")
                status, problem = FAILURE, str(fault)
            if status is RUNNING:
                return RUNNING
            if problem is None and not self.moves[position].gives <= frame.board.keys():
                rest, problem = [], "it did not store all that it gives"
            if status is FAILURE:
                # What a failed step stored on its way must not count towards the goal.
                step.renew(frame, Renewal.RETRY)
                for key in sorted(self.moves[position].gives):
                    frame.unset(key)
                rest = []
            failed = memory["failed"] | ({str(position): problem} if problem else {})
            run.remember(slot, {"ahead": rest, "failed": failed})

    def _plan(self, frame: Frame, failed: Fields) -> list[int]:
        run, slot, inputs = frame.run, self.slot + frame.scope, self.program.inputs
        have = {key for key, value in frame.board.items() if value is not None or key not in inputs}
        moves = [
            move
            for move in self.moves
            if str(move.position) not in failed and self._may_hold(frame, move, have)
        ]
        plan = cheapest(self.goal, have, moves)
        if plan is None:
            if with_facts := cheapest(self.goal, {*have, *inputs}, moves):
                key = min(
                    key
                    for move in with_facts
                    for key in move.needs
                    if key in inputs and key not in have
                )
                raise Missing(key, key)
            run.forget(slot)
            reasons = [_nothing_gives(lacking(self.goal, have, moves))]
            reasons += [f'"{self.branches[int(n)].name}": {why}' for n, why in failed.items()]
            raise Fault(f'no plan reaches "{self.spec.goal}": {"; ".join(reasons)}')
        made = {
            "goal": self.goal,
            "steps": [self.branches[move.position].name for move in plan],
            "cost": sum(move.cost for move in plan),
            "avoiding": [self.branches[int(position)].name for position in failed],
        }
        run.note(events.PLAN_MADE, slot, made)
        return [move.position for move in plan]

    def _may_hold(self, frame: Frame, move: Move, have: set[str]) -> bool:
        """False if the step's precondition can be tested already, and fails."""
        step: Any = self.branches[move.position]
        if step.when is None or step.when.keys & (self.made - have):
            return True
        try:
            return bool(step.when.evaluate(frame)[0])
        except (Missing, Fault):
            return True

    def cancel(self, frame: Frame) -> None:
        super().cancel(frame)
        frame.run.forget(self.slot + frame.scope)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        """Steps that failed stay avoided unless something that they read has changed."""
        slot = self.slot + frame.scope
        failed = {
            position: why
            for position, why in frame.memory.get(slot, {}).get("failed", {}).items()
            if changed
            and not any(n.reads & changed for n in self.branches[int(position)].subtree())
        }
        if slot in frame.memory:
            frame.run.remember(slot, {"ahead": [], "failed": failed})


def _nothing_gives(keys: Sequence[str]) -> str:
    return f"""no usable step gives {" or ".join(f'"{key}"' for key in keys)}"""


def _bare(annotation: Any) -> Any:
    """An annotation without its `| None`."""
    if get_origin(annotation) in (Union, UnionType):
        others = [part for part in get_args(annotation) if part is not NoneType]
        return others[0] if len(others) == 1 else None
    return annotation


def _is_users_type(annotation: Any) -> bool:
    if get_origin(annotation) is list:
        return _is_users_type(get_args(annotation)[0])
    module = getattr(annotation, "__module__", "builtins")
    return isinstance(annotation, type) and module not in (
        "builtins",
        "typing",
        "decimal",
        "datetime",
    )


def _output_type(node: Node) -> Any:
    function = node.functions.get("fn") or node.functions.get("worker")
    made = _bare(
        getattr(function, "value_type", None) or (function and function.hints.get("return"))
    )
    return made if _is_users_type(made) else None


def _key_for(made: Any) -> str:
    if get_origin(made) is list:
        return f"{_key_for(get_args(made)[0])}_list"
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", made.__name__).lower()


def _keys_by_type(nodes: list[Node]) -> dict[Any, set[str]]:
    keys: dict[Any, set[str]] = {}
    for node in nodes:
        if made := _output_type(node):
            keys.setdefault(made, set()).add(node.spec.key or node.name)
    return keys


def _wire(node: Node, keys: dict[Any, set[str]]) -> None:
    """Point each parameter whose class some other step returns at that step's key."""
    for role, function in node.functions.items():
        spec = getattr(node.spec, role)
        wired = dict(spec.keys)
        for name in spec.parameters:
            wanted = _bare(function.hints.get(name))
            choices = keys.get(wanted, set()) if _is_users_type(wanted) else set()
            if name not in wired and name not in choices:
                choices = choices - {getattr(node.spec, "key", None) or node.name}
                if len(choices) == 1:
                    (wired[name],) = choices
        node.spec = replace(node.spec, **{role: replace(spec, keys=wired)})
