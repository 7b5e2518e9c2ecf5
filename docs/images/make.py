"""Draws the diagrams of the README and the docs again: python docs/images/make.py"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PositiveInt

from bt_decision import Engine, Flow, simulate, trees
from bt_decision.nodes import Action, Boundary, Decide, HumanGate, Rule, Signal, selector, sequence
from bt_decision.visualize import Diagram, Timeline, draw


class Application(BaseModel):
    amount: PositiveInt
    months: PositiveInt


def score(amount: int, months: int) -> float:
    return min(1.0, amount / 40_000 + months / 120)


def pay_out(amount: int, idempotency_key: str) -> None:
    pass


def credit(
    *first_rules: Rule, reject_at: float = 0.7, case: type[BaseModel] = Application, **gate: Any
) -> Flow:
    """With no arguments, the README's flow. The tests of diagrams draw it too."""
    too_risky = Rule("too risky", "risk >= reject_at", "reject")
    review = HumanGate("review", role="officer", **gate)
    return Flow(
        "credit",
        input=case,
        params={"reject_at": reject_at},
        root=sequence(
            "assess",
            Signal("risk", score),
            selector("policy", *first_rules, too_risky, Decide("approve")),
            Boundary("large loan", "outcome == 'approve' and amount > 7_500", then=review),
        ),
        on={"approve": Action("pay out", pay_out)},
    )


def diagrams() -> dict[str, Diagram]:
    flow = credit()
    with Engine(":memory:", clock=lambda: datetime(2027, 1, 4, 9, tzinfo=UTC)) as engine:
        run = engine.start(flow, {"amount": 12_000, "months": 24}, id="A-19")
        engine.answer(run.waits[0].id, "approve", by="ana", roles=["officer"])
        tick = Timeline(engine, run.id).draw(2)
    cases = [{"amount": 150 * n, "months": 6 + n % 60} for n in range(1, 101)]
    stricter = credit(Rule("too long", "months > 60", "reject"), reject_at=0.6)
    return {
        "credit": draw(run),
        "tick": tick,
        "traffic": draw(flow, traffic=simulate(flow, cases).traffic),
        "changes": draw(stricter, before=flow),
        **{f"trees/{name}": draw(trees.load(name).flow) for name in trees.names()},
    }


if __name__ == "__main__":
    for name, diagram in diagrams().items():
        print(diagram.save(Path(__file__).parent / f"{name}.svg"))
