"""What expressions may do with values. Each operation is pure and takes bounded time."""

import operator
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from math import isfinite
from typing import Any

from bt_decision.core import limits
from bt_decision.core.values import BIGGEST

_SPELLS_FALSE = frozenset({"no", "n", "false", "f", "off", "0", "none", "null"})
_CALENDAR_FIELDS = frozenset({"year", "month", "day", "hour", "minute", "days"})
_NUMBERS = (int, float, Decimal)
_TOO_BIG = f"the result has more than {limits.NUMBER_DIGITS:,} digits"


def _exact(value: Any) -> Any:
    return Decimal(repr(value)) if type(value) is float else value


class ExactDecimal(Decimal):
    """A Decimal against which a float counts as its shortest text, so that 0.8 equals 0.8."""

    __hash__ = Decimal.__hash__

    def __eq__(self, other: object) -> bool:
        return Decimal.__eq__(self, _exact(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: Any) -> bool:
        return Decimal.__lt__(self, _exact(other))

    def __le__(self, other: Any) -> bool:
        return Decimal.__le__(self, _exact(other))

    def __gt__(self, other: Any) -> bool:
        return Decimal.__gt__(self, _exact(other))

    def __ge__(self, other: Any) -> bool:
        return Decimal.__ge__(self, _exact(other))


def checked(result: Any) -> Any:
    if isinstance(result, Decimal):
        if not result.is_finite() or abs(result.adjusted()) > limits.NUMBER_DIGITS:
            raise OverflowError(_TOO_BIG)
        return ExactDecimal(result)
    if (type(result) is float and not isfinite(result)) or type(result) is complex:
        raise OverflowError("the result is not a finite number")
    if type(result) is int and abs(result) >= BIGGEST:
        raise OverflowError(_TOO_BIG)
    return result


def _arithmetic(apply: Callable[[Any, Any], Any], *more: type) -> Callable[[Any, Any], Any]:
    allowed = (*_NUMBERS, timedelta, *more)

    def operation(left: Any, right: Any) -> Any:
        for operand in (left, right):
            if not isinstance(operand, allowed):
                raise TypeError(f"{operand!r:.40} is not a number")
        if isinstance(left, Decimal) or isinstance(right, Decimal):
            left, right = _exact(left), _exact(right)
        return checked(apply(left, right))

    return operation


def _power(base: Any, exponent: Any) -> Any:
    whole = type(base) is int and type(exponent) is int
    if whole and (abs(base).bit_length() - 1) * exponent > BIGGEST.bit_length():
        raise OverflowError(_TOO_BIG)
    return base**exponent


_add = _arithmetic(operator.add, date)
ARITHMETIC = {
    "Add": _add,
    "Sub": _arithmetic(operator.sub, date),
    "Mult": _arithmetic(operator.mul),
    "Div": _arithmetic(operator.truediv),
    "FloorDiv": _arithmetic(operator.floordiv),
    "Mod": _arithmetic(operator.mod),
    "Pow": _arithmetic(_power),
}


def truth(value: Any) -> bool:
    if type(value) is str and value.strip().lower() in _SPELLS_FALSE:
        raise TypeError(f"the text {value!r} would count as true. Compare it, or make it a bool")
    return bool(value)


def member(value: Any, name: Any) -> Any:
    """Field and index access. It reaches data only, never a Python attribute of the user's."""
    if isinstance(value, date | timedelta) and name in _CALENDAR_FIELDS:
        return getattr(value, name)
    if not isinstance(value, dict | list | tuple | str):
        raise TypeError(f"{value!r:.40} has no part {name!r}")
    try:
        return value[name]
    except LookupError:
        raise LookupError(f"there is no part {name!r}") from None


def _round(value: Any, digits: int | None = None) -> Any:
    if digits is not None and abs(digits) > limits.NUMBER_DIGITS:
        raise OverflowError(_TOO_BIG)
    return checked(round(value, digits))


def _sum(values: Any) -> Any:
    total = 0
    for value in values:
        total = _add(total, value)
    return total


def _date(value: Any) -> date:
    if isinstance(value, datetime):
        return value.date()
    return value if isinstance(value, date) else date.fromisoformat(value)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": lambda value: checked(abs(value)),
    "all": lambda values: all(map(truth, values)),
    "any": lambda values: any(map(truth, values)),
    "date": _date,
    "days": lambda count: timedelta(days=float(count)),
    "hours": lambda count: timedelta(hours=float(count)),
    "len": len,
    "max": max,
    "min": min,
    "minutes": lambda count: timedelta(minutes=float(count)),
    "round": _round,
    "sum": _sum,
}
TEXT_METHODS: dict[str, Callable[..., Any]] = {
    name: getattr(str, name) for name in ("endswith", "lower", "startswith", "strip", "upper")
}
