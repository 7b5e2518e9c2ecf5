"""A first reading of the whole file, which settles how each column writes numbers and dates."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from bt_decision.cases.fields import Field
from bt_decision.cases.layout import Layout
from bt_decision.cases.notation import (
    ORDERS,
    Conventions,
    Readings,
    likely_date_readings,
    number_readings,
    tidy,
)
from bt_decision.cases.table import BadRow, Cell, ReadOptions, Table, quoted
from bt_decision.errors import CaseFileError

# These run over a column's cells joined by NUL, and spare clean columns any work per cell.
_MAY_HAVE_MARK = re.compile(r"\0[^\0A-Za-z.,]*+[.,]")
_MAY_HAVE_ORDER = re.compile(r"\0\s*+\d\d?[-/.,／ ](?!\d++\0)")
# Which marks can read a number depends on its zeros and its length, not on its other digits.
_SHAPE = str.maketrans("12345678", "99999999")


@dataclass
class _Evidence:
    """What one column's cells say about one convention."""

    votes: Counter[str] = field(default_factory=Counter)  # cells that only this convention reads
    doubt: tuple[int, str] | None = None  # the first cell that has two readings

    def weigh(
        self,
        keys: Sequence[str],
        read: Callable[[str], Readings],
        lines: Sequence[int],
        cells: Sequence[str],
    ) -> None:
        for key, count in Counter(keys).items():
            readings = read(key)
            if len(readings) == 1:
                self.votes[next(iter(readings))] += count
            elif self.doubt is None and len(set(readings.values())) > 1:
                at = keys.index(key)
                self.doubt = lines[at], tidy(cells[at])


@lru_cache(maxsize=4096)
def _marks(shape: str) -> Readings:
    return number_readings(tidy(shape))


@lru_cache(maxsize=4096)
def _orders(cell: str) -> Readings:
    return likely_date_readings(tidy(cell))


class Survey:
    """Reads the table once. Whatever makes the file unreadable is raised on the way."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._table, self._options = table, options
        self._numbers: defaultdict[int, _Evidence] = defaultdict(_Evidence)
        self._dates: defaultdict[int, _Evidence] = defaultdict(_Evidence)
        self.rows = 0
        self.first_bad: BadRow | None = None
        self.last_lines: deque[int] = deque(maxlen=5)
        for lines, columns, bad in table.chunks():
            self.rows += len(lines) + len(bad)
            self.last_lines.extend(lines[-5:])
            self.first_bad = self.first_bad or next(iter(bad), None)
            for at, cells in enumerate(columns):
                self._weigh(at, lines, cells)

    def _weigh(self, at: int, lines: Sequence[int], cells: Sequence[Cell]) -> None:
        texts: Sequence[str] = cells  # type: ignore[assignment]
        if self._table.delimiter is None:
            texts = [cell if isinstance(cell, str) else "" for cell in cells]
        joined = "\0" + "\0".join(texts) + "\0"
        marked = "." in joined or "," in joined
        if (marked and _MAY_HAVE_MARK.search(joined)) or "．" in joined or "，" in joined:
            shapes = joined.translate(_SHAPE).split("\0")[1:-1]
            keys = shapes if len(shapes) == len(texts) else texts
            self._numbers[at].weigh(keys, _marks, lines, texts)
        if _MAY_HAVE_ORDER.search(joined):
            self._dates[at].weigh(texts, _orders, lines, texts)

    def conventions(self, at: int, layout: Layout) -> Conventions:
        """A column's conventions. Raises if a cell that a value or an id rests on is ambiguous."""
        target = layout.fields[at][-1] if at in layout.fields else None
        kind = target and target.kind
        decimal, order = self._options.decimal, self._options.date_order
        marks = decimal or "".join(self._settle(self._numbers, "number", at, layout))
        orders = [order] if order else self._settle(self._dates, "date", at, layout) or ORDERS
        # An id made from a guess would change once more rows showed the guess to be wrong.
        in_ids = layout.id is None
        if kind == "number" or (in_ids and not marks and self._table.delimiter == ";"):
            marks = marks or ("." if self._point_goes_without_saying(at, target) else ".,")
            if len(marks) > 1:
                self._refuse_doubt(at, self._numbers[at], number_readings, "--decimal")
        if in_ids and not decimal:
            self._refuse_dissent(at, self._numbers, marks or ".", number_readings, "--decimal")
        if in_ids and not order:
            self._refuse_dissent(at, self._dates, orders, likely_date_readings, "--date-order")
        if len(orders) > 1 and (kind == "date" or in_ids):
            self._refuse_doubt(at, self._dates[at], likely_date_readings, "--date-order")
        return Conventions(marks or ".", orders, short_years=[order] if order else ())

    def _settle(
        self, evidence: defaultdict[int, _Evidence], kind: str, at: int, layout: Layout
    ) -> list[str]:
        """The column's own evidence decides, and failing that, that of the columns like it."""
        own = evidence[at]
        if own.votes:
            # The odd cell out is a bad row, unless it also puts other cells in doubt.
            most = max(own.votes.values())
            return [name for name, count in own.votes.items() if own.doubt or count == most]
        alike = [other for other, path in layout.fields.items() if path[-1].kind == kind]

        def voted(columns: Iterable[int]) -> list[str]:
            return sorted({name for other in columns for name in evidence[other].votes})

        # A code such as 4.2 in some other column is good enough for an id, but not for a value.
        return voted(alike) or (voted(list(evidence)) if own.doubt and at not in alike else [])

    def _refuse_dissent(
        self,
        at: int,
        evidence: defaultdict[int, _Evidence],
        settled: Collection[str],
        read: Callable[[str], Readings],
        option: str,
    ) -> None:
        """Where other columns disagree, an id would depend on which of them the model reads."""
        shown = {name for other in evidence.values() for name in other.votes}
        if shown and not evidence[at].votes and len(shown.union(settled)) > 1:
            self._refuse_doubt(at, evidence[at], read, option)

    def _point_goes_without_saying(self, at: int, target: Field | None) -> bool:
        doubt = self._numbers[at].doubt
        if self._table.by_machine or not doubt:
            return True
        # Where commas part the cells, "12,000" for a whole number is no fraction.
        whole = target is not None and target.types == [int]
        return whole and self._table.delimiter == "," and "," in doubt[1]

    def _refuse_doubt(
        self, at: int, evidence: _Evidence, read: Callable[[str], Readings], option: str
    ) -> None:
        if evidence.doubt:
            line, text = evidence.doubt
            ways = " or ".join(f'{value} ({option} "{name}")' for name, value in read(text).items())
            why = "has both kinds" if evidence.votes else "does not show which"
            where = f"{self._table.unit} {line}, column {quoted(self._table.names[at])}"
            raise CaseFileError(
                f"{where}: {quoted(text)} could be {ways}, and the file {why}. "
                "Give the option that is right."
            )
