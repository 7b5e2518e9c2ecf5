"""Signal: calls a function without effects, stores its result and succeeds.

It waits for an absent argument, and an exception is a fault. Beside other nodes it returns RUNNING
first, so that it can be computed at the same time as they are.

Its memory holds the `args` of its result. With `value` or `error` too, the result is not on the
blackboard yet: it has just arrived, or is kept in case a correction leaves the arguments alone.
"""

from collections.abc import Callable, Mapping
from typing import Any

from py_trees.behaviour import Behaviour

from bt_decision.core import events
from bt_decision.core.calls import FunctionSpec
from bt_decision.core.frame import Frame
from bt_decision.core.functions import Function
from bt_decision.core.interrupts import Fault, NeedsCode
from bt_decision.core.names import Scope
from bt_decision.core.node import RUNNING, SUCCESS, Branch, Claim, Name, Node, NodeSpec, Reply
from bt_decision.core.values import Fields
from bt_decision.core.world import Request


class Signal(Node):
    """An agent's judgement. `args` maps a parameter to a blackboard key with another name."""

    class Spec(NodeSpec, tag="Signal"):
        fn: FunctionSpec
        key: Name | None = None
        on_error: Branch = None

    branch_fields = ("on_error",)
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
        function = Function(fn, version, args)
        spec = self.Spec(name=name, fn=function.spec, key=key, on_error=on_error)
        super().__init__(spec, fn=function)

    def stores(self) -> dict[str, Claim]:
        return self.own_key()

    def bind(self, scope: Scope) -> None:
        self.fn = self.bind_call("fn", self.spec.fn, scope)
        above = list(self.ancestors())
        impatient = any(node.kind.startswith("RunningIs") for node in above)
        self.overlaps = not impatient and any(node.is_concurrent for node in above)

    def advance(self, frame: Frame) -> Reply:
        run, slot = frame.run, self.slot + frame.scope
        result = frame.memory.get(slot)
        if result is not None and len(result) == 1:
            return SUCCESS
        args = self.fn.gather(frame)
        if result is None or not self.fn.same_args(result["args"], args):
            if not run.world.has(frame, self.fn):
                raise NeedsCode(self.fn, slot)
            if self.overlaps:
                run.requests[slot] = Request(frame, self.fn, args)
                return RUNNING
            result = run.world.ask(frame, self.fn, args)
            self._note(frame, result)
        if "error" in result:
            run.forget(slot)
            raise Fault(result["error"])
        run.remember(slot, {"args": args})
        frame.write(self.key, result["value"])
        return SUCCESS

    def keep(self, frame: Frame, result: Fields) -> None:
        self._note(frame, result)
        kept = {name: result[name] for name in ("args", "value", "error") if name in result}
        frame.run.remember(self.slot + frame.scope, kept)

    def _note(self, frame: Frame, result: Fields) -> None:
        code = events.SIGNAL_FAILED if "error" in result else events.SIGNAL_GENERATED
        frame.run.note(code, self.slot + frame.scope, result)

    def revise(self, frame: Frame, changed: set[str]) -> None:
        slot = self.slot + frame.scope
        if self.reads & changed:
            frame.run.forget(f"!{slot}")
        result = frame.memory.get(slot)
        if result is not None and len(result) == 1 and self.key in frame.board:
            frame.run.remember(slot, result | {"value": frame.board[self.key]})
            frame.unset(self.key)
