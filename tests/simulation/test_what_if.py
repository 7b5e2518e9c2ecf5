import csv
from collections import Counter
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from bt_decision import Engine, Flow, simulate
from bt_decision.errors import InvalidInput
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Deadline,
    Decide,
    Rule,
    Signal,
    SignOff,
    Sleep,
    WaitEvent,
    selector,
)
from bt_decision.trees import credit
from tests.simulation.flows import lending, of

COSTS = {("approve", "reject"): 5, ("reject", "approve"): 1}


@pytest.fixture
def calls():
    return Counter()


@pytest.fixture
def engine(clock):
    with Engine(":memory:", clock=clock) as engine:
        yield engine


def answer(engine, run_id, option):
    engine.answer(engine.get(run_id).waits[0].id, option, "ana", ["officer"])


@pytest.fixture
def month(engine, clock, calls):
    """Risks: 0.125, 0.2, 0.25, 0.3, 0.35 and 0.85. An officer answers two after a day."""
    flow = lending(calls, deadline="3d")
    for amount in (1_000, 4_000, 6_000, 8_000, 10_000, 30_000):
        engine.start(flow, {"amount": amount}, f"{amount // 1000:02}k")
    clock.advance(days=1)
    answer(engine, "06k", "approve")
    answer(engine, "08k", "reject")
    calls.clear()
    return flow


def test_a_lower_review_threshold_needs_answers_that_nobody_gave(engine, month, calls):
    anchor = engine.anchor()
    report = engine.what_if(month.with_params(review_over=3_000))
    assert (report.changed, report.undetermined, report.review_change) == ([], ["04k"], 1)
    difference = report.differences["04k"]
    assert (difference.node, difference.why) == ("large", "not met → triggered")
    assert '"review"' in difference.needs
    assert not calls and engine.anchor() == anchor


def test_changed_outcomes_are_listed_with_the_first_node_that_differs(engine, month):
    report = engine.what_if(month.with_params(review_over=20_000, reject_at=0.35))
    assert [(d.run_id, d.before, d.after, d.node) for d in report.differences.values()] == [
        ("08k", "reject", "approve", "large"),
        ("10k", "(waiting)", "reject", "too risky"),
    ]
    assert (report.undetermined, report.review_change) == ([], -3)


def test_a_model_answers_only_what_nobody_did(engine, month):
    report = engine.what_if(month.with_params(review_over=3_000), respond={"review": "reject"})
    assert (report.changed, report.undetermined) == (["04k"], [])
    assert report.after.counts == {"approve": 2, "reject": 4}


def test_a_model_does_not_move_the_clock_of_a_run_that_it_never_answers(engine):
    flow = of(Sleep("rest", "1d"), Boundary("large", "amount > 9", SignOff("check")), Decide("ok"))
    engine.start(flow, {"amount": 1})
    assert engine.what_if(flow, respond={"check": "approve"}).differences == {}


def test_answers_come_as_late_as_they_did_and_silence_is_known_only_so_far(engine, month, clock):
    report = engine.what_if(lending(deadline="12h"))
    assert report.changed == ["06k", "08k", "10k"] and report.after.counts["expired"] == 3
    clock.advance(days=10)
    assert engine.what_if(month).differences == {}  # Overdue, but no sweep has come.
    engine.sweep()
    assert engine.what_if(month).differences == {}
    assert engine.what_if(lending(deadline="5d")).undetermined == ["10k"]


@pytest.mark.parametrize(
    ("gate", "undetermined"),
    [
        ({"quorum": 2}, ["06k"]),
        ({"role": "manager"}, ["06k", "08k"]),
        ({"options": ["approve", "reject", "refer"]}, ["06k", "08k", "10k"]),
    ],
)
def test_an_answer_is_not_reused_for_another_question(engine, month, gate, undetermined):
    report = engine.what_if(lending(deadline="3d", **gate))
    assert (report.changed, report.undetermined) == ([], undetermined)


def test_an_answer_is_not_reused_for_another_proposal_or_other_facts(engine):
    def scaled(amount: int, factor: int) -> int:
        return amount * factor

    policy = selector("policy", Rule("big", "size > limit", "refuse"), Decide("grant"))
    flow = of(Signal("size", scaled), policy, SignOff("check"), params={"limit": 9, "factor": 1})
    engine.start(flow, {"amount": 2}, "A")
    answer(engine, "A", "approve")
    assert engine.what_if(flow.with_params(limit=8)).differences == {}
    assert engine.what_if(flow.with_params(limit=1)).undetermined == ["A"]
    assert engine.what_if(flow.with_params(factor=2)).differences["A"].why == "= 2 → = 4"


def test_signals_are_reused_unless_their_version_differs_or_they_are_named(engine, month, calls):
    assert engine.what_if(Flow.from_json(month.to_json())).differences == {}
    assert not calls
    engine.what_if(lending(calls, "2", deadline="3d"))
    engine.what_if(month, recompute=["risk"])
    assert calls == {"score": 12}
    without_code = engine.what_if(Flow.from_json(lending(version="2").to_json()))
    assert len(without_code.undetermined) == 6


def test_reusing_the_results_of_edited_code_is_reported(engine):
    engine.start(of(Signal("risk", lambda: 1), Decide("ok")), {"amount": 1})
    assert engine.what_if(of(Signal("risk", lambda: 2), Decide("ok"))).edited == ["root/risk"]


def test_events_results_and_corrections_come_at_their_times(engine, clock):
    def build(limit, task_args=("amount",)):
        return of(
            AsyncAction("bureau", "bureaus", args=task_args),
            Deadline("in time", limit, WaitEvent("paid", "payment"), on_timeout=Decide("late")),
            Boundary("too long", "months > 24"),
            selector("policy", Rule("good", "bureau > 600", "good"), Decide("bad")),
        )

    run = engine.start(build("5d"), {"amount": 1, "months": 36}, "A")
    clock.advance(days=1)
    engine.complete(run.waits[0].id, 700)
    clock.advance(days=2)
    engine.send("A", "payment")
    clock.advance(days=1)
    assert engine.provide("A", {"months": 12}).outcome == "good"
    report = engine.what_if(build("3d"))
    assert report.differences == {} and report.after.duration == report.before.duration
    assert engine.what_if(build("1d")).changed == ["A"]
    assert engine.what_if(build("5d", ["months"])).undetermined == ["A"]


def test_added_and_removed_nodes_are_named_as_the_difference(engine):
    def build(*rules):
        return of(selector("policy", *rules, Decide("approve")), Action("log", lambda: None))

    never, small = Rule("never", "amount > 99", "reject"), Rule("small", "amount < 5", "reject")
    engine.start(build(), {"amount": 1}, "A")
    engine.start(build(small), {"amount": 1}, "B")
    assert engine.what_if(build(never, small)).differences["A"].node == "small"
    assert engine.what_if(build(never)).differences["B"].node == "small"


def test_a_case_that_the_new_model_refuses_is_undetermined(engine):
    class Stricter(BaseModel):
        amount: int = Field(gt=5)
        region: str = "north"

    for amount in (1, 9):
        engine.start(of(Decide("yes")), {"amount": amount}, str(amount))
    report = engine.what_if(of(Rule("north", "region == 'north'", "no"), input=Stricter))
    assert (report.changed, report.undetermined) == (["9"], ["1"])
    assert "amount" in report.differences["1"].needs


def test_runs_are_chosen_by_flow_and_time_and_erased_ones_left_out(engine, month, clock):
    engine.start(of(Decide("other")), {"amount": 1})
    engine.start(month, {"amount": 1}, "late")
    engine.erase("01k", by="dpo", reason="asked")
    assert (engine.what_if(month).runs, engine.what_if(month).erased) == (6, 1)
    assert engine.what_if(month, since=clock.now).runs == 1
    assert engine.what_if(month, before=clock.now).runs == 5
    with pytest.raises(InvalidInput, match="no run of a flow"):
        engine.what_if(credit.flow)


def test_recorded_cases_can_be_simulated_with_their_labels(engine, month):
    engine.provide("10k", {"amount": 29_000})
    engine.label("01k", "reject")
    report = simulate(
        month, engine.cases(month), {"review": "approve"}, labels="label", costs=COSTS
    )
    assert (report.outcomes, report.cost) == (["approve"] * 4 + ["reject"] * 2, 5)


def test_a_what_if_reads_postgresql(postgres):
    with Engine(postgres) as engine:
        engine.start_many(lending(), [{"amount": n, "id": n} for n in (1_000, 4_000)], "id")
        assert engine.what_if(lending().with_params(reject_at=0.2)).changed == ["4000"]


def test_why_not_finds_the_smallest_change_and_a_live_run_confirms_it(engine, month, calls):
    report = engine.why_not("04k")
    assert [(c.key, c.to, c.outcome) for c in report.changes] == [
        ("risk", 0.7, "reject"),
        ("amount", 23_999, "reject"),
        ("months", 72, "reject"),
    ]
    assert [(c.key, c.to) for c in report.referrals] == [("amount", 5_001)]
    assert calls.keys() == {"score"}
    assert engine.start(month, {"amount": 4_000, "months": 72}).outcome == "reject"
    assert engine.start(month, {"amount": 4_000, "months": 71}).outcome == "approve"


def test_why_not_looks_past_the_reviews_that_nobody_gave(engine, month):
    (change,) = engine.why_not("30k", "approve").changes
    assert (change.key, change.value, change.to) == ("amount", 30_000, 5_000)
    assert engine.why_not("08k", "approve", keys=["amount"]).smallest.to == 5_000
    with pytest.raises(InvalidInput, match='Did you mean "approve"'):
        engine.why_not("30k", "aprove")


def test_why_not_changes_nested_fields_flags_and_text(engine):
    class Buyer(BaseModel):
        age: int = Field(ge=0, le=120)
        country: str

    class Order(BaseModel):
        buyer: Buyer
        vouched: bool
        note: str

    rule = Rule("fine", "buyer.age >= 18 or buyer.country == 'JP' or vouched", "sell")
    flow = of(selector("policy", rule, Decide("refuse")), input=Order)
    engine.start(flow, {"buyer": {"age": 16, "country": "NO"}, "vouched": False, "note": ""}, "A")
    changes = [(change.key, change.to) for change in engine.why_not("A").changes]
    assert changes == [("buyer.age", 18), ("buyer.country", "JP"), ("vouched", True)]


def test_why_not_moves_a_fraction_in_fractions_when_it_holds_a_whole_number(engine):
    class Offer(BaseModel):
        discount: float = 0
        fee: Decimal = 0

    def share(discount: float) -> float:
        return 1

    rule = Rule("dear", "discount > 0.25 or fee > 0.5 or share < 0.75", "refuse")
    flow = of(Signal("share", share), selector("policy", rule, Decide("sell")), input=Offer)
    engine.start(flow, {}, "A")
    changes = {change.key: change.to for change in engine.why_not("A").changes}
    assert changes == {"discount": 0.26, "fee": Decimal("0.51"), "share": 0.74}


def test_german_credit_what_if_and_scan_match_plain_python(german_credit, engine):
    rows = dict(enumerate(csv.DictReader(german_credit.read_text().splitlines())))
    cases = {str(n): credit.Application(**row) for n, row in rows.items()}
    truths = {str(n): "reject" if row["default"] == "2" else "approve" for n, row in rows.items()}

    def officer(case):
        return "approve" if case.amount % 3 else "reject"

    def decide(case, reject_at):
        risk = credit.scorecard(**case.model_dump(exclude={"amount"}))
        if case.months_loan_duration > 60 or risk >= reject_at:
            return "reject"
        return "review" if case.amount > 7_500 or risk >= 0.62 else "approve"

    def outcome(case, reject_at):
        if decide(case, reject_at) != "review":
            return decide(case, reject_at)
        return officer(case) if decide(case, 0.7) == "review" else None

    for started in list(engine.start_each(credit.flow, cases.items())):
        if started.run.waits:
            answer(engine, started.id, officer(cases[started.id]))
    engine.label_many(truths)

    for value in (0.6, 0.75):
        report = engine.what_if(credit.flow.with_params(reject_at=value))
        after = {n: outcome(case, value) for n, case in cases.items()}
        changed = [n for n in cases if after[n] not in (None, outcome(cases[n], 0.7))]
        assert report.changed == sorted(changed) and report.differences
        assert report.undetermined == sorted(n for n in cases if after[n] is None)

    values = [0.4, 0.45, 0.5, 0.6]
    report = engine.scan(credit.flow, "reject_at", values, costs=COSTS, max_reviews=15)
    costs = [
        sum(COSTS.get((outcome(c, v), truths[n]), 0) for n, c in cases.items()) for v in values
    ]
    reviews = [sum(decide(case, value) == "review" for case in cases.values()) for value in values]
    assert [(row.cost, row.reviews) for row in report.rows] == list(
        zip(costs, reviews, strict=True)
    )
    assert min(costs) < costs[0] and report.suggestion == 0.4
