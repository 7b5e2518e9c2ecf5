"""The loan workload: seeded cases, its five steps as plain functions, and the right answers."""

import random
from collections.abc import Callable
from typing import Literal, TypedDict

ANSWER = "approve"
Kind = Literal["straight", "gated", "mixed"]


class Case(TypedDict):
    id: str
    risk_score: float
    amount: int
    customer_tier: str
    missing_documents: bool
    past_fraud_flag: bool
    confidence: float


def intent_signal(case: Case) -> str:
    return "large_loan" if case["amount"] > 1_000_000 else "loan"


def risk_signal(case: Case) -> tuple[float, float]:
    return case["risk_score"], case["confidence"]


def decide(case: Case, risk: float) -> str:
    if risk > 0.9 and case["amount"] > 1_000_000:
        return "reject"
    if risk > 0.7:
        return "manual_review" if case["customer_tier"] == "VIP" else "hold"
    if case["missing_documents"]:
        return "request_additional_info"
    if case["past_fraud_flag"]:
        return "manual_review"
    if risk < 0.3 and case["customer_tier"] == "trusted":
        return "auto_approve"
    return "approve"


# decide() as data, for the other behaviour trees. The first match wins; otherwise "approve".
RULES: list[tuple[Callable[[Case, float], bool], str]] = [
    (lambda c, risk: risk > 0.9 and c["amount"] > 1_000_000, "reject"),
    (lambda c, risk: risk > 0.7 and c["customer_tier"] == "VIP", "manual_review"),
    (lambda c, risk: risk > 0.7, "hold"),
    (lambda c, risk: c["missing_documents"], "request_additional_info"),
    (lambda c, risk: c["past_fraud_flag"], "manual_review"),
    (lambda c, risk: risk < 0.3 and c["customer_tier"] == "trusted", "auto_approve"),
]


def needs_human(decision: str, confidence: float) -> bool:
    return decision == "manual_review" or confidence < 0.7


def final_action(intent: str, decision: str, answer: str | None) -> str:
    return f"{intent}:{decision}:{answer or 'unattended'}"


def decision(case: Case) -> str:
    return decide(case, case["risk_score"])


def is_gated(case: Case) -> bool:
    return needs_human(decision(case), case["confidence"])


def reference(case: Case) -> str:
    """What every engine's final action must return. It also shows whether a person was asked."""
    return final_action(intent_signal(case), decision(case), ANSWER if is_gated(case) else None)


def cases(n: int, kind: Kind, seed: int = 7) -> list[Case]:
    rng = random.Random(seed)
    found: list[Case] = []
    while len(found) < n:
        case = Case(
            id=f"{kind}-{seed}-{len(found):07d}",
            risk_score=round(rng.random(), 4),
            amount=rng.randrange(1_000, 2_000_000),
            customer_tier=rng.choice(("VIP", "trusted", "standard")),
            missing_documents=rng.random() < 0.15,
            past_fraud_flag=rng.random() < 0.05,
            confidence=round(rng.uniform(0.6, 1.0), 4),
        )
        if kind == "mixed" or is_gated(case) == (kind == "gated"):
            found.append(case)
    return found
