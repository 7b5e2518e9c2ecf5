"""The base of every node: a py_trees behaviour whose settings are data.

The object that a user builds is a definition. A Flow copies it by way of its spec, and ticks the
copy for many runs at once, so a node keeps nothing about a run on itself.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, StrEnum
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeAlias

from msgspec import Meta, Struct
from py_trees.behaviour import Behaviour
from py_trees.common import Status

from bt_decision.core import events
from bt_decision.core.calls import Call, FunctionSpec
from bt_decision.core.expressions import Expression
from bt_decision.core.interrupts import Fault
from bt_decision.core.names import Scope
from bt_decision.core.state import OpenWait
from bt_decision.core.values import Fields
from bt_decision.errors import FlowError

if TYPE_CHECKING:
    from bt_decision.core.control import ControlGraph
    from bt_decision.core.frame import Frame
    from bt_decision.core.functions import Function
    from bt_decision.core.program import Program


class Reply(StrEnum):
    """py_trees' statuses as one letter each, which hashes fast and stores small."""

    SUCCESS = "S"
    FAILURE = "F"
    RUNNING = "R"


SUCCESS, FAILURE, RUNNING = Reply.SUCCESS, Reply.FAILURE, Reply.RUNNING
STATUSES: dict[str, Status] = {reply: Status[reply.name] for reply in Reply}


class Renewal(Enum):
    """Why a subtree starts over: to do its work once more, or because its last try faulted."""

    REPEAT = "repeat"
    RETRY = "retry"


class Claim(Enum):
    """How a node holds its key. An optional one is given up if it clashes with another name."""

    SOLE = "sole"
    OPTIONAL = "optional"
    SHARED = "shared"


# A subtree in a spec: a Behaviour in Python, and a nested node in JSON.
Branch: TypeAlias = Annotated[Any, Meta(extra_json_schema={"$ref": "#/$defs/Node"})]
Name: TypeAlias = Annotated[str, Meta(min_length=1)]


class NodeSpec(Struct, tag_field="kind", kw_only=True, forbid_unknown_fields=True):
    name: str


class Node(Behaviour):
    Spec: ClassVar[type[NodeSpec]]
    # The spec's fields that hold subtrees: one, a list, or a mapping.
    branch_fields: ClassVar[tuple[str, ...]] = ()
    # Stock control flow is ticked by py_trees. Every other node is one leaf to its parent.
    is_stock: ClassVar[bool] = False
    has_effect: ClassVar[bool] = False
    # Whether it can stay RUNNING even with every fact at hand.
    can_wait = False
    # Whether what it reads decides where the run goes next.
    steers = False
    # Whether its children run side by side, may be outrun by each other, or are ticked again.
    is_concurrent = False
    is_race = False
    is_reactive = False

    # Whether only some of its children run, so that they may store under one key.
    has_alternatives = False
    # The class that wraps its `fn`, where that does more than Function.
    function_type: ClassVar[Any] = None

    # Set by the Program.
    program: "Program"
    graph: "ControlGraph"
    number: int
    end: int
    slot: str
    control_slot: str
    path: str
    scope: Scope
    above: "Node | None"
    branches: "list[Node]"
    call: Callable[["Frame"], Reply]

    def __init__(self, spec: NodeSpec, **functions: "Function | None") -> None:
        if not isinstance(spec.name, str):
            raise FlowError(f"A {type(self).__name__}'s name must be text, not {spec.name!r}.")
        super().__init__(spec.name)
        self.spec: Any = spec
        self.functions = {role: fn for role, fn in functions.items() if fn is not None}
        self.models: dict[str, type] = {}
        self.calls: dict[str, Call] = {}
        self.expressions: list[Expression] = []
        self.key: str | None = None
        self.writes: dict[str, str] = {}
        self.reads: set[str] = set()
        self.absences: set[str] = set()
        for label, child in self.labelled_children():
            if not isinstance(child, Behaviour):
                raise FlowError(
                    f"{self.title}: {label or 'a child'} must be a node, not {child!r}."
                )
            self.children.append(child)
            child.parent = child.parent or self

    @classmethod
    def from_spec(cls, spec: NodeSpec) -> Self:
        node = cls.__new__(cls)
        Node.__init__(node, spec)
        return node

    @property
    def kind(self) -> str:
        return str(self.spec.__struct_config__.tag)

    @property
    def title(self) -> str:
        return f'{self.kind} "{self.name}"'

    def labelled_children(self) -> Iterator[tuple[str, Any]]:
        """Each subtree, with a label such as "then" or "on_error" where its place has a name."""
        for field in self.branch_fields:
            value = getattr(self.spec, field)
            if isinstance(value, Mapping):
                yield from ((f"{field} {name}", value[name]) for name in sorted(value))
            elif isinstance(value, list | tuple):
                yield from (("", child) for child in value)
            elif field == "child":
                yield "", value
            elif value is not None:
                yield field, value

    def behaviour(self, children: Sequence[Behaviour]) -> Behaviour:
        """The py_trees object for a stock node."""
        raise NotImplementedError

    def update(self) -> Status:
        raise FlowError(
            f"{self.title} needs a run's blackboard. Put its tree in a Flow and start it with an "
            "Engine."
        )

    def tip(self) -> Behaviour | None:
        running = (child for child in self.children if child.status is Status.RUNNING)
        return next((child.tip() for child in running), None) or super().tip()

    def ancestors(self) -> Iterator["Node"]:
        node = self.above
        while node is not None:
            yield node
            node = node.above

    def subtree(self) -> "list[Node]":
        return self.program.nodes[self.number : self.end]

    def is_hurried(self) -> bool:
        """Whether a decorator above it would take RUNNING for an answer."""
        return any(node.kind.startswith("RunningIs") for node in self.ancestors())

    def has_firm_path(self) -> bool:
        """False if it, or a node above it, is told from a sibling only by its place."""
        return not any(
            not node.path.endswith(node.name) or f"{node.path}[2]" in self.program.paths
            for node in (self, *self.ancestors())
        )

    def contains(self, other: "Node") -> bool:
        return self.number <= other.number < self.end

    def common_ancestor(self, other: "Node") -> "Node | None":
        return next((node for node in (self, *self.ancestors()) if node.contains(other)), None)

    # What the flow needs to know when it is built.

    def stores(self) -> dict[str, Claim]:
        """The names that it writes. The first becomes `self.key`."""
        return {}

    def own_key(self, claim: Claim = Claim.SOLE) -> dict[str, Claim]:
        """For a node that stores one value, under `key=` or else under its name."""
        return {self.spec.key: Claim.SOLE} if self.spec.key else {self.name: claim}

    def inner_scope(self, scope: Scope) -> Scope:
        return scope

    def bind(self, scope: Scope) -> None:
        """Check the settings against the flow and prepare for ticking."""

    def outcomes(self) -> Sequence[str]:
        return ()

    def may_fail(self) -> bool:
        return any(child.may_fail() for child in self.branches)

    def bind_expression(self, text: str, scope: Scope, *, test: bool = True) -> Expression:
        expression = Expression(text, scope, test=test)
        self.expressions.append(expression)
        self.reads |= expression.keys
        self.absences |= expression.absences
        return expression

    def bind_call(self, role: str, spec: FunctionSpec, scope: Scope, *supplied: str) -> Call:
        call = self.calls[role] = Call(self, role, spec, scope, supplied)
        self.reads |= call.keys
        self.absences |= call.absences
        return call

    # What happens to it in a run.

    def advance(self, frame: "Frame") -> Reply:
        """One tick. It may be called again after any Interrupt, and must then carry on."""
        raise NotImplementedError

    def cancel(self, frame: "Frame") -> None:
        """It was RUNNING and is no longer wanted. What it has finished stays finished."""
        slot = self.slot + frame.scope
        frame.run.lacking.pop(slot, None)
        frame.run.requests.pop(slot, None)
        self.withdraw(frame)
        for inner, child in self.children_in(frame):
            inner.halt(child)

    def withdraw(self, frame: "Frame") -> None:
        frame.close_wait(self.slot + frame.scope, "cancelled")

    def renew(self, frame: "Frame", why: Renewal) -> None:
        """Forget this attempt, here and below."""
        frame.run.forget(f"!{self.slot}{frame.scope}")
        for inner, child in self.children_in(frame):
            child.renew(inner, why)
        self.reset(frame, why)

    def reset(self, frame: "Frame", why: Renewal) -> None:
        frame.run.forget(self.slot + frame.scope)
        for key in self.writes.values():
            frame.unset(key)

    def revise(self, frame: "Frame", changed: set[str]) -> None:
        """The run is about to tick again from its root, and these keys may come out different."""

    def saw_gap(self, frame: "Frame", key: str) -> bool:
        """Whether it went ahead knowing that this fact was absent."""
        return key in self.absences

    def children_in(self, frame: "Frame") -> Iterator[tuple["Frame", "Node"]]:
        return ((frame, child) for child in self.branches)

    def receive(self, frame: "Frame", key: str, wait: OpenWait, cause: str, given: Fields) -> None:
        """Take an input addressed to one of its waits. The first event noted must be `given`."""
        raise NotImplementedError

    def keep(self, frame: "Frame", result: Fields) -> None:
        """Take the result of a Request that it made."""
        raise NotImplementedError

    def may_dispatch(self, frame: "Frame", wait: OpenWait) -> bool:
        """The last word on an effect that it requested."""
        return True

    def has_acted(self, frame: "Frame") -> bool:
        """Whether its effect has happened, or may have."""
        return False

    def abandon(self, frame: "Frame") -> None:
        """The whole run is cancelled."""

    def derived_keys(self) -> set[str]:
        """The keys whose values follow from what it reads."""
        return set(self.writes.values())

    def wake(self, frame: "Frame", wait: OpenWait) -> None:
        """Its wait's `wake` time has come."""
        frame.close_wait(wait.slot, "expired")
        frame.run.remember(wait.slot, "due")

    def advance_or_recover(self, frame: "Frame") -> Reply:
        """`advance`, for a node that has an `on_error` or `on_timeout` subtree."""
        slot = self.slot + frame.scope
        handler = frame.memory.get(f"!{slot}")
        if handler is None:
            try:
                return self.advance(frame)
            except Fault as fault:
                frame.blame(fault, self)
                timed_out = fault.timeout and fault.slot == slot
                if timed_out and getattr(self.spec, "on_timeout", None):
                    handler = "on_timeout"
                elif getattr(self.spec, "on_error", None):
                    handler = "on_error"
                else:
                    raise
                frame.run.remember(f"!{slot}", handler)
                frame.run.note(events.NODE_RECOVERING, slot, {"with": handler, "error": str(fault)})
        return frame.tick(getattr(self.spec, handler))
