"""Find the header among rows that people laid out."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bt_decision.cases.layout import Wanted
from bt_decision.cases.table import Cell
from bt_decision.errors import CaseFileError

HEAD_LINES = 100


class Header(NamedTuple):
    """A candidate for the header, ranked by its first two fields."""

    score: int
    filled: int
    line: int
    names: list[str]


def find_header(
    rows: Iterable[tuple[int, Sequence[Cell]]], wanted: Wanted, header_line: int | None
) -> Header | None:
    """The first row that names enough of the wanted columns, or the one on `header_line`."""
    named = [(line, [str(cell).strip() for cell in row]) for line, row in rows]
    candidates = [
        Header(wanted.score(names), sum(map(bool, names)), line, names)
        for line, names in named
        if any(names) and header_line in (None, line)
    ]
    best = max((header.score for header in candidates), default=0)
    if not best:  # the widest row makes the most helpful message
        return max(candidates, key=lambda header: header.filled, default=None)
    # A slightly better header further down starts a second table, and must not hide the first.
    return next(header for header in candidates if header.score * 2 > best)


def no_header(header_line: int | None) -> CaseFileError:
    if header_line:
        return CaseFileError(f"line {header_line} is blank or past the end. Check --header-line.")
    return CaseFileError("the file is empty. It needs a header and then one row for each case.")
