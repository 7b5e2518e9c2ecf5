"""What every format is turned into: named columns of cells, a chunk of rows at a time."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from bt_decision.errors import CaseFileError
from bt_decision.words import visible

MAX_CELL = 131_072  # characters; also the csv module's own limit
MAX_LINE = 4_000_000  # characters
MAX_COLUMNS = 16_384
MAX_LOADED = 500_000_000  # bytes, for the formats that cannot be streamed
CHUNK_ROWS = 1_000

# A fraction that the format itself stores as a number is a Decimal, so that no decimal mark has
# to be chosen for it. Everything else is text, and blank is "".
Cell = str | Decimal


@dataclass(frozen=True)
class ReadOptions:
    """What to assume about a file. None means: work it out from the file."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    header_line: int | None = None

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise CaseFileError('--delimiter must be one character, such as ";", or "tab".')
        if self.decimal not in (None, ".", ","):
            raise CaseFileError('--decimal must be "." or ",".')
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise CaseFileError("--date-order must be dmy, mdy or ymd.")
        if self.header_line is not None and self.header_line < 1:
            raise CaseFileError("--header-line counts from 1.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise CaseFileError(
                f'--encoding "{self.encoding}" is unknown. Examples: utf-8, cp1252, cp932.'
            ) from None


@dataclass(frozen=True)
class BadRow:
    """A row that gave no case. `column` is None when the fault is not in one cell."""

    line: int
    column: str | None
    message: str
    unit: str = "line"  # what `line` counts: "line", "row" (a sheet) or "record" (JSON, Parquet)

    def __str__(self) -> str:
        column = f", column {quoted(self.column)}" if self.column else ""
        return f"{self.unit} {self.line}{column}: {self.message}"


class Chunk(NamedTuple):
    """Consecutive rows, held by column, and those among them that could not be split into cells."""

    lines: Sequence[int]
    columns: Sequence[Sequence[Cell]]
    bad: Sequence[BadRow] = ()


@dataclass
class Table:
    """An opened file. Each call of `chunks` reads it from the start."""

    names: list[str]
    chunks: Callable[[], Iterator[Chunk]]
    unit: str = "line"
    delimiter: str | None = None
    by_machine: bool = False  # programs write this format: no totals row, and "." is the default
    keyed: bool = False  # each row names its own cells, so `names` grows during the first reading
    advice: str = ""  # for when the names are not those that were wanted


def to_cell(value: Any) -> Cell:
    """The cell for a value from a format that has types."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # data frames store a missing number as NaN
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else Decimal(repr(value))
    if isinstance(value, Decimal):
        return value
    if isinstance(value, dict | list):
        return to_json(value)
    return str(value)


def to_cells(values: Sequence[Any]) -> Sequence[Cell]:
    """The cells of a column. Most hold one type, and some types need no look at each value."""
    kinds = set(map(type, values))
    if kinds <= {str, Decimal}:
        return values
    return list(map(str if kinds == {int} else to_cell, values))


def to_json(value: Any) -> str:
    """JSON text in which a Decimal is a number with all its digits."""
    return _ENCODER.encode(value).decode()


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quoted(repeated)} appears twice in one object")
    return members


_ENCODER = msgspec.json.Encoder(decimal_format="number")
_DECODER = json.JSONDecoder(
    parse_float=Decimal,
    parse_constant=lambda word: None if word == "NaN" else word,
    object_pairs_hook=_object_without_repeats,
)


def from_json(text: str) -> Any:
    """Parse JSON without rounding its numbers. Raises ValueError."""
    try:
        return _DECODER.decode(text)
    except (RecursionError, ArithmeticError):
        raise ValueError("it is nested too deeply or has a number out of range") from None


def quoted(cell: object) -> str:
    """A cell as a message shows it: short, on one line, with control characters spelled out."""
    text = str(cell)
    shown = visible(text[:60])
    return f'"{shown}…"' if len(text) > 60 else f'"{shown}"'
