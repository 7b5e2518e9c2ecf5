"""AsyncAction: hands a task out. RUNNING until it is completed, then SUCCESS.

A failed task or a timeout is a fault. A worker holds a task under a lease; if the lease lapses, an
idempotent task is offered again and any other stops the run, effect unknown.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace
from py_trees.behaviour import Behaviour

from bt_decision.core import effects, events
from bt_decision.core.calls import Call, FunctionSpec
from bt_decision.core.frame import Frame
from bt_decision.core.functions import function_of, spec_of
from bt_decision.core.names import Scope
from bt_decision.core.node import Branch, Name, NodeSpec
from bt_decision.core.state import OpenWait
from bt_decision.core.times import Duration, duration_micros, optional_duration
from bt_decision.core.values import Fields
from bt_decision.errors import Conflict, NotAllowed
from bt_decision.nodes.effectful import Effectful


class AsyncAction(Effectful):
    """Work that is done elsewhere.

    `worker` is a function, which `btd worker` serves, or the name of a queue for outside workers,
    whose task carries the keys listed in `args`. `on_cancel` is called when the task is withdrawn.
    """

    class Spec(NodeSpec, tag="AsyncAction"):
        worker: FunctionSpec | None = None
        queue: Name | None = None
        args: dict[str, str] = {}
        timeout: str | None = None
        idempotent: bool = False
        once_per: str | None = None
        claim_scope: Name | None = None
        key: Name | None = None
        on_cancel: FunctionSpec | None = None
        on_error: Branch = None
        on_timeout: Branch = None

    branch_fields = ("on_error", "on_timeout")

    def __init__(
        self,
        name: str,
        worker: Callable[..., Any] | str | None = None,
        timeout: Duration | None = None,
        *,
        args: Sequence[str] | Mapping[str, str] = (),
        idempotent: bool = False,
        once_per: str | None = None,
        claim_scope: str | None = None,
        version: str | None = None,
        key: str | None = None,
        on_cancel: Callable[..., Any] | None = None,
        on_error: Behaviour | None = None,
        on_timeout: Behaviour | None = None,
    ) -> None:
        names = [args] if isinstance(args, str) else args
        keys = dict(args) if isinstance(args, Mapping) else {key: key for key in names}
        function = function_of(None if isinstance(worker, str) else worker, version, keys)
        cancel = function_of(on_cancel)
        spec = self.Spec(
            name=name,
            worker=spec_of(function),
            queue=worker if isinstance(worker, str) else None,
            args={} if function else keys,
            timeout=optional_duration(timeout),
            idempotent=idempotent,
            once_per=once_per,
            claim_scope=claim_scope,
            key=key,
            on_cancel=spec_of(cancel),
            on_error=on_error,
            on_timeout=on_timeout,
        )
        super().__init__(spec, worker=function, on_cancel=cancel)

    def bind(self, scope: Scope) -> None:
        super().bind(scope)
        spec = self.spec
        if spec.worker:
            self.task = self.work = self.bind_call(
                "worker", spec.worker, scope, "idempotency_key", "cancelled"
            )
        else:
            outside = FunctionSpec("args", dict.fromkeys(spec.args, "wait"), spec.args)
            self.task = self.work = Call(self, "worker", outside, scope)
            self.reads |= self.task.keys
        if spec.on_cancel:
            supplied = ("idempotency_key", "task_key", "wait_id")
            self.calls["on_cancel"] = Call(self, "on_cancel", spec.on_cancel, scope, supplied)
        self.timeout = duration_micros(spec.timeout) if spec.timeout else None

    def begin(self, frame: Frame, detail: Fields) -> None:
        run, slot = frame.run, self.slot + frame.scope
        detail["args"] = self.task.gather(frame)
        if "claim" in detail and not self.take_claim(frame, detail):
            run.again = True
            return
        due = None if self.timeout is None else run.now + self.timeout
        wait = frame.open_wait(slot, "task", detail, due)
        run.note(events.ACTION_DISPATCHED, slot, {"wait": run.wait_id(wait), **detail})

    def receive(self, frame: Frame, key: str, wait: OpenWait, cause: str, given: Fields) -> None:
        holder = wait.detail.get("holder")
        if cause == "claim" and wait.kind == "task":
            if holder is not None:
                raise Conflict(f'Task "{given["wait"]}" is already claimed by {holder}.')
            frame.run.note(events.ACTION_CLAIMED, key, given)
            frame.amend_wait(replace(wait, leased=True), holder=given["by"])
        elif cause == "release" and wait.kind == "task":
            if holder != given["by"]:
                raise NotAllowed(f'Task "{given["wait"]}" is not claimed by {given["by"]}.')
            frame.run.note(events.ACTION_RELEASED, key, given)
            self.try_again(frame, wait)
        else:
            super().receive(frame, key, wait, cause, given)

    def try_again(self, frame: Frame, wait: OpenWait) -> None:
        frame.amend_wait(replace(wait, leased=False), holder=None)

    def wake(self, frame: Frame, wait: OpenWait) -> None:
        self._recall(frame, wait, "expired")
        self.fail(frame, wait, f"no result came within {self.spec.timeout}", timeout=True)
        if wait.leased:  # Not a known failure, so the claim must never be given up.
            self.amend(frame, claim=None, tried=True)

    def withdraw(self, frame: Frame) -> None:
        slot = self.slot + frame.scope
        wait = frame.run.waits.get(slot)
        if wait is None or wait.kind != "task":
            return
        self._recall(frame, wait, "cancelled")
        if wait.leased:  # A worker may have done it already, or may yet.
            unknown = None if self.spec.idempotent else wait.detail | {"holder": None}
            self.amend(frame, key=wait.detail["key"], tried=True, unknown=unknown)
            return
        if "claim" in wait.detail:
            frame.run.claims[wait.detail["claim"]] = None
        # Told to cancel this key, the other side may refuse it for good. A new task gets its own.
        self.amend(frame, key=effects.idempotency_key(frame.run, "task", wait.number))

    def _recall(self, frame: Frame, wait: OpenWait, how: str) -> None:
        run = frame.run
        frame.close_wait(wait.slot, how)
        if run.was_visible(wait.slot, wait) and "on_cancel" in self.calls:
            supplied = {"task_key": wait.detail["key"], "wait_id": run.wait_id(wait)}
            effects.request_notice(frame, self.calls["on_cancel"], wait, supplied)
