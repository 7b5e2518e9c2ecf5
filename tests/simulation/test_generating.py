from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal
from uuid import UUID

import pytest
from pydantic import AwareDatetime, BaseModel, Field, FutureDate, create_model

from bt_decision import simulate
from bt_decision.analysis.simulation import generate_cases
from bt_decision.errors import InvalidInput
from bt_decision.nodes import Decide, Rule, selector
from tests.simulation.flows import lending, of


class Tier(Enum):
    GOLD = "gold"
    PLAIN = "plain"


class Buyer(BaseModel):
    age: int = Field(ge=18, le=120)
    country: str = Field(min_length=2, max_length=2)
    referrer: "Buyer | None" = None


class Order(BaseModel):
    id: UUID
    total: Decimal = Field(gt=0, decimal_places=2)
    debt: int = Field(lt=0)
    ratio: float
    placed: date
    seen: AwareDatetime
    tier: Tier
    channel: Literal["web", "shop"]
    buyer: Buyer
    tags: list[str] = []
    extras: dict[str, int] = {}
    coupon: str | None = None


TESTS = (
    "total == 1234.56",
    "buyer.age == 77 and buyer.country in blocked",
    "0.25 < ratio < 0.27",
    "placed == date('2020-02-29')",
    "'urgent' in tags and tier == 'gold'",
    "coupon is None",
    "coupon.lower() == 'free'",
    "extras.weight == 31",
    "debt * 3 < -2_000",
)
ORDERS = of(
    selector("rules", *(Rule(t, t, f"o{n}") for n, t in enumerate(TESTS)), Decide("other")),
    input=Order,
    params={"blocked": ["KP", "XX"]},
)


def test_generated_cases_are_valid_and_make_every_rule_true():
    cases = generate_cases(ORDERS)
    report = simulate(ORDERS, cases)
    assert (report.never_held, report.unreached, report.errors) == ([], [], {})
    assert {Decimal("1234.55"), Decimal("1234.57")} <= {case["total"] for case in cases}
    assert {date(2020, 2, 28), date(2020, 3, 1)} <= {case["placed"] for case in cases}
    assert {-666, -667} <= {case["debt"] for case in cases}


def test_a_threshold_on_a_signal_gets_neighbouring_cases_on_both_sides():
    flow = lending()
    cases = generate_cases(flow, 5)
    assert simulate(flow, cases[:2], {"review": "approve"}).outcomes == ["approve", "reject"]
    assert sum(abs(cases[0][name] - cases[1][name]) for name in ("amount", "months")) == 1
    assert sorted(case["amount"] for case in cases[2:]) == [4_999, 5_000, 5_001]


def test_one_seed_gives_one_list_of_the_length_asked_for():
    first, again, other = (generate_cases(lending(), 300, seed) for seed in (1, 1, 2))
    assert first == again != other and len(first) == 300


def test_a_field_that_cannot_be_made_up_is_named_and_can_be_fixed():
    class Transfer(BaseModel):
        iban: str = Field(pattern=r"^DE\d{20}$")

    flow = of(Decide("send"), input=Transfer)
    with pytest.raises(InvalidInput, match=r"iban.*fixed="):
        generate_cases(flow)
    assert len(generate_cases(flow, 3, fixed={"iban": "DE" + "0" * 20})) == 3


@pytest.mark.parametrize(
    ("kind", "field", "when"),
    [
        (float, Field(gt=0, lt=0.01), "x * 2 > 0.01"),
        (Decimal, Field(ge=0.001, le=0.005), "x * 2 > 0.006"),
        (date, Field(), "x < date('9999-12-31')"),
        (date, Field(), "x > date('0001-01-01')"),
        (datetime, Field(), "date(x) < date('9999-12-31')"),
    ],
)
def test_narrow_ranges_and_the_ends_of_the_calendar_get_cases_on_both_sides(kind, field, when):
    policy = selector("policy", Rule("rule", when, "yes"), Decide("no"))
    flow = of(policy, input=create_model("Case", x=(kind, field)))
    assert set(simulate(flow, generate_cases(flow)).outcomes) == {"yes", "no"}


def test_examples_stand_in_for_dates_and_numbers_that_cannot_be_made_up():
    class Booking(BaseModel):
        day: FutureDate = Field(examples=[date(2999, 1, 1)])

    flow = of(Decide("book"), input=Booking)
    cases = generate_cases(flow, 3, start=datetime(2000, 1, 1, tzinfo=UTC))
    assert [Booking(**case).day for case in cases] == [date(2999, 1, 1)] * 3
