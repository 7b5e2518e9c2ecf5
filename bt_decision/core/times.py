"""Instants and durations. Inside the engine both are whole microseconds; instants are UTC."""

import re
from datetime import UTC, datetime, timedelta

from bt_decision.core import limits
from bt_decision.errors import InvalidInput

Duration = timedelta | str

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
_UNITS = {
    "w": 604_800_000_000,
    "d": 86_400_000_000,
    "h": 3_600_000_000,
    "m": 60_000_000,
    "s": 1_000_000,
    "ms": 1_000,
    "us": 1,
}
LONGEST = limits.DURATION_DAYS * _UNITS["d"]
_PART = re.compile(r"\s*(\d{1,20}(?:\.\d{1,9})?)\s*(ms|us|[wdhms])\s*")


def to_micros(instant: datetime) -> int:
    if not isinstance(instant, datetime) or instant.utcoffset() is None:
        raise InvalidInput(f"A time must be a datetime with a time zone, not {instant!r}.")
    return (instant - EPOCH) // MICROSECOND


def to_datetime(micros: int) -> datetime:
    return EPOCH + MICROSECOND * micros


def to_iso(micros: int | None) -> str | None:
    return None if micros is None else to_datetime(micros).isoformat()


def duration_micros(duration: Duration) -> int:
    if isinstance(duration, timedelta):
        micros = duration // MICROSECOND
    elif isinstance(duration, str) and duration and not _PART.sub("", duration):
        micros = sum(round(float(count) * _UNITS[unit]) for count, unit in _PART.findall(duration))
    else:
        raise InvalidInput(
            f'{duration!r} is not a duration. Use a timedelta or text such as "48h" or "1d 30m".'
        )
    if not 0 <= micros <= LONGEST:
        raise InvalidInput(
            f"A duration must lie between 0 and {limits.DURATION_DAYS:,} days, not {duration}."
        )
    return micros


def duration_text(duration: Duration) -> str:
    """The one spelling of a duration, so that "48h" and two days give the same flow version."""
    rest = duration_micros(duration)
    parts = []
    for unit in ("d", "h", "m", "s", "ms", "us"):
        count, rest = divmod(rest, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return " ".join(parts) or "0s"


def optional_duration(duration: Duration | None) -> str | None:
    return None if duration is None else duration_text(duration)
