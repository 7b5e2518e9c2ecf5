"""Checks on the ids, names and reasons that callers pass."""

from collections.abc import Iterable
from os import urandom
from time import time_ns
from typing import TypeGuard
from uuid import UUID

from bt_decision.core import limits
from bt_decision.core.values import Fields
from bt_decision.errors import InvalidInput, UnknownWait
from bt_decision.run import Run, Wait

_LONGEST_NUMBER = 10 ** (limits.ID_CHARACTERS - 1)


def new_run_id() -> str:
    """Ids that sort by time keep the journal's index compact."""
    return f"{time_ns() // 1000:013x}{urandom(6).hex()}"


def is_id(value: object) -> TypeGuard[str]:
    """Whether it is fit to be an id just as it is."""
    fits = type(value) is str and 0 < len(value) <= limits.ID_CHARACTERS
    return fits and value.isprintable() and not value.isspace()  # type: ignore[attr-defined]


def identifier(value: object, what: str) -> str:
    if is_id(value):
        return value
    if (type(value) is int and abs(value) < _LONGEST_NUMBER) or isinstance(value, UUID):
        return str(value)
    if not isinstance(value, str) or not value.strip() or len(value) > limits.ID_CHARACTERS:
        shown = "a longer number" if type(value) is int else f"{value!r:.60}"
        raise InvalidInput(
            f"{what} must be text of 1 to {limits.ID_CHARACTERS} characters, not {shown}."
        )
    if not is_printable(value):
        raise InvalidInput(f"{what} cannot hold control characters, as {value!r:.60} does.")
    return str.__str__(value)


def is_printable(text: str) -> bool:
    return text.isprintable() or text.replace("\u3000", " ").replace("\xa0", " ").isprintable()


def prose(value: object, what: str) -> str:
    if not isinstance(value, str) or len(value) > limits.TEXT_CHARACTERS:
        raise InvalidInput(f"{what} must be text of up to {limits.TEXT_CHARACTERS:,} characters.")
    return value.encode(errors="replace").decode()


def names(values: str | Iterable[str] | None, what: str) -> list[str]:
    if values is None:
        return []
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if listed is not values and not isinstance(values, str):
        raise InvalidInput(f"{what} must be text, or a list of texts, not {values!r:.60}.")
    return [identifier(value, what) for value in listed]


def count(limit: object) -> int | None:
    if limit is not None and (type(limit) is not int or limit < 0):
        raise InvalidInput(f"A limit must be a whole number from 0 up, not {limit!r:.60}.")
    return limit


def signature(by: str | None, reason: str | None = None) -> Fields:
    """Who did something and why, as far as the caller says."""
    given = {} if by is None else {"by": identifier(by, "by")}
    return given if reason is None else given | {"reason": prose(reason, "A reason")}


def refuse_object(given: object) -> None:
    if isinstance(given, Run | Wait):
        raise InvalidInput(
            f"This takes an id and was given a {type(given).__name__}. Pass its .id."
        )


def run_of(wait_id: object) -> str:
    """A wait's id is its run's id, a colon and a number."""
    refuse_object(wait_id)
    run_id, _, number = wait_id.rpartition(":") if isinstance(wait_id, str) else ("", "", "")
    if not run_id or not (number.isascii() and number.isdigit()):
        raise unknown_wait(wait_id)
    return run_id


def unknown_wait(wait_id: object) -> UnknownWait:
    return UnknownWait(
        f'No wait has the id "{wait_id!s:.300}". A wait\'s id looks like "A-19:1"; '
        "the inbox and Run.waits give it."
    )
