"""`read_cases`: from a file in any format to validated cases and bad rows."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import repeat
from operator import attrgetter
from pathlib import Path
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from bt_decision.cases.column import Column, Faults
from bt_decision.cases.delimited import open_delimited
from bt_decision.cases.fields import NO_COLUMNS, Field, Wanted, near_miss
from bt_decision.cases.ids import RowIds, name_order
from bt_decision.cases.notation import number_readings, tidy
from bt_decision.cases.parquet import open_parquet
from bt_decision.cases.records import open_json, open_json_lines
from bt_decision.cases.survey import Survey
from bt_decision.cases.table import MAX_COLUMNS, BadRow, Cell, Chunk, ReadOptions, Table, quoted
from bt_decision.cases.values import complete
from bt_decision.cases.workbook import open_workbook
from bt_decision.errors import CaseFileError

Model = TypeVar("Model", bound=BaseModel)

_Opener = Callable[[Path, Wanted, ReadOptions], Table]
_BY_SIGNATURE: dict[bytes, _Opener] = {
    b"PAR1\x15": open_parquet,
    b"PK\x03\x04\x14": open_workbook,
}
_BY_SUFFIX: dict[str, _Opener] = {
    ".json": open_json,
    ".jsonl": open_json_lines,
    ".ndjson": open_json_lines,
    ".parquet": open_parquet,
    ".xlsx": open_workbook,
    ".xlsm": open_workbook,
    ".xls": open_workbook,
    ".ods": open_workbook,
}
_TOTAL = re.compile(r"(?i)(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|合計|総計|小計|計) ?:?")
_NOTHING_KEPT: Mapping[str, str] = MappingProxyType({})


class Case(NamedTuple, Generic[Model]):
    """A valid row. `kept` has the text of the columns named in `keep`."""

    line: int
    id: str
    input: Model
    kept: Mapping[str, str]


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
        self._model, self._root = model, wanted.model
        with self._naming_the_file():
            self._stamp = self._current_stamp()
            self._table = table = _open(path, wanted, options)
            if not table.keyed:
                wanted.match(table.names)  # fail before a large file is read
            self._survey = survey = Survey(table, options)
            if not table.names and survey.first_bad:
                raise CaseFileError(str(survey.first_bad))
            self._layout = layout = wanted.match(table.names) if table.names else NO_COLUMNS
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
        # Where each row names its own cells, a key can be misspelt in one row alone.
        self._slips = [
            (table.names.index(slip), at)
            for at, fields in layout.fields.items()
            if table.keyed
            and not fields[-1].required
            and (slip := near_miss([table.names[at]], self.ignored_columns))
        ]

    @property
    def fraction(self) -> float:
        """How much of the file has been read, from 0 to 1."""
        return self._done / self.rows if self.rows else 1.0

    def __iter__(self) -> Iterator[Case[Model] | BadRow]:
        for rows, _, bad in self._chunks():
            yield from sorted([*rows, *bad], key=attrgetter("line")) if bad else rows

    def with_cells(self) -> Iterator[tuple[Case[Model], Sequence[Cell]]]:
        """Each valid row, with its cells in the order of `columns`."""
        for rows, chunk, _ in self._chunks():
            for row, cells in zip(rows, zip(*chunk.columns, strict=True), strict=False):
                if not isinstance(row, BadRow):
                    yield row, cells

    def _chunks(self) -> Iterator[tuple[list[Case[Model] | BadRow], Chunk, Sequence[BadRow]]]:
        """Each chunk's rows, their cells, and the lines that could not be split into cells."""
        names, fields = self._table.names, self._layout.fields
        columns = {
            at: Column(names[at], fields[at][-1] if at in fields else None, found)
            for at, found in self._conventions.items()
        }
        row_ids = RowIds(self.rows if self._layout.id is None else 0)
        self._done = 0
        with self._naming_the_file():
            for chunk in self._table.chunks():
                if self._current_stamp() not in (self._stamp, None):
                    raise CaseFileError("the file changed while it was being read. Run it again.")
                self._done += len(chunk.lines) + len(chunk.bad)
                filled = self._without_filler(chunk)
                yield self._convert(filled, columns, row_ids), filled, chunk.bad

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

    def _without_filler(self, chunk: Chunk) -> Chunk:
        """Drop blank rows, and the header where files were joined end to end."""
        if not chunk.lines or self._table.by_machine:
            return chunk
        names, first = self._table.names, chunk.columns[0]
        if self._table.delimiter:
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

    def _convert(
        self, chunk: Chunk, columns: dict[int, Column], row_ids: RowIds
    ) -> list[Case[Model] | BadRow]:
        if not chunk.lines:
            return []
        layout, unit = self._layout, self._table.unit
        for at, column in columns.items():
            column.load(chunk.columns[at], all_text=self._table.delimiter is not None)
        faults = self._suspect_rows(chunk)
        if layout.id is None:
            ids: Sequence[str] = _derived_ids(columns.values(), row_ids)
        else:
            ids = columns[layout.id].ids(faults)
        kept: Iterable[Mapping[str, str]] = repeat(_NOTHING_KEPT)
        if layout.kept:
            texts = zip(*(columns[at].texts() for at in layout.kept.values()), strict=True)
            kept = [dict(zip(layout.kept, row, strict=True)) for row in texts]
        inputs = self._inputs(columns, len(chunk.lines), faults)

        validate = self._model.__pydantic_validator__.validate_python
        models: list[Any] = []
        for at, values in enumerate(inputs):
            try:
                models.append(
                    None
                    if at in faults
                    else validate(values, strict=False, by_alias=False, by_name=True)
                )
            except ValidationError as error:
                models.append(None)
                faults[at] = self._describe(error)
            except Exception as error:
                models.append(None)
                faults[at] = None, f"a validator of the input model raised {error!r}."
        cases = zip(chunk.lines, ids, models, kept, strict=False)
        rows: list[Any] = list(map(tuple.__new__, repeat(Case), cases))
        for at, (name, message) in faults.items():
            rows[at] = BadRow(chunk.lines[at], name, message, unit)
        return rows

    def _inputs(self, columns: dict[int, Column], count: int, faults: Faults) -> list[Any]:
        inputs: list[dict[str, Any]] = [{} for _ in range(count)]
        incomplete: set[int] = set()
        for at, (*parents, field) in self._layout.fields.items():
            values, blanks = columns[at].values(faults)
            name = field.name
            incomplete.update(blanks if field.required or parents else ())
            if parents or blanks:
                for target, value in zip(inputs, values, strict=True):
                    if value is not None:
                        for parent in parents:
                            target = target.setdefault(parent.name, {})
                        target[name] = value
            else:
                for target, value in zip(inputs, values, strict=True):
                    target[name] = value
        for at in incomplete:
            complete(inputs[at], self._root)
        return inputs

    def _suspect_rows(self, chunk: Chunk) -> Faults:
        """Rows that might well validate, and would then be decided wrongly."""
        faults: Faults = {}
        names = self._table.names
        for slip, meant in self._slips:
            for at, cell in enumerate(chunk.columns[slip]):
                if cell != "" and chunk.columns[meant][at] == "":
                    faults[at] = names[slip], f"is this a misspelling of {quoted(names[meant])}?"
        if not self._table.by_machine:
            for at in range(len(chunk.lines))[-len(self._survey.last_lines) :]:
                cells = [text for column in chunk.columns if (text := tidy(column[at]))]
                title, *rest = cells or [""]
                near_the_end = chunk.lines[at] >= self._survey.last_lines[0]
                if near_the_end and _TOTAL.fullmatch(title) and all(map(number_readings, rest)):
                    faults[at] = None, f"{quoted(title)} looks like a row of totals. Remove it."
        return faults

    def _describe(self, error: ValidationError) -> tuple[str | None, str]:
        """The first column at fault, and a message that covers the others too."""
        problems: dict[str | None, str] = {}
        for detail in error.errors(include_url=False):
            column, inside = None, detail["loc"]
            for at, fields in self._layout.fields.items():
                if detail["loc"][: len(fields)] == tuple(field.name for field in fields):
                    column, inside = self._table.names[at], detail["loc"][len(fields) :]
                    inside = inside if fields[-1].kind == "json" else ()
            message = detail["msg"].removeprefix("Value error, ").rstrip(".")
            if detail["type"] == "missing":
                message = "a value is required, but it is blank"
            elif not isinstance(detail["input"], dict):
                message = re.sub(r"^Input |, unable to parse.*", "", message)
                joint = " " if message.startswith("should") else ": "
                message = f"{quoted(detail['input'])}{joint}{message}"
            where = f"at {quoted('.'.join(map(str, inside)))}, " if inside else ""
            problems.setdefault(column, f"{where}{message}.")
        (first, message), *others = problems.items()
        return first, message + "".join(f" Also {quoted(name)}: {text}" for name, text in others)


def _derived_ids(columns: Iterable[Column], row_ids: RowIds) -> list[str]:
    ordered = sorted(columns, key=lambda column: name_order(column.name))
    parts = [part for column in ordered for part in column.hashed()]
    return row_ids.assign(map("".join, zip(*parts, strict=False)))


def _open(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    if path.exists() and not path.is_file():
        raise CaseFileError("not a regular file. Cases are read twice, so save them to one first.")
    with path.open("rb") as file:
        signature = file.read(5)
    if not signature:
        raise CaseFileError("the file is empty.")
    opener = _BY_SIGNATURE.get(signature) or _BY_SUFFIX.get(path.suffix.lower(), open_delimited)
    table = opener(path, wanted, options)
    if len(table.names) > MAX_COLUMNS:
        raise CaseFileError(f"the header has more than the limit of {MAX_COLUMNS:,} columns.")
    return table
