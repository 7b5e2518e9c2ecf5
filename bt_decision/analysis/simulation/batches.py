"""Cases of any number and from any source, a batch at a time, with their ids and labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from itertools import islice
from os import PathLike
from typing import Any, NamedTuple

from pydantic import BaseModel

from bt_decision.errors import InvalidInput

Labels = str | Iterable[Any] | None
LARGEST = 4096
_ABSENT = object()


class Batch(NamedTuple):
    """A case without an id has its position, from 0."""

    cases: Sequence[Any]
    ids: Sequence[object]
    labels: Sequence[str | None] | None


def batches(cases: Iterable[Any], id_field: str | None, labels: Labels) -> Iterator[Batch]:
    """They begin small, so that slow signals show progress and quick ones are soon compiled."""
    if isinstance(cases, str | bytes | PathLike | Mapping | BaseModel) or not isinstance(
        cases, Iterable
    ):
        raise InvalidInput(
            f"cases must be a list or an iterator of cases, not {cases!r:.60}. "
            "bt_decision.cases.read_cases reads a file."
        )
    if isinstance(labels, Mapping):
        raise InvalidInput("labels must be the name of a field, or a list in the cases' order.")
    if hasattr(cases, "itertuples"):  # Iterating over a data frame gives its column names.
        cases = cases.astype(object).where(cases.notna(), None).to_dict("records")  # type: ignore[attr-defined]
    remaining, first, size = iter(cases), 0, 16
    listed = None if labels is None or isinstance(labels, str) else iter(labels)
    while chunk := list(islice(remaining, size)):
        ids: Sequence[object] = range(first, first + len(chunk))
        truths = None if listed is None else list(islice(listed, len(chunk)))
        if truths is not None and len(truths) < len(chunk):
            raise InvalidInput(
                f"There are more cases than labels, which number {first + len(truths)}."
            )
        if isinstance(labels, str):
            truths = _column(chunk, labels, first)
        if id_field is not None:
            ids = _column(chunk, id_field, first)
        if isinstance(chunk[0], tuple) or hasattr(chunk[0], "line"):
            rows = [_row(row) for row in chunk] if not isinstance(chunk[0], BaseModel) else None
            if rows:
                ids, chunk = ids if id_field else [r.id for r in rows], [r.input for r in rows]
        yield Batch(chunk, ids, truths and list(map(label_text, truths)))
        first, size = first + len(chunk), min(2 * size, LARGEST)
    if listed is not None and next(listed, _ABSENT) is not _ABSENT:
        raise InvalidInput(f"There are more labels than cases, which number {first}.")


def _row(row: Any) -> Any:
    """A row that `read_cases` gave."""
    if not hasattr(row, "input"):
        raise InvalidInput(f"This is not a case: {row!s:.300}")
    return row


def _column(chunk: list[Any], name: str, first: int) -> list[Any]:
    values = [
        case.get(name, _ABSENT) if type(case) is dict else _cell(case, name) for case in chunk
    ]
    for position, value in enumerate(values, first):
        if value is _ABSENT:
            raise InvalidInput(f'Case {position} has no "{name}".')
    return values


def _cell(case: Any, name: str) -> Any:
    if isinstance(case, tuple) and hasattr(case, "kept"):
        return case.kept[name] if name in case.kept else _cell(case.input, name)  # type: ignore[attr-defined]
    return case.get(name, _ABSENT) if isinstance(case, Mapping) else getattr(case, name, _ABSENT)


def label_text(label: object) -> str | None:
    """None, NaN and a blank cell all mean that the true outcome is unknown."""
    if label is None or label != label:
        return None
    return str(label.value if isinstance(label, Enum) else label).strip() or None
