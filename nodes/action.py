"""Action: an effect in this process. RUNNING until its result is recorded, then SUCCESS.

Its intent is committed before its function is called. An exception is a fault. Once announced it is
not cancelled: its result is recorded even if its branch has been pre-empted.
"""

from collections.abc import Callable, Mapping
from typing import Any

from py_trees.behaviour import Behaviour

from bt_decision.core import effects
from bt_decision.core.calls import FunctionSpec
from bt_decision.core.frame import Frame
from bt_decision.core.functions import Function
from bt_decision.core.names import Scope
from bt_decision.core.node import Branch, Claim, Name, NodeSpec
from bt_decision.core.state import OpenWait
from bt_decision.core.values import Fields
from bt_decision.nodes.effectful import Effectful


class Action(Effectful):
    """Calls `fn` once. Only an `idempotent` action is called again after a crash.

    The value of `once_per` is claimed across the store, among actions with the same name or the
    same `claim_scope`. A second claim is a fault.
    """

    class Spec(NodeSpec, tag="Action"):
        fn: FunctionSpec
        idempotent: bool = False
        once_per: str | None = None
        claim_scope: Name | None = None
        key: Name | None = None
        has_result: bool = True
        on_error: Branch = None

    branch_fields = ("on_error",)

    def __init__(
        self,
        name: str,
        fn: Callable[..., Any],
        idempotent: bool = False,
        once_per: str | None = None,
        *,
        claim_scope: str | None = None,
        version: str | None = None,
        key: str | None = None,
        args: Mapping[str, str] | None = None,
        on_error: Behaviour | None = None,
    ) -> None:
        function = Function(fn, version, args)
        spec = self.Spec(
            name=name,
            fn=function.spec,
            idempotent=idempotent,
            once_per=once_per,
            claim_scope=claim_scope,
            key=key,
            has_result=not function.returns_nothing,
            on_error=on_error,
        )
        super().__init__(spec, fn=function)

    def stores(self) -> dict[str, Claim]:
        return super().stores() if self.spec.has_result or self.spec.key else {}

    def bind(self, scope: Scope) -> None:
        super().bind(scope)
        self.fn = self.work = self.bind_call("fn", self.spec.fn, scope, "idempotency_key")

    def begin(self, frame: Frame, detail: Fields) -> None:
        slot = self.slot + frame.scope
        detail["role"], detail["args"] = "fn", self.fn.gather(frame)
        effects.request(frame, slot, slot, detail)

    def withdraw(self, frame: Frame) -> None:
        slot = self.slot + frame.scope
        if slot in frame.run.waits and effects.is_request(frame.run.waits[slot]):
            effects.retract(frame, slot)

    def try_again(self, frame: Frame, wait: OpenWait) -> None:
        # With the first try's arguments, and even if the branch has been pre-empted since.
        effects.request(frame, wait.slot, wait.slot, wait.detail)
