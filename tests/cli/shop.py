"""Small flows for the commands to work on. Their functions use files in the current folder."""

import os
import time
from datetime import date
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveInt

from bt_decision import Flow
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Decide,
    HumanGate,
    Rule,
    Signal,
    Sleep,
    WaitEvent,
    selector,
    sequence,
)

HELD_AMOUNT = 77


class Order(BaseModel):
    amount: PositiveInt
    note: str = ""


class Facts(BaseModel):
    model_config = ConfigDict(strict=True)

    amount: int
    income: Decimal | None = None
    code: str | None = None
    since: date | None = None
    tags: list[str] | None = None


class Terms(BaseModel):
    rate: Decimal
    conditions: list[str] = []


def score(amount: int) -> float:
    if amount == 13 and not Path("fixed").exists():
        raise ValueError("unlucky")
    return amount / 1000


def pay(run_id: str, amount: int) -> str:
    with open("paid", "a") as file:
        print(run_id, file=file)
    while amount == HELD_AMOUNT and Path("hold").exists():
        Path("held").touch()
        time.sleep(0.01)
    return f"receipt {run_id}"


def chatter(amount: int) -> int:
    print("from print")
    os.write(1, b"from the file descriptor\n")
    return amount


def then_approve(name, node, input=Order):
    return Flow(name, input=input, root=sequence("all", node, Decide("approve")))


flow = Flow(
    "shop",
    input=Order,
    params={"reject_at": 0.9, "large": 500},
    root=sequence(
        "assess",
        Signal("risk", score),
        selector("policy", Rule("too risky", "risk >= reject_at", "reject"), Decide("approve")),
        Boundary(
            "large order",
            "outcome == 'approve' and amount > large",
            then=HumanGate("review", role="officer"),
        ),
    ),
    on={"approve": Action("pay", pay)},
)
noisy = then_approve("noisy", Signal("echo", chatter))
queued = then_approve("queued", AsyncAction("check", "bureau", args=["amount"]))
served = then_approve("served", AsyncAction("ship", pay))
listening = then_approve("listening", WaitEvent("signed", "signature"))
napping = then_approve("napping", Sleep("nap", "1h"))
needy = then_approve("needy", Boundary("poor", "income < 1000"), Facts)
formal = Flow("formal", input=Order, root=HumanGate("terms", form=Terms))
tuned = Flow(
    "tuned",
    params={
        "whole": 1,
        "exact": Decimal("1.5"),
        "label": "a",
        "on": True,
        "days": [date(2027, 1, 1)],
    },
    root=Decide("approve"),
)
