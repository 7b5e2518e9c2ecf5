"""What a query gives back: all its rows, whole without the ledger."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from html import escape
from typing import TYPE_CHECKING, Any
from unicodedata import east_asian_width

from bt_decision.core.values import decode
from bt_decision.errors import QueryError
from bt_decision.words import visible

if TYPE_CHECKING:
    import pandas

Row = tuple[Any, ...]
Params = Sequence[Any] | Mapping[str, Any] | None

SHOWN_ROWS = 60
SHOWN_CHARACTERS = 80


class Result:
    """`types` are DuckDB's names for the columns' types. In rows, a JSON value is its text."""

    def __init__(self, columns: Sequence[str], types: Sequence[str], rows: list[Row]) -> None:
        self.columns, self.types, self._rows = list(columns), list(types), rows

    def fetchall(self) -> list[Row]:
        return list(self._rows)

    def fetchone(self) -> Row | None:
        """The first row, if there is one."""
        return self._rows[0] if self._rows else None

    def dicts(self) -> list[dict[str, Any]]:
        """Each row by column name, with JSON values as Python data."""
        names, is_json = self._distinct_names(), [kind == "JSON" for kind in self.types]
        return [
            {
                name: decode(value) if parse and value is not None else value
                for name, parse, value in zip(names, is_json, row, strict=True)
            }
            for row in self._rows
        ]

    def df(self) -> "pandas.DataFrame":
        try:
            import pandas
        except ImportError:
            raise QueryError("A data frame needs pandas: pip install pandas") from None
        return pandas.DataFrame(self._rows, columns=self._distinct_names())

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        header, *body = lines = self._shown()
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
        right = [kind.startswith(_NUMBERS) for kind in self.types]

        def padded(cells: list[str]) -> str:
            gaps = (" " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True))
            parts = zip(cells, gaps, right, strict=True)
            return "  ".join(gap + cell if r else cell + gap for cell, gap, r in parts).rstrip()

        rule = "  ".join("-" * width for width in widths)
        return "\n".join([padded(header), rule, *map(padded, body), self._count()])

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<td>{escape(c)}</td>" if n else f"<th>{escape(c)}</th>" for c in cells)
            for n, cells in enumerate(self._shown())
        )
        return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table><p>{escape(self._count())}</p>"

    def _shown(self) -> list[list[str]]:
        return [[_text(value) for value in row] for row in (self.columns, *self._rows[:SHOWN_ROWS])]

    def _count(self) -> str:
        count = len(self._rows)
        shown = f", {SHOWN_ROWS} shown" if count > SHOWN_ROWS else ""
        return f"({count:,} {'row' if count == 1 else 'rows'}{shown})"

    def _distinct_names(self) -> list[str]:
        """A join can give two columns one name, and neither may hide the other."""
        names: list[str] = []
        for name in self.columns:
            while name in names:
                name += "_"
            names.append(name)
        return names


_NUMBERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")


def _text(value: object) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    text = "" if value is None else str(value)
    if len(text) > SHOWN_CHARACTERS:
        text = text[: SHOWN_CHARACTERS - 1] + "…"
    return visible(text)


def _width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)
