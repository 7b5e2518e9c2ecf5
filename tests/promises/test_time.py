"""Time is data: sleeps, deadlines, back-off and timeouts, all on the engine's clock."""

import threading
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from bt_decision import BTError
from bt_decision.errors import WaitClosed, WaitExpired
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Condition,
    Deadline,
    Decide,
    First,
    HumanGate,
    Retry,
    Sleep,
    WaitEvent,
    parallel,
    selector,
    sequence,
)
from tests.promises.kit import approve, events_of, flow_of, ticked, wait_of, waiting_at


def test_one_call_goes_as_far_as_it_can_and_says_when_to_wake(engine, clock, log):
    flow = flow_of(log.action("order"), AsyncAction("supplier", timeout="2d"))
    engine.start(flow, {})
    threads = threading.active_count()
    runs = [engine.start(flow, {}) for _ in range(20)]
    assert (waiting_at(runs[0]), runs[0].wakes_at) == (["supplier"], clock.now + timedelta(days=2))
    assert threading.active_count() <= threads + 1


def test_a_sleep_ends_at_its_instant_and_not_before(engine, clock):
    run = engine.start(flow_of(Sleep("cool off", timedelta(days=14)), Decide("done")), {})
    clock.advance(days=14, microseconds=-1)
    assert engine.sweep() == []
    clock.advance(microseconds=1)
    assert (engine.sweep(), engine.get(run.id).outcome) == ([run.id], "done")


@pytest.mark.parametrize("swept", [False, True])
@pytest.mark.parametrize("late_by", [-1, 0, 1])
def test_an_answer_wins_only_before_the_deadline(engine, clock, late_by, swept):
    run = engine.start(flow_of(HumanGate("review", deadline="48h")), {})
    clock.advance(hours=48, microseconds=late_by)
    if swept:
        engine.sweep()
    if late_by < 0:
        approve(engine, run)
    else:
        with pytest.raises(WaitExpired):
            approve(engine, run)
    clock.advance(days=1)
    engine.sweep()
    assert engine.get(run.id).outcome == ("approve" if late_by < 0 else "expired")
    assert len(events_of(engine, run, "decision.made")) == 1


def test_a_late_answer_still_sets_off_what_follows_from_the_expiry(engine, clock, log):
    gate = HumanGate("review", deadline="1h", on_expiry="reject")
    run = engine.start(flow_of(gate, on={"reject": log.action("letter")}), {})
    clock.advance(hours=2)
    with pytest.raises(WaitExpired):
        approve(engine, run)
    assert (engine.get(run.id).outcome, log) == ("reject", ["letter"])


def test_an_answer_after_an_enclosing_deadline_loses_without_a_sweep(engine, clock):
    run = engine.start(flow_of(Deadline("soon", "1h", HumanGate("review"), Decide("late"))), {})
    clock.advance(hours=1)
    with pytest.raises(WaitClosed):
        approve(engine, run, "review")
    assert engine.get(run.id).outcome == "late"


def test_an_event_after_the_deadline_loses_without_a_sweep(engine, clock):
    paid = sequence("in time", WaitEvent("payment", "paid"), Decide("paid"))
    run = engine.start(
        flow_of(Deadline("soon", "1h", paid, Decide("late")), Sleep("rest", "1d")), {}
    )
    clock.advance(hours=1)
    assert engine.send(run.id, "paid").proposed == "late"


def test_a_deadline_keeps_its_instant_across_nightly_restarts(open_engine, clock):
    flow = flow_of(HumanGate("review", deadline="48h"))
    run, due = open_engine().start(flow, {}), clock.now + timedelta(hours=48)
    for _ in range(2):
        clock.advance(hours=20)
        with open_engine(flow) as engine:
            assert (engine.sweep(), wait_of(engine.get(run.id)).due) == ([], due)
    clock.advance(hours=20)
    engine = open_engine(flow)
    assert (engine.sweep(), engine.sweep()) == ([run.id], [])
    (expired,) = events_of(engine, run, "human_gate.expired")
    assert datetime.fromisoformat(expired.payload["due"]) == due


def test_a_duration_is_elapsed_time_when_the_clocks_go_forward(engine, clock):
    clock.now = datetime(2027, 3, 27, 12, tzinfo=ZoneInfo("Europe/Berlin"))
    run = engine.start(flow_of(Sleep("a day", "24h")), {})
    assert wait_of(run).due.isoformat() == "2027-03-28T11:00:00+00:00"


def test_a_clock_without_a_zone_is_refused(open_engine):
    with pytest.raises(BTError, match=r"zone|aware"):
        open_engine(clock=datetime.now).start(flow_of(Decide("done")), {})


def test_a_deadline_cancels_only_what_was_running_and_only_once(engine, clock, log):
    booking = AsyncAction("courier", on_cancel=log.effect("unbook"))
    inner = parallel("inner", sequence("steps", booking, log.action("label")), Decide("ship"))
    flow = flow_of(Deadline("today", "8h", parallel("outer", inner), log.action("apologise")))
    run = engine.start(flow, {})
    clock.advance(hours=8)
    engine.sweep()
    cancelled = [event.node for event in events_of(engine, run, "node.cancelled")]
    assert sorted(cancelled) == ["courier", "inner", "outer", "steps"]
    assert (log, engine.waits()) == (["unbook", "apologise"], [])


def test_a_deadline_that_was_met_leaves_no_timer(engine, clock):
    flow = flow_of(Deadline("soon", "1h", AsyncAction("scan"), Decide("late")), HumanGate("review"))
    run = engine.complete(wait_of(engine.start(flow, {}), "scan").id)
    clock.advance(days=1)
    assert (engine.sweep(), waiting_at(run)) == ([], ["review"])


def test_a_deadline_without_on_timeout_is_a_fault(engine, clock):
    slow = Deadline("soon", "1h", AsyncAction("scan"))
    run = engine.start(flow_of(selector("route", slow, Decide("approve"))), {})
    clock.advance(hours=1)
    engine.sweep()
    run = engine.get(run.id)
    assert (run.status, run.proposed, run.waits) == ("error", None, [])
    assert "soon" in run.error


def test_an_action_that_outlasts_its_deadline_has_its_result_recorded(engine, clock):
    def slow() -> str:
        clock.advance(hours=2)
        return "receipt 7"

    run = engine.start(flow_of(Deadline("soon", "1h", Action("pay", slow), Decide("late"))), {})
    assert run.outcome == "late"
    assert events_of(engine, run, "action.executed")[0].payload["value"] == "receipt 7"


def test_of_two_overdue_timers_the_earlier_wins(engine, clock):
    long = sequence("long", Sleep("week", "7d"), Decide("week"))
    short = sequence("short", Sleep("day", "1d"), Decide("day"))
    run = engine.start(flow_of(First("race", long, short)), {})
    clock.advance(days=30)
    engine.sweep()
    assert engine.get(run.id).outcome == "day"


def test_a_boundary_on_the_time_opens_when_a_sweep_finds_it_passed(engine, clock):
    opens = {"opens": clock.now + timedelta(days=1)}
    run = engine.start(flow_of(Boundary("embargo", "now < opens"), Decide("go"), params=opens), {})
    assert engine.sweep() == []
    clock.advance(days=1)
    engine.sweep()
    assert engine.get(run.id).outcome == "go"


def test_attempts_and_finished_work_survive_a_restart(open_engine, clock, log):
    def order():
        pay = Retry("try", log.action("pay", fails=99), attempts=3, backoff="1h")
        return flow_of(log.action("reserve"), pay, log.action("ship"))

    with open_engine() as engine:
        run = engine.start(order(), {})
        clock.advance(hours=1)
        engine.sweep()
    assert log == ["reserve", "pay", "pay"]
    engine = open_engine(order())
    for _ in range(3):
        clock.advance(hours=1)
        engine.sweep()
    assert (engine.get(run.id).status, log) == ("error", ["reserve", "pay", "pay", "pay"])
    assert len(set(log.keys["pay"])) == 1


def test_back_off_is_a_wait_that_grows_by_its_factor(engine, clock, log):
    flow = flow_of(Retry("try", log.action("pay", fails=3), 4, backoff="1m", factor=2))
    run, pauses = engine.start(flow, {}), []
    while run.waits:
        pauses.append(run.wakes_at - clock.now)
        clock.now = run.wakes_at
        engine.sweep()
        run = engine.get(run.id)
    assert (run.status, pauses) == ("completed", [timedelta(minutes=n) for n in (1, 2, 4)])


def test_a_guard_is_checked_before_the_next_attempt(engine, clock, log):
    upload = Retry("try", log.action("upload", fails=99), attempts=5, backoff="1h")
    guarded = sequence("guarded", Condition("wanted", "note is None"), upload, memory=False)
    run = engine.start(flow_of(guarded), {})
    clock.advance(hours=1)
    engine.sweep()
    assert engine.provide(run.id, {"note": "Withdrawn"}).status == "failed"
    clock.advance(hours=1)
    assert (engine.sweep(), log) == ([], ["upload", "upload"])


def test_retry_does_not_try_a_false_condition_again(engine):
    run = engine.start(flow_of(Retry("try", Condition("held", "hold"), backoff="1h")), {})
    assert run.status == "failed"


def test_a_new_attempt_does_not_repeat_an_effect_that_succeeded(engine, log):
    steps = sequence("steps", log.action("charge"), log.action("ship", fails=1))
    assert engine.start(flow_of(Retry("try", steps)), {}).status == "completed"
    assert log == ["charge", "ship", "ship"]


def test_on_error_runs_when_the_attempts_are_spent(engine, log):
    flow = flow_of(Retry("try", log.action("pay", fails=99), 2, on_error=HumanGate("by hand")))
    assert (waiting_at(engine.start(flow, {})), log) == (["by hand"], ["pay", "pay"])


@pytest.mark.parametrize("ending", ["late", "broken"])
def test_a_task_has_one_subtree_for_its_timeout_and_one_for_its_failure(engine, clock, ending):
    task = AsyncAction("scan", timeout="1h", on_timeout=Decide("late"), on_error=Decide("broken"))
    run = engine.start(flow_of(task), {})
    if ending == "broken":
        engine.fail(wait_of(run).id, OSError("paper jam"))
    clock.advance(hours=1)
    engine.sweep()
    assert ticked(engine, run) & {"late", "broken"} == {engine.get(run.id).outcome} == {ending}


def test_a_result_after_the_timeout_is_refused_but_kept_in_the_record(engine, clock):
    run = engine.start(flow_of(AsyncAction("scan", timeout="1h", on_timeout=Decide("late"))), {})
    clock.advance(hours=1)
    with pytest.raises(WaitExpired):
        engine.complete(wait_of(run).id, "clean")
    assert events_of(engine, run, "attempt.refused")[0].payload["value"] == "clean"
    assert "scan" not in engine.get(run.id).blackboard


def test_a_sweep_fires_every_due_run_however_many_there_are(engine, clock):
    runs = engine.start_many(flow_of(Sleep("pause", "1h")), [{}] * 620)
    clock.advance(hours=1)
    assert sorted(engine.sweep()) == sorted(run.id for run in runs)
