"""Compose a flow from parts: one subtree used twice, a task, a boundary and a guarantee."""

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from bt_decision import Engine, Flow, Guarantee, check
from bt_decision.nodes import (
    Action,
    Aggregate,
    AsyncAction,
    Boundary,
    Decide,
    HumanGate,
    Rule,
    Signal,
    Subtree,
    parallel,
    selector,
    sequence,
)


class Deal(BaseModel):
    price: PositiveInt
    buyer_debt: NonNegativeInt
    seller_debt: NonNegativeInt


def strict(debt: int, price: int) -> float:
    return min(1.0, debt / price)


def lenient(debt: int, price: int) -> float:
    return min(1.0, debt / (4 * price))


def release_funds(price: int) -> None:
    print(f"Releasing {price:,}")


vetting = Aggregate("risk", Signal("strict", strict), Signal("lenient", lenient), by="mean")

gather = parallel(
    "gather",
    Subtree("buyer", vetting, keys={"debt": "buyer_debt"}),
    Subtree("seller", vetting, keys={"debt": "seller_debt"}),
    AsyncAction("valuation", "surveyors", args=["price"]),
)

policy = selector(
    "policy",
    Rule("in debt", "max(buyer.risk, seller.risk) > max_risk", "reject"),
    Rule("overpriced", "price > 1.1 * valuation", "reject"),
    Decide("approve"),
)

large = Boundary(
    "large deal",
    "outcome == 'approve' and price > large_price",
    then=HumanGate("review", role="partner", quorum=2),
)

flow = Flow(
    "escrow",
    input=Deal,
    params={"max_risk": 0.6, "large_price": 100_000},
    root=sequence("assess", gather, policy, large),
    on={"approve": Action("release funds", release_funds)},
    guarantees=[Guarantee("release funds", only_after="review", assuming="price > large_price")],
)

if __name__ == "__main__":
    print(check(flow))
    with Engine(":memory:", flow) as engine:
        engine.start(flow, {"price": 250_000, "buyer_debt": 40_000, "seller_debt": 0}, id="D-1")

        task = engine.claim_task("surveyors", by="dev")
        run = engine.complete(task.id, 240_000)

        for partner in ("ana", "ben"):
            run = engine.answer(run.waits[0].id, "approve", by=partner, roles=["partner"])
        print(engine.explain(run.id))
