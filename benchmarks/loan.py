"""The loan workload as a flow: two signals, six rules, a boundary with a gate, and an action."""

from pydantic import BaseModel

from benchmarks.workload import ANSWER, cases, decision, final_action, is_gated, reference
from bt_decision import Flow
from bt_decision.nodes import Action, Boundary, Decide, Rule, Signal, SignOff, selector, sequence

__all__ = ["ANSWER", "cases", "decision", "flow", "is_gated", "reference"]


class Loan(BaseModel):
    risk_score: float
    amount: int
    customer_tier: str
    missing_documents: bool
    past_fraud_flag: bool
    confidence: float


def intent(amount: int) -> str:
    return "large_loan" if amount > 1_000_000 else "loan"


def risk(risk_score: float) -> float:
    return risk_score


def final(intent: str, outcome: str, review: str | None) -> str:
    return final_action(intent, outcome, review)


flow = Flow(
    "loan",
    input=Loan,
    root=sequence(
        "loan",
        Signal("intent", intent),
        Signal("risk", risk),
        selector(
            "rules",
            Rule("risky and large", "risk > 0.9 and amount > 1_000_000", "reject"),
            Rule("risky VIP", "risk > 0.7 and customer_tier == 'VIP'", "manual_review"),
            Rule("risky", "risk > 0.7", "hold"),
            Rule("documents missing", "missing_documents", "request_additional_info"),
            Rule("past fraud", "past_fraud_flag", "manual_review"),
            Rule("safe and trusted", "risk < 0.3 and customer_tier == 'trusted'", "auto_approve"),
            Decide("approve"),
        ),
        Boundary(
            "needs a person",
            "outcome == 'manual_review' or confidence < 0.7",
            then=SignOff("review"),
        ),
    ),
    always=Action("final", final),
)
