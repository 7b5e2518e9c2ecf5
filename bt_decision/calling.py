"""The live world: it calls users' functions, plain or async, one at a time or side by side."""

import asyncio
import logging
import os
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from inspect import isawaitable, iscoroutinefunction
from threading import Lock, Thread
from typing import Any
from weakref import WeakKeyDictionary

from bt_decision.core.calls import Call
from bt_decision.core.frame import Frame
from bt_decision.core.state import RunState
from bt_decision.core.values import PLAIN, Fields, are_simple
from bt_decision.core.world import Request
from bt_decision.errors import InvalidInput

log = logging.getLogger("bt_decision")

MAX_THREADS = 256
# Set by AsyncEngine, so that `async def` functions run on the loop that their clients belong to.
CALLER_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("loop", default=None)


class _Helpers:
    """The pool and the event loop that a process's engines share. Their threads start at need."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(MAX_THREADS, "bt_decision-signal")
        self._loop: asyncio.AbstractEventLoop | None = None
        self._starting = Lock()

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:  # Clients belong to one loop, so there must never be two.
            if self._loop is None:
                loop = asyncio.new_event_loop()
                Thread(target=loop.run_forever, name="bt_decision-loop", daemon=True).start()
                self._loop = loop
            return self._loop


_helpers = _Helpers()
if hasattr(os, "register_at_fork"):  # A child inherits neither the pool's threads nor the loop's.
    os.register_at_fork(after_in_child=lambda: _Helpers.__init__(_helpers))


def _schedule(coroutine: Coroutine[Any, Any, Any]) -> "Future[Any]":
    loop = CALLER_LOOP.get() or _helpers.loop()
    if asyncio._get_running_loop() is loop:  # Blocking on it from here would never end.
        return _helpers.pool.submit(asyncio.run, coroutine)
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


def invoke(fn: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    result = fn(**arguments)
    return result if type(result) in PLAIN else _awaited(result)


def _awaited(result: Any) -> Any:
    if result is None or not isawaitable(result):
        return result

    async def finish() -> Any:
        return await result

    return _schedule(finish()).result()


def describe(error: BaseException, run: RunState | None = None, call: Call | None = None) -> str:
    """An exception as text for the record. Its traceback goes to the log, at level INFO."""
    who = f'Run "{run.id}": {call.node.title}' if run and call else "A flow's function"
    log.info("%s raised an exception.", who, exc_info=error)
    text = str(error) if type(error) is InvalidInput else f"{type(error).__name__}: {error}"
    return text[:2000].encode(errors="replace").decode().removesuffix(": ")


class LiveWorld:
    def __init__(self, claimant: Callable[[str], str | None] = lambda claim: None) -> None:
        self._claimant = claimant
        self._racing: WeakKeyDictionary[RunState, dict[str, tuple[Fields, Future[Any]]]]
        self._racing = WeakKeyDictionary()

    def has(self, frame: Frame, call: Call) -> bool:
        return call.function is not None

    def claimant(self, frame: Frame, slot: str, claim: str) -> str | None:
        return self._claimant(claim)

    def ask(self, frame: Frame, call: Call, args: Fields) -> Fields:
        function, run = call.function, frame.run
        assert function is not None
        arguments = function.arguments(run, args)
        try:
            value = function.fn(**arguments)
            if type(value) is function.simple_result and are_simple((value,)):
                return {"args": args, "value": value, "code": function.digest}
            value = _awaited(value)
            return {"args": args, **function.record(run, call.node.key or "", value)}
        except Exception as error:
            return _failure(Request(frame, call, args), error)

    def ask_together(self, requests: dict[str, Request]) -> Iterable[tuple[str, Fields]]:
        run = next(iter(requests.values())).frame.run
        earlier = self._racing.pop(run, {})
        if len(requests) == 1 and not earlier:
            return [(slot, self.ask(*request)) for slot, request in requests.items()]
        futures = {}
        for slot, request in requests.items():
            args, future = earlier.get(slot, (None, None))
            futures[slot] = future if future and args == request.args else _submit(request)
        if any(a.is_race for request in requests.values() for a in request.call.node.ancestors()):
            wait(futures.values(), return_when=FIRST_COMPLETED)
            slower = {slot: future for slot, future in futures.items() if not future.done()}
            self._racing[run] = {slot: (requests[slot].args, f) for slot, f in slower.items()}
            futures = {slot: future for slot, future in futures.items() if slot not in slower}
        return [(slot, _result(requests[slot], future)) for slot, future in futures.items()]


def _submit(request: Request) -> "Future[Any]":
    function = request.call.function
    assert function is not None
    arguments = function.arguments(request.frame.run, request.args)
    if iscoroutinefunction(function.fn):
        return _schedule(function.fn(**arguments))
    return _helpers.pool.submit(copy_context().run, invoke, function.fn, arguments)


def _result(request: Request, future: "Future[Any]") -> Fields:
    frame, call, args = request
    assert call.function is not None
    try:
        result = call.function.record(frame.run, call.node.key or "", future.result())
    except Exception as error:
        return _failure(request, error)
    return {"args": args, **result}


def _failure(request: Request, error: Exception) -> Fields:
    frame, call, args = request
    assert call.function is not None
    return {"args": args, "error": describe(error, frame.run, call), "code": call.function.digest}
