"""A value that conditions compare with constants, as a few sample points.

The constants cut its range into pieces that no comparison can tell apart. Each piece has one point,
and a set of pieces is a bit mask. Points are missing only where the input model rules them out.
"""

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any

from bt_decision.core.values import Fields

Constant = Fraction | str
PRESENT, ABSENT = 1, 2
LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8
# Beyond this, a float and the integer with the same text can differ.
_EXACT = 2**53
_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_EVERY_KIND = frozenset({"number", "text", "other"})
_KINDS = {"integer": "integer", "boolean": "boolean", "number": "number", "string": "text"}


def constant_of(value: Any) -> Constant | None:
    """A number by its shortest text, as expressions compare it, or a text."""
    if type(value) is str:
        return value
    if isinstance(value, int | float | Decimal) and -_EXACT < value < _EXACT:
        return Fraction(str(value)) if type(value) is float else Fraction(value)
    return None


class Variable:
    """`keys` are the blackboard keys that it follows from, and `stored` those that nodes write."""

    # Whether it keeps its value until one of its keys changes. One that reads the time does not.
    is_lasting = True
    # Whether facts that are added, which need not restart a run, can change it.
    grows = False
    # Whether each of its points is known to be a value that it can really have.
    is_exact = True

    def __init__(self, label: str, keys: frozenset[str], stored: frozenset[str]) -> None:
        self.label, self.keys, self.stored = label, keys, stored
        self.full = 0

    def close(self) -> None:
        """Every constant is known by now."""

    def example(self, mask: int) -> str:
        raise NotImplementedError


class Presence(Variable):
    """Whether a fact has a value other than None."""

    def close(self) -> None:
        self.full = PRESENT | ABSENT

    def example(self, mask: int) -> str:
        return "" if mask & PRESENT else f"{self.label} is None"


class Order(Variable):
    """How two values compare."""

    is_total = False

    def __init__(
        self, left: str, right: str, _: str, keys: frozenset[str], stored: frozenset[str]
    ) -> None:
        super().__init__(f"How {left} compares with {right}", keys, stored)
        self.left, self.right = left, right

    def close(self) -> None:
        self.full = LESS | EQUAL | GREATER | (0 if self.is_total else UNORDERED)

    def example(self, mask: int) -> str:
        sign = {LESS: "<", EQUAL: "==", GREATER: ">", UNORDERED: "!="}[mask & -mask]
        return f"{self.left} {sign} {self.right}"


class Value(Variable):
    """A fact's value when it has one, or the value of a longer expression."""

    def __init__(
        self, label: str, keys: frozenset[str], stored: frozenset[str], choices: list[Fields]
    ) -> None:
        super().__init__(label, keys, stored)
        self.constants: set[Constant] = set()
        self.kinds: set[str] = set() if choices else set(_EVERY_KIND)
        self.members: set[Constant] = set()
        self.ranges: list[tuple[str, Fields]] = []
        self.is_boolean = bool(choices) and all(one.get("type") == "boolean" for one in choices)
        for choice in choices:
            self._admit(choice)

    def _admit(self, choice: Fields) -> None:
        form, members = choice.get("format"), choice.get("enum")
        kind = "number" if form == "decimal" else _KINDS.get(str(choice.get("type")))
        if members or "const" in choice:
            self.allow(members or [choice["const"]])
        elif kind is None or form not in (None, "decimal"):
            self.kinds |= _EVERY_KIND
        elif kind == "boolean":
            self.allow([False, True])
        elif kind == "text":
            self.kinds.add(kind)
        else:
            bounds = {name: constant_of(choice.get(name)) for name in _BOUNDS}
            self.ranges.append((kind, {name: b for name, b in bounds.items() if b is not None}))
            self.constants.update(self.ranges[-1][1].values())

    def allow(self, values: Iterable[Any]) -> None:
        for value in values:
            if (constant := constant_of(value)) is not None:
                self.members.add(constant)
            elif value is not None:
                self.kinds |= _EVERY_KIND

    def close(self) -> None:
        known = self.constants | self.members
        cuts = sorted(c for c in known if not isinstance(c, str)) or [Fraction(0)]
        points = {*cuts, Fraction(math.ceil(cuts[0]) - 1), Fraction(math.floor(cuts[-1]) + 1)}
        for low, high in pairwise(cuts):
            whole = Fraction(math.floor(low) + 1)
            points.add(whole if whole < high else (low + high) / 2)
        self.numbers = sorted(filter(self._admits, points))
        texts = sorted(c for c in known if isinstance(c, str) and self._admits(c))
        self.points: list[Constant | None] = [*self.numbers, *texts]
        self.bits = {point: 1 << place for place, point in enumerate(self.points)}
        self.numeric = (1 << len(self.numbers)) - 1
        # Any other text or object: one point that counts as true, and one that counts as false.
        self.falsy = self.bits.get(Fraction(0), 0) | self.bits.get("", 0)
        if self.kinds & {"text", "other"}:
            self.points.append(None)
        if "other" in self.kinds:
            self.falsy |= 1 << len(self.points)
            self.points.append(None)
        self.full = (1 << len(self.points)) - 1

    def _admits(self, point: Constant) -> bool:
        if point in self.members or ("text" if isinstance(point, str) else "number") in self.kinds:
            return True
        return not isinstance(point, str) and any(
            (kind == "number" or point.denominator == 1)
            and all(_BOUNDS[name](point, bound) for name, bound in bounds.items())
            for kind, bounds in self.ranges
        )

    def among(self, constants: Iterable[Constant]) -> int:
        return sum({self.bits.get(constant, 0) for constant in constants})

    def below(self, number: Fraction, inclusive: bool) -> int:
        return (1 << (bisect_right if inclusive else bisect_left)(self.numbers, number)) - 1

    def example(self, mask: int) -> str:
        point = self.points[(mask & -mask).bit_length() - 1]
        if point is None:
            return f"{self.label} is some other value"
        if isinstance(point, str):
            return f"{self.label} = {point!r}"
        if self.is_boolean:
            return f"{self.label} is {bool(point)}"
        shown = point.numerator if point.denominator == 1 else float(point)
        return f"{self.label} = {shown:,}"
