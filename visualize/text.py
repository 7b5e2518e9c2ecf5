"""Users' text in a picture: made printable, cut to length, measured and wrapped."""

import re
from decimal import Decimal
from functools import lru_cache
from html import escape

from rich.cells import cell_len, chop_cells

from bt_decision.analysis.explanation.wording import shortened
from bt_decision.words import visible

_BREAKS = re.compile(r"[\t\n\r\u2028\u2029]+")
_CLAUSES = re.compile(r" (?=and |or )")
# Widths in ems, of the widest common sans-serif: the reader's own font is not known.
_EMS = {
    **dict.fromkeys("ijlI.,:;'|! /·", 0.32),
    **dict.fromkeys('frt()[]-"', 0.41),
    **dict.fromkeys("ABCDGHKNOQRUVXZ&+=<>~#", 0.76),
    **dict.fromkeys("mwMW@%…→—", 1.0),
}


def is_number(value: object) -> bool:
    """True and False are not."""
    return type(value) in (int, float, Decimal)


def printable(text: str, longest: int = 2_000) -> str:
    """One line that every format can hold. What cannot be shown is spelt out, as in Python."""
    return visible(_BREAKS.sub(" ", shortened(text, longest)))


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
def wrap(text: str, cells: int, most: int = 4, code: bool = False) -> tuple[str, ...]:
    """At most `most` lines of `cells` columns, where a Japanese character takes two.

    Code breaks before `and` and `or` where it can.
    """
    lines: list[str] = []
    line = printable(text)
    for part in filter(None, _CLAUSES.split(line) if code else line.split(" ")):
        if lines and cell_len(joined := f"{lines[-1]} {part.strip()}") <= cells:
            lines[-1] = joined
        else:
            lines += wrap(part, cells, most + 1) if code else chop_cells(part, cells)
    if len(lines) > most:
        lines[most - 1] += "…"
    return tuple(lines[:most])


def clipped(text: str, cells: int) -> str:
    """One line, of about so many columns at most."""
    line = printable(text)
    return line if cell_len(line) <= cells else f"{chop_cells(line, cells)[0]}…"
