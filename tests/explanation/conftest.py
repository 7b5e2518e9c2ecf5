import pytest
from pydantic import BaseModel, PositiveInt

from bt_decision import Engine, Flow
from bt_decision.nodes import Action, Boundary, Decide, HumanGate, Rule, Signal, selector, sequence


class Application(BaseModel):
    amount: PositiveInt
    months: PositiveInt
    note: str | None = None


def scorecard(months: int) -> float:
    return months / 100


def pay_out(amount: int) -> str:
    return f"paid {amount}"


@pytest.fixture
def credit():
    return Flow(
        "credit",
        input=Application,
        params={"reject_at": 0.7},
        root=sequence(
            "assess",
            Signal("risk", scorecard, version="2027-01"),
            selector("policy", Rule("too risky", "risk >= reject_at", "reject"), Decide("approve")),
            Boundary(
                "large loan",
                "outcome == 'approve' and amount > 7_500",
                then=HumanGate("review", role="officer", deadline="48h"),
            ),
        ),
        on={"approve": Action("pay out", pay_out)},
    )


@pytest.fixture
def engine(store, clock, credit):
    with Engine(store, credit, clock=clock) as engine:
        yield engine
