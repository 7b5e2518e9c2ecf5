"""Starts, events and results that come early, twice or with other content."""

import pytest
from py_trees.decorators import Repeat

from bt_decision import BTError
from bt_decision.errors import Conflict, InvalidInput, UnknownRun, WaitAnswered
from bt_decision.nodes import Action, AsyncAction, HumanGate, Signal, WaitEvent, sequence
from tests.promises.kit import approve, events_of, flow_of, wait_of, waiting_at


def test_a_repeated_start_returns_the_run_and_calls_nothing(engine, log):
    flow = flow_of(Signal("score", lambda: log.append("score")), log.action("pay"))
    first = engine.start(flow, {"amount": 5}, "A")
    assert engine.start(flow, {"amount": "5"}, "A") == first
    assert log == ["score", "pay"]


def test_the_same_id_with_another_case_or_flow_is_a_conflict(engine):
    run = engine.start(flow_of(HumanGate("review")), {"amount": 5}, "A")
    with pytest.raises(Conflict, match="amount"):
        engine.start(flow_of(HumanGate("review")), {"amount": 6}, "A")
    with pytest.raises(Conflict):
        engine.start(flow_of(HumanGate("review"), name="refund"), {"amount": 5}, "A")
    assert engine.get("A") == run


def test_a_start_is_still_a_repeat_after_its_facts_were_corrected(engine):
    flow = flow_of(HumanGate("review"))
    engine.start(flow, {"amount": 5}, "A")
    corrected = engine.provide("A", {"amount": 6})
    assert engine.start(flow, {"amount": 5}, "A") == corrected


def test_early_events_are_kept_in_order(open_engine):
    taken = []
    each = sequence(
        "each", WaitEvent("part", "part"), Action("take", lambda part: taken.append(part))
    )
    flow = flow_of(HumanGate("review"), Repeat("all", each, 4))
    with open_engine() as engine:
        run = engine.start(flow, {})
        for part in ("one", None, "three"):
            engine.send(run.id, "part", part)
    assert waiting_at(approve(open_engine(flow), run)) == ["part"]
    assert taken == ["one", None, "three"]


def test_a_webhook_that_comes_three_times_counts_once(engine):
    flow = flow_of(WaitEvent("deposit", "paid"), WaitEvent("balance", "paid"))
    run = engine.start(flow, {})
    first = engine.send(run.id, "paid", {"sum": 1, "ref": "x"}, key="hook-1")
    assert engine.send(run.id, "paid", {"ref": "x", "sum": 1}, key="hook-1") == first
    assert waiting_at(first) == ["balance"]
    done = engine.send(run.id, "paid", {"sum": 2}, key="hook-2")
    assert engine.send(run.id, "paid", {"sum": 1, "ref": "x"}, key="hook-1") == done
    assert len(events_of(engine, run, "event.received")) == 2


def test_a_key_belongs_to_one_content_in_one_run(engine):
    flow = flow_of(WaitEvent("payment", "paid"))
    one, other = engine.start(flow, {}), engine.start(flow, {})
    engine.send(one.id, "paid", 1, key="hook")
    with pytest.raises(Conflict, match="hook"):
        engine.send(one.id, "paid", 2, key="hook")
    assert engine.send(other.id, "paid", 2, key="hook").blackboard["payment"] == 2


def test_an_event_that_nothing_could_take_is_refused(engine):
    run = engine.start(flow_of(WaitEvent("payment", "paid")), {})
    with pytest.raises(InvalidInput, match='Did you mean "paid"'):
        engine.send(run.id, "payd")
    with pytest.raises(UnknownRun):
        engine.send("nobody", "paid")
    engine.cancel(run.id)
    with pytest.raises(Conflict):
        engine.send(run.id, "paid")


def test_a_repeated_result_returns_the_run_and_another_is_a_conflict(engine, log):
    wait = wait_of(engine.start(flow_of(AsyncAction("scan"), log.action("file")), {}))
    first = engine.complete(wait.id, {"pages": 3})
    assert engine.complete(wait.id, {"pages": 3}) == first
    with pytest.raises(WaitAnswered):
        engine.complete(wait.id, {"pages": 4})
    with pytest.raises(WaitAnswered):
        engine.fail(wait.id, "paper jam")
    assert log == ["file"]


def test_a_result_that_cannot_be_saved_leaves_the_task_open(engine):
    run = engine.start(flow_of(AsyncAction("scan")), {})
    with pytest.raises(InvalidInput, match="pages"):
        engine.complete(wait_of(run).id, {"pages": object()})
    assert engine.waits() == run.waits


def test_cancelling_twice_is_harmless_and_a_finished_run_cannot_be_cancelled(engine):
    waiting, done = (engine.start(flow_of(HumanGate("review")), {}) for _ in range(2))
    assert engine.cancel(waiting.id) == engine.cancel(waiting.id)
    approve(engine, done)
    with pytest.raises(Conflict):
        engine.cancel(done.id)


MISTAKES = {
    "no case": lambda engine: engine.start("order", None),
    "no cases": lambda engine: engine.start_many("order", None),
    "one case for many": lambda engine: engine.start_many("order", {"amount": 1}),
    "unknown flow": lambda engine: engine.start("odrer", {}),
    "blank id": lambda engine: engine.start("order", {}, " "),
    "id with a null": lambda engine: engine.start("order", {}, "a\0b"),
    "id with half a character": lambda engine: engine.get("\ud800"),
    "no id": lambda engine: engine.get(None),
    "run for its id": lambda engine: engine.cancel(engine.get("A")),
    "wait for its id": lambda engine: engine.answer(engine.waits()[0], "approve", "ana"),
    "nobody": lambda engine: engine.answer("A:1", "approve", None),
    "number for roles": lambda engine: engine.answer("A:1", "approve", "ana", roles=5),
    "number for a reason": lambda engine: engine.answer("A:1", "approve", "ana", reason=5),
    "list for facts": lambda engine: engine.provide("A", ["amount"]),
    "unknown fact": lambda engine: engine.provide("A", {"amout": 1}),
    "negative limit": lambda engine: engine.waits(limit=-1),
    "negative limit of errors": lambda engine: engine.errors(limit=-1),
    "id for after": lambda engine: engine.waits(after="A:1"),
    "list for a person": lambda engine: engine.waits(by=["ana"]),
    "number for a kind": lambda engine: engine.waits(5),
    "reassign to nobody": lambda engine: engine.reassign("A:1", by="boss"),
}


@pytest.mark.files
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistaken_argument_is_a_clear_error_and_changes_nothing(engine, mistake):
    run = engine.start(flow_of(HumanGate("review")), {}, "A")
    with pytest.raises(BTError):
        MISTAKES[mistake](engine)
    assert engine.waits() == run.waits


def test_a_closed_engine_says_so(engine):
    engine.close()
    with pytest.raises(BTError, match="closed"):
        engine.start(flow_of(HumanGate("review")), {})
