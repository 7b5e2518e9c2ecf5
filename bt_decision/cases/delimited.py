"""CSV, TSV and their relatives."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from bt_decision.cases.header import HEAD_LINES, Header, find_header, no_header
from bt_decision.cases.layout import Wanted
from bt_decision.cases.table import MAX_CELL, MAX_LINE, BadRow, Chunk, ReadOptions, Table
from bt_decision.cases.text import find_encoding, line_blocks
from bt_decision.errors import CaseFileError

_Rows = tuple[Sequence[int], list[list[str]], list[BadRow]]


def open_delimited(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    encoding = options.encoding or find_encoding(path)
    lines = chain.from_iterable(line_blocks(path, encoding))
    head = list(islice(lines, (options.header_line or 0) + HEAD_LINES))
    declared = re.fullmatch(r'"?sep=([^"\r\n])"?\s*', head[0]) if head else None
    candidates: list[tuple[Header, str, _Rows]] = []
    for delimiter in options.delimiter or (declared[1] if declared else ",;\t|"):
        numbers, rows, _ = parsed = _parse_carefully(head, iter(()), 1, delimiter)
        if header := find_header(zip(numbers, rows, strict=True), wanted, options.header_line):
            candidates.append((header, delimiter, parsed))
    if not candidates:
        raise no_header(options.header_line)
    header, delimiter, (numbers, rows, _) = max(candidates, key=lambda found: found[0][:2])

    # A spare delimiter is harmless only where it is the file's habit. On a single row it is the
    # sign of a comma inside a number, which has pushed every later cell one column along.
    below = [row for line, row in zip(numbers, rows, strict=True) if line > header.line and row]
    width = len(header.names)
    if below and all(len(row) > width and not row[-1].strip() for row in below):
        width = min(map(len, below))
    names = header.names[: max(at for at, name in enumerate(header.names) if name) + 1]

    def chunks() -> Iterator[Chunk]:
        blocks, first = line_blocks(path, encoding), 1
        for lines in blocks:
            if first < header.line:
                skipped = min(header.line - first, len(lines))
                lines, first = lines[skipped:], first + skipped
            if columns := _split(lines, delimiter, len(names)):
                start = 1 if first == header.line else 0
                numbers = range(first + start, first + len(lines))
                yield Chunk(numbers, [cells[start:] for cells in columns] if start else columns)
            else:
                yield _fit(_parse(lines, blocks, first, delimiter), header.line, names, width)
            first += len(lines)

    advice = "If that is not its header, give --header-line or --delimiter."
    return Table(names, chunks, delimiter=delimiter, advice=advice)


def _reader(lines: Any, delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter != " ")


def _split(lines: list[str], delimiter: str, count: int) -> list[list[str]] | None:
    """The columns of lines that need no parser: each has `count` cells, unquoted and unpadded."""
    text = delimiter.join(["", *lines])
    if count == 1 or len(text) > MAX_CELL or '"' in text or delimiter + " " in text:
        return None
    if set(map(str.count, lines, repeat(delimiter))) != {count - 1}:
        return None
    cells = text.split(delimiter)
    *columns, last = (cells[at::count] for at in range(1, count + 1))
    return [*columns, list(map(str.rstrip, last, repeat("\r\n")))]


def _parse(lines: list[str], blocks: Iterator[list[str]], first: int, delimiter: str) -> _Rows:
    """The rows, each with the line on which it begins."""
    with suppress(csv.Error):
        if len(rows := list(_reader(lines, delimiter))) == len(lines):
            return range(first, first + len(lines)), rows, []
    return _parse_carefully(lines, blocks, first, delimiter)


def _parse_carefully(
    lines: list[str], blocks: Iterator[list[str]], first: int, delimiter: str
) -> _Rows:
    """Parse row by row, so that a stray quote costs one line. A row may extend `lines`."""

    def from_line(at: int) -> Iterator[str]:
        size = 0
        while at < len(lines) or (more := next(blocks, None)):
            if at == len(lines):
                lines.extend(more or ())
            if (size := size + len(lines[at])) > MAX_LINE:
                raise csv.Error("limit")
            yield lines[at]
            at += 1

    numbers, rows, bad = [], [], []
    at = 0
    while at < len(lines):
        reader = _reader(from_line(at), delimiter)
        try:
            rows.append(next(reader))
            numbers.append(first + at)
            at += reader.line_num
        except csv.Error as error:
            message = 'a quote is not closed, or text follows it. Inside quotes, write " as "".'
            if "limit" in str(error):
                message = f"a cell is over the limit of {MAX_CELL:,} characters, or {message}"
                if reader.line_num > 1:  # the lines after it may be the inside of that cell
                    raise CaseFileError(f"line {first + at}: {message}") from None
            bad.append(BadRow(first + at, None, message))
            at += 1
    return numbers, rows, bad


def _fit(parsed: _Rows, header_line: int, names: list[str], width: int) -> Chunk:
    numbers, rows, bad = parsed
    count = len(names)
    if numbers and numbers[0] == header_line:
        numbers, rows = numbers[1:], rows[1:]
    if set(map(len, rows)) != {count}:
        fitting = {}
        for line, row in zip(numbers, rows, strict=True):
            if count <= len(row) <= width and not "".join(row[count:]).strip():
                fitting[line] = row[:count]
            elif "".join(row).strip():
                advice = (
                    "Put quotes around a value that holds the delimiter."
                    if len(row) > count
                    else "Give each column a cell, even an empty one, or remove the line."
                )
                message = f"the header has {count} cells and this row has {len(row)}. {advice}"
                bad.append(BadRow(line, None, message))
        numbers, rows = list(fitting), list(fitting.values())
    return Chunk(numbers, list(zip(*rows, strict=True)), bad)
