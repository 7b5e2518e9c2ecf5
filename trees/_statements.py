"""Reading a line of a Japanese bank statement: its date, its amount and the payer's name."""

import re
from datetime import date
from decimal import Decimal
from unicodedata import normalize

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
_AMOUNT = rf"(?:{_NUMBER}万(?:{_NUMBER})?|{_NUMBER})"
_DATE = r"(\d{4})[-/年](\d\d?)[-/月](\d\d?)日?"
# A name does not begin with what could be the rest of the amount, as in "100 000" or "10 万円".
_LINE = re.compile(rf"{_DATE}\s+¥?({_AMOUNT})円?\s+(?![\d,万円]*(?:\s|$))(.+)")
_NOT_NEGATIVE = r"(?<![-−△▲\d,.万])(?<![-−△▲]¥)"
# 株式会社 and 有限会社, in full and as banks shorten them: カ) before a name, (カ after it.
_LEGAL_FORM = re.compile(r"株式会社|有限会社|\([株有カユ]\)|^[株有カユ]\)|\([株有カユ]$")
# Banks have no small kana, and write a long vowel as a hyphen.
_AS_BANKS_WRITE = str.maketrans("ァィゥェォッャュョー", "アイウエオツヤユヨ-", " .,・")


def split_line(line: str) -> tuple[date, Decimal, str]:
    """The parts of "2024-01-15 100000 name", "2024/01/15 100,000 …" or "2024年1月15日 10万円 …"."""
    match = _LINE.fullmatch(normalize("NFKC", line).strip())
    if match is None:
        raise ValueError("the line is not a date, an amount and a name")
    year, month, day, amount, payer = match.groups()
    return date(int(year), int(month), int(day)), _yen(amount), payer


def amounts_in(line: str) -> set[Decimal]:
    """Every number in the line that could be money received, wherever it stands."""
    return set(map(_yen, re.findall(_NOT_NEGATIVE + _AMOUNT, normalize("NFKC", line))))


def bare_name(name: str) -> str:
    """What is the same in 株式会社XYZカンパニー, カ)XYZカンパニー and XYZｶﾝﾊﾟﾆー."""
    plain = normalize("NFKC", name).strip()
    return _LEGAL_FORM.sub("", plain).translate(_AS_BANKS_WRITE).casefold()


def _yen(amount: str) -> Decimal:
    ten_thousands, _, ones = amount.replace(",", "").rpartition("万")
    return Decimal(ten_thousands or 0) * 10_000 + Decimal(ones or 0)
