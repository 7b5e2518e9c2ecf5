from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.errors import FlowError
from bt_decision.nodes import Condition, Decide, Rule, Signal, parallel, selector, sequence


class Tier(Enum):
    GOLD = "gold"
    BASIC = "basic"


class Applicant(BaseModel):
    income: int = 3000
    employer: str | None = None


class Case(BaseModel):
    amount: int = 100
    rate: Decimal = Decimal("0.8")
    name: str = "Ana"
    housing: bool = False
    tier: Tier = Tier.GOLD
    channel: Literal["web", "branch"] = "web"
    opened: date = date(2026, 12, 1)
    prices: list[Decimal] = [Decimal("0.1"), Decimal("0.2")]
    applicant: Applicant = Applicant()
    payslip: int | None = None
    金額: int = 5


@pytest.fixture
def decide(clock):
    def run(when, signal=0.5, **case):
        root = sequence(
            "root",
            Signal("risk", lambda: signal),
            selector("policy", Rule("rule", when, "yes"), Decide("no")),
        )
        flow = Flow("f", root, input=Case, params={"limit": 50, "blocked": ["Eve"]})
        with Engine(":memory:", clock=clock) as engine:
            return engine.start(flow, case)

    return run


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ("amount > limit", True),
        ("limit < amount <= 100", True),
        ("amount * 2 - 1 == 199 and amount // 7 == 14 and amount % 7 == 2", True),
        ("-amount < -99.5 and 2 ** 10 == 1024", True),
        ("not housing and (amount > 500 or risk < 0.6)", True),
        ("name in blocked", False),
        ("name.lower().startswith('an') and len(name) == 3", True),
        ("tier == 'gold' and channel in ('web', 'branch')", True),
        ("applicant.income > 2999 and applicant['income'] < 3001", True),
        ("payslip is None and applicant.employer is None", True),
        ("payslip is not None and payslip > 0", False),
        ("amount > 1 or payslip > 0", True),
        ("rate >= 0.8 and rate <= 0.8 and 0.8 == rate and rate != 0.81", True),
        ("rate > 0.8", False),
        ("rate * 0.1 == 0.08 and sum(prices) == 0.3 and 0.1 in prices", True),
        ("max(prices) == prices[-1] and round(abs(-rate), 0) == 1", True),
        ("opened < date('2027-01-01') and date(now) - opened > days(30)", True),
        ("opened.year == 2026 and run_id != ''", True),
        ("(1 if housing else 2) == 2", True),
        ("金額 == 5  # a comment", True),
    ],
)
def test_an_expression_means_what_it_says(decide, when, holds):
    assert decide(when).outcome == ("yes" if holds else "no")


@pytest.mark.parametrize(
    ("when", "fact"),
    [("payslip > 0", "payslip"), ("applicant.employer == 'x'", "applicant.employer")],
)
def test_an_absent_fact_is_waited_for_by_name(decide, when, fact):
    run = decide(when)
    assert (run.status, run.proposed) == ("waiting", None)
    assert [(wait.kind, f'"{fact}"' in wait.what) for wait in run.waits] == [("fact", True)]


@pytest.mark.parametrize(
    ("when", "signal", "cause"),
    [
        ("risk > 0.8", None, "risk = None"),
        ("risk > 0.8", "high", "risk = 'high'"),
        ("risk > 0.8", float("nan"), "not a finite number"),
        ("risk", "no", "would count as true"),
        ("amount / risk > 1", 0, "division by zero"),
        ("risk * risk > 1", 1e300, "not a finite number"),
        ("9 ** 9 ** 9 > amount", 1, "digits"),
        ("round(amount, -10 ** 9) > 1", 1, "digits"),
        ("len(name * 10 ** 12) > 1", 1, "not a number"),
        ("risk.score > 1", {"points": 1}, "no part 'score'"),
        ("risk.__class__ == 1", 1, "has no part"),
    ],
)
def test_what_cannot_be_evaluated_is_a_fault_and_never_a_no(decide, when, signal, cause):
    run = decide(when, signal)
    assert (run.status, run.proposed) == ("error", None)
    assert cause in run.error


def test_a_signals_none_is_a_value(decide):
    assert decide("risk is None", None).outcome == "yes"
    assert decide("risk == 1", None).outcome == "no"


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ("amout > 7_500", 'unknown name "amout" in "amout > 7_500". Did you mean "amount"?'),
        ("applicant.incom > 1", 'Did you mean "income"?'),
        ("housing == 'yes'", "True or False"),
        ("amount == '100'", "drop the quotes"),
        ("name == 7", "add quotes"),
        ("tier == 'Gold'", "one of 'gold', 'basic'"),
        ("channel in ('web', 'phone')", "one of 'web', 'branch'"),
        ("opened > '2026-01-01'", "It is a date"),
        ("payslip == None", '"is None"'),
        ("name == 'Ana' or 'Bo'", "always true"),
        ("outcome == 'yess'", 'Did you mean "yes"?'),
        ("name in ('Ana')", "Write ['Ana']"),
        ("housing == true", 'Did you mean "True"?'),
        ("amount = 1", "compare with =="),
        ("amount >", "not a Python expression"),
        ("__import__('os')", "not allowed"),
        ("[x for x in prices]", "Put code in a Signal"),
        ("(lambda: 1)()", "not allowed"),
        ("amount < 1e999", "too large"),
        ("-" * 60 + "amount > 1", "nesting"),
        ("amount > 1 and " * 2000 + "housing", "longer than"),
        (lambda: True, "put code in a Signal"),
    ],
)
def test_a_wrong_expression_is_refused_when_the_flow_is_built(decide, when, message):
    with pytest.raises(FlowError) as refusal:
        decide(when)
    assert str(refusal.value).startswith('Flow "f", Rule "rule": ')
    assert message in str(refusal.value)


def test_a_conditions_event_holds_the_values_that_it_read():
    condition = Condition("c", "applicant.income > limit and rate < 1")
    flow = Flow("f", condition, input=Case, params={"limit": 10_000})
    with Engine(":memory:") as engine:
        events = engine.events(engine.start(flow, {}).id)
    (read,) = [event.payload for event in events if event.type == "condition.not_met"]
    assert read == {"applicant.income": 3000, "limit": 10_000, "rate": "0.8"}


def test_a_key_added_to_a_mapping_that_was_read_is_a_correction():
    class Flagged(BaseModel):
        flags: dict[str, bool]
        note: str | None = None

    policy = selector("p", Rule("hit", "'sanctioned' in flags", "reject"), Decide("approve"))
    flow = Flow("f", sequence("s", policy, Condition("c", "note == 'ok'")), input=Flagged)
    with Engine(":memory:") as engine:
        run = engine.start(flow, {"flags": {}})
        assert (
            engine.provide(run.id, {"flags": {"sanctioned": True}, "note": "ok"}).outcome
            == "reject"
        )


def test_a_key_is_waited_for_only_while_something_can_supply_it():
    late = Flow("f", sequence("s", Condition("c", "risk < 1"), Signal("risk", lambda: 0)))
    beside = Flow("g", parallel("p", Condition("c", "risk < 1"), Signal("risk", lambda: 0)))
    circle = Flow("h", parallel("p", Signal("a", lambda b: b), Signal("b", lambda a: a)))
    with Engine(":memory:") as engine:
        assert "nothing can still supply it" in engine.start(late, {}).error
        assert engine.start(beside, {}).status == "completed"
        assert "nothing can still supply it" in engine.start(circle, {}).error


def test_a_signals_declared_type_shows_a_comparison_that_could_never_hold():
    def score() -> float:
        return 0.3

    def flow(limit):
        root = sequence("s", Signal("score", score), Rule("r", "score == limit", "yes"))
        return Flow("f", root, params={"limit": limit})

    for build in (lambda: flow("0.3"), lambda: flow(0.3).with_params(limit="0.3")):
        with pytest.raises(FlowError, match=r'Rule "r": "score" is compared .* drop the quotes'):
            build()
