"""Only a false condition starts a FAILURE, so nothing else falls through into an approval."""

import pytest
from py_trees.decorators import FailureIsSuccess, Inverter
from py_trees.decorators import Retry as RetryOnFailure
from pydantic import BaseModel

from bt_decision.errors import Conflict, InvalidInput
from bt_decision.nodes import (
    Action,
    AsyncAction,
    AtLeast,
    Boundary,
    Condition,
    Deadline,
    Decide,
    First,
    HumanGate,
    Retry,
    Rule,
    Signal,
    SignOff,
    Sleep,
    selector,
    sequence,
)
from tests.promises.kit import approve, events_of, flow_of, ticked, wait_of, waiting_at

# The journal's kind makes no difference here.
pytestmark = pytest.mark.files

AROUND = {
    "nothing": lambda child: child,
    "inverter": lambda child: Inverter("not", child),
    "failure is success": lambda child: FailureIsSuccess("anyway", child),
    "retry on failure": lambda child: RetryOnFailure("again", child, 3),
    "first": lambda child: First("race", child, Sleep("later", "30d")),
    "at least": lambda child: AtLeast("one", 1, child, Sleep("later", "30d")),
}
CATCHING = {
    "retry": lambda child: Retry("again", child, on_error=Decide("approve", name="recovered")),
    "deadline": lambda child: Deadline("soon", "30d", child, Decide("approve", name="late")),
}


def with_fallback(child, log):
    return flow_of(
        selector(
            "route", sequence("checked", child, Decide("approve")), Decide("approve", name="auto")
        ),
        on={"approve": log.action("pay")},
    )


@pytest.mark.parametrize("gate", [HumanGate, SignOff])
@pytest.mark.parametrize("around", AROUND | CATCHING)
def test_a_refusal_is_the_outcome_whatever_surrounds_the_gate(engine, log, around, gate):
    run = engine.start(with_fallback((AROUND | CATCHING)[around](gate("review")), log), {})
    run = engine.answer(wait_of(run, "review").id, "reject", "ana")
    assert (run.status, run.outcome, run.waits, log) == ("completed", "reject", [], [])
    assert "auto" not in ticked(engine, run)


@pytest.mark.parametrize("around", ["nothing", "inverter", "retry"])
def test_an_expiry_is_the_outcome_whatever_surrounds_the_gate(engine, clock, log, around):
    gate = HumanGate("review", deadline="1h")
    run = engine.start(with_fallback((AROUND | CATCHING)[around](gate), log), {})
    clock.advance(hours=1)
    engine.sweep()
    assert (engine.get(run.id).outcome, log) == ("expired", [])


@pytest.mark.parametrize("around", AROUND)
def test_an_exception_stops_the_run_and_takes_no_fallback(engine, log, around):
    def sanctions() -> bool:
        raise TimeoutError("the list is unreachable")

    run = engine.start(with_fallback(AROUND[around](Signal("listed", sanctions)), log), {})
    assert (run.status, run.outcome, run.proposed, log) == ("error", None, None, [])
    assert "listed" in run.error and "the list is unreachable" in run.error
    assert "listed" not in run.blackboard
    assert engine.errors() == [run]


def test_a_run_in_error_goes_on_from_the_faulty_node_when_retried(open_engine, log):
    flow = flow_of(log.action("reserve"), log.action("charge", fails=1), Decide("done"))
    run = open_engine().start(flow, {})
    assert run.status == "error"
    engine = open_engine(flow)
    assert engine.sweep() == []
    run = engine.retry(run.id, by="ops")
    assert (run.outcome, log) == ("done", ["reserve", "charge", "charge"])
    assert engine.errors() == []
    with pytest.raises(Conflict):
        engine.retry(run.id, by="ops")


@pytest.mark.parametrize("how", ["failed", "timed out"])
def test_a_task_that_goes_wrong_takes_no_fallback(engine, clock, log, how):
    run = engine.start(with_fallback(AsyncAction("verify", "checks", timeout="1h"), log), {})
    if how == "failed":
        engine.fail(wait_of(run).id, "no such person")
    else:
        clock.advance(hours=1)
        engine.sweep()
    assert (engine.get(run.id).status, log) == ("error", [])


def risk_policy(*before, **options):
    review = Rule("risky", "score > 80", "review")
    return flow_of(*before, selector("policy", review, Decide("approve")), **options)


@pytest.mark.parametrize("value", [None, float("nan"), "high", [90]])
def test_a_risk_that_is_no_number_is_an_error_naming_the_key(engine, value):
    run = engine.start(risk_policy(Signal("score", lambda: value)), {})
    assert (run.status, run.proposed) == ("error", None)
    assert "score" in run.error


class Scored(BaseModel):
    score: float | None = None


@pytest.mark.parametrize("case", [{}, {"score": None}])
def test_an_absent_risk_is_waited_for(engine, case):
    run = engine.start(risk_policy(input=Scored), case)
    assert (run.status, run.proposed, wait_of(run).kind) == ("waiting", None, "fact")
    assert "score" in wait_of(run).what
    assert engine.provide(run.id, {"score": 81}).outcome == "review"


@pytest.mark.parametrize("value", [float("nan"), "nan", "high"])
def test_an_input_that_is_no_number_is_refused_by_key(engine, value):
    with pytest.raises(InvalidInput, match="score"):
        engine.start(risk_policy(input=Scored), {"score": value})
    run = engine.start(risk_policy(input=Scored), {})
    with pytest.raises(InvalidInput, match="score"):
        engine.provide(run.id, {"score": value})


def test_waiting_for_a_key_that_nothing_can_still_supply_is_a_fault(engine):
    scoring = sequence("scored", Condition("held", "hold"), Signal("score", lambda: 90))
    run = engine.start(risk_policy(FailureIsSuccess("maybe", scoring)), {})
    assert run.status == "error" and "score" in run.error


def test_a_boundary_whose_subtree_fails_ends_the_run_as_failed(engine, log):
    limit = Boundary("large", "amount > 10", then=Condition("secured", "hold"))
    run = engine.start(with_fallback(limit, log), {})
    assert (run.status, run.outcome, log) == ("failed", None, [])


def test_a_boundary_without_a_subtree_holds_until_the_facts_change(engine):
    run = engine.start(flow_of(Boundary("large", "amount > 10"), Decide("approve")), {})
    assert waiting_at(engine.provide(run.id, {"amount": 11})) == ["large"]
    assert engine.provide(run.id, {"amount": 10}).outcome == "approve"


def test_a_boundary_that_is_not_triggered_says_nothing(engine):
    run = engine.start(flow_of(Boundary("large", "amount > 100", HumanGate("review"))), {})
    assert run.status == "completed"
    assert not events_of(engine, run, "boundary.triggered")


def test_on_error_catches_a_fault_and_may_supply_the_value(engine):
    fallback = Signal("cautious", lambda: 99, key="score")
    run = engine.start(risk_policy(Signal("score", lambda: 1 / 0, on_error=fallback)), {})
    assert run.outcome == "review"


def test_changing_a_proposed_outcome_needs_override(engine):
    assert engine.start(flow_of(Decide("reject"), Decide("approve")), {}).status == "error"
    overridden = flow_of(Decide("reject"), Decide("approve", override=True))
    assert engine.start(overridden, {}).outcome == "approve"


def test_only_a_person_overrides_a_person(engine):
    run = engine.start(flow_of(HumanGate("review"), Decide("reject", override=True)), {})
    run = approve(engine, run)
    assert (run.status, run.proposed) == ("error", "approve")


def test_a_rule_that_agrees_with_a_person_does_not_open_the_way_to_overriding_them(engine):
    flow = flow_of(HumanGate("review"), Decide("approve"), Decide("reject", override=True))
    assert approve(engine, engine.start(flow, {})).status == "error"


@pytest.mark.parametrize("ending", ["approve", "reject", "expired"])
def test_the_outcomes_subtree_runs_and_then_always(engine, clock, log, ending):
    on = {outcome: log.action(outcome) for outcome in ("approve", "reject", "expired")}
    flow = flow_of(HumanGate("review", deadline="1h"), on=on, always=log.action("archive"))
    run = engine.start(flow, {})
    if ending == "expired":
        clock.advance(hours=1)
        engine.sweep()
    else:
        engine.answer(wait_of(run).id, ending, "ana")
    assert (engine.get(run.id).outcome, log) == (ending, [ending, "archive"])


def test_the_outcome_is_only_proposed_until_its_subtree_has_finished(engine):
    run = engine.start(flow_of(Decide("approve"), on={"approve": AsyncAction("pay", "bank")}), {})
    assert (run.outcome, run.proposed) == (None, "approve")
    assert engine.complete(wait_of(run).id).outcome == "approve"


def test_a_refused_sign_off_stops_the_payment_that_was_to_follow(engine, log):
    release = sequence("release", SignOff("treasury"), log.action("pay"))
    run = engine.start(flow_of(Decide("approve"), on={"approve": release}), {})
    run = engine.answer(wait_of(run).id, "reject", "ana")
    assert log == [] and run.outcome != "approve" and not run.waits


def test_an_action_that_returns_false_has_still_succeeded(engine, log):
    run = engine.start(with_fallback(Action("ping", lambda: False), log), {})
    assert "auto" not in ticked(engine, run)
