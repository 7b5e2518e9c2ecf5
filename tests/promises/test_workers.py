"""Tasks under leases: served by Workers, or claimed and completed from outside."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Barrier, Event, Thread, current_thread

import pytest

from bt_decision import Worker
from bt_decision.errors import Conflict, NotAllowed, WaitCancelled
from bt_decision.nodes import Action, AsyncAction, Decide, Retry, Sleep
from tests.promises.kit import PATIENCE, events_of, flow_of, wait_of


@contextmanager
def working(engine, **options):
    worker = Worker(engine, interval="0.005s", **options)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(worker.run)
        try:
            yield worker
        finally:
            worker.stop()
            running.result(PATIENCE)


def drain(engine):
    Worker(engine).run(until_idle=True)


def test_a_task_waits_for_a_worker_that_has_its_function(open_engine, log):
    flow = flow_of(AsyncAction("quote", lambda amount: amount * 2), log.action("mail"))
    run = open_engine().start(flow, {})
    drain(open_engine())
    engine = open_engine(flow)
    assert engine.get(run.id) == run
    drain(engine)
    assert (engine.get(run.id).blackboard["quote"], log) == (200, ["mail"])


def test_a_worker_fires_timers_and_serves_what_follows(engine, clock, log):
    run = engine.start(flow_of(Sleep("pause", "1h"), AsyncAction("scan", log.effect("scan"))), {})
    clock.advance(hours=1)
    drain(engine)
    assert (engine.get(run.id).status, log) == ("completed", ["scan"])


def test_an_async_function_can_be_a_task(engine):
    async def quote(amount: int) -> int:
        return amount + 1

    run = engine.start(flow_of(AsyncAction("quoted", quote)), {})
    drain(engine)
    assert engine.get(run.id).blackboard["quoted"] == 101


def test_an_exception_in_a_task_is_a_fault_and_a_new_try_has_the_same_key(engine, log):
    run = engine.start(flow_of(Retry("try", AsyncAction("scan", log.effect("scan", 9)), 2)), {})
    drain(engine)
    first, second = log.keys["scan"]
    assert (engine.get(run.id).status, first) == ("error", second)


def test_several_workers_serve_each_task_once(open_engine, log):
    flow = flow_of(AsyncAction("scan", log.effect("scan")), log.action("file"))
    open_engine().start_many(flow, [{}] * 40)
    engines = [open_engine(flow) for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(drain, engines))
    assert engines[0].waits() == []
    assert len(log) == len({*log.keys["scan"], *log.keys["file"]}) == 80


def test_one_worker_serves_several_tasks_at_once(engine):
    together = Barrier(4, timeout=PATIENCE)
    runs = engine.start_many(flow_of(AsyncAction("meet", lambda: together.wait())), [{}] * 4)
    Worker(engine, tasks=4).run(until_idle=True)
    assert {engine.get(run.id).status for run in runs} == {"completed"}


def test_stopping_finishes_the_task_in_hand_and_takes_no_other(engine):
    begun, may_end = Event(), Event()
    flow = flow_of(AsyncAction("scan", lambda: begun.set() or may_end.wait(PATIENCE)))
    runs = engine.start_many(flow, [{}] * 2)
    with working(engine, tasks=1) as worker:
        assert begun.wait(PATIENCE)
        worker.stop()
        may_end.set()
    assert sorted(engine.get(run.id).status for run in runs) == ["completed", "waiting"]
    assert engine.waits()[0].claimed_by is None


@pytest.mark.parametrize("why", ["cancelled", "timed out"])
def test_a_task_under_way_is_told_that_it_is_no_longer_wanted(open_engine, clock, why):
    begun, told = Event(), Event()

    def scan(cancelled: Event) -> str:
        begun.set()
        if cancelled.wait(PATIENCE):
            told.set()
        return "half done"

    flow = flow_of(AsyncAction("scan", scan, timeout="1h", on_timeout=Decide("late")))
    engine = open_engine(flow, lease="2h")
    run = engine.start(flow, {})
    with working(engine):
        assert begun.wait(PATIENCE)
        open_engine().cancel(run.id) if why == "cancelled" else clock.advance(hours=1)
        assert told.wait(PATIENCE)
    assert "scan" not in engine.get(run.id).blackboard
    assert events_of(engine, run, "attempt.refused")[0].payload["value"] == "half done"


@pytest.mark.parametrize("node", [Action, AsyncAction])
def test_slow_work_keeps_its_lease_while_its_process_lives(open_engine, clock, node):
    elsewhere, readings = open_engine(), SimpleQueue()

    def watched_clock():
        now = clock()
        if "lease" in current_thread().name:
            readings.put(now)
        return now

    def slow() -> list[str]:
        clock.advance(hours=1)
        while readings.get(timeout=PATIENCE) != clock():
            pass
        readings.get(timeout=PATIENCE)  # The next reading follows that one's write.
        return elsewhere.sweep()

    engine = open_engine(clock=watched_clock, lease="0.03s")
    run = engine.start(flow_of(node("slow", slow)), {})
    drain(engine)
    assert engine.get(run.id).blackboard["slow"] == []


def test_a_task_that_was_cancelled_where_there_is_no_code_is_told_by_a_worker(open_engine, log):
    flow = flow_of(AsyncAction("ship", "couriers", on_cancel=lambda task_key: log.append(task_key)))
    run = open_engine().start(flow, {})
    assert open_engine().cancel(run.id).status == "cancelled"
    engine = open_engine(flow)
    drain(engine)
    assert (log, engine.waits()) == ([wait_of(run).idempotency_key], [])


def shipping(**options):
    return flow_of(AsyncAction("ship", "couriers", args=["amount"], **options))


def test_an_outside_worker_claims_a_task_and_completes_it(open_engine):
    run, outside = open_engine().start(shipping(), {"amount": 7}), open_engine()
    assert outside.claim_task("printers", "van 1") is None
    task = outside.claim_task("couriers", "van 1")
    assert (task.args, task.claimed_by) == ({"amount": 7}, "van 1")
    assert outside.claim_task("couriers", "van 2") is None
    with pytest.raises(Conflict):
        outside.claim(task.id, "van 2")
    assert outside.complete(task.id, "delivered", by="van 1").blackboard["ship"] == "delivered"
    assert outside.get(run.id).status == "completed"


def test_a_released_task_is_offered_again(engine):
    engine.start(shipping(), {})
    task = engine.claim_task("couriers", "van 1")
    with pytest.raises(NotAllowed):
        engine.release(task.id, "van 2")
    engine.release(task.id, "van 1")
    assert engine.claim_task("couriers", "van 2").idempotency_key == task.idempotency_key


def test_renewing_keeps_a_lease_and_says_when_the_task_is_withdrawn(engine, clock):
    run = engine.start(shipping(), {})
    task = engine.claim_task("couriers", "van 1")
    for _ in range(3):
        clock.advance(seconds=20)
        engine.renew(task.id, "van 1")
        assert engine.sweep() == []
    engine.cancel(run.id)
    with pytest.raises(WaitCancelled):
        engine.renew(task.id, "van 1")


def test_an_abandoned_task_is_offered_again_if_it_is_idempotent(engine, clock):
    engine.start(shipping(idempotent=True), {})
    task = engine.claim_task("couriers", "van 1")
    clock.advance(minutes=1)
    engine.sweep()
    assert engine.claim_task("couriers", "van 2").idempotency_key == task.idempotency_key
    with pytest.raises(NotAllowed):
        engine.renew(task.id, "van 1")


def test_any_other_abandoned_task_is_unknown_until_its_worker_reports(engine, clock):
    run = engine.start(shipping(), {})
    task = engine.claim_task("couriers", "van 1")
    clock.advance(minutes=1)
    engine.sweep()
    assert (engine.get(run.id).status, engine.claim_task("couriers", "van 2")) == ("error", None)
    assert engine.complete(task.id, "delivered", by="van 1").status == "completed"


def test_a_claimed_task_that_times_out_is_not_done_twice_by_a_retry(engine, clock):
    ship = AsyncAction("ship", "couriers", timeout="10s")
    engine.start(flow_of(Retry("try", ship)), {})
    task = engine.claim_task("couriers", "van 1")
    clock.advance(seconds=10)
    engine.sweep()
    again = engine.claim_task("couriers", "van 2")
    assert again is None or again.idempotency_key == task.idempotency_key


def test_racing_outside_workers_never_get_the_same_task(open_engine):
    open_engine().start_many(shipping(), [{}] * 30)

    def claim_all(engine):
        return [task.id for task in iter(lambda: engine.claim_task("couriers", "van"), None)]

    with ThreadPoolExecutor(3) as threads:
        claims = [c for own in threads.map(claim_all, [open_engine() for _ in "abc"]) for c in own]
    assert len(claims) == len(set(claims)) == 30


@pytest.mark.files
def test_leases_are_renewed_again_after_the_clock_has_failed(open_engine, clock):
    faults, renewing = [OSError("no time server")], Event()

    def failing_clock():
        if "lease" in current_thread().name:
            if faults:
                raise faults.pop()
            renewing.set()
        return clock()

    engine = open_engine(clock=failing_clock, lease="0.03s")
    assert engine.start(flow_of(Action("slow", lambda: renewing.wait(PATIENCE))), {}).blackboard[
        "slow"
    ]


@pytest.mark.files
def test_an_action_is_performed_even_if_no_thread_can_be_started(engine, log, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(Thread, "start", refuse)
    assert (engine.start(flow_of(log.action("pay")), {}).status, log) == ("completed", ["pay"])
