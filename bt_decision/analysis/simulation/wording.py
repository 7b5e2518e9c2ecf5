"""Text for reports."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from importlib import import_module

from bt_decision.core.times import duration_text
from bt_decision.words import visible


class Shown:
    def _repr_html_(self) -> str:
        """By name, since pictures are built on reports."""
        return str(import_module("bt_decision.visualize").notebook_html(self))

    def __repr__(self) -> str:
        return str(self)


def line(text: object) -> str:
    return visible(str(text))


def amount(number: float | None) -> str:
    return "" if number is None else f"{number:,.2f}".removesuffix(".00")


def span(duration: timedelta | None) -> str:
    """Its two largest units."""
    return "" if duration is None else " ".join(duration_text(duration).split()[:2])


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> list[str]:
    """Aligned lines. The first `left` columns hold text, and the others numbers."""
    from rich.cells import cell_len

    cells = [[f"{c:,}" if type(c) is int else line(c) for c in row] for row in (header, *rows)]
    widths = [max(cell_len(row[at]) for row in cells) for at in range(len(header))]

    def padded(at: int, cell: str) -> str:
        gap = " " * (widths[at] - cell_len(cell))
        return cell + gap if at < left else gap + cell

    return [("  " + "  ".join(padded(*cell) for cell in enumerate(row))).rstrip() for row in cells]
