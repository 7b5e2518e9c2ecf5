"""What --map says that the cells of a column of labels mean."""

from collections.abc import Iterable

from bt_decision.cli.options import assignments


class Meanings:
    """A cell's own spelling is looked for first, and then any other case of it."""

    def __init__(self, texts: Iterable[str] | None) -> None:
        self._exact = {cell: meant.strip() for cell, meant in assignments(texts).items()}
        self._folded = {cell.casefold(): meant for cell, meant in self._exact.items()}

    def __bool__(self) -> bool:
        return bool(self._exact)

    def of(self, cell: str) -> str:
        """A cell that --map does not name means what it says."""
        cell = cell.strip()
        return self._exact.get(cell, self._folded.get(cell.casefold(), cell))
