from itertools import product

import pytest

from bt_decision.trees.application import flow

ORDINARY = {
    "risk_score": 0.5,
    "confidence": 0.9,
    "amount": 500_000,
    "customer_tier": "standard",
    "missing_documents": False,
    "past_fraud_flag": False,
    "applicant_id": "P1",
}


def expected(risk, amount, tier, missing, fraud):
    """The policy as a table: the first true row counts."""
    rows = [
        (risk > 0.9 and amount > 1_000_000, "reject"),
        (risk > 0.7, "manual_review" if tier == "VIP" else "hold"),
        (missing, "request_additional_info"),
        (fraud, "manual_review"),
        (risk < 0.3 and tier == "trusted", "auto_approve"),
        (True, "approve"),
    ]
    return next(outcome for holds, outcome in rows if holds)


def test_the_policy_decides_as_its_table_at_and_beside_every_threshold(engine):
    fields = ("risk_score", "amount", "customer_tier", "missing_documents", "past_fraud_flag")
    risks, tiers = (0, 0.29, 0.3, 0.7, 0.71, 0.9, 0.91, 1), ("standard", "trusted", "VIP")
    grid = list(product(risks, (1_000_000, 1_000_001), tiers, (False, True), (False, True)))

    runs = engine.start_many(flow, [ORDINARY | dict(zip(fields, row, strict=True)) for row in grid])

    assert [run.proposed for run in runs] == [expected(*row) for row in grid]


@pytest.mark.parametrize(
    ("facts", "boundaries", "outcome"),
    [
        ({"confidence": 0.7, "amount": 1_000_000}, [], "approve"),
        ({"confidence": 0.69}, ["low confidence"], None),
        ({"amount": 1_000_001}, ["large amount"], None),
        ({"applicant_id": None}, ["critical field missing"], "request_additional_info"),
        ({"confidence": 0.69, "amount": 2_000_000, "applicant_id": None}, ["low confidence"], None),
        ({"amount": 2_000_000, "applicant_id": None}, ["large amount"], None),
        ({"past_fraud_flag": True}, ["referred"], None),
    ],
)
def test_only_the_first_limit_that_applies_is_triggered(
    engine, happened, facts, boundaries, outcome
):
    run = engine.start(flow, ORDINARY | facts)
    assert (happened(run, "boundary.triggered"), run.outcome) == (boundaries, outcome)


@pytest.mark.parametrize(
    ("facts", "role"),
    [
        ({"confidence": 0.5, "past_fraud_flag": True}, "analyst"),
        ({"amount": 2_000_000}, "manager"),
        ({"risk_score": 0.8, "customer_tier": "VIP"}, "senior_analyst"),
    ],
)
@pytest.mark.parametrize(
    ("option", "actions"),
    [("approve", ["grant"]), ("reject", []), ("request_additional_info", ["ask applicant"])],
)
def test_one_persons_answer_is_the_outcome(engine, answer, happened, facts, role, option, actions):
    run = engine.start(flow, ORDINARY | facts)
    assert run.waits[0].roles == (role,)

    run = answer(run, option)

    assert (run.outcome, happened(run, "action.executed")) == (option, actions)
