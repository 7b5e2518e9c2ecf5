"""From chunks of cells to validated cases and bad rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from bt_decision.cases.column import Column, Faults
from bt_decision.cases.fields import Field, near_miss
from bt_decision.cases.ids import RowIds, name_order
from bt_decision.cases.layout import Layout
from bt_decision.cases.notation import Conventions, number_readings, tidy
from bt_decision.cases.survey import Survey
from bt_decision.cases.table import BadRow, Chunk, Table, quoted
from bt_decision.cases.values import complete

Model = TypeVar("Model", bound=BaseModel)

_TOTAL = re.compile(r"(?i)(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|合計|総計|小計|計) ?:?")
_NOTHING_KEPT: Mapping[str, str] = MappingProxyType({})


class Case(NamedTuple, Generic[Model]):
    """A valid row. `kept` has the text of the columns named in `keep`."""

    line: int
    id: str
    input: Model
    kept: Mapping[str, str]


class Converter(Generic[Model]):
    """Converts the chunks of one reading of a table, in order."""

    def __init__(
        self,
        model: type[Model],
        table: Table,
        layout: Layout,
        survey: Survey,
        conventions: Mapping[int, Conventions],
    ) -> None:
        self._model, self._root = model, Field("", model)
        self._table, self._layout, self._last_lines = table, layout, survey.last_lines
        self._columns = {
            at: Column(
                table.names[at], layout.fields[at][-1] if at in layout.fields else None, found
            )
            for at, found in conventions.items()
        }
        self._row_ids = RowIds(survey.rows if layout.id is None else 0)
        # Where each row names its own cells, a key can be misspelt in one row alone.
        self._slips = [
            (table.names.index(slip), at)
            for at, fields in layout.fields.items()
            if table.keyed
            and not fields[-1].required
            and (slip := near_miss([table.names[at]], layout.ignored.values()))
        ]

    def rows(self, chunk: Chunk) -> list[Case[Model] | BadRow]:
        if not chunk.lines:
            return []
        for at, column in self._columns.items():
            column.load(chunk.columns[at], all_text=self._table.delimiter is not None)
        faults = self._suspect_rows(chunk)
        ids = self._ids(faults)
        models = self._validated(self._inputs(len(chunk.lines), faults), faults)
        cases = zip(chunk.lines, ids, models, self._kept(), strict=False)
        rows: list[Any] = list(map(tuple.__new__, repeat(Case), cases))
        for at, (name, message) in faults.items():
            rows[at] = BadRow(chunk.lines[at], name, message, self._table.unit)
        return rows

    def _ids(self, faults: Faults) -> Sequence[str]:
        if self._layout.id is not None:
            return self._columns[self._layout.id].ids(faults)
        ordered = sorted(self._columns.values(), key=lambda column: name_order(column.name))
        parts = [part for column in ordered for part in column.hashed()]
        return self._row_ids.assign(map("".join, zip(*parts, strict=False)))

    def _kept(self) -> Iterable[Mapping[str, str]]:
        if not (kept := self._layout.kept):
            return repeat(_NOTHING_KEPT)
        texts = zip(*(self._columns[at].texts() for at in kept.values()), strict=True)
        return [dict(zip(kept, row, strict=True)) for row in texts]

    def _inputs(self, count: int, faults: Faults) -> list[dict[str, Any]]:
        inputs: list[dict[str, Any]] = [{} for _ in range(count)]
        incomplete: set[int] = set()
        for at, (*parents, field) in self._layout.fields.items():
            values, blanks = self._columns[at].values(faults)
            name = field.name
            incomplete.update(blanks if field.required or parents else ())
            for target, value in zip(inputs, values, strict=True):
                if value is not None:
                    if parents:  # Even an empty loop would double the cost.
                        for parent in parents:
                            target = target.setdefault(parent.name, {})
                    target[name] = value
        for at in incomplete:
            complete(inputs[at], self._root)
        return inputs

    def _validated(self, inputs: list[dict[str, Any]], faults: Faults) -> list[Model | None]:
        validate = self._model.__pydantic_validator__.validate_python
        models: list[Model | None] = [None] * len(inputs)
        for at, values in enumerate(inputs):
            try:
                if at not in faults:
                    models[at] = validate(values, strict=False, by_alias=False, by_name=True)
            except ValidationError as error:
                faults[at] = self._describe(error)
            except Exception as error:
                faults[at] = None, f"a validator of the input model raised {error!r}."
        return models

    def _suspect_rows(self, chunk: Chunk) -> Faults:
        """Rows that might well validate, and would then be decided wrongly."""
        faults: Faults = {}
        names = self._table.names
        for slip, meant in self._slips:
            for at, cell in enumerate(chunk.columns[slip]):
                if cell != "" and chunk.columns[meant][at] == "":
                    faults[at] = names[slip], f"is this a misspelling of {quoted(names[meant])}?"
        if not self._table.by_machine:
            for at in range(len(chunk.lines))[-len(self._last_lines) :]:
                cells = [text for column in chunk.columns if (text := tidy(column[at]))]
                title, *rest = cells or [""]
                near_the_end = chunk.lines[at] >= self._last_lines[0]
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
