"""Plain text, in columns. Nothing that a user wrote can start a line or steer a terminal."""

from collections.abc import Iterator, Sequence
from textwrap import wrap
from typing import TYPE_CHECKING

from rich.cells import cell_len

from bt_decision.analysis.explanation import phrases
from bt_decision.words import visible

if TYPE_CHECKING:
    from bt_decision.analysis.explanation.model import Comparison, Explanation

_DETAIL_COLUMN = 35
_DETAIL_WIDTH = 80


def explanation(told: "Explanation") -> str:
    lines = [_title(told), *(f"  {said}" for said in phrases.caveats(told))]
    for entry in told.entries:
        mark = phrases.DECISIVE if entry.decisive else " "
        details = [entry.detail, *(f"{label}: {note}" for label, note in entry.notes)]
        lines += _columns(f"{mark} {visible(phrases.headline(entry))}", details)
    for said in phrases.not_reached(told):
        lines += (f"  {line}" for line in _wrapped(visible(said), _DETAIL_COLUMN + _DETAIL_WIDTH))
    return "\n".join(lines)


def comparison(compared: "Comparison") -> str:
    a, b = compared.a, compared.b
    rows = [(d.name, *d.shown) for d in compared.differences]
    sentence, sides = phrases.parting(compared)
    table = _aligned([("", a.run_id, b.run_id), *rows]) if rows else []
    alike = [f"  {visible(said)}" for said in phrases.alike(compared)]
    parts = [_title(a), _title(b), "", *table, *alike, "", visible(sentence), *_aligned(sides)]
    return "\n".join(parts)


def _title(told: "Explanation") -> str:
    return visible(f"{told.run_id}  {told.summary}      {phrases.origin(told)}")


def _columns(left: str, details: list[str]) -> Iterator[str]:
    right = [line for detail in details for line in _wrapped(visible(detail))]
    if right and cell_len(left) < _DETAIL_COLUMN - 1:
        left = _padded(left, _DETAIL_COLUMN) + right.pop(0)
    yield left
    yield from (" " * _DETAIL_COLUMN + line for line in right)


def _wrapped(detail: str, width: int = _DETAIL_WIDTH) -> list[str]:
    if len(detail) <= width:
        return [detail] if detail else []
    return wrap(
        detail,
        width,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) + 3 for column in zip(*cells, strict=True)]
    return [("  " + "".join(map(_padded, row, widths))).rstrip() for row in cells]


def _padded(words: str, width: int) -> str:
    return words + " " * (width - cell_len(words))
