"""New and corrected facts: the run thinks again, until an action has relied on the old one."""

import pytest
from py_trees.decorators import FailureIsSuccess
from pydantic import BaseModel, model_validator

from bt_decision.errors import Conflict, InvalidInput, WaitCancelled
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Condition,
    Deadline,
    Decide,
    First,
    ForEach,
    HumanGate,
    Rule,
    Signal,
    SignOff,
    Sleep,
    WaitEvent,
    parallel,
    selector,
    sequence,
)
from tests.promises.kit import approve, events_of, flow_of, wait_of, waiting_at

# The journal's kind makes no difference here.
pytestmark = pytest.mark.files


def test_a_correction_clears_the_proposal_and_ticks_from_the_root(engine):
    flow = flow_of(
        Signal("score", lambda amount: amount / 1000),
        selector("policy", Rule("risky", "score > 5", "reject"), Decide("approve")),
        Boundary("large", "outcome == 'approve'", HumanGate("review")),
    )
    run = engine.start(flow, {"amount": 900})
    assert run.proposed == "approve"
    corrected = engine.provide(run.id, {"amount": 9000}, by="clerk")
    assert (corrected.outcome, corrected.blackboard["score"], engine.waits()) == ("reject", 9, [])
    assert events_of(engine, run, "facts.provided")[0].payload["by"] == "clerk"


def test_only_signals_whose_arguments_changed_are_computed_again(engine, log):
    flow = flow_of(
        Signal("band", lambda amount: log.append("band") or amount // 1000),
        Signal("price", lambda band: log.append("price") or band * 2),
        Signal("tone", lambda hold: log.append("tone")),
        HumanGate("review"),
    )
    run = engine.start(flow, {"amount": 1100})
    log.clear()
    engine.provide(run.id, {"amount": 1200})
    assert log == ["band"]
    assert engine.provide(run.id, {"amount": 2200}).blackboard["price"] == 4
    assert log == ["band", "band", "price"]


def test_a_signal_off_the_new_path_leaves_no_stale_value(engine):
    scored = sequence(
        "scored", Condition("large", "amount > 50"), Signal("score", lambda amount: 1)
    )
    run = engine.start(flow_of(FailureIsSuccess("maybe", scored), HumanGate("review")), {})
    assert "score" not in engine.provide(run.id, {"amount": 1}).blackboard


def test_a_gate_whose_facts_changed_loses_its_votes_and_gets_a_new_id(engine):
    run = approve(engine, engine.start(flow_of(HumanGate("review", quorum=2)), {}))
    reopened = wait_of(engine.provide(run.id, {"amount": 90_000}))
    assert (reopened.id != wait_of(run).id, reopened.voters) == (True, ())
    with pytest.raises(WaitCancelled, match=reopened.id):
        approve(engine, run, by="ben")


def test_an_approval_already_given_does_not_cover_the_corrected_facts(engine):
    run = engine.start(flow_of(HumanGate("review"), WaitEvent("signed", "signed")), {})
    approve(engine, run)
    run = engine.provide(run.id, {"amount": 90_000})
    assert (waiting_at(run), run.proposed) == (["review"], None)


def test_an_approval_does_not_cover_a_fact_that_was_blank_when_it_was_given(engine):
    run = approve(engine, engine.start(flow_of(HumanGate("review", quorum=2, show=["risk"])), {}))
    assert wait_of(engine.provide(run.id, {"risk": 0.99})).voters == ()


def test_a_gate_keeps_its_votes_when_a_fact_that_it_does_not_show_changes(engine):
    flow = flow_of(Condition("small", "amount < 500"), HumanGate("review", quorum=2, show=["hold"]))
    run = approve(engine, engine.start(flow, {}))
    assert engine.provide(run.id, {"amount": 200}).waits == run.waits


def test_a_gate_that_shows_a_signal_reopens_when_the_signals_facts_change(engine):
    flow = flow_of(Signal("score", lambda amount: amount), HumanGate("review", show=["score"]))
    run = engine.start(flow, {})
    assert wait_of(engine.provide(run.id, {"amount": 200})).id != wait_of(run).id


def test_a_refusal_stands_when_a_fact_that_was_not_shown_is_corrected(engine, log):
    flow = flow_of(
        Decide("approve"),
        Boundary("held", "hold", HumanGate("review", show=["hold"])),
        Condition("small", "amount < 500"),
        on={"reject": Action("letter", lambda: log.append("letter"))},
        always=sequence("close", Condition("any", "amount > 0"), Sleep("appeal", "30d")),
    )
    run = engine.start(flow, {"hold": True})
    engine.answer(wait_of(run).id, "reject", "ana")
    assert (engine.provide(run.id, {"amount": 200}).proposed, log) == ("reject", ["letter"])


def test_giving_the_same_value_again_changes_nothing(engine):
    run = engine.start(flow_of(HumanGate("review")), {"amount": 5})
    assert engine.provide(run.id, {"amount": "5"}) == run


def test_a_finished_action_that_did_not_rely_on_the_fact_stays_finished(engine, log):
    flow = flow_of(
        log.action("acknowledge"), Condition("small", "amount < 500"), HumanGate("review")
    )
    run = engine.provide(engine.start(flow, {}).id, {"amount": 200})
    assert (waiting_at(run), log) == (["review"], ["acknowledge"])


def charge(amount: int) -> None: ...


RELYING = {
    "as an argument": lambda log: [Action("charge", charge)],
    "through a signal": lambda log: [
        Signal("fee", lambda amount: amount // 10),
        Action("charge", lambda fee: None),
    ],
    "through a condition": lambda log: [Condition("small", "amount < 500"), log.action("charge")],
    "through a false condition": lambda log: [
        selector("route", Condition("large", "amount > 500"), log.action("charge"))
    ],
    "through a boundary that let it by": lambda log: [
        Boundary("large", "amount > 500", HumanGate("review")),
        log.action("charge"),
    ],
    "through a condition in a parallel": lambda log: [
        parallel("checks", Condition("small", "amount < 500"), Condition("free", "not hold")),
        log.action("charge"),
    ],
    "through the outcome": lambda log: [
        selector("policy", Rule("large", "amount > 500", "reject"), Decide("approve")),
        Condition("approved", "outcome == 'approve'"),
        log.action("charge"),
    ],
    "in a task that is out": lambda log: [AsyncAction("charge", args=["amount"])],
    "in its claim": lambda log: [log.action("charge", once_per="amount")],
}


@pytest.mark.parametrize("how", RELYING)
def test_a_fact_that_an_action_has_relied_on_cannot_be_corrected(engine, log, how):
    run = engine.start(flow_of(*RELYING[how](log), WaitEvent("shipped", "shipped")), {})
    with pytest.raises(Conflict, match="charge"):
        engine.provide(run.id, {"amount": 9000})
    after = engine.get(run.id)
    assert (after.blackboard, after.waits) == (run.blackboard, run.waits)


def test_a_fact_behind_an_outcome_that_was_acted_on_cannot_be_corrected(engine, log):
    policy = selector("policy", Rule("large", "amount > 500", "reject"), Decide("approve"))
    flow = flow_of(policy, on={"approve": log.action("pay")}, always=Sleep("cool off", "14d"))
    with pytest.raises(Conflict, match="pay"):
        engine.provide(engine.start(flow, {}).id, {"amount": 9000})


def test_a_list_whose_items_were_acted_on_cannot_be_reordered_under_them(engine, log):
    each = sequence("each", Action("ship", lambda item: log.append(item)), SignOff("received"))
    run = engine.start(flow_of(ForEach("parcels", "lines", each)), {"lines": [1, 2]})
    with pytest.raises(Conflict):
        engine.provide(run.id, {"lines": [2, 3]})


def test_an_items_approval_does_not_pass_to_the_item_that_takes_its_place(engine):
    flow = flow_of(ForEach("each", "lines", SignOff("check", show=["item"])))
    run = engine.start(flow, {"lines": [1, 2]})
    engine.answer(run.waits[0].id, "approve", "ana")
    assert len(engine.provide(run.id, {"lines": [9, 2]}).waits) == 2


def test_a_shorter_list_closes_the_waits_of_the_items_that_went(engine):
    flow = flow_of(ForEach("each", "lines", WaitEvent("seen", "seen")))
    run = engine.provide(engine.start(flow, {"lines": [1, 2, 3]}).id, {"lines": [1]})
    assert [wait.item for wait in engine.waits()] == [(0,)]
    assert engine.send(run.id, "seen").status == "completed"


def test_a_race_is_run_again_when_its_winner_no_longer_holds(engine):
    race = First("race", Rule("small", "amount < 500", "auto"), HumanGate("review"))
    run = engine.start(flow_of(race, Sleep("cool off", "1d")), {})
    run = engine.provide(run.id, {"amount": 9000})
    assert (waiting_at(run), run.proposed, "race" in run.blackboard) == (["review"], None, False)


def test_a_race_is_run_again_when_a_child_that_failed_would_now_win(engine):
    race = First("race", Rule("large", "amount > 500", "reject"), Decide("approve"))
    run = engine.start(flow_of(race, Sleep("cool off", "1d")), {})
    assert engine.provide(run.id, {"amount": 9000}).proposed == "reject"


def test_a_correction_does_not_move_a_deadline_or_a_sleep(engine, clock):
    waits = Deadline(
        "in time", "2d", parallel("both", Sleep("cool off", "1d"), HumanGate("review"))
    )
    run = engine.start(flow_of(Condition("small", "amount < 500"), waits), {})
    clock.advance(hours=5)
    corrected = engine.provide(run.id, {"amount": 200})
    for node in ("in time", "cool off"):
        assert wait_of(corrected, node).due == wait_of(run, node).due


def test_an_event_that_was_taken_need_not_come_again(engine):
    flow = flow_of(
        Condition("small", "amount < 500"), WaitEvent("paid", "paid"), HumanGate("review")
    )
    run = engine.send(engine.start(flow, {}).id, "paid", "ref 7")
    run = engine.provide(run.id, {"amount": 200})
    assert (waiting_at(run), run.blackboard["paid"]) == (["review"], "ref 7")


def test_correcting_the_fact_that_broke_a_signal_lets_the_run_go_on(engine):
    run = engine.start(flow_of(Signal("ratio", lambda amount: 1 / amount)), {"amount": 0})
    assert (run.status, engine.provide(run.id, {"amount": 4}).status) == ("error", "completed")


def test_a_fact_that_arrives_after_its_absence_was_tested_is_noticed(engine):
    check = Rule("risky", "risk is not None and risk > 0.5", "reject")
    flow = flow_of(selector("policy", check, Decide("approve")), Sleep("cool off", "1d"))
    assert engine.provide(engine.start(flow, {}).id, {"risk": 0.9}).proposed == "reject"


def test_more_information_can_be_given_as_facts_after_it_was_asked_for(engine, log):
    ask = sequence(
        "ask", Action("write", charge), Condition("given", "note is not None or risk > 0")
    )
    run = engine.start(flow_of(HumanGate("review", ask_again={"more": ask})), {})
    engine.answer(wait_of(run).id, "more", "ana")
    assert waiting_at(engine.provide(run.id, {"risk": 0.2})) == ["review"]


class Period(BaseModel):
    start: int
    end: int

    @model_validator(mode="after")
    def _in_order(self):
        assert self.start <= self.end, "start is after end"
        return self


def test_the_whole_model_is_validated_again(engine):
    run = engine.start(flow_of(HumanGate("review"), input=Period), {"start": 1, "end": 2})
    with pytest.raises(InvalidInput, match="start is after end"):
        engine.provide(run.id, {"start": 3})
    assert engine.provide(run.id, {"start": 3, "end": 4}).blackboard["start"] == 3


@pytest.mark.parametrize("key", ["score", "limit", "outcome"])
def test_only_input_fields_can_be_provided(engine, key):
    flow = flow_of(Signal("score", lambda: 1), HumanGate("review"), params={"limit": 1})
    with pytest.raises(InvalidInput, match=key):
        engine.provide(engine.start(flow, {}).id, {key: 0})


def test_a_finished_run_takes_no_correction(engine):
    with pytest.raises(Conflict):
        engine.provide(engine.start(flow_of(Decide("approve")), {}).id, {"amount": 1})
