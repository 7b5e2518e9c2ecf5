"""The flows that the console's tests serve."""

from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field, PositiveInt

from bt_decision import Flow
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Decide,
    HumanGate,
    Rule,
    Signal,
    WaitEvent,
    selector,
    sequence,
)

LARGE = {"amount": 12_579, "months": 51}
# While it holds a month count, the scorecard fails for that count.
OUTAGES = set()


class Application(BaseModel):
    amount: PositiveInt
    months: PositiveInt
    applicant: str | None = None
    price: Decimal | None = None


class Terms(BaseModel):
    rate: Decimal = Field(gt=0, le=20, description="Per cent a year")
    security: Literal["none", "guarantor"]
    insured: bool = False
    first_payment: date | None = None
    conditions: list[str] = []


def scorecard(months: int) -> float:
    if months in OUTAGES:
        raise ConnectionError("the bureau did not answer")
    return months / 100


def pay_out(amount: int) -> str:
    return f"paid {amount}"


def lending(name, gate):
    return Flow(
        name,
        input=Application,
        params={"reject_at": 0.7},
        root=sequence(
            "assess",
            Signal("risk", scorecard, version="2027-01"),
            selector("policy", Rule("too risky", "risk >= reject_at", "reject"), Decide("approve")),
            Boundary("large loan", "outcome == 'approve' and amount > 7_500", then=gate),
        ),
        on={"approve": Action("pay out", pay_out)},
    )


credit = lending("credit", HumanGate("review", role="officer", quorum=2, deadline="48h"))
terms = lending("terms", HumanGate("offer", role="officer", form=Terms, require_reason=True))
identity = lending("identity", HumanGate("check", role="officer", show=["applicant"]))
shipping = Flow(
    "shipping",
    input=Application,
    root=sequence(
        "ship", AsyncAction("pack", "depot"), WaitEvent("paid", "paid"), Decide("shipped")
    ),
)
FLOWS = credit, terms, identity, shipping
