"""The smallest whole system: Event → Signal → Decision → Human → Log."""

from pydantic import BaseModel, PositiveInt

from bt_decision import Engine, Flow
from bt_decision.nodes import Boundary, Decide, HumanGate, Rule, Signal, selector, sequence


class Expense(BaseModel):
    amount: PositiveInt
    has_receipt: bool


def score(amount: int, has_receipt: bool) -> float:
    return min(1.0, amount / 1_000 + (0 if has_receipt else 0.5))


flow = Flow(
    "expenses",
    input=Expense,
    root=sequence(
        "assess",
        Signal("risk", score),
        selector("policy", Rule("too risky", "risk > 0.8", "reject"), Decide("approve")),
        Boundary("doubtful", "0.5 < risk <= 0.8", then=HumanGate("review")),
    ),
)

if __name__ == "__main__":
    with Engine(":memory:", flow) as engine:
        # The event starts a run, which takes the signal, decides, and stops for a person.
        run = engine.start(flow, {"amount": 250, "has_receipt": False}, id="E-1")
        print("Waiting for", run.waits[0].what)

        engine.answer(run.waits[0].id, "approve", by="ana", reason="The card statement shows it")

        print(engine.explain("E-1"))
