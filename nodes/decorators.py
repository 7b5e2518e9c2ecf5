"""py_trees' stock decorators in a flow. Each is still decided by py_trees' own code.

Those that only map a status are part of the control graph. The others count, latch or hold: a
scratch instance is given the run's counters and the child's status, and its `update()` decides.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import msgspec
from py_trees import behaviours, decorators
from py_trees.behaviour import Behaviour
from py_trees.common import OneShotPolicy, Status

from bt_decision.core.frame import Frame
from bt_decision.core.names import Scope
from bt_decision.core.node import (
    RUNNING,
    STATUSES,
    Branch,
    Claim,
    Name,
    Node,
    NodeSpec,
    Renewal,
    Reply,
)
from bt_decision.core.values import Fields


class DecoratorSpec(NodeSpec, kw_only=True):
    child: Branch


class StockDecorator(Node):
    stock: ClassVar[Any]
    branch_fields = ("child",)

    @classmethod
    def settings_of(cls, decorator: Any) -> Fields:
        return {}

    def behaviour(self, children: Sequence[Behaviour]) -> Behaviour:
        behaviour: Behaviour = self.stock(self.name, children[0], *self.arguments())
        return behaviour

    def arguments(self) -> tuple[Any, ...]:
        return ()

    def may_fail(self) -> bool:
        if self.kind in ("FailureIsSuccess", "FailureIsRunning", "WaitUntil"):
            return False
        return (
            self.kind in ("Inverter", "SuccessIsFailure", "RunningIsFailure") or super().may_fail()
        )


class Counting(StockDecorator):
    counters: ClassVar[tuple[str, ...]] = ()

    def consult(self, frame: Frame, child: Reply) -> Reply:
        """What py_trees' decorator says to this status of its child."""
        slot = self.slot + frame.scope
        before = frame.memory.get(slot, {})
        stub = behaviours.Dummy(self.name)
        stub.status = STATUSES[child]
        decorator = self.behaviour([stub])
        vars(decorator).update(before)
        status = decorator.update()
        if status is not Status.RUNNING:
            decorator.terminate(status)
        after = before | {name: getattr(decorator, name) for name in self.counters}
        if after != before:
            frame.run.remember(slot, after)
        return Reply[status.name]


class Holding(Counting):
    """Stays RUNNING although its child has finished, until the child finishes differently."""

    can_wait = True
    is_reactive = True

    def bind(self, scope: Scope) -> None:
        below = self.subtree()
        self.watched = {key for node in below if node.steers for key in node.reads}
        self.polls = any(node.kind == "Leaf" for node in below)

    def advance(self, frame: Frame) -> Reply:
        child = frame.tick(self.spec.child)
        status = self.consult(frame, child)
        if status is RUNNING and child is not RUNNING:
            frame.hold(self, self.watched, self.polls)
        return status


class Looping(Counting):
    """Ticks its child again, as a new attempt, until py_trees says that it is done.

    Above nodes that remember their results, the count outlives a pre-emption and a finished loop
    does not start again: a reactive parent re-checks conditions only.
    """

    can_wait = True

    def bind(self, scope: Scope) -> None:
        below = self.subtree()[1:]
        self.durable = any(
            node.kind != "Leaf" and (node.calls or node.has_effect or node.writes or node.can_wait)
            for node in below
            if not isinstance(node, StockDecorator | Constant)
        )

    def advance(self, frame: Frame) -> Reply:
        run, slot = frame.run, self.slot + frame.scope
        child = frame.tick(self.spec.child)
        if "spent" in frame.memory.get(slot, {}):
            return child
        status = self.consult(frame, child)
        if status is not RUNNING:
            if self.durable:
                run.remember(slot, frame.memory[slot] | {"spent": True})
            else:
                run.forget(slot)
        elif child is not RUNNING:
            self.spec.child.renew(frame, Renewal.REPEAT)
            run.again = True
        return status

    def cancel(self, frame: Frame) -> None:
        super().cancel(frame)
        if not self.durable:
            frame.run.forget(self.slot + frame.scope)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        """Rounds that went by on the old facts do not count, unless they have had effects."""
        below = list(frame.walk(self))
        is_stale = any(node.reads & changed for _, node in below)
        if is_stale and not any(node.has_acted(inner) for inner, node in below):
            frame.run.forget(self.slot + frame.scope)

    def reset(self, frame: Frame, why: Renewal) -> None:
        if why is Renewal.REPEAT or not any(node.has_effect for node in self.subtree()):
            super().reset(frame, why)


class StockRepeat(Looping):
    class Spec(DecoratorSpec, tag="Repeat"):
        num_success: int

    stock = decorators.Repeat
    counters = ("success",)

    @classmethod
    def settings_of(cls, decorator: Any) -> Fields:
        return {"num_success": decorator.num_success}

    def arguments(self) -> tuple[Any, ...]:
        return (self.spec.num_success,)


class StockRetry(Looping):
    class Spec(DecoratorSpec, tag="RetryOnFailure"):
        num_failures: int

    stock = decorators.Retry
    counters = ("failures",)

    @classmethod
    def settings_of(cls, decorator: Any) -> Fields:
        return {"num_failures": decorator.num_failures}

    def arguments(self) -> tuple[Any, ...]:
        return (self.spec.num_failures,)


class StockCount(Counting):
    class Spec(DecoratorSpec, tag="Count"):
        pass

    stock = decorators.Count
    counters = ("total_tick_count", "running_count", "success_count", "failure_count")

    def advance(self, frame: Frame) -> Reply:
        edits = frame.run.edits
        child = frame.tick(self.spec.child)
        # A tick that only goes on waiting is not counted, so that it need not be saved.
        return (
            child if child is RUNNING and frame.run.edits == edits else self.consult(frame, child)
        )

    def cancel(self, frame: Frame) -> None:
        super().cancel(frame)
        counts = frame.memory.get(self.slot + frame.scope, {})
        interrupts = {"interrupt_count": counts.get("interrupt_count", 0) + 1}
        frame.run.remember(self.slot + frame.scope, counts | interrupts)

    def reset(self, frame: Frame, why: Renewal) -> None:
        pass


class StockOneShot(StockDecorator):
    class Spec(DecoratorSpec, tag="OneShot"):
        policy: Literal["ON_COMPLETION", "ON_SUCCESSFUL_COMPLETION"] = "ON_SUCCESSFUL_COMPLETION"

    stock = decorators.OneShot

    @classmethod
    def settings_of(cls, decorator: Any) -> Fields:
        return {"policy": decorator.policy.name}

    def arguments(self) -> tuple[Any, ...]:
        return (OneShotPolicy[self.spec.policy],)

    def advance(self, frame: Frame) -> Reply:
        slot = self.slot + frame.scope
        if latched := frame.memory.get(slot):
            return Reply(latched)
        status = frame.tick(self.spec.child)
        if STATUSES[status] in OneShotPolicy[self.spec.policy].value:
            frame.run.remember(slot, status.value)
        return status

    def renew(self, frame: Frame, why: Renewal) -> None:
        if self.slot + frame.scope not in frame.memory:
            super().renew(frame, why)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        frame.run.forget(self.slot + frame.scope)


class StockCondition(Holding):
    class Spec(DecoratorSpec, tag="WaitUntil"):
        status: Literal["SUCCESS", "FAILURE", "RUNNING"]

    stock = decorators.Condition

    @classmethod
    def settings_of(cls, decorator: Any) -> Fields:
        return {"status": decorator.succeed_status.name}

    def arguments(self) -> tuple[Any, ...]:
        return (Status[self.spec.status],)

    def advance(self, frame: Frame) -> Reply:
        status = super().advance(frame)
        if status is not RUNNING:
            frame.halt(self.spec.child)
        return status


class StockStatusToBlackboard(StockDecorator):
    class Spec(DecoratorSpec, tag="StatusToBlackboard"):
        key: Name

    stock = decorators.PassThrough
    key: str

    @classmethod
    def settings_of(cls, decorator: Any) -> Fields:
        return {"key": decorator.variable_name.lstrip("/")}

    def stores(self) -> dict[str, Claim]:
        return {self.spec.key: Claim.SHARED}

    def advance(self, frame: Frame) -> Reply:
        status = frame.tick(self.spec.child)
        value = {"$enum": status.name, "of": "Status"}
        if frame.board.get(self.key) != value:
            frame.write(self.key, value)
        return status

    def revise(self, frame: Frame, changed: set[str]) -> None:
        frame.unset(self.key)


class Constant(Node):
    """py_trees' Success, Failure and Running leaves, which need no code."""

    class Spec(NodeSpec, tag="Constant"):
        status: Literal["SUCCESS", "FAILURE", "RUNNING"]

    def may_fail(self) -> bool:
        return bool(self.spec.status == "FAILURE")

    def behaviour(self, children: Sequence[Behaviour]) -> Behaviour:
        behaviour: Behaviour = getattr(behaviours, self.spec.status.title())(self.name)
        return behaviour

    def advance(self, frame: Frame) -> Reply:
        status = Reply[self.spec.status]
        return frame.hold(self, set()) if status is RUNNING else status


def _without_settings(stock: type, base: type[StockDecorator]) -> type[StockDecorator]:
    spec = msgspec.defstruct("Spec", [], bases=(DecoratorSpec,), tag=stock.__name__)
    attributes = {"Spec": spec, "stock": stock, "is_stock": base is StockDecorator}
    return type(f"Stock{stock.__name__}", (base,), attributes)


_MAPPING = (
    decorators.Inverter,
    decorators.PassThrough,
    decorators.FailureIsSuccess,
    decorators.SuccessIsFailure,
    decorators.RunningIsSuccess,
    decorators.RunningIsFailure,
)
STOCK_DECORATORS: dict[type, type[StockDecorator]] = {
    **{stock: _without_settings(stock, StockDecorator) for stock in _MAPPING},
    decorators.FailureIsRunning: _without_settings(decorators.FailureIsRunning, Holding),
    decorators.SuccessIsRunning: _without_settings(decorators.SuccessIsRunning, Holding),
    decorators.Condition: StockCondition,
    decorators.Count: StockCount,
    decorators.OneShot: StockOneShot,
    decorators.Repeat: StockRepeat,
    decorators.Retry: StockRetry,
    decorators.StatusToBlackboard: StockStatusToBlackboard,
}
