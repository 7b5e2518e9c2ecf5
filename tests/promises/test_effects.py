"""Effects are announced first, happen once, and are never guessed at after a crash."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from threading import Barrier

import pytest
from py_trees.decorators import Repeat
from pydantic import BaseModel

from bt_decision.errors import Conflict, FlowError, WaitAnswered, WaitCancelled
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Condition,
    Decide,
    HumanGate,
    Signal,
    WaitEvent,
    parallel,
    selector,
    sequence,
)
from tests.promises.kit import PATIENCE, approve, events_of, flow_of, wait_of, waiting_at
from tests.random_flows import Crash


def test_intent_and_key_are_committed_before_the_action_runs(open_engine):
    elsewhere, seen = open_engine(), []

    def pay(run_id: str, idempotency_key: str) -> None:
        seen.append((elsewhere.events(run_id)[-1], idempotency_key))

    open_engine().start(flow_of(Action("pay", pay)), {})
    ((last, key),) = seen
    assert (last.type, last.payload["key"]) == ("action.dispatched", key)


@pytest.mark.parametrize("node", [Action, Signal])
def test_no_function_runs_while_the_store_is_locked(open_engine, node):
    engine, elsewhere, inner = open_engine(), open_engine(), flow_of(Decide("done"), name="inner")

    def start_others() -> list[str]:
        with ThreadPoolExecutor(1) as thread:
            starts = [thread.submit(each.start, inner, {}) for each in (engine, elsewhere)]
            return [start.result(PATIENCE).outcome for start in starts]

    (run,) = engine.start_many(flow_of(node("others", start_others)), [{}])
    assert run.blackboard["others"] == ["done", "done"]


def test_each_run_node_and_round_has_its_own_key(engine, log):
    flow = flow_of(log.action("mail"), Repeat("twice", log.action("mail"), 2))
    engine.start(flow, {}), engine.start(flow, {})
    assert len(set(log.keys["mail"])) == 6


@pytest.fixture
def after_crash(open_engine, clock):
    """Starts run A, whose process dies in an effect, and gives the engine that swept afterwards."""

    def recover(flow):
        with open_engine() as doomed, pytest.raises(Crash):
            doomed.start(flow, {}, "A")
        engine = open_engine(flow)
        engine.sweep()
        assert "action" in [wait.kind for wait in engine.get("A").waits], "its lease still holds"
        clock.advance(minutes=1)
        engine.sweep()
        return engine

    return recover


def test_an_idempotent_action_runs_again_with_its_key_after_a_crash(after_crash, log):
    engine = after_crash(flow_of(log.action("refund", crashes=1, idempotent=True)))
    first, second = log.keys["refund"]
    assert (engine.get("A").status, first) == ("completed", second)


def test_any_other_action_stops_the_run_with_its_effect_unknown(after_crash, log):
    refund = log.action("refund", crashes=1, on_error=log.action("refund by cheque"))
    engine = after_crash(flow_of(refund))
    run = engine.get("A")
    assert (run.status, wait_of(run).kind) == ("error", "effect") and "unknown" in run.error
    assert wait_of(run).idempotency_key == log.keys["refund"][0]
    with pytest.raises(Conflict, match="settle"):
        engine.retry("A")
    assert (engine.sweep(), log) == ([], ["refund"])


@pytest.mark.parametrize("happened", [True, False])
def test_a_person_settles_an_unknown_effect(after_crash, log, happened):
    engine = after_crash(flow_of(log.action("refund", crashes=1), Decide("done")))
    (wait,) = engine.waits("effect")
    assert engine.settle(wait.id, happened=happened, by="ops").outcome == "done"
    assert log.keys["refund"] == [wait.idempotency_key] * (1 if happened else 2)
    with pytest.raises(WaitAnswered):
        engine.settle(wait.id, happened=not happened, by="ops")


def test_an_unknown_effect_stays_listed_when_its_run_is_cancelled(after_crash, log):
    engine = after_crash(flow_of(log.action("refund", crashes=1)))
    engine.cancel("A")
    (wait,) = engine.waits("effect")
    run = engine.settle(wait.id, happened=False, by="ops")
    assert (run.status, run.waits, log) == ("cancelled", [], ["refund"])


def test_an_interrupted_call_leaves_only_the_running_effect_unknown(after_crash, log):
    engine = after_crash(flow_of(parallel("both", log.action("a", crashes=1), log.action("b"))))
    (wait,) = engine.waits("effect")
    assert engine.settle(wait.id, happened=True, by="ops").status == "completed"
    assert log == ["a", "b"]


def test_a_result_is_recorded_even_if_the_run_was_cancelled_meanwhile(open_engine, log):
    def pay(run_id: str) -> str:
        open_engine().cancel(run_id)
        return "receipt 7"

    engine = open_engine()
    run = engine.start(flow_of(Action("pay", pay), log.action("ship")), {})
    assert (run.status, run.waits, log) == ("cancelled", [], [])
    assert events_of(engine, run, "action.executed")[0].payload["value"] == "receipt 7"


def test_a_result_that_cannot_be_saved_does_not_make_the_effect_repeat(engine, log):
    run = engine.start(flow_of(Action("pay", lambda: log.append("pay") or object())), {})
    assert (run.status, log) == ("completed", ["pay"])


def test_a_generator_function_is_refused_since_calling_it_does_nothing(log):
    def pay():
        log.append("pay")
        yield

    with pytest.raises(FlowError, match=r"generator|yield"):
        flow_of(Action("pay", pay))


def test_a_finished_action_stays_finished_after_pre_emption_and_a_restart(open_engine, log):
    def onboarding():
        held = sequence("held", Condition("suspect", "note is not None"), AsyncAction("probe"))
        cleared = sequence("cleared", held, Condition("guilty", "probe"))
        welcome = sequence("welcome", log.action("mail"), WaitEvent("login", "login"))
        return flow_of(selector("route", cleared, welcome, memory=False))

    with open_engine() as engine:
        run = engine.start(onboarding(), {})
        run = engine.provide(run.id, {"note": "Stolen card?"})
    assert waiting_at(run) == ["probe"]
    engine = open_engine(onboarding())
    assert waiting_at(engine.complete(wait_of(run).id, False)) == ["login"]
    assert (engine.send(run.id, "login").status, log) == ("completed", ["mail"])


def test_a_reactive_parent_checks_conditions_again_and_nothing_else(engine, log):
    steps = (
        Signal("score", lambda: log.append("score")),
        log.action("mail"),
        HumanGate("review"),
        *(WaitEvent(name, "next") for name in ("one", "two")),
    )
    run = engine.start(flow_of(sequence("steps", *steps, memory=False)), {})
    approve(engine, run)
    engine.send(run.id, "next")
    assert (engine.send(run.id, "next").outcome, log) == ("approve", ["score", "mail"])
    assert len(events_of(engine, run, "human_gate.assigned")) == 1


def test_a_cancellation_is_sent_before_the_booking_that_replaces_it(engine, log):
    express = sequence(
        "express", Condition("asked", "note is not None"), log.action("book express")
    )
    standard = AsyncAction("standard", on_cancel=log.effect("cancel standard"))
    run = engine.start(flow_of(selector("route", express, standard, memory=False)), {})
    engine.provide(run.id, {"note": "Hurry"})
    assert log == ["cancel standard", "book express"]
    intents = events_of(engine, run, "notice.dispatched") + events_of(
        engine, run, "action.dispatched", "book express"
    )
    assert len({event.step for event in intents}) == 1
    with pytest.raises(WaitCancelled):
        engine.complete(wait_of(run).id)


def test_of_two_processes_that_loaded_one_revision_only_one_acts(open_engine, log):
    both_loaded = Barrier(2, timeout=PATIENCE)
    flow = flow_of(HumanGate("review"), Signal("meet", both_loaded.wait), log.action("pay"))
    engines = open_engine(flow), open_engine(flow)
    run = engines[0].start(flow, {})
    with ThreadPoolExecutor(2) as threads:
        answers = [
            threads.submit(approve, e, run, by=by) for e, by in zip(engines, "ab", strict=True)
        ]
    errors = [type(answer.exception()) for answer in answers if answer.exception()]
    assert (errors, log) == ([WaitAnswered], ["pay"])


def test_a_process_without_the_code_commits_the_answer_and_leaves_the_rest(open_engine, log):
    flow = flow_of(HumanGate("review"), Signal("fee", lambda: 3), on={"approve": log.action("pay")})
    run, bare = open_engine().start(flow, {}), open_engine()
    run = approve(bare, run)
    assert (run.proposed, wait_of(run).kind, bare.sweep(), log) == ("approve", "code", [], [])
    assert open_engine(flow).sweep() == [run.id]
    assert (bare.get(run.id).outcome, log) == ("approve", ["pay"])


class Invoice(BaseModel):
    number: int | float | Decimal | str | None = None
    supplier: str = "acme"


def paying(log, fails=0, once_per="number", **options):
    return flow_of(log.action("pay", fails, once_per=once_per), input=Invoice, **options)


def test_two_runs_cannot_pay_one_invoice(open_engine, log):
    open_engine().start(paying(log), {"number": 7}, "first")
    engine = open_engine()
    second = engine.start(paying(log, name="reminders"), {"number": 7})
    assert second.status == "error" and "first" in second.error
    assert engine.retry(second.id).status == "error"
    assert engine.start(paying(log), {"number": 8}).status == "completed"
    assert log == ["pay", "pay"]


@pytest.mark.parametrize("spelling", ["7", 7.0, Decimal("7.00")], ids=repr)
def test_one_invoice_is_one_however_its_number_is_typed(engine, log, spelling):
    engine.start(paying(log), {"number": 7})
    assert engine.start(paying(log), {"number": spelling}).status == "error"


def test_a_claim_may_have_several_parts(engine, log):
    flow = paying(log, once_per="(supplier, number)")
    cases = [{"supplier": s, "number": n} for s, n in (("a1", 2), ("a", 12), ("a1", 2))]
    assert [engine.start(flow, c).status for c in cases] == ["completed", "completed", "error"]


def test_an_absent_invoice_number_is_waited_for(engine, log):
    run = engine.start(paying(log), {})
    assert (wait_of(run).kind, log) == ("fact", [])


def test_a_claim_is_kept_for_a_retry_and_freed_by_cancelling(engine, log):
    flow = paying(log, fails=2)
    first, second = engine.start(flow, {"number": 7}), engine.start(flow, {"number": 7})
    engine.retry(first.id)
    assert log == ["pay", "pay"]
    engine.cancel(first.id)
    assert engine.retry(second.id).status == "completed"


def test_a_corrected_invoice_number_frees_the_one_that_was_never_paid(engine, log):
    flow = paying(log, fails=1)
    mistyped = engine.start(flow, {"number": 7})
    engine.provide(mistyped.id, {"number": 8})
    engine.retry(mistyped.id)
    assert engine.start(flow, {"number": 8}).status == "error"
    assert engine.start(flow, {"number": 7}).status == "completed"


def test_racing_processes_pay_an_invoice_once(open_engine, log):
    together = Barrier(4, timeout=PATIENCE)
    flow = paying(log)

    def pay_all(engine):
        for number in range(10):
            together.wait()
            engine.start(flow, {"number": number})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(pay_all, [open_engine() for _ in range(4)]))
    assert len(log) == 10
