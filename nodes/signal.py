"""Signal: calls a function without effects, stores its result and succeeds.

It waits for an absent argument, and an exception is a fault. Beside other nodes it returns RUNNING
first, so that it can be computed at the same time as they are.

Its memory holds the `args` of its result. With `value` or `error` too, the result is not on the
blackboard yet: it has just arrived, or is kept in case a correction leaves the arguments alone.
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from py_trees.behaviour import Behaviour

from bt_decision.core import events
from bt_decision.core.calls import FunctionSpec
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault, NeedsCode
from bt_decision.core.names import Scope
from bt_decision.core.node import (
    RUNNING,
    SUCCESS,
    Branch,
    Claim,
    Name,
    Node,
    NodeSpec,
    Renewal,
    Reply,
)
from bt_decision.core.values import Fields, snapshot_id
from bt_decision.core.world import Request
from bt_decision.nodes.signal_function import SignalFunction

_FINDING_PARTS = ("confidence", "candidates")


class Signal(Node):
    """An agent's judgement. `args` maps a parameter to a blackboard key with another name."""

    class Spec(NodeSpec, tag="Signal"):
        fn: FunctionSpec
        key: Name | None = None
        finding: bool = False
        on_error: Branch = None

    branch_fields = ("on_error",)
    function_type: ClassVar[Any] = SignalFunction
    key: str

    def __init__(
        self,
        name: str,
        fn: Callable[..., Any],
        version: str | None = None,
        *,
        key: str | None = None,
        args: Mapping[str, str] | None = None,
        on_error: Behaviour | None = None,
    ) -> None:
        function = SignalFunction(fn, version, args)
        spec = self.Spec(
            name=name, fn=function.spec, key=key, finding=function.gives_finding, on_error=on_error
        )
        super().__init__(spec, fn=function)

    def stores(self) -> dict[str, Claim]:
        name = self.spec.key or self.name
        parts = _FINDING_PARTS if self.spec.finding else ()
        return dict.fromkeys([name, *(f"{name}.{part}" for part in parts)], Claim.SOLE)

    def bind(self, scope: Scope) -> None:
        self.fn = self.bind_call("fn", self.spec.fn, scope)
        self.overlaps = not self.is_hurried() and any(n.is_concurrent for n in self.ancestors())
        # Each part of a result that goes on the blackboard, and its key.
        self.parts = dict(zip(("value", *_FINDING_PARTS), self.writes.values(), strict=False))

    def advance(self, frame: Frame) -> Reply:
        run, slot = frame.run, self.slot + frame.scope
        result, call = frame.memory.get(slot), self.fn
        if result is not None and _is_stored(result):
            return SUCCESS
        args = call.gather(frame)
        if result is None or not call.same_args(result["args"], args):
            if not run.world.has(frame, call):
                raise NeedsCode(call, slot)
            if self.overlaps:
                run.requests[slot] = Request(frame, call, args)
                run.unmet += 1
                return RUNNING
            result = run.world.ask(frame, call, args)
            self.note(frame, result)
        if "error" in result:
            run.forget(slot)
            raise Fault(result["error"])
        if self.spec.finding:
            run.remember(slot, {"args": args, "snapshots": _snapshots(result)})
            for part, key in self.parts.items():
                frame.write(key, result.get(part, [] if part == "candidates" else None))
        else:
            run.remember(slot, {"args": args})
            frame.write(self.key, result["value"])
        return SUCCESS

    def keep(self, frame: Frame, result: Fields) -> None:
        self.note(frame, result)
        kept = {name: result[name] for name in ("args", "error", *self.parts) if name in result}
        frame.run.remember(self.slot + frame.scope, kept)

    def note(self, frame: Frame, result: Fields) -> None:
        slot = self.slot + frame.scope
        if "error" in result:
            frame.run.note(events.SIGNAL_FAILED, slot, result)
        elif self.spec.finding:
            frame.run.note(
                events.SIGNAL_GENERATED, slot, result | {"snapshots": _snapshots(result)}
            )
        else:
            frame.run.note(events.SIGNAL_GENERATED, slot, result)

    def reset(self, frame: Frame, why: Renewal) -> None:
        # Another node may have stored under its key, as a fallback or as another step of a Plan.
        result = frame.memory.get(self.slot + frame.scope)
        if result is not None and _is_stored(result):
            super().reset(frame, why)
        else:
            frame.run.forget(self.slot + frame.scope)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        slot = self.slot + frame.scope
        result = frame.memory.get(slot)
        if result is not None and _is_stored(result):
            if self.key in frame.board:
                parts = {part: frame.board.get(key) for part, key in self.parts.items()}
                frame.run.remember(slot, result | parts)
            else:
                frame.run.forget(slot)
            for key in self.parts.values():
                frame.unset(key)


def _is_stored(result: Fields) -> bool:
    return "value" not in result and "error" not in result


def _snapshots(result: Fields) -> Fields:
    return {"input": snapshot_id(result["args"]), "output": snapshot_id(result["value"])}
