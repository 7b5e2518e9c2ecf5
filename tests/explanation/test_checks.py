from datetime import date
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.nodes import Decide, Rule, selector


class Tier(Enum):
    GOLD = "gold"
    BASIC = "basic"


class Address(BaseModel):
    city: str


class Case(BaseModel):
    amount: int = 9_000
    income: int = 30_000
    debts: int = 0
    score: float = 0.1 + 0.2
    price: Decimal = Decimal("0.80")
    tier: Tier = Tier.GOLD
    home: Address = Address(city="京都")
    born: date = date(1990, 5, 1)
    vip: bool = False
    code: str | None = None
    len: int = 2


PARAMS = {"limit": 5_000, "blocked": [f"city {number}" for number in range(500)]}


@pytest.mark.parametrize(
    ("when", "said"),
    [
        ("amount > limit", "amount 9,000 > limit 5,000"),
        ("amount <= 100", "amount 9,000 > 100"),
        ("not amount <= 100", "amount 9,000 > 100"),
        ("100 < amount < 200", "100 < amount 9,000, but amount 9,000 ≥ 200"),
        ("vip or amount > 1", "vip false, but amount 9,000 > 1"),
        ("not (vip or amount > 1)", "vip false, but amount 9,000 > 1"),
        ("amount / income > 0.4", "amount / income = 0.3 (amount 9,000, income 30,000) ≤ 0.4"),
        ("debts > 0 and amount / debts > 2", "debts 0 ≤ 0"),
        ("code is not None and code == 'x'", "code is absent"),
        ("score > 0.3", "score 0.30000000000000004 > 0.3"),
        ("score > 0.5", "score 0.3 ≤ 0.5"),
        ("price >= 0.8", "price 0.80 ≥ 0.8"),
        ("tier == 'basic'", 'tier "gold" ≠ "basic"'),
        ("home.city in ['東京', '京都']", 'home.city "京都" in ["東京", "京都"]'),
        ("home.city.startswith('京')", "home.city.startswith('京') is true (home.city \"京都\")"),
        ("born < date('2000-01-01')", "born 1990-05-01 < 2000-01-01"),
        ("len(home.city) == len", 'len(home.city) = 2 (home.city "京都") = len 2'),
        ("True", "True is true"),
    ],
)
def test_each_term_is_said_as_it_stood(when, said):
    assert detail(when) == said


def test_a_long_list_is_cut_short():
    said = detail("home.city in blocked")
    assert said.startswith('home.city "京都" not in blocked ["city 0", "city 1"')
    assert said.endswith("more]") and len(said) < 200


def detail(when):
    root = selector("policy", Rule("rule", when, "reject"), Decide("approve"))
    flow = Flow("terms", input=Case, params=PARAMS, root=root)
    with Engine(":memory:", flow) as engine:
        return engine.explain(engine.start(flow, {}).id).entries[1].detail
