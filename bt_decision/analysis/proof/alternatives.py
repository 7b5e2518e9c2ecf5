"""What a result says about the facts: a list of alternatives, each a mask for some variables."""

from collections.abc import Callable
from typing import NamedTuple

from bt_decision.analysis.proof.variables import (
    Variable,
)
from bt_decision.core.expressions import Expression

Alternative = dict[Variable, int]
Alternatives = list[Alternative]

# Past this, an expression is one variable.
_MOST_ALTERNATIVES = 256


class Split(NamedTuple):
    """The ways in which an expression is true or false, and whether it can raise instead."""

    true: Alternatives
    false: Alternatives
    may_fault: bool


# Worked out for one outcome, once the variables have all their constants.
Part = Callable[[str | None], Split]


class _TooWide(Exception):
    pass


def meet(one: Alternative, other: Alternative) -> Alternative | None:
    both = dict(one)
    for variable, mask in other.items():
        both[variable] = both.get(variable, mask) & mask
        if not both[variable]:
            return None
    return both


def _product(first: Alternatives, second: Alternatives) -> Alternatives:
    if len(first) * len(second) > _MOST_ALTERNATIVES:
        raise _TooWide
    met = (meet(one, other) for one in first for other in second)
    return [both for both in met if both is not None]


def negated(part: Part) -> Part:
    def split(outcome: str | None) -> Split:
        true, false, may_fault = part(outcome)
        return Split(false, true, may_fault)

    return split


def all_of(parts: list[Part]) -> Part:
    def split(outcome: str | None) -> Split:
        true: Alternatives = [{}]
        false: Alternatives = []
        may_fault = False
        for part in parts:
            if true:
                inner = part(outcome)
                false += _product(true, inner.false)
                true, may_fault = _product(true, inner.true), may_fault or inner.may_fault
        return Split(true, false, may_fault)

    return split


class Test:
    """An expression that is true or false."""

    def __init__(self, expression: Expression, part: Part, whole: Part) -> None:
        self.expression, self._part, self._whole = expression, part, whole
        self._splits: dict[str | None, Split] = {}

    def split(self, outcome: str | None) -> Split:
        outcome = outcome if "outcome" in self.expression.keys else None
        if outcome not in self._splits:
            try:
                self._splits[outcome] = self._part(outcome)
            except _TooWide:
                self._splits[outcome] = self._whole(outcome)
        return self._splits[outcome]
