"""Refusing a file whose cases the store has under other ids, since they would be decided twice."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import methodcaller
from typing import Any

from bt_decision import Engine, Flow
from bt_decision.cases import Case, CaseFile
from bt_decision.cases.ids import DERIVED, PREFIX
from bt_decision.cases.notation import tidy
from bt_decision.cases.table import Cell
from bt_decision.engine.arguments import is_id
from bt_decision.engine.lookup import StartedInputs
from bt_decision.errors import Conflict, InvalidInput

_PAGE = 500
_WHY = ", so that nothing is decided twice. If they are new cases, give --as-new."
_Row = tuple[Case[Any], Sequence[Cell], int | None]


def refuse_repeats(engine: Engine, flow: Flow, cases: CaseFile[Any], id_column: str | None) -> None:
    if id_column:
        _refuse_shared_ids(cases, id_column)
    inputs = StartedInputs(engine, flow, cases.absent_fields)
    if not inputs:
        return
    # Where both sides have ids of their own, equal cases under different ids are different cases.
    is_rival = DERIVED.fullmatch if id_column else bool
    starts = inputs.starting(PREFIX if id_column else "")
    unclaimed = Counter[int | None](key for run_id, key in starts if is_rival(run_id))
    stored = unclaimed.total()
    # How often a new case equals a stored one by chance: as often as stored ones equal each other.
    chance = (sum(n for n in unclaimed.values() if n > 1) + 1) / (stored + 1)
    new, alike, by_column = 0, Counter[int | None](), defaultdict[str, set[str]](set)
    rows, example = cases.with_cells(), 0
    while page := list(islice(rows, _PAGE)):
        known = inputs.existing([case.id for case, _ in page if is_id(case.id)])
        keys = (inputs.key(c.input) for c, _ in page if c.id in known and is_rival(c.id))
        unclaimed.subtract(key for key in keys if key in unclaimed)
        fresh = [(c, cells, inputs.key(c.input)) for c, cells in page if c.id not in known]
        new += len(fresh)
        for case, _, key in fresh:
            if key in unclaimed:
                alike[key] += 1
                example = example or case.line
        for column, run_id in _earlier_ids(inputs, cases.columns, fresh):
            by_column[column].add(run_id)
    for column, run_ids in by_column.items():
        # One cell that happens to equal the id of a like case is chance.
        if len(run_ids) >= min(2, new):
            how = f"with --id {shlex.quote(column)}"
            raise Conflict(
                f'{cases.path} has cases that were started before {how}, such as "{min(run_ids)}". '
                f"Run it {how} again{_WHY}"
            )
    # Twins are more than chance if they are most of the new rows, most of the runs that have no row
    # in this file, or far more than expected.
    twins = (alike & unclaimed).total()
    if twins > min(new / 2, (+unclaimed).total() / 2, 3 * chance * new + 2):
        cause = "Run it without --id again"
        if not id_column:
            cause = (
                "Without --id, a row's id comes from all its cells, so it changes when a column "
                "such as a label is added, removed or edited. Run the file as it was"
            )
        raise Conflict(
            f"{cases.path}: {twins:,} of the {new:,} rows that would start, such as {cases.unit} "
            f"{example}, equal cases that were started under other ids, in all that the flow "
            f"reads. {cause}{_WHY}"
        )


def _refuse_shared_ids(cases: CaseFile[Any], column: str) -> None:
    """A few such rows are bad rows. Many mean that the column holds no ids."""
    rows = [row for row in next(cases.pages(), []) if isinstance(row, Case)]
    first = {row.id: row for row in reversed(rows)}
    stated = methodcaller("model_dump", exclude_unset=True, warnings=False)
    repeats = (row for row in rows if row is not first[row.id])
    clashes = [row for row in repeats if stated(row.input) != stated(first[row.id].input)]
    if len(clashes) > max(2, len(rows) / 5):
        row = clashes[0]
        raise InvalidInput(
            f'{cases.path}: "{column}" does not tell the cases apart. Of the first {len(rows):,}, '
            f"{len(clashes):,} have another's id, as {cases.unit} {row.line} has that of "
            f"{cases.unit} {first[row.id].line}. Give --id another column, or leave it out."
        )


def _earlier_ids(
    inputs: StartedInputs, columns: Sequence[str], rows: list[_Row]
) -> Iterator[tuple[str, str]]:
    """Each cell that is the id of a run with its row's case, after its column's name."""
    for column, cells in zip(columns, zip(*(row[1] for row in rows), strict=True), strict=False):
        if column and 2 * len(set(cells)) > len(cells):  # Ids seldom repeat.
            texts = list(map(tidy, cells))
            keys = inputs.of(list(filter(is_id, texts)))
            for text, (_, _, key) in zip(texts, rows, strict=True) if keys else ():
                if text in keys and keys[text] == key:
                    yield column, text
