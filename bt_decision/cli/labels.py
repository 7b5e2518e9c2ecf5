"""What --map says that the cells of a column of labels mean."""

from collections.abc import Iterable
from functools import lru_cache

from bt_decision.cli.options import assignments


class Meanings:
    """A cell's own spelling is looked for first, and then any other, if that leaves no doubt."""

    def __init__(self, texts: Iterable[str] | None) -> None:
        self._exact = {cell: meant.strip() for cell, meant in assignments(texts).items()}
        self._loose: dict[str, set[str]] = {}
        for cell, meant in self._exact.items():
            self._loose.setdefault(_loosely(cell), set()).add(meant)

    def __bool__(self) -> bool:
        return bool(self._exact)

    def of(self, cell: str) -> str:
        """A cell that --map does not name means what it says."""
        cell = cell.strip()
        if cell in self._exact:
            return self._exact[cell]
        meant, *rivals = self._loose.get(_loosely(cell), [cell])
        return cell if rivals else meant


@lru_cache(maxsize=1024)
def _loosely(cell: str) -> str:
    """Saving a file again turns 1 into 1.0, and yes into TRUE."""
    from bt_decision.cases.values import loosely

    return loosely(cell)
