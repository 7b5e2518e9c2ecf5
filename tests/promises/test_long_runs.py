"""An engine keeps the state of a long run between calls. The store must have the last word."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from pydantic import BaseModel

from bt_decision import Flow
from bt_decision.nodes import (
    Action,
    AsyncAction,
    ForEach,
    Retry,
    SignOff,
    Sleep,
    parallel,
    sequence,
)
from tests.promises.kit import approve, events_of, flow_of, wait_of
from tests.random_flows import Case, Countdown

GATES = 24


def gates(*after):
    return flow_of(*(SignOff(f"gate {n}") for n in range(GATES)), *after)


def far_along(engine, flow, answers=GATES - 4):
    run = engine.start(flow, {"note": "a secret"})
    for _ in range(answers):
        run = approve(engine, run)
    return run


def test_it_sees_what_another_process_did_in_between(engine, open_engine):
    run = approve(open_engine(), far_along(engine, gates()))
    assert wait_of(engine.get(run.id)).node == f"gate {GATES - 3}"
    run = approve(engine, run)
    assert dict(run.blackboard) == dict(open_engine().get(run.id).blackboard)
    assert engine.replay(run.id).ok


def test_a_returned_run_stays_as_it_stood(engine):
    earlier = engine.get(far_along(engine, gates()).id)
    board, wait = dict(earlier.blackboard), wait_of(earlier)
    approve(engine, approve(engine, earlier))
    assert (dict(earlier.blackboard), wait_of(earlier)) == (board, wait)


def test_erasure_by_another_process_reaches_it(engine, open_engine):
    run = far_along(engine, gates(), GATES)
    assert engine.get(run.id).blackboard["note"] == "a secret"
    open_engine().erase(run.id, by="dpo")
    assert not engine.get(run.id).blackboard


def test_it_follows_a_migration_by_another_process(engine, open_engine):
    run, newer = far_along(engine, gates()), gates(SignOff("last"))
    engine.get(run.id)
    open_engine().migrate(newer)
    assert engine.get(run.id).version == newer.version


@pytest.mark.files
def test_it_takes_up_code_that_the_engine_is_given_later(engine, log):
    flow = gates(Action("pay", log.effect("pay")))
    run = far_along(engine, Flow.from_json(flow.to_json()), GATES - 1)
    engine.get(run.id)
    engine.migrate(flow, [])
    assert (approve(engine, run).status, log) == ("completed", ["pay"])


class Batch(BaseModel):
    lines: list[str]


LINES = [f"line {n} " * 40 for n in range(40)]


def fan_out(child, **options):
    return flow_of(ForEach("each", "lines", child, **options), input=Batch)


def test_its_large_values_outlive_the_engine(open_engine):
    engine, other = open_engine(), open_engine()
    run = engine.start(fan_out(AsyncAction("read", "clerks"), collect="read"), {"lines": LINES})
    texts = [f"{n}" * 5_000 for n in range(len(LINES))]
    for n, wait in enumerate(run.waits[:-1]):
        run = (engine if n % 3 else other).complete(wait.id, texts[n])
    last = engine.complete(wait_of(run).id, texts[-1])
    engine.close()
    other.close()
    assert run.blackboard["lines"] == LINES and last.blackboard["each"] == texts


def test_threads_finish_its_tasks_in_any_order(engine):
    task = Retry("again", AsyncAction("read", "clerks", timeout="1h"))
    run = engine.start(fan_out(task, collect="read"), {"lines": LINES})
    waits = Random(1).sample(run.waits, len(LINES))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda wait: engine.complete(wait.id, wait.item[0]), waits))
    assert engine.get(run.id).blackboard["each"] == list(range(len(LINES)))
    assert engine.verify(replay=True).ok


def test_its_timers_fire_in_order_of_time(engine, clock):
    child = sequence("item", AsyncAction("read", "clerks"), Sleep("rest", "1h"))
    run = engine.start(fan_out(child), {"lines": LINES})
    order = Random(1).sample(run.waits, len(LINES))
    for wait in order:
        clock.advance(seconds=1)
        engine.complete(wait.id)
    clock.advance(hours=2)
    engine.sweep()
    woken = events_of(engine, run, "node.succeeded", "rest")
    assert [event.item for event in woken] == [wait.item for wait in order]


def test_a_sweep_ticks_a_run_once_however_many_of_its_waits_are_due(engine, clock):
    leaves = (Countdown(f"leaf {n}", 9) for n in range(3))
    run = engine.start(flow_of(parallel("all", *leaves), input=Case), {"a": 1})
    clock.advance(hours=1)
    engine.sweep()
    assert len(events_of(engine, run, "leaf.ticked", "leaf 0")) == 2


def test_its_error_names_the_oldest_unknown_effect(engine, open_engine, clock):
    run = engine.start(fan_out(AsyncAction("read", "clerks")), {"lines": LINES})
    for wait in run.waits[20:]:
        engine.complete(wait.id)
    for wait in run.waits[1::-1]:
        engine.claim(wait.id, "a worker")
        clock.advance(minutes=1)
        engine.sweep()
    assert "item [0]" in engine.get(run.id).error == open_engine().get(run.id).error
