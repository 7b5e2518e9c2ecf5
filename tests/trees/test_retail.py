import pytest

from bt_decision.trees.retail import flow

STEADY = {
    "sku": "tea",
    "weekly_sales": [100, 100, 100],
    "price": 1_000,
    "cost": 500,
    "stock": 150,
    "capacity": 500,
}
RISING = STEADY | {"weekly_sales": [90, 100, 110]}  # 120 next week
FALLING = STEADY | {"weekly_sales": [110, 100, 90]}  # 80
COLLAPSING = STEADY | {"weekly_sales": [120, 100, 80]}  # 60


@pytest.mark.parametrize(
    ("case", "outcome", "effect"),
    [
        (STEADY, "keep", None),
        (STEADY | {"weekly_sales": [0, 0]}, "keep", None),
        (RISING, "reorder", "90 of tea ordered"),
        (RISING | {"spare_nearby": 90}, "transfer", "90 of tea on their way"),
        (RISING | {"stock": 240}, "keep", None),
        (RISING | {"stock": 41, "capacity": 240}, "reorder", "199 of tea ordered"),
        (STEADY | {"in_campaign": True}, "reorder", "100 of tea ordered"),
        (STEADY | {"regional_index": 0.8}, "markdown", "tea now costs 900"),
        (FALLING | {"cost": 765}, "markdown", "tea now costs 900"),
        (FALLING | {"stock": 80}, "keep", None),
        (COLLAPSING | {"in_campaign": True}, "keep", None),
    ],
)
def test_a_change_within_policy_is_made_automatically(engine, case, outcome, effect):
    run = engine.start(flow, case)

    done = [e.payload["value"] for e in engine.events(run.id) if e.type == "action.executed"]
    assert (run.outcome, done) == (outcome, [effect] if effect else [])


@pytest.mark.parametrize(
    ("case", "roles", "outcome"),
    [
        (FALLING | {"cost": 766}, ["head_office"], "markdown"),
        (COLLAPSING, ["manager"], "markdown"),
        (COLLAPSING | {"cost": 790}, ["head_office", "manager"], "markdown"),
        (RISING | {"capacity": 239}, ["head_office"], "reorder"),
        (RISING | {"stock": 40}, ["manager"], "reorder"),
        (RISING | {"stock": 40, "spare_nearby": 200}, ["manager"], "transfer"),
    ],
)
def test_a_breach_or_a_large_change_waits_for_its_people(
    engine, answer, happened, case, roles, outcome
):
    run = engine.start(flow, case)
    for role in roles:
        assert (run.waits[0].roles, happened(run, "action.dispatched")) == ((role,), [])
        run = answer(run, "approve")
    assert run.outcome == outcome


def test_a_refused_or_unanswered_change_is_not_made(engine, answer, happened, clock):
    refused = answer(engine.start(flow, COLLAPSING), "reject")
    ignored = engine.start(flow, COLLAPSING)
    clock.advance(days=3)
    engine.sweep()

    assert (refused.outcome, engine.get(ignored.id).outcome) == ("reject", "expired")
    assert happened(refused, "action.dispatched") == happened(ignored, "action.dispatched") == []
