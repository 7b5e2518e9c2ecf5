import pytest

from bt_decision import Engine
from bt_decision.trees.fraud import flow

USUAL = {
    "card": "card-1",
    "amount": 10_000,
    "usual_amount": 10_000,
    "abroad": False,
    "new_device": False,
    "attempts_last_hour": 0,
}
MODERATE = USUAL | {"abroad": True, "new_device": True}  # 0.42
HIGH = MODERATE | {"amount": 90_000}  # 0.82


def checked(engine, case, result="clear"):
    return engine.complete(engine.start(flow, case).waits[0].id, result)


def test_a_high_risk_is_traced_from_receipt_to_the_action_across_restarts(store):
    with Engine(store, flow) as engine:
        run = engine.start(flow, HIGH)
    with Engine(store, flow) as engine:
        task = engine.claim_task("risk_api", by="service")
        assert task.args == {"card": "card-1", "amount": 90_000}
        run = engine.complete(task.id, "clear")
    with Engine(store, flow) as engine:
        engine.answer(run.waits[0].id, "approve", by="kim", roles=["senior_reviewer"])
        events = engine.events(run.id)

    trace = [
        ("flow.started", None),
        ("node.started", "risk_check"),
        ("signal.generated", "risk_score"),
        ("boundary.triggered", "high_risk_case"),
        ("human_gate.assigned", "human_review"),
        ("node.waiting", "human_review"),
        ("human_gate.approved", "human_review"),
        ("node.resumed", "human_review"),
        ("node.started", "post_review"),
        ("action.executed", "final_approval"),
        ("node.resumed", "post_review"),
    ]
    found = [event for event in events if (event.type, event.node) in trace]
    assert [(event.type, event.node) for event in found] == trace
    assert found[2].payload["value"] == 0.82
    assert found[4].payload["roles"] == ["senior_reviewer"]


def test_a_low_risk_is_approved_without_the_outside_check(engine, happened):
    run = engine.start(flow, USUAL)
    assert (run.outcome, happened(run, "action.executed")) == ("approve", ["final_approval"])


@pytest.mark.parametrize(
    ("result", "outcome"),
    [("clear", "approve"), ("listed", "reject"), ("pending", "hold"), (None, "hold")],
)
def test_only_a_clear_check_approves_a_moderate_risk(engine, result, outcome):
    assert checked(engine, MODERATE, result).outcome == outcome


@pytest.mark.parametrize(
    ("facts", "risk", "outcome"),
    [
        ({"amount": 80_000, "new_device": True, "attempts_last_hour": 3}, 0.75, "hold"),
        ({"amount": 90_000, "abroad": True, "attempts_last_hour": 3}, 0.78, None),
        ({"amount": 90_000, "abroad": True}, 0.6, "hold"),
    ],
)
def test_a_person_is_asked_only_above_three_quarters(engine, facts, risk, outcome):
    run = checked(engine, USUAL | facts)
    assert (run.blackboard["risk_score"], run.outcome) == (risk, outcome)


def test_an_exception_is_reviewed_whatever_its_risk(engine):
    (wait,) = engine.start(flow, USUAL | {"exception_case": True}).waits
    assert wait.options == ("approve", "reject", "request_additional_info")


def test_a_silent_service_is_asked_twice_and_then_the_payment_is_held(engine, clock, happened):
    run = engine.start(flow, MODERATE)
    for minutes in (15, 1, 15):
        clock.advance(minutes=minutes)
        engine.sweep()

    assert happened(run, "action.dispatched") == ["external_check"] * 2
    assert engine.get(run.id).outcome == "hold"


def test_the_reviewer_is_asked_again_once_the_cardholder_replies(engine, answer, happened):
    run = answer(checked(engine, HIGH), "request_additional_info")
    run = answer(engine.send(run.id, "cardholder_replied", "not mine"), "reject")

    assert run.outcome == "reject"
    assert happened(run, "action.executed") == ["external_check", "ask cardholder"]


def test_a_review_that_nobody_answers_rejects(engine, clock):
    run = checked(engine, HIGH)
    clock.advance(days=2)
    engine.sweep()
    assert engine.get(run.id).outcome == "reject"
