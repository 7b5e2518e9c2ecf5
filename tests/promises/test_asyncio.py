"""The engine from asyncio, and `async def` functions from both sides."""

import asyncio
from contextvars import ContextVar
from functools import partial
from threading import Event

import pytest

from bt_decision import AsyncEngine
from bt_decision.errors import UnknownWait
from bt_decision.nodes import Action, HumanGate, Signal, parallel
from tests.promises.kit import PATIENCE, flow_of, wait_of


async def double(amount: int) -> int:
    await asyncio.sleep(0)
    return amount * 2


class Doubler:
    async def __call__(self, amount: int) -> int:
        return await double(amount)


@pytest.fixture
def with_engine(store, clock):
    def run(work):
        async def main():
            async with AsyncEngine(store, clock=clock) as engine:
                return await asyncio.wait_for(work(engine), PATIENCE)

        return asyncio.run(main())

    return run


@pytest.mark.parametrize("fn", [double, Doubler(), partial(double), lambda amount: double(amount)])
def test_a_plain_engine_awaits_async_functions(engine, fn):
    nodes = Signal("a", fn), Action("b", fn), parallel("both", Signal("c", fn), Signal("d", fn))
    board = engine.start(flow_of(*nodes), {}).blackboard
    assert [board[key] for key in "abcd"] == [200] * 4


def test_a_plain_engine_awaits_them_even_inside_a_running_loop(engine):
    async def main():
        return engine.start(flow_of(Signal("twice", double)), {})

    assert asyncio.run(main()).blackboard["twice"] == 200


def test_an_async_function_may_itself_call_a_plain_engine(engine):
    inner = flow_of(Signal("twice", double), name="inner")

    async def delegate() -> int:
        return engine.start(inner, {}).blackboard["twice"]

    assert engine.start(flow_of(Signal("asked", delegate)), {}).blackboard["asked"] == 200


@pytest.mark.parametrize("error", [ValueError("no"), asyncio.CancelledError(), TimeoutError()])
@pytest.mark.parametrize("node", [Signal, Action])
def test_an_exception_in_an_async_function_is_a_fault(engine, node, error):
    async def broken() -> int:
        raise error

    assert engine.start(flow_of(node("broken", broken)), {}).status == "error"


def test_an_awaitable_that_is_no_coroutine_is_awaited_too(engine, log):
    class Request:
        def __await__(self):
            log.append("sent")
            return double(1).__await__()

    engine.start(flow_of(Action("post", lambda: Request())), {})
    assert log == ["sent"]


def test_a_run_is_started_and_answered_with_await(with_engine):
    async def work(engine):
        run = await engine.start(flow_of(Signal("twice", double), HumanGate("review")), {})
        assert await engine.waits() == run.waits
        with pytest.raises(UnknownWait):
            await engine.answer("nothing", "approve", "ana")
        await engine.claim(wait_of(run).id, "ana")
        return await engine.answer(wait_of(run).id, "approve", "ana")

    assert with_engine(work).outcome == "approve"


def test_the_loop_goes_on_while_a_plain_function_blocks(with_engine):
    begun, loop_ran = Event(), Event()

    async def work(engine):
        flow = flow_of(Signal("blocked", lambda: begun.set() or loop_ran.wait(PATIENCE)))
        starting = asyncio.create_task(engine.start(flow, {}))
        await asyncio.to_thread(begun.wait, PATIENCE)
        loop_ran.set()
        return await starting

    assert with_engine(work).blackboard["blocked"] is True


def test_async_functions_run_on_the_callers_loop_and_in_its_context(with_engine):
    request = ContextVar("request")

    async def work(engine):
        loop = asyncio.get_running_loop()

        async def where() -> list:
            return [asyncio.get_running_loop() is loop, request.get()]

        request.set("req-7")
        both = parallel("both", Signal("b", where), Signal("c", where))
        return await engine.start(flow_of(Action("a", where), both), {})

    board = with_engine(work).blackboard
    assert [board[key] for key in "abc"] == [[True, "req-7"]] * 3


def test_many_calls_are_under_way_at_once(with_engine):
    together = asyncio.Barrier(50)

    async def meet() -> int:
        return await together.wait()

    async def work(engine):
        flow = flow_of(Signal("met", meet))
        return await asyncio.gather(*(engine.start(flow, {}) for _ in range(50)))

    assert {run.status for run in with_engine(work)} == {"completed"}


def test_cancelling_the_caller_does_not_lose_an_effects_result(with_engine, open_engine):
    begun, may_end = asyncio.Event(), asyncio.Event()

    async def pay() -> str:
        begun.set()
        await may_end.wait()
        return "receipt 7"

    async def work(engine):
        starting = asyncio.create_task(engine.start(flow_of(Action("paid", pay)), {}, "A"))
        await begun.wait()
        starting.cancel()
        await asyncio.wait([starting])
        may_end.set()

    with_engine(work)
    assert open_engine().get("A").blackboard["paid"] == "receipt 7"


@pytest.mark.files
def test_functions_may_call_their_engine_while_all_its_threads_are_taken(with_engine, monkeypatch):
    monkeypatch.setattr("bt_decision.engine.aio.MAX_THREADS", 2)
    child = flow_of(Signal("twice", double), name="child")

    async def work(engine):
        both = asyncio.Barrier(2)

        async def follow_up(amount: int) -> int:
            await both.wait()
            return (await engine.start(child, {"amount": amount})).blackboard["twice"]

        parent = flow_of(Action("follow up", follow_up, key="child"))
        return await asyncio.gather(*(engine.start(parent, {"amount": n}) for n in (1, 2)))

    assert [run.blackboard["child"] for run in with_engine(work)] == [2, 4]
