"""Write CSV that a spreadsheet opens with the right characters and runs no part of."""

import csv
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import TextIO

from pydantic_core import to_jsonable_python

from bt_decision.cases.notation import FORMULA
from bt_decision.cases.table import to_json
from bt_decision.errors import CaseFileError

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
# Text copied from a column of numbers. A spreadsheet finds nothing in it to run.
_NEGATIVE = re.compile(r"-[.,]?[0-9][0-9.,' ]*(?:[eE][-+]?[0-9]+|%)?")


def _cell(value: object) -> str:
    if isinstance(value, Enum):
        return _cell(value.value)
    if isinstance(value, str):
        return "'" + value if FORMULA.match(value) and not _NEGATIVE.fullmatch(value) else value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float | Decimal):
        text = str(value)
        # 1.234 is a thousand and more in half of the world; 1.2340 is not.
        return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text
    if isinstance(value, date):
        return value.isoformat()
    plain = to_jsonable_python(value, fallback=str)
    return to_json(plain) if isinstance(plain, dict | list) else _cell(plain)


@contextmanager
def _reporting(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CaseFileError(f"{path}: cannot write: {error.strerror or error}.") from None


class CsvWriter:
    """Takes one row at a time."""

    def __init__(self, file: TextIO) -> None:
        self._name = file.name
        self._write = csv.writer(file).writerow

    def write(self, row: Iterable[object]) -> None:
        """Write values in the header's order. None is blank; lists, dicts and models are JSON."""
        # The commonest cells are written as they are, and a call for each would double the cost.
        cells = [
            v if v is None or type(v) is int or (type(v) is str and v[:1].isalnum()) else _cell(v)
            for v in row
        ]
        try:
            self._write(cells)
        except OSError:
            with _reporting(self._name):
                raise


@contextmanager
def write_csv(path: str | os.PathLike[str], header: Iterable[str]) -> Iterator[CsvWriter]:
    """Create or replace a CSV file. The rows written so far are kept if the block raises."""
    with _reporting(path):
        file = open(path, "w", encoding="utf-8", errors="backslashreplace", newline="")  # noqa: SIM115
    try:
        file.write("\ufeff")  # Without the byte-order mark, Excel assumes a legacy encoding.
        writer = CsvWriter(file)
        writer.write(header)
        yield writer
    finally:
        with _reporting(path):
            file.close()
