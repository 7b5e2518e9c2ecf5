"""JSON and JSON Lines: one object for each case."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice
from json import JSONDecodeError
from pathlib import Path
from types import NoneType
from typing import Any

from bt_decision.cases.document import json_fault, records_of
from bt_decision.cases.fields import fold
from bt_decision.cases.layout import Wanted
from bt_decision.cases.table import (
    CHUNK_ROWS,
    MAX_COLUMNS,
    MAX_LOADED,
    BadRow,
    Chunk,
    ReadOptions,
    Table,
    from_json,
    to_cell,
    to_cells,
)
from bt_decision.cases.text import find_encoding, line_blocks, whole_text
from bt_decision.errors import CaseFileError

_FLAT = frozenset([str, int, Decimal, bool, NoneType])
_ADVICE = "Each case must be an object with those keys, in a list or on a line of its own."


def open_json_lines(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    encoding = options.encoding or find_encoding(path)
    if "".join(next(line_blocks(path, encoding), ())).lstrip().startswith("["):
        return open_json(path, wanted, options)

    def records() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(chain.from_iterable(line_blocks(path, encoding)), 1):
            try:
                if not line.isspace():
                    yield number, from_json(line)
            except ValueError as error:
                yield number, error

    return _table(records, "line")


def open_json(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    if path.stat().st_size > MAX_LOADED:
        raise CaseFileError(f"JSON is limited to {MAX_LOADED:,} bytes. Save it as JSON Lines.")
    try:
        document = from_json(whole_text(path, options.encoding or find_encoding(path)))
    except ValueError as error:
        where = ""
        if isinstance(error, JSONDecodeError):
            where = f"line {error.lineno}, character {error.colno}: "
            first_line = error.doc[: error.pos].strip()
            if error.msg == "Extra data" and first_line.startswith("{") and "\n" not in first_line:
                return open_json_lines(path, wanted, options)
        raise CaseFileError(f"{where}not valid JSON: {json_fault(error)}.") from None
    records = records_of(document, wanted)
    return _table(lambda: enumerate(records, 1), "record")


def _table(records: Callable[[], Iterator[tuple[int, Any]]], unit: str) -> Table:
    names: list[str] = []
    spellings: dict[str, str] = {}  # each key's column, which is named by the first to spell it
    by_folded_key: dict[str, str] = {}
    named: set[str] = set()

    def column_of(key: str) -> str:
        if key not in spellings:
            spellings[key] = by_folded_key.setdefault(fold(key), key)
            if spellings[key] == key:
                names.append(key)
                named.add(key)
            if len(spellings) > MAX_COLUMNS:
                raise CaseFileError(f"the objects have more than {MAX_COLUMNS:,} different keys.")
        return spellings[key]

    def row_of(record: Any) -> dict[str, Any]:
        """The record's values by column, none of them nested."""
        if isinstance(record, ValueError):
            raise ValueError(f"not valid JSON: {json_fault(record)}")
        if not isinstance(record, dict):
            raise ValueError("a case must be a JSON object")
        if named.issuperset(record) and _FLAT.issuperset(map(type, record.values())):
            return record
        row = {column_of(key): to_cell(value) for key, value in record.items()}
        if len(row) < len(record):
            raise ValueError("two keys differ only in letter case or spacing")
        return row

    def chunk(batch: Iterable[tuple[int, Any]]) -> Chunk:
        rows, bad = {}, []
        for number, record in batch:
            try:
                rows[number] = row_of(record)
            except (ValueError, RecursionError) as error:
                bad.append(BadRow(number, None, f"{error}.", unit))
        columns = [to_cells([row.get(name) for row in rows.values()]) for name in names]
        return Chunk(list(rows), columns, bad)

    def chunks() -> Iterator[Chunk]:
        remaining = records()
        while batch := list(islice(remaining, CHUNK_ROWS)):
            yield chunk(batch)

    return Table(names, chunks, unit, by_machine=True, keyed=True, advice=_ADVICE)
