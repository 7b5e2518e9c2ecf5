"""Users' text in a picture: made printable, cut to length, measured and wrapped."""

import re
from functools import lru_cache
from html import escape
from typing import Any

from rich.cells import cell_len, chop_cells

_BREAKS = re.compile(r"[\t\n\r\u2028\u2029]+")
# Controls, surrogates, non-characters, and the marks that would reorder the text around them.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# Widths in ems, of the widest common sans-serif: the reader's own font is not known.
_EMS = {
    **dict.fromkeys("ijlI.,:;'|! /·", 0.32),
    **dict.fromkeys('frt()[]-"', 0.41),
    **dict.fromkeys("ABCDGHKNOQRUVXZ&+=<>~#", 0.76),
    **dict.fromkeys("mwMW@%…→—", 0.96),
}
_SHOWN_ITEMS = 4


def printable(text: str, longest: int = 2_000) -> str:
    """One line that every format can hold. What cannot be shown is spelt out, as in Python."""
    line = _BREAKS.sub(" ", text if len(text) <= longest else text[: longest - 1] + "…")
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], line)


def markup(text: str) -> str:
    """Text for an SVG or HTML element or attribute."""
    return escape(printable(text))


@lru_cache(maxsize=8192)
def text_width(text: str, size: float, bold: bool = False, code: bool = False) -> float:
    def ems(character: str) -> float:
        cells = cell_len(character)
        if cells != 1:
            return cells / 2
        return 0.605 if code else _EMS.get(character, 0.62 if character.isascii() else 0.72)

    return sum(map(ems, text)) * size * (1.1 if bold else 1)


@lru_cache(maxsize=8192)
def wrap(text: str, cells: int, most: int = 4) -> tuple[str, ...]:
    """At most `most` lines of `cells` columns, where a Japanese character takes two."""
    lines: list[str] = []
    for word in filter(None, printable(text).split(" ")):
        if lines and cell_len(joined := f"{lines[-1]} {word}") <= cells:
            lines[-1] = joined
        else:
            lines += chop_cells(word, cells)
    if len(lines) > most:
        lines[most - 1] += "…"
    return tuple(lines[:most])


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def value_text(value: Any, *, quote: bool = True) -> str:
    """A JSON value in short: a long list gives its first items and its length."""
    if isinstance(value, str):
        return f"'{value}'" if quote else value
    if not isinstance(value, list | dict):
        return f"{value:,}" if type(value) in (int, float) else str(value)
    if isinstance(value, dict):
        pairs = list(value.items())[:_SHOWN_ITEMS]
        parts = [f"{name}: {value_text(item, quote=quote)}" for name, item in pairs]
    else:
        parts = [value_text(item, quote=quote) for item in value[:_SHOWN_ITEMS]]
    text = ", ".join(parts + [f"… {len(value):,} in all"] * (len(value) > _SHOWN_ITEMS))
    return (f"{{{text}}}" if isinstance(value, dict) else f"[{text}]") if quote else text
