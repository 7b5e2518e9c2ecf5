"""Convert a chunk's cells a column at a time, touching only those that are not plain already."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import filterfalse, repeat
from typing import Any

from bt_decision.cases.fields import Field
from bt_decision.cases.ids import label, labelled, normal_pattern
from bt_decision.cases.notation import Conventions, tidy
from bt_decision.cases.table import Cell
from bt_decision.cases.values import PLAIN_TEXT, read_text, read_value, value_pattern

Faults = dict[int, tuple[str | None, str]]  # a row's place in its chunk: the column and the message


class Column:
    """One column's cells in the current chunk."""

    def __init__(self, name: str, field: Field | None, conventions: Conventions) -> None:
        self.name = name
        self._field = field = field or Field(name, str)
        self._conventions = conventions
        # Equal cells must not share one list or dict, so JSON is read afresh.
        self._value = lru_cache(0 if field.kind == "json" else 1024)(
            lambda cell: read_value(cell, field, conventions)
        )
        self._labelled = lru_cache(1024)(lambda cell: labelled(name, cell, conventions))
        self._cells: Sequence[Any] = ()
        self._texts: set[str] = set()
        self._numbers: set[Cell] = set()

    def load(self, cells: Sequence[Cell], all_text: bool) -> None:
        if not all_text and self._conventions.decimal == ".":  # a stored number equals its text
            cells, all_text = list(map(str, cells)), True
        distinct: set[Any] = set(cells)
        self._numbers = set() if all_text else {c for c in distinct if not isinstance(c, str)}
        distinct -= self._numbers
        self._cells, self._texts = cells, distinct

    def values(self, faults: Faults) -> tuple[Sequence[Any], list[int]]:
        """What the model is given for each row, and the rows in which that is nothing."""
        read = self._read(value_pattern(self._field.kind, self._conventions), self._value, faults)
        values = self._replaced(read)
        if self._field.kind == "json":
            values = [
                self._value(cell) if isinstance(value, dict | list) else value
                for cell, value in zip(self._cells, values, strict=True)
            ]
        if None not in read.values():
            return values, []
        return values, [at for at, value in enumerate(values) if value is None]

    def ids(self, faults: Faults) -> Sequence[str]:
        return self._replaced(self._read(PLAIN_TEXT, _id, faults))

    def texts(self) -> Sequence[str]:
        return self._replaced({cell: tidy(cell) for cell in self._other_than(PLAIN_TEXT)})

    def hashed(self) -> list[Iterable[str]]:
        """The pieces of each row's label and normal form."""
        others = self._other_than(normal_pattern(self._conventions))
        before = label(self.name)
        if not others:
            return [repeat(before), self._cells]
        forms: dict[Cell, str] = {cell: before + cell for cell in self._texts}
        forms.update(zip(others, map(self._labelled, others), strict=True))
        return [map(forms.__getitem__, self._cells)]

    def _other_than(self, plain: str) -> list[Cell]:
        """The distinct cells that do not match. One search of them all is far quicker than many."""
        joined = "\n".join(self._texts)
        if joined.count("\n") == len(self._texts) - 1:
            others = re.findall(f"\n(?!(?:{plain})\n)([^\n]*+)(?=\n)", f"\n{joined}\n")
        else:
            others = list(filterfalse(re.compile(plain).fullmatch, self._texts))
        return [*others, *self._numbers]

    def _read(self, plain: str, read: Callable[[Cell], Any], faults: Faults) -> dict[Cell, Any]:
        values, refused = {}, {}
        for cell in self._other_than(plain):
            try:
                values[cell] = read(cell)
            except ValueError as error:
                refused[cell] = str(error)
        if refused:
            for at, cell in enumerate(self._cells):
                if cell in refused:
                    faults.setdefault(at, (self.name, refused[cell]))
        return values

    def _replaced(self, replacements: dict[Cell, Any]) -> Sequence[Any]:
        cells = self._cells
        return list(map(replacements.get, cells, cells)) if replacements else cells


def _id(cell: Cell) -> str:
    if text := read_text(cell):
        return text
    raise ValueError("the id is blank.")
