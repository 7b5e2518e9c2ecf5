"""Small flows whose functions count their calls."""

from collections import Counter

from pydantic import BaseModel, PositiveInt

from bt_decision import Flow
from bt_decision.nodes import Action, Boundary, Decide, HumanGate, Rule, Signal, selector, sequence


class Application(BaseModel):
    amount: PositiveInt
    months: PositiveInt = 12


def lending(calls=None, version=None, **gate):
    calls = Counter() if calls is None else calls

    def score(amount: int, months: int) -> float:
        calls["score"] += 1
        return round(min(1.0, amount / 40_000 + months / 120), 4)

    def pay_out(amount: int) -> None:
        calls["pay"] += 1

    def tell(wait_id: str) -> None:
        calls["tell"] += 1

    return Flow(
        "lending",
        input=Application,
        params={"reject_at": 0.7, "review_over": 5_000},
        root=sequence(
            "assess",
            Signal("risk", score, version),
            selector("policy", Rule("too risky", "risk >= reject_at", "reject"), Decide("approve")),
            Boundary(
                "large",
                "outcome == 'approve' and amount > review_over",
                then=HumanGate("review", **{"role": "officer", "notify": tell} | gate),
            ),
        ),
        on={"approve": Action("pay", pay_out)},
    )


def amounts(*values):
    return [{"amount": value} for value in values]


def of(*children, input=Application, **options):
    return Flow("small", sequence("root", *children), input=input, **options)
