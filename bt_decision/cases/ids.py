"""Ids for rows that have none. They depend on the cells' meaning alone, and never on the model.

Stores keep these ids: any change to the normal form makes a file that was run before run again.
"""

import re
from array import array
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from blake3 import blake3

from bt_decision.cases.fields import fold
from bt_decision.cases.notation import (
    IN_JSON,
    MONTHS,
    PACKED_DATE,
    PLAIN_DATE,
    PLAIN_FRACTION,
    PLAIN_WHOLE,
    Conventions,
    Readings,
    agreed,
    likely_date_readings,
    number_readings,
    tidy,
    to_ascii,
    unpacked,
)
from bt_decision.cases.table import Cell, from_json, to_cell

PREFIX = "row-"
DERIVED = re.compile(PREFIX + r"[0-9a-f]{20}(?:-[0-9]+)?")
_TRUTHS = {"true": "true", "yes": "true", "false": "false", "no": "false"}
_HASHED_TRUTHS = dict.fromkeys(("true", "t", "y", "on"), "1")
_HASHED_TRUTHS |= dict.fromkeys(("false", "f", "n", "off"), "0")
_TRUTH = rf"(?i:{'|'.join(_TRUTHS | _HASHED_TRUTHS)})\b"
_MONTH = rf"(?=[A-Za-z]++[-/., ]++[0-9])(?i:{'|'.join(MONTHS)})"
_POINTED = re.compile(r"-?[1-9][0-9]{0,29}\.[0-9]{1,30}")
# Other systems' keys, such as 001A0000006Vm9r, may differ in letter case alone.
_KEY = re.compile(r"(?=[\w.:+/=-]{8,}+(?!.))(?=.*?[A-Z])(?=.*?[a-z])(?=.*?[0-9]).++")
_WORDS = rf"(?!{_TRUTH}|{_MONTH}|{_KEY.pattern})[A-Za-z][!-~]*+(?: [!-~]++)*+"


def normal_pattern(conventions: Conventions) -> str:
    """Matches cells that are hashed as they are, but for their letter case."""
    fraction = f"|{PLAIN_FRACTION}(?<!0)" if conventions.decimal == "." else ""
    return rf"(?!{PACKED_DATE}\b)(?:{PLAIN_WHOLE}){fraction}|{_WORDS}|{PLAIN_DATE}"


def _reading(readings: Readings, conventions: Collection[str]) -> str | None:
    # Other rows have no say over a cell with one reading, so adding rows cannot change its id.
    return agreed(readings, readings) or agreed(readings, conventions)


def normal_form(cell: Cell, conventions: Conventions) -> str:
    """One spelling for all the ways in which a value may be saved."""
    text = " ".join(tidy(cell).split())
    marks = conventions.decimal if isinstance(cell, str) else "."
    if marks == "." and _POINTED.fullmatch(text):  # 12.50, common enough for a short cut
        return text.rstrip("0").rstrip(".")
    if not text[:1].isalpha() and (number := _reading(number_readings(text), marks)):
        digits = format(Decimal(number), "f")
        digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
        return "0" if digits == "-0" else digits
    if moment := _reading(likely_date_readings(text), conventions.date_order):
        parsed = datetime.fromisoformat(moment)
        if parsed.tzinfo and 1 < parsed.year < 9999:
            parsed = parsed.astimezone(UTC)
        return parsed.isoformat().removesuffix("T00:00:00")
    return _TRUTHS.get(text.lower(), text)


def _hashed_form(cell: Cell, conventions: Conventions) -> str:
    """Alike for cells that some model would read alike. Two cases that get one id are a conflict,
    and one case with two ids is decided twice, so this errs towards the first."""
    form = normal_form(to_ascii(cell) if isinstance(cell, str) else cell, conventions)
    if _KEY.fullmatch(form):
        return f"\x1d{form.encode().hex()}"
    return _HASHED_TRUTHS.get(form.lower()) or unpacked(form)


def name_order(name: str) -> list[str]:
    """Sorts dotted columns as the members of a JSON object are sorted."""
    return [fold(part) for part in name.split(".")]


def label(name: str) -> str:
    """What precedes a cell's normal form. No normal form holds these separators."""
    return f"\x1e{fold(name)}\x1f"


def labelled(name: str, cell: Cell, conventions: Conventions) -> str:
    """A cell's part of the text that is hashed. A blank adds nothing, as a missing column would."""
    if isinstance(cell, str) and cell.lstrip()[:1] in ("{", "["):
        try:
            return "".join(_leaves(name, from_json(cell), IN_JSON))
        except (ValueError, RecursionError):
            pass  # ordinary text that starts with a bracket
    form = _hashed_form(cell, conventions)
    return form and label(name) + form


def _leaves(name: str, value: Any, conventions: Conventions) -> Iterator[str]:
    if isinstance(value, dict):
        for key in sorted(value, key=name_order):
            yield from _leaves(f"{name}.{key}", value[key], conventions)
    elif isinstance(value, list):
        yield f"{label(name)}[{len(value)}]"
        for index, item in enumerate(value):
            yield from _leaves(f"{name}[{index}]", item, conventions)
    else:
        yield labelled(name, to_cell(value), conventions)


class RowIds:
    """Hashes rows and numbers the repeats, in 16 bytes a row where a set would take about 100."""

    def __init__(self, rows: int) -> None:
        self._seen = array("Q", [0]) * (2 * rows + 1)
        self._repeats: dict[int, int] = {}

    def assign(self, rows: Iterable[str]) -> list[str]:
        seen, size, ids = self._seen, len(self._seen), []
        for row in rows:
            digest = blake3(row.casefold().encode("utf-8", "surrogatepass")).digest(10)
            key = int.from_bytes(digest) >> 16 or 1
            slot = key % size
            while (found := seen[slot]) and found != key:
                slot = (slot + 1) % size
            if found:
                self._repeats[slot] = count = self._repeats.get(slot, 1) + 1
                ids.append(f"{PREFIX}{digest.hex()}-{count}")
            else:
                seen[slot] = key
                ids.append(PREFIX + digest.hex())
        return ids
