"""AsyncEngine: the Engine for asyncio. No call blocks the loop."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import datetime
from functools import partial, wraps
from os import PathLike
from threading import Lock
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from bt_decision.calling import CALLER_LOOP, MAX_THREADS
from bt_decision.core.times import Duration
from bt_decision.engine.engine import Engine
from bt_decision.flow import Flow
from bt_decision.journal.journal import closed_engine

P = ParamSpec("P")
T = TypeVar("T")


def _awaitable(
    method: Callable[Concatenate[Engine, P], T],
) -> Callable[Concatenate["AsyncEngine", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "AsyncEngine", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.call(lambda engine: method(engine, *args, **kwargs))

    return call


class AsyncEngine:
    """Takes the Engine's arguments and has its methods, each to be awaited.

    The engine's own work is done on threads. A flow's `async def` functions run on the caller's
    loop. A call whose caller is cancelled still runs to its end, so no effect is left unrecorded.
    """

    def __init__(
        self,
        store: str | PathLike[str],
        *flows: Flow,
        clock: Callable[[], datetime] | None = None,
        lease: Duration = "30s",
        create: bool = True,
        dry_run: bool = False,
    ) -> None:
        self._open = partial(
            Engine, store, *flows, clock=clock, lease=lease, create=create, dry_run=dry_run
        )
        self._engine: Engine | None = None
        self._opening = Lock()
        self._threads = ThreadPoolExecutor(MAX_THREADS, "bt_decision-call")
        # A flow's function may call the engine. Waiting for its own caller's thread would not end.
        self._inner_threads = ThreadPoolExecutor(sys.maxsize, "bt_decision-inner-call")
        self._closing = self._closed = False

    async def call(self, work: Callable[[Engine], T]) -> T:
        """Run any function of the Engine off the loop."""
        is_inner = CALLER_LOOP.get() is not None
        if self._closed or (self._closing and not is_inner):
            raise closed_engine()
        threads = self._inner_threads if is_inner else self._threads
        loop, context = asyncio.get_running_loop(), copy_context()
        context.run(CALLER_LOOP.set, loop)
        future = loop.run_in_executor(threads, context.run, lambda: work(self._opened()))
        return await asyncio.shield(future)

    def _opened(self) -> Engine:
        with self._opening:
            self._engine = self._engine or self._open()
            return self._engine

    async def close(self) -> None:
        """Wait for the calls under way, then close the store."""
        self._closing = True
        await asyncio.to_thread(self._threads.shutdown)
        self._closed = True
        await asyncio.to_thread(self._inner_threads.shutdown)
        if self._engine is not None:
            await asyncio.to_thread(self._engine.close)

    async def __aenter__(self) -> Self:
        await self.call(lambda engine: None)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    start = _awaitable(Engine.start)
    start_many = _awaitable(Engine.start_many)
    get = _awaitable(Engine.get)
    answer = _awaitable(Engine.answer)
    complete = _awaitable(Engine.complete)
    fail = _awaitable(Engine.fail)
    send = _awaitable(Engine.send)
    provide = _awaitable(Engine.provide)
    cancel = _awaitable(Engine.cancel)
    retry = _awaitable(Engine.retry)
    sweep = _awaitable(Engine.sweep)
    waits = _awaitable(Engine.waits)
    events = _awaitable(Engine.events)

    def __getattr__(self, name: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        """Every other method of the Engine."""
        if name.startswith("_") or name == "start_each":
            raise AttributeError(name)
        return partial(_awaitable(getattr(Engine, name)), self)
