"""Retail: a demand forecast, a policy on margin and stock, and approval for large changes.

The forecast only proposes. What breaks head office's policy goes to head office, and what is beyond
the store's discretion goes to its manager. A change that nobody approves in time is not made.
"""

from random import Random
from statistics import fmean, linear_regression
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from bt_decision import Engine, Flow, Guarantee, Wait
from bt_decision.nodes import (
    Action,
    Boundary,
    Condition,
    Decide,
    Rule,
    Signal,
    SignOff,
    selector,
    sequence,
)

CAMPAIGN_LIFT = 1.25
DEEPEST_DISCOUNT = 0.4


class Product(BaseModel):
    sku: str
    weekly_sales: list[NonNegativeInt] = Field(min_length=2, description="The oldest first.")
    price: PositiveInt = Field(description="In the smallest unit, such as yen or cents.")
    cost: NonNegativeInt
    stock: NonNegativeInt
    capacity: PositiveInt = Field(description="The most that the store can hold.")
    spare_nearby: NonNegativeInt = Field(0, description="Units that other stores can give up.")
    in_campaign: bool = Field(False, description="A campaign runs next week.")
    regional_index: float = Field(1.0, gt=0, le=10, description="Next week's local season.")


class Forecast(BaseModel):
    units: int
    change: float


class Restock(BaseModel):
    units: int
    overflow: int


class Offer(BaseModel):
    discount: float
    price: int
    margin: float


def forecast_demand(weekly_sales: list[int], in_campaign: bool, regional_index: float) -> Forecast:
    """Next week on the line through past weeks, and its change from their mean."""
    slope, intercept = linear_regression(range(len(weekly_sales)), weekly_sales)
    lift = regional_index * (CAMPAIGN_LIFT if in_campaign else 1)
    units = max(0, round((intercept + slope * len(weekly_sales)) * lift))
    usual = fmean(weekly_sales)
    return Forecast(units=units, change=round(units / usual - 1, 2) if usual else 0)


def propose_restock(forecast: Forecast, stock: int, capacity: int, weeks_of_cover: int) -> Restock:
    units = max(0, forecast.units * weeks_of_cover - stock)
    return Restock(units=units, overflow=max(0, stock + units - capacity))


def propose_offer(forecast: Forecast, price: int, cost: int) -> Offer:
    """A discount of half the fall in demand. The margin is rounded down, so it never flatters."""
    discount = round(min(DEEPEST_DISCOUNT, max(0, -forecast.change / 2)), 2)
    reduced = round(price * (1 - discount))
    return Offer(discount=discount, price=reduced, margin=1000 * (reduced - cost) // reduced / 1000)


def place_order(sku: str, restock: Restock) -> str:
    """This and the two below stand in for purchasing, logistics and the tills."""
    return f"{restock.units} of {sku} ordered"


def move_stock(sku: str, restock: Restock) -> str:
    return f"{restock.units} of {sku} on their way"


def set_price(sku: str, offer: Offer) -> str:
    return f"{sku} now costs {offer.price}"


THIN_MARGIN, DEEP_CUT = "offer.margin < min_margin", "offer.discount >= large_discount"
NO_ROOM, MANY_UNITS = "restock.overflow > 0", "restock.units >= large_move"


def head_office(name: str) -> SignOff:
    return SignOff(name, role="head_office", require_reason=True, deadline="3d")


def manager(name: str) -> SignOff:
    return SignOff(name, role="manager", deadline="3d")


stock_up = sequence(
    "stock up",
    Condition("rising", "forecast.change >= rise_at"),
    Signal("restock", propose_restock, version="1"),
    Condition("short", "restock.units > 0"),
    selector(
        "source",
        Rule(
            "nearby", "spare_nearby >= restock.units", "transfer", why="Other stores can cover it"
        ),
        Decide("reorder", "Demand is rising beyond the stock"),
    ),
    Boundary("no room", NO_ROOM, then=head_office("storage exception")),
    Boundary("large move", MANY_UNITS, then=manager("stock approval")),
)

mark_down = sequence(
    "mark down",
    Rule(
        "falling",
        "forecast.change <= fall_at and stock > forecast.units and not in_campaign",
        "markdown",
        why="Demand is falling and stock will be left over",
    ),
    Signal("offer", propose_offer, version="1"),
    Boundary("thin margin", THIN_MARGIN, then=head_office("margin exception")),
    Boundary("deep cut", DEEP_CUT, then=manager("price approval")),
)

flow = Flow(
    "retail",
    input=Product,
    params={
        "rise_at": 0.15,
        "fall_at": -0.15,
        "weeks_of_cover": 2,
        "min_margin": 0.15,
        "large_discount": 0.2,
        "large_move": 200,
    },
    root=sequence(
        "plan the week",
        Signal("forecast", forecast_demand, version="1"),
        selector("policy", stock_up, mark_down, Decide("keep")),
    ),
    on={
        "reorder": Action("place order", place_order),
        "transfer": Action("move stock", move_stock),
        "markdown": Action("set price", set_price, idempotent=True),
    },
    guarantees=[
        Guarantee("set price", only_after="margin exception", assuming=THIN_MARGIN),
        Guarantee("set price", only_after="price approval", assuming=DEEP_CUT),
        Guarantee("place order", only_after="storage exception", assuming=NO_ROOM),
        Guarantee("place order", only_after="stock approval", assuming=MANY_UNITS),
        Guarantee("move stock", only_after="storage exception", assuming=NO_ROOM),
        Guarantee("move stock", only_after="stock approval", assuming=MANY_UNITS),
    ],
)


def cases(n: int, seed: int = 0) -> list[dict[str, Any]]:
    """Invented products, each with six weeks of sales on a trend of its own."""
    random = Random(seed)

    def case(number: int) -> dict[str, Any]:
        level, trend = random.randint(20, 160), random.gauss(0, 0.06)
        price = random.randrange(300, 5_000, 10)
        sales = (level * (1 + trend * week) * random.gauss(1, 0.05) for week in range(6))
        return {
            "sku": f"SKU-{number}",
            "weekly_sales": [max(0, round(units)) for units in sales],
            "price": price,
            "cost": round(price * random.uniform(0.45, 0.8)),
            "stock": round(level * random.uniform(0.5, 2.5)),
            "capacity": round(level * random.uniform(3, 5)),
            "spare_nearby": random.choice((0, 0, 2 * level)),
            "in_campaign": random.random() < 0.1,
            "regional_index": random.choice((0.9, 1.0, 1.0, 1.1)),
        }

    return [case(number) for number in range(1001, 1001 + n)]


def play(engine: Engine, wait: Wait) -> None:
    """Head office and a manager, who refuse a sale at a loss and a delivery far too large."""
    case = engine.get(wait.run_id).blackboard
    if "offer" in case and case["offer"].margin < 0:
        option, reason = "reject", "We would sell at a loss"
    elif "restock" in case and case["restock"].overflow > 50:
        option, reason = "reject", "There is nowhere to put it"
    else:
        option, reason = "approve", "The trend has held for weeks"
    by = "dev" if "head_office" in wait.roles else "ana"
    engine.answer(wait.id, option, by=by, roles=wait.roles, reason=reason)
