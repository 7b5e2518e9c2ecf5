"""Users' text in a picture: made printable, cut to length and wrapped. It is never markup."""

import re
from functools import lru_cache
from html import escape

from rich.cells import cell_len, chop_cells

# Controls, surrogates, non-characters, and the marks that would reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str, longest: int = 400) -> str:
    """One line that every format can hold."""
    line = _UNPRINTABLE.sub("\ufffd", " ".join(text.split()))
    return line if len(line) <= longest else line[: longest - 1] + "…"


def markup(text: object) -> str:
    """Text for an SVG or HTML element or attribute."""
    return escape(printable(str(text), 2_000))


@lru_cache(maxsize=8192)
def wrap(text: str, cells: int, most: int = 4) -> tuple[str, ...]:
    """At most `most` lines of `cells` columns, where a Japanese character takes two."""
    lines: list[str] = []
    for word in printable(text, cells * most + cells).split(" "):
        if lines and cell_len(joined := f"{lines[-1]} {word}") <= cells:
            lines[-1] = joined
        else:
            lines += chop_cells(word, cells)
    if len(lines) > most:
        lines[most - 1] += "…"
    return tuple(lines[:most])


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
