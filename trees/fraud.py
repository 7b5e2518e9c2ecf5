"""Card fraud: a risk agent, an outside check that answers later, and a senior review.

A low risk is approved at once. Anything else waits for the outside check, and only its "clear" can
lead to an automatic approval: silence, an error or an unknown reply holds the payment. The points
are a judgement for illustration, not a fitted model.
"""

from random import Random
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from bt_decision import Engine, Flow, Guarantee, Wait
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Decide,
    Escalation,
    Finding,
    HumanGate,
    Retry,
    Rule,
    Signal,
    WaitEvent,
    selector,
    sequence,
)


class Transaction(BaseModel):
    card: str = Field(description="A token, never the card's number.")
    amount: PositiveInt
    usual_amount: PositiveInt
    abroad: bool
    new_device: bool
    attempts_last_hour: NonNegativeInt
    exception_case: bool = Field(False, description="Marked for review, whatever its risk.")


def risk_agent(
    amount: int, usual_amount: int, abroad: bool, new_device: bool, attempts_last_hour: int
) -> Finding[float]:
    """Risk from 0 to 1: the sum of the points, of which there are 100 at most."""
    times_usual = amount // usual_amount
    points = {
        f"{times_usual} times the usual amount": min(40, 5 * max(0, times_usual - 1)),
        "abroad": 20 * abroad,
        "a new device": 22 * new_device,
        f"attempts in the last hour: {attempts_last_hour}": min(18, 6 * attempts_last_hour),
    }
    reasoning = [f"{sign} (+{score})" for sign, score in points.items() if score]
    return Finding(sum(points.values()) / 100, model="points", reasoning=reasoning)


def capture(card: str, amount: int, idempotency_key: str) -> str:
    """Stands in for the payment processor. It moves no money."""
    return f"capture-{idempotency_key[:12]}"


def ask_cardholder(card: str, idempotency_key: str) -> str:
    """Stands in for a text message."""
    return f"message-{idempotency_key[:12]}"


second_opinion = Retry(
    "second opinion",
    sequence(
        "outside",
        AsyncAction("external_check", "risk_api", timeout="15m", args=["card", "amount"]),
        selector(
            "verdict",
            Rule("listed", "external_check == 'listed'", "reject", why="The card is on a list"),
            Rule(
                "cleared",
                "external_check == 'clear' and risk_score < hold_at",
                "approve",
                why="A moderate risk, and nothing is known against the card",
            ),
            Decide("hold", "Too risky, or not cleared"),
        ),
    ),
    attempts=2,
    backoff="1m",
    on_error=Decide("hold", "The outside check gave no answer", name="unchecked"),
)

human_review = HumanGate(
    "human_review",
    options=("approve", "reject", "request_additional_info"),
    role="senior_reviewer",
    escalate=Escalation("4h", role="fraud_manager"),
    deadline="2d",
    on_expiry="reject",
    ask_again={
        "request_additional_info": sequence(
            "enquiry",
            Action("ask cardholder", ask_cardholder, idempotent=True),
            WaitEvent("cardholder_reply", "cardholder_replied"),
        )
    },
)

HIGH_RISK = "risk_score > review_above or exception_case"

flow = Flow(
    "fraud",
    input=Transaction,
    params={"check_at": 0.3, "hold_at": 0.6, "review_above": 0.75},
    root=sequence(
        "risk_check",
        Signal("risk_score", risk_agent, version="1"),
        selector(
            "policy",
            Rule("low risk", "risk_score < check_at", "approve", why="Nothing much is unusual"),
            second_opinion,
        ),
        Boundary("high_risk_case", HIGH_RISK, then=human_review),
    ),
    on={"approve": sequence("post_review", Action("final_approval", capture, idempotent=True))},
    guarantees=[
        Guarantee("final_approval", only_after="human_review", assuming=HIGH_RISK),
        Guarantee(
            "final_approval",
            only_after=["external_check", "human_review"],
            assuming="risk_score >= check_at",
        ),
    ],
)


def cases(n: int, seed: int = 0) -> list[dict[str, Any]]:
    """Invented transactions. One in five looks odd, far more than in real traffic."""
    random = Random(seed)

    def case() -> dict[str, Any]:
        is_odd, usual = random.random() < 0.2, random.randrange(2_000, 12_000, 500)
        return {
            "card": f"card-{random.randrange(10_000):04}",
            "amount": round(usual * random.uniform(*((2, 12) if is_odd else (0.2, 3)))),
            "usual_amount": usual,
            "abroad": random.random() < (0.7 if is_odd else 0.1),
            "new_device": random.random() < (0.8 if is_odd else 0.15),
            "attempts_last_hour": random.randint(0, 4 if is_odd else 1),
            "exception_case": random.random() < 0.02,
        }

    return [case() for _ in range(n)]


def play(engine: Engine, wait: Wait) -> None:
    """A service that lists cards ending in 7 and loses those in 00, a reviewer and a cardholder."""
    case = engine.get(wait.run_id).blackboard
    if wait.kind == "task" and not case["card"].endswith("00"):
        engine.complete(wait.id, "listed" if case["card"].endswith("7") else "clear", by="risk_api")
    elif wait.kind == "event":
        reply = "not mine" if case["attempts_last_hour"] > 2 else "mine"
        engine.send(wait.run_id, "cardholder_replied", reply)
    elif wait.kind == "human":
        if case.get("external_check") == "listed" or case.get("cardholder_reply") == "not mine":
            option, reason = "reject", "The card is in other hands"
        elif case["risk_score"] > 0.9 and "cardholder_reply" not in case:
            option, reason = "request_additional_info", "Ask whether they made it"
        else:
            option, reason = "approve", "It fits the cardholder's plans"
        engine.answer(wait.id, option, by="ben", roles=["senior_reviewer"], reason=reason)
