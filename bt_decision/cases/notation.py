"""The ways in which people write text, numbers and dates, and the plain form of each."""

import re
import unicodedata
from collections.abc import Collection
from datetime import date, datetime
from typing import NamedTuple

from bt_decision.cases.table import Cell

# Text that a spreadsheet would run. An apostrophe before it is a guard, and not part of the value.
FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")

# Numbers and dates as Python writes them.
PLAIN_WHOLE = r"-?[1-9][0-9]{0,29}+|0"
PLAIN_FRACTION = r"-?(?:[1-9][0-9]{0,29}+|0)\.[0-9]{1,30}+"
PLAIN_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:T(?!00:00:00)[0-9]{2}:[0-9]{2}:[0-9]{2})?+"
PACKED_DATE = r"(?:19|20)[0-9]{6}"

ORDERS = ("dmy", "mdy", "ymd")
Readings = dict[str, str]  # the plain form under each convention that can read the text


class Conventions(NamedTuple):
    """The decimal marks and date orders that a column may be using."""

    decimal: str  # both marks, where the file does not show which
    date_order: Collection[str]
    short_years: Collection[str] = ()  # the orders in which a year may have two digits


IN_JSON = Conventions(".", ORDERS)


def tidy(cell: Cell) -> str:
    """A cell's text, without what saving and pasting add."""
    if not isinstance(cell, str):
        return str(cell)
    if cell[:1] == "'" and FORMULA.match(cell, 1):
        return cell[1:]
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip("\ufeff\u200b")
    return cell.replace("\r\n", "\n").strip()


def agreed(readings: Readings, conventions: Collection[str]) -> str | None:
    """The reading, if the conventions allow exactly one."""
    allowed = {reading for convention, reading in readings.items() if convention in conventions}
    return allowed.pop() if len(allowed) == 1 else None


# Full-width forms, and typographic dashes and spaces. NFKC would also turn 10² into 102.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans(
    "−–’\u2009\u202f\u3000", "--'   "
)


def to_ascii(text: str) -> str:
    return text if text.isascii() else text.translate(_TO_ASCII)


def _number_pattern(mark: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<group>[{group} '])\d{{3}}(?:(?P=group)\d{{3}})*"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if group == "," else ""
    return re.compile(
        rf"(?P<sign>[-+]?)(?=[{mark}]?\d)(?P<whole>\d*|{grouped}{lakhs})"
        rf"(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_UNGROUP = str.maketrans("", "", "., '")


def number_readings(text: str) -> Readings:
    """The number under each decimal mark, as Python writes it: "1,234" is 1234 or 1.234."""
    if len(text) > 100:
        return {}
    text = to_ascii(text)
    if text[:1] == "(" and text[-1] == ")":
        text = "-" + text[1:-1]
    elif text[-1:] == "-":
        text = "-" + text[:-1]
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if match := pattern.fullmatch(text):
            sign, whole, _, fraction, exponent = match.groups("")
            if not (exponent and whole.strip("0123456789")):
                whole = whole.translate(_UNGROUP) or "0"
                readings[mark] = f"{sign}{whole}{fraction and '.'}{fraction}{exponent}"
    return readings


_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 年]{1,2}(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"[-/., 月]{1,2}(\d{1,4})日?"
    r"(?:(?:t|,? +)(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(z|utc|[-+]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)


def unpacked(text: str) -> str:
    """20260325 as 2026-03-25, and other text as it is."""
    return f"{text[:4]}-{text[4:6]}-{text[6:]}" if re.fullmatch(PACKED_DATE, text) else text


def date_readings(text: str, short_years: Collection[str] = ()) -> Readings:
    """The date, with its time if it has one, under each order of day, month and year, as ISO."""
    match = _DATE.fullmatch(to_ascii(text).lower()) if len(text) < 60 else None
    if not match:
        return {}
    *parts, hour, minutes, half, zone = match.groups("")
    if half:
        hour = str(int(hour) % 12 + (12 if half == "pm" else 0)) if int(hour) <= 12 else "99"
    time = hour and f"T{hour:0>2}{minutes}{'Z' if zone.isalpha() else zone}"
    readings = {}
    for order in ORDERS:
        year, month, day = (parts[order.index(letter)] for letter in "ymd")
        if order in short_years and len(year) == 2:
            year = ("20" if year < "69" else "19") + year
        try:
            if len(year) == 4 and len(day) <= 2 and (len(month) <= 2 or month in MONTHS):
                plain = date(int(year), MONTHS.get(month) or int(month), int(day)).isoformat()
                readings[order] = (
                    datetime.fromisoformat(plain + time).isoformat() if time else plain
                )
        except ValueError:
            continue
    # A month's name, or a year in front, leaves no doubt whatever the column's order is.
    if len(readings) == 1 and (len(parts[0]) > 2 or parts[1].isalpha()):
        return dict.fromkeys(ORDERS, *readings.values())
    return readings


def likely_date_readings(text: str) -> Readings:
    """For text that may be no date at all: 3/25/26 counts as one, 1.2.10 and 20-11-45 do not."""
    short = re.match(r"\d\d?/|\d\d\.\d\d\.|\d\d?[- ][A-Za-z]", text)
    return date_readings(text, ("dmy", "mdy") if short else ())
