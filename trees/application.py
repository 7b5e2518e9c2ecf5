"""Applications: seven branches say what to do, and boundaries say whether to do it alone.

The score and its confidence come with the case, from whichever model you use. In the policy the
first rule that matches decides, and of the three limits on automation only the first that applies
is triggered.
"""

from random import Random
from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveInt

from bt_decision import Engine, Flow, Guarantee, Wait
from bt_decision.nodes import Action, Boundary, Decide, HumanGate, Rule, selector, sequence

ANSWERS = ("approve", "reject", "request_additional_info")


class Application(BaseModel):
    risk_score: float = Field(ge=0, le=1)
    confidence: float = Field(ge=0, le=1, description="How sure the model is of its score.")
    amount: PositiveInt
    customer_tier: Literal["standard", "trusted", "VIP"]
    missing_documents: bool
    past_fraud_flag: bool
    applicant_id: str | None = Field(None, min_length=1, description="The critical field.")


def grant(amount: int, idempotency_key: str) -> str:
    """Stands in for the system that carries out an approval."""
    return f"grant-{idempotency_key[:12]}"


def ask_applicant(idempotency_key: str) -> str:
    """Stands in for a mail service."""
    return f"letter-{idempotency_key[:12]}"


decision = selector(
    "decision",
    Rule(
        "very risky and large",
        "risk_score > very_high_risk and amount > large_amount",
        "reject",
        why="A likely loss, and a large one",
    ),
    Rule(
        "risky VIP",
        "risk_score > high_risk and customer_tier == 'VIP'",
        "manual_review",
        why="A VIP is not put on hold unseen",
    ),
    Rule("risky", "risk_score > high_risk", "hold", why="The risk is too high to go on"),
    Rule("incomplete", "missing_documents", "request_additional_info", why="Documents are missing"),
    Rule("past fraud", "past_fraud_flag", "manual_review", why="There is fraud on record"),
    Rule(
        "safe and trusted",
        "risk_score < low_risk and customer_tier == 'trusted'",
        "auto_approve",
        why="A low risk from a customer we trust",
    ),
    Decide("approve"),
)

limits = sequence(
    "limits of automation",
    Boundary(
        "low confidence",
        "confidence < min_confidence",
        then=HumanGate("human review", ANSWERS, role="analyst"),
    ),
    Boundary(
        "large amount",
        "confidence >= min_confidence and amount > large_amount",
        then=HumanGate("manager approval", ANSWERS, role="manager"),
    ),
    Boundary(
        "critical field missing",
        "confidence >= min_confidence and amount <= large_amount and applicant_id is None",
        then=Decide("request_additional_info", "The id is missing", override=True, name="ask"),
    ),
)

referral = Boundary(
    "referred",
    "outcome == 'manual_review'",
    then=HumanGate("senior review", ANSWERS, role="senior_analyst"),
)

PEOPLE = ["human review", "manager approval", "senior review"]
NOT_ALONE = (
    "confidence < min_confidence or amount > large_amount or risk_score > high_risk"
    " or past_fraud_flag or missing_documents"
)

flow = Flow(
    "application",
    input=Application,
    params={
        "low_risk": 0.3,
        "high_risk": 0.7,
        "very_high_risk": 0.9,
        "min_confidence": 0.7,
        "large_amount": 1_000_000,
    },
    root=sequence("assess", decision, limits, referral),
    on={
        "approve": Action("grant", grant, idempotent=True),
        "auto_approve": Action("grant at once", grant, idempotent=True),
        "request_additional_info": Action("ask applicant", ask_applicant, idempotent=True),
    },
    guarantees=[
        Guarantee("grant", only_after=PEOPLE, assuming=NOT_ALONE),
        Guarantee("grant at once", only_after=[], assuming=NOT_ALONE),
    ],
)


def cases(n: int, seed: int = 0) -> list[dict[str, Any]]:
    """Invented applications, most of them ordinary."""
    random = Random(seed)

    def case() -> dict[str, Any]:
        return {
            "risk_score": round(random.betavariate(0.9, 1.4), 2),
            "confidence": round(random.betavariate(9, 1.5), 2),
            "amount": 1_000 * max(1, round(random.lognormvariate(5.7, 1.0))),
            "customer_tier": random.choices(("standard", "trusted", "VIP"), (6, 3, 1))[0],
            "missing_documents": random.random() < 0.08,
            "past_fraud_flag": random.random() < 0.04,
            "applicant_id": f"P{random.randrange(10**6):06}" if random.random() < 0.96 else None,
        }

    return [case() for _ in range(n)]


def play(engine: Engine, wait: Wait) -> None:
    """Reviewers who want a whole file, and then go by the risk and the record."""
    case = engine.get(wait.run_id).blackboard
    if case["risk_score"] > 0.8 or case["past_fraud_flag"]:
        option, reason = "reject", "Nothing in the file offsets the risk"
    elif case["missing_documents"] or case.get("applicant_id") is None:
        option, reason = "request_additional_info", "The file is incomplete"
    else:
        option, reason = "approve", "The file is in order"
    engine.answer(wait.id, option, by="ana", roles=wait.roles, reason=reason)
