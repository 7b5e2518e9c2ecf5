"""`read_cases`: from a file in any format to validated cases and bad rows."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Generic

from bt_decision.cases.fields import Field
from bt_decision.cases.formats import open_table
from bt_decision.cases.layout import NO_COLUMNS, Wanted
from bt_decision.cases.notation import tidy
from bt_decision.cases.rows import Case, Converter, Model
from bt_decision.cases.survey import Survey
from bt_decision.cases.table import BadRow, Cell, Chunk, ReadOptions, Table
from bt_decision.errors import CaseFileError


def read_cases(
    path: str | os.PathLike[str],
    model: type[Model],
    *,
    id_field: str | None = None,
    keep: Iterable[str] = (),
    options: ReadOptions = ReadOptions(),  # noqa: B008 (frozen)
) -> "CaseFile[Model]":
    """Check a whole file of cases, raising CaseFileError, and return it ready to iterate."""
    return CaseFile(Path(path), model, Wanted(Field("", model), id_field, tuple(keep)), options)


class CaseFile(Generic[Model]):
    """Yields a Case or a BadRow for each row, in file order."""

    def __init__(
        self, path: Path, model: type[Model], wanted: Wanted, options: ReadOptions
    ) -> None:
        self.path = path
        self._model = model
        with self._naming_the_file():
            self._stamp = self._current_stamp()
            self._table = table = open_table(path, wanted, options)
            if not table.keyed:
                wanted.match(table)  # fail before a large file is read
            self._survey = survey = Survey(table, options)
            if survey.rows and not any(table.names):
                raise CaseFileError(str(survey.first_bad or "no record has a named value."))
            self._layout = layout = wanted.match(table) if table.names else NO_COLUMNS
            used = {*layout.fields, layout.id, *layout.kept.values()}
            self._conventions = {
                at: survey.conventions(at, layout)
                for at, name in enumerate(table.names)
                if at in used or (name and layout.id is None)
            }
        self.columns = tuple(table.names)
        self.ignored_columns = tuple(layout.ignored.values())
        self.absent_fields = tuple(layout.absent)
        self.kept_columns = tuple(layout.kept)
        self.rows = survey.rows
        self.unit = table.unit
        self._done = 0

    @property
    def fraction(self) -> float:
        """How much of the file has been read, from 0 to 1."""
        return self._done / self.rows if self.rows else 1.0

    def __iter__(self) -> Iterator[Case[Model] | BadRow]:
        return chain.from_iterable(self.pages())

    def pages(self) -> Iterator[list[Case[Model] | BadRow]]:
        """The rows, about a thousand at a time."""
        for rows, _, bad in self._chunks():
            yield sorted([*rows, *bad], key=attrgetter("line")) if bad else rows

    def with_cells(self) -> Iterator[tuple[Case[Model], Sequence[Cell]]]:
        """Each valid row, with its cells in the order of `columns`."""
        for rows, chunk, _ in self._chunks():
            for row, cells in zip(rows, zip(*chunk.columns, strict=True), strict=False):
                if not isinstance(row, BadRow):
                    yield row, cells

    def _chunks(self) -> Iterator[tuple[list[Case[Model] | BadRow], Chunk, Sequence[BadRow]]]:
        """Each chunk's rows, their cells, and the lines that could not be split into cells."""
        converter = Converter(
            self._model, self._table, self._layout, self._survey, self._conventions
        )
        self._done = 0
        with self._naming_the_file():
            for chunk in self._table.chunks():
                if self._current_stamp() not in (self._stamp, None):
                    raise CaseFileError("the file changed while it was being read. Run it again.")
                self._done += len(chunk.lines) + len(chunk.bad)
                filled = _without_filler(chunk, self._table)
                yield converter.rows(filled), filled, chunk.bad

    def _current_stamp(self) -> tuple[int, int] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except CaseFileError as error:
            raise CaseFileError(f"{self.path}: {error}") from None
        except OSError as error:
            raise CaseFileError(f"{self.path}: {error.strerror or error}.") from None


def _without_filler(chunk: Chunk, table: Table) -> Chunk:
    """Drop blank rows, and the header where files were joined end to end."""
    if not chunk.lines or table.by_machine:
        return chunk
    names, first = table.names, chunk.columns[0]
    if table.delimiter:
        starts = set(map(str.strip, first))  # type: ignore[arg-type]
        if starts.isdisjoint(("", names[0], "\ufeff" + names[0])):
            return chunk
    rows = {
        line: row
        for line, row in zip(chunk.lines, zip(*chunk.columns, strict=True), strict=True)
        if tidy(row[0]) not in ("", names[0])
        or (any(map(tidy, row)) and list(map(tidy, row)) != names)
    }
    return Chunk(list(rows), list(zip(*rows.values(), strict=True)))
