"""Convert a chunk's cells a column at a time, touching only those that are not plain already."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from itertools import filterfalse, repeat
from typing import Any

from bt_decision.cases.fields import Field
from bt_decision.cases.ids import label, labelled, plain_pattern
from bt_decision.cases.notation import Conventions, tidy
from bt_decision.cases.table import MAX_CELL, Cell
from bt_decision.cases.values import read_text, read_value

Faults = dict[int, tuple[str | None, str]]  # a row's place in its chunk: the column and the message


class Column:
    """One column's cells in the current chunk."""

    def __init__(self, name: str, field: Field | None, conventions: Conventions) -> None:
        self.name = name
        self._field = field = field or Field(name, str)
        plain = plain_pattern(field.kind, conventions)
        self._is_plain = re.compile(plain).fullmatch
        self._find_others = re.compile(f"\n(?!(?:{plain})\n)([^\n]*+)(?=\n)").findall
        self._label = label(name)
        # Dates repeat and are slow to read. For other cells a cache costs more than it saves.
        remember = lru_cache(1024 if field.kind == "date" else 0)
        self._labelled = remember(lambda cell: labelled(name, cell, conventions))
        self._value = remember(lambda cell: read_value(cell, field, conventions))
        self._cells: Sequence[Any] = ()
        self._others: Collection[Cell] = ()

    def load(self, cells: Sequence[Cell], all_text: bool) -> None:
        self._cells = cells
        distinct: set[Any] = set(cells)
        others = []
        if not all_text:
            others = [c for c in distinct if not isinstance(c, str) or len(c) > MAX_CELL]
            distinct.difference_update(others)
        joined = "\n".join(distinct)
        if joined.count("\n") == len(distinct) - 1:
            others += self._find_others(f"\n{joined}\n")
        else:
            others += filterfalse(self._is_plain, distinct)
        self._others = others

    def _replaced(self, replacements: dict[Cell, Any]) -> Sequence[Any]:
        cells = self._cells
        return list(map(replacements.get, cells, cells)) if replacements else cells

    def _read(self, read: Callable[[Cell], Any], faults: Faults) -> Sequence[Any]:
        values, refused = {}, {}
        for cell in self._others:
            try:
                values[cell] = read(cell)
            except ValueError as error:
                refused[cell] = str(error)
        if refused:
            for at, cell in enumerate(self._cells):
                if cell in refused:
                    faults.setdefault(at, (self.name, refused[cell]))
        return self._replaced(values)

    def values(self, faults: Faults) -> tuple[Sequence[Any], list[int]]:
        """What the model is given for each row, and the rows in which that is nothing."""
        values = self._read(self._value, faults)
        if self._field.kind == "json":  # read afresh, so that equal cells do not share one list
            values = [
                self._value(cell) if isinstance(value, dict | list) else value
                for cell, value in zip(self._cells, values, strict=True)
            ]
        if not self._others or None not in values:
            return values, []
        return values, [at for at, value in enumerate(values) if value is None]

    def ids(self, faults: Faults) -> Sequence[str]:
        return self._read(_id, faults)

    def texts(self) -> Sequence[str]:
        return self._replaced({cell: tidy(cell) for cell in self._others})

    def hashed(self) -> tuple[Iterable[str], Iterable[str]]:
        """Each row's label and normal form."""
        if not self._others:
            return repeat(self._label), self._cells
        labels = map(dict.fromkeys(self._others, "").get, self._cells, repeat(self._label))
        return labels, self._replaced({cell: self._labelled(cell) for cell in self._others})


def _id(cell: Cell) -> str:
    if text := read_text(cell):
        return text
    raise ValueError("the id is blank.")
