"""Consumer credit: a points scorecard, two rules, and an officer's review of large or close cases.

The input has the columns of the Statlog German Credit data (Hans Hofmann, 1994; CC BY 4.0) that
describe the loan and the applicant's finances. Sex, marital status, age, nationality and the
recorded default are not fields, so they are neither read nor stored. The points are a judgement
for illustration, not a fitted model: calibrate your own before you lend.
"""

from random import Random
from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveInt

from bt_decision import Engine, Flow, Guarantee, Wait
from bt_decision.nodes import Action, Boundary, Decide, HumanGate, Rule, Signal, selector, sequence

# Points of risk. In the data, a balance is "unknown" where the applicant has no such account.
CHECKING = {"< 0 DM": 25, "1 - 200 DM": 18, "> 200 DM": 6, "unknown": 0}
SAVINGS = {"< 100 DM": 12, "101 - 500 DM": 9, "unknown": 4, "501 - 1000 DM": 3, "> 1000 DM": 0}
EMPLOYMENT = {"unemployed": 10, "0 - 1 yrs": 9, "1 - 4 yrs": 5, "4 - 7 yrs": 1, "> 7 yrs": 0}
OTHER_PLANS = {"bank": 7, "stores": 6, "none": 0}
BACKING = {"none": 6, "co-applicant": 6, "guarantor": 0}


class Application(BaseModel):
    amount: PositiveInt
    months_loan_duration: PositiveInt
    installment_rate: int = Field(ge=1, le=4, description="The burden on income, in four bands.")
    checking_balance: Literal["< 0 DM", "1 - 200 DM", "> 200 DM", "unknown"]
    savings_balance: Literal["< 100 DM", "101 - 500 DM", "501 - 1000 DM", "> 1000 DM", "unknown"]
    employment_length: Literal["unemployed", "0 - 1 yrs", "1 - 4 yrs", "4 - 7 yrs", "> 7 yrs"]
    installment_plan: Literal["none", "bank", "stores"]
    other_debtors: Literal["none", "co-applicant", "guarantor"]


def scorecard(
    months_loan_duration: int,
    installment_rate: int,
    checking_balance: str,
    savings_balance: str,
    employment_length: str,
    installment_plan: str,
    other_debtors: str,
) -> float:
    """Risk from 0 to 1: the sum of the points, of which there are 100 at most."""
    points = (
        CHECKING[checking_balance]
        + SAVINGS[savings_balance]
        + EMPLOYMENT[employment_length]
        + OTHER_PLANS[installment_plan]
        + BACKING[other_debtors]
        + min(months_loan_duration, 62) // 2
        + 3 * (installment_rate - 1)
    )
    return points / 100


def pay_out(amount: int, idempotency_key: str) -> str:
    """Stands in for a payment service, which would pay once for each key. It moves no money."""
    return f"payment-{idempotency_key[:12]}"


flow = Flow(
    "credit",
    input=Application,
    params={"reject_at": 0.7, "review_at": 0.62, "large_amount": 7_500, "longest_term": 60},
    root=sequence(
        "assess",
        Signal("risk", scorecard, version="1"),
        selector(
            "policy",
            Rule(
                "term too long",
                "months_loan_duration > longest_term",
                "reject",
                why="The term is longer than we offer",
            ),
            Rule("too risky", "risk >= reject_at", "reject", why="The risk is above our limit"),
            Decide("approve"),
        ),
        Boundary(
            "large or close",
            "outcome == 'approve' and (amount > large_amount or risk >= review_at)",
            then=HumanGate("review", role="officer"),
        ),
    ),
    on={"approve": Action("pay out", pay_out, idempotent=True)},
    guarantees=[Guarantee("pay out", only_after="review", assuming="amount > large_amount")],
)


def cases(n: int, seed: int = 0) -> list[dict[str, Any]]:
    """Invented applications, in roughly the proportions of the German Credit data."""
    random = Random(seed)

    def pick(choices: Any, *weights: int) -> Any:
        return random.choices(list(choices), weights)[0]

    def case() -> dict[str, Any]:
        months = pick((6, 12, 18, 24, 36, 48, 60, 72), 15, 28, 14, 23, 13, 5, 1, 1)
        return {
            "amount": round(months * random.lognormvariate(4.9, 0.55)),
            "months_loan_duration": months,
            "installment_rate": pick((1, 2, 3, 4), 14, 23, 16, 47),
            "checking_balance": pick(CHECKING, 27, 27, 6, 40),
            "savings_balance": pick(SAVINGS, 60, 11, 18, 6, 5),
            "employment_length": pick(EMPLOYMENT, 6, 17, 34, 18, 25),
            "installment_plan": pick(OTHER_PLANS, 14, 5, 81),
            "other_debtors": pick(BACKING, 91, 4, 5),
        }

    return [case() for _ in range(n)]


def play(engine: Engine, wait: Wait) -> None:
    """An officer who backs the low risks and turns down the rest."""
    if wait.kind == "human":
        is_sound = engine.get(wait.run_id).blackboard["risk"] < 0.65
        option, reason = (
            ("approve", "Payslips match") if is_sound else ("reject", "Income unverified")
        )
        engine.answer(wait.id, option, by="ana", roles=wait.roles, reason=reason)
