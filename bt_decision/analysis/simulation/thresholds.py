"""The comparisons in a flow's expressions, and ordered values as whole steps along a scale."""

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from bt_decision.core.expressions import Expression, Fact
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault, Missing
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields

# A key, then any fields and indexes inside it.
Address = tuple[str | int, ...]
_MOST_LISTED = 20
_MOST_PLACES = 6


class Threshold(NamedTuple):
    """One comparison. It has a `fact` if it compares that one fact, as it is, with `values`."""

    node: Node
    whole: Expression
    comparison: Expression
    fact: Fact | None
    values: list[Any]


def thresholds(program: Program) -> list[Threshold]:
    frame = Frame(RunState("", program, None, 0))  # type: ignore[arg-type]
    return [
        _threshold(frame, node, whole, comparison)
        for node in program.nodes
        for whole in node.expressions
        for comparison in _comparisons(whole.tree)
    ]


def _comparisons(tree: ast.expr) -> Iterator[ast.Compare]:
    for part in ast.walk(tree):
        if isinstance(part, ast.Compare):
            sides = pairwise([part.left, *part.comparators])
            for (left, right), op in zip(sides, part.ops, strict=True):
                yield ast.Compare(left, [op], [right])


def _threshold(frame: Frame, node: Node, whole: Expression, compare: ast.Compare) -> Threshold:
    params = node.program.params.keys()
    comparison = Expression(compare, whole.scope)
    pair = compare.left, compare.comparators[0]
    for side, other in (pair, pair[::-1]):
        variable = Expression(side, whole.scope, test=False)
        constant = Expression(other, whole.scope, test=False)
        facts = [fact for fact in variable.facts if fact.key not in params]
        if len(facts) == 1 and constant.keys <= params and _is_as_it_is(side, facts[0]):
            value = evaluated(constant, frame)
            is_list = isinstance(value, list | tuple | set | frozenset | dict)
            listed = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            values = list(listed)[:_MOST_LISTED] if is_list else [value]
            return Threshold(node, whole, comparison, facts[0], values)
    return Threshold(node, whole, comparison, None, [])


def _is_as_it_is(side: ast.expr, fact: Fact) -> bool:
    match side:
        case ast.Call(ast.Name("date"), [inner]) | ast.Call(
            ast.Attribute(inner, "lower" | "upper" | "strip"), []
        ):
            return _is_as_it_is(inner, fact)
    return ast.unparse(side) == fact.label


def evaluated(expression: Expression, frame: Frame) -> Any:
    """Its value, or None where it has none."""
    with suppress(Missing, Fault):
        return expression.evaluate(frame)[0]
    return None


def hints_of(found: Iterable[Threshold]) -> dict[Address, list[Any]]:
    """The values that each fact is compared with."""
    hints: dict[Address, list[Any]] = {}
    for threshold in found:
        if fact := threshold.fact:
            known = hints.setdefault((fact.key, *fact.path), [])
            known += [v for v in threshold.values if v is not None and v not in known]
    return hints


def replaced(value: Any, path: Address, new: Any) -> Any:
    """A copy of nested data with one part set. Raises LookupError if there is no such place."""
    if not path:
        return new
    if not isinstance(value, dict | list) or (isinstance(value, list) and type(path[0]) is str):
        raise LookupError(path[0])
    copy: Any = value.copy()
    copy[path[0]] = replaced(copy[path[0]], path[1:], new) if path[1:] else new
    return copy


class Scale(NamedTuple):
    """`low` and `high` are the steps that the schema allows, where it has bounds."""

    step_of: Callable[[Any], int]
    value_at: Callable[[int], Any]
    low: int | None = None
    high: int | None = None

    def allows(self, step: int) -> bool:
        return (self.low is None or step >= self.low) and (self.high is None or step <= self.high)

    def clamped(self, step: int) -> int:
        step = step if self.low is None else max(step, self.low)
        return step if self.high is None else min(step, self.high)

    def around(self, values: Iterable[Any]) -> list[int]:
        """The steps at and on both sides of each value that lies on this scale."""
        steps = []
        for value in values:
            with suppress(TypeError, AttributeError, ArithmeticError):
                steps += [self.step_of(value) + offset for offset in (-1, 0, 1)]
        return [step for step in dict.fromkeys(steps) if self.allows(step)]


def scale_of(example: Any, schema: Fields, hints: Iterable[Any] = ()) -> Scale | None:
    """Fractions have as many places as these values and the schema's range need: two to six."""
    if isinstance(example, datetime):
        origin = datetime(1970, 1, 1, tzinfo=example.tzinfo and UTC)
        step_of = partial(_seconds, origin=origin)
        ends = step_of(date.min), step_of(date.max) + 86_399
        return Scale(step_of, lambda step: origin + timedelta(seconds=step), *ends)
    if isinstance(example, date):
        return Scale(date.toordinal, date.fromordinal, 1, date.max.toordinal())
    if isinstance(example, timedelta):
        second = timedelta(seconds=1)
        return Scale(lambda length: length // second, lambda step: step * second)
    if not _is_number(example) or "enum" in schema or "const" in schema:
        return None
    places = max(2, *(_places(number) for number in (example, *hints) if _is_number(number)))
    places = max(places, _places_within(schema))
    # pydantic does not convert a default, so a field of fractions can hold a whole number.
    kind: type = float if schema.get("type") == "number" else type(example)
    if isinstance(example, Decimal) or schema.get("format") == "decimal":
        kind = Decimal
    unit = Decimal(1).scaleb(-min(places, schema.get("x-places", _MOST_PLACES)))
    unit = Decimal(str(schema.get("multipleOf", 1 if kind is int else unit)))

    def steps(number: Any) -> Decimal:
        return Decimal(str(number)) / unit

    lows = [steps(schema["minimum"]).__ceil__()] if "minimum" in schema else []
    highs = [steps(schema["maximum"]).__floor__()] if "maximum" in schema else []
    if "exclusiveMinimum" in schema:
        lows.append(steps(schema["exclusiveMinimum"]).__floor__() + 1)
    if "exclusiveMaximum" in schema:
        highs.append(steps(schema["exclusiveMaximum"]).__ceil__() - 1)
    bounds = max(lows, default=None), min(highs, default=None)
    return Scale(lambda number: round(steps(number)), lambda step: kind(step * unit), *bounds)


def _seconds(at: date, origin: datetime) -> int:
    if not isinstance(at, datetime):
        at = datetime(at.year, at.month, at.day, tzinfo=origin.tzinfo)
    return (at - origin) // timedelta(seconds=1)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _places(number: float | Decimal) -> int:
    return -int(Decimal(str(number)).as_tuple().exponent)


def _places_within(schema: Fields) -> int:
    """Enough for ten steps between the schema's bounds."""
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is None or high is None:
        return 0
    return 1 - (Decimal(str(high)) - Decimal(str(low))).adjusted()


def first_flip(is_past: Callable[[int], bool], near: int, far: int) -> tuple[int, int]:
    """Neighbouring steps between the two, the first not past the change and the second past it."""
    while abs(far - near) > 1:
        middle = (near + far) // 2
        near, far = (near, middle) if is_past(middle) else (middle, far)
    return near, far
