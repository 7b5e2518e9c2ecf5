"""Values, instants and durations as people read them."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import pairwise

from bt_decision.core.values import Fields

# A value longer than this is cut short in a line. The JSON form has all of it.
LONGEST_VALUE = 120
_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1))


def value(item: object, *, exact: bool = False, room: int = LONGEST_VALUE) -> str:
    """Unless `exact`, a float loses the digits that are only the noise of binary arithmetic."""
    match item:
        case None:
            return "none"
        case bool():
            return "true" if item else "false"
        case Enum():
            return value(item.value, exact=exact, room=room)
        case float():
            return f"{item if exact else float(f'{item:.14g}'):,}".removesuffix(".0")
        case int() | Decimal():
            return f"{item:,}"
        case str():
            return quoted(shortened(item, max(room, 20)))
        case datetime():
            return instant(item) if item.tzinfo and not exact else item.isoformat(" ")
        case date() | time():
            return item.isoformat()
        case timedelta():
            return str(item) if exact else duration(item)
        case bytes():
            return f"{len(item):,} bytes"
        case Mapping():
            pairs = (f"{key}: {value(v, exact=exact, room=room // 2)}" for key, v in item.items())
            return f"{{{listed(pairs, len(item), room)}}}"
        case list() | tuple() | set() | frozenset():
            items = item if isinstance(item, Sequence) else sorted(item, key=repr)
            parts = (value(part, exact=exact, room=room // 2) for part in items)
            return f"[{listed(parts, len(item), room)}]"
    return str(item)


def apart(one: object, other: object) -> tuple[str, str]:
    """Two values, with every digit if they differ and would otherwise look alike."""
    shown = value(one), value(other)
    if shown[0] == shown[1] and one != other:
        return value(one, exact=True, room=2_000), value(other, exact=True, room=2_000)
    return shown


def listed(parts: Iterable[str], count: int, room: int = LONGEST_VALUE) -> str:
    kept: list[str] = []
    for part in parts:
        kept.append(part)
        room -= len(part) + 2
        if room < 0 and len(kept) < count:
            kept.append(f"and {count - len(kept):,} more")
            break
    return ", ".join(kept)


def fields(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} {value(item)}" for name, item in values.items())


def quoted(words: str) -> str:
    return '"' + words.replace('"', '\\"') + '"'


def signed(payload: Fields) -> str:
    """Who, and in their words why."""
    reason = payload.get("reason") or payload.get("text")
    return ": ".join(filter(None, [payload.get("by"), reason and quoted(reason)]))


def joined(*parts: str | None) -> str:
    return "; ".join(filter(None, parts))


def shortened(words: str, room: int) -> str:
    return words if len(words) <= room else words[: room - 1] + "…"


def instant(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def duration(span: timedelta) -> str:
    """Its two largest units, as in "2h 05m"."""
    sign, seconds = "-" if span < timedelta() else "", int(abs(span).total_seconds())
    for (unit, size), (smaller, part) in pairwise(_UNITS):
        if seconds >= size:
            rest = seconds % size // part
            return f"{sign}{seconds // size}{unit}" + (f" {rest:02}{smaller}" if rest else "")
    return f"{sign}{seconds}s"
