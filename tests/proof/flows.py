"""A short way to write the flows of these tests."""

from decimal import Decimal
from typing import Literal

from py_trees.behaviour import Behaviour
from py_trees.common import Access, Status
from pydantic import BaseModel, PositiveInt

from bt_decision import Flow
from bt_decision.nodes import Action, Boundary, HumanGate, sequence


class Loan(BaseModel):
    amount: PositiveInt
    months: PositiveInt = 12
    income: int | None = None
    fee: Decimal = Decimal(0)
    tier: Literal["gold", "silver"] = "gold"
    urgent: bool = False
    lines: list[int] = []


def score(amount: int) -> float:
    return amount / 40_000


def rescore(risk: float) -> float:
    return risk


def effect() -> None:
    pass


def pay():
    return Action("pay", effect)


def review(when=None, **options):
    gate = HumanGate("review", **options)
    return gate if when is None else Boundary("large", when, then=gate)


def flow(*nodes, memory=True, **options):
    options = {"input": Loan, "params": {"limit": 7_500}} | options
    return Flow("loan", sequence("root", *nodes, memory=memory), **options)


class Scribe(Behaviour):
    """A user's own leaf, which stores one key."""

    def __init__(self, name, key="note"):
        super().__init__(name)
        self.key, self.board = key, self.attach_blackboard_client()
        self.board.register_key(key, Access.WRITE)

    def update(self):
        self.board.set(self.key, 1)
        return Status.SUCCESS
