"""Cases of any number and from any source, a batch at a time, with their ids and labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from typing import Any, NamedTuple

from pydantic import BaseModel

from bt_decision.errors import InvalidInput
from bt_decision.flow.validation import case_list

Labels = str | Iterable[Any] | None
LARGEST = 4096
_ABSENT = object()


@dataclass
class Window:
    """A stretch of a list. A forked process has the list already, and needs only the span."""

    source: Sequence[Any]
    span: slice

    def __iter__(self) -> Iterator[Any]:
        return iter(self.source[self.span])


class Batch(NamedTuple):
    """A case without an id has its position, from 0."""

    cases: Iterable[Any]
    ids: Sequence[object]
    labels: Sequence[str | None] | None


def batches(cases: Any, id_field: str | None, labels: Labels) -> Iterator[Batch]:
    """They begin small, so that slow signals show progress and quick ones are soon compiled."""
    cases = case_list(cases)
    if isinstance(labels, Mapping) or not isinstance(labels, Iterable | None):
        raise InvalidInput("labels must be the name of a field, or a list in the cases' order.")
    first = 0
    listed = None if labels is None or isinstance(labels, str) else iter(labels)
    for chunk, size, has_rows in _chunks(cases):
        ids: Sequence[object] = range(first, first + size)
        truths = None if listed is None else list(islice(listed, len(ids)))
        if truths is not None and len(truths) < len(ids):
            raise InvalidInput(f"There are more cases than the {first + len(truths):,} labels.")
        if isinstance(labels, str):
            truths = _column(chunk, labels, first)
        if id_field is not None:
            ids = _column(chunk, id_field, first)
        if has_rows:
            rows = [_row(row) for row in chunk]
            ids, chunk = ids if id_field else [row.id for row in rows], [row.input for row in rows]
        yield Batch(chunk, ids, truths and list(map(label_text, truths)))
        first += len(ids)
    if listed is not None and next(listed, _ABSENT) is not _ABSENT:
        raise InvalidInput(f"There are more labels than the {first:,} cases.")


class _Chunk(NamedTuple):
    cases: Iterable[Any]
    size: int
    # Whether they came from `read_cases` or `Engine.cases`, and carry their own ids.
    has_rows: bool


def _chunks(cases: Any) -> Iterator[_Chunk]:
    first, size, remaining = 0, 16, iter(cases)
    while True:
        if isinstance(cases, list | tuple):
            count, head = min(size, len(cases) - first), cases[first : first + 1]
            chunk: Iterable[Any] = Window(cases, slice(first, first + count))
        else:
            chunk = head = list(islice(remaining, size))
            count = len(head)
        if not count:
            return
        yield _Chunk(chunk, count, not isinstance(head[0], Mapping | BaseModel))
        first, size = first + count, min(size + size // 2, LARGEST)


def _row(row: Any) -> Any:
    if not hasattr(row, "kept"):
        raise InvalidInput(f"A case is a mapping or a model, and this is neither: {row!s:.300}")
    return row


def _column(chunk: Iterable[Any], name: str, first: int) -> list[Any]:
    values = [c.get(name, _ABSENT) if type(c) is dict else _cell(c, name) for c in chunk]
    for position, value in enumerate(values, first):
        if value is _ABSENT:
            raise InvalidInput(f'Case {position} has no "{name}".')
    return values


def _cell(case: Any, name: str) -> Any:
    if isinstance(case, Mapping):
        return case.get(name, _ABSENT)
    if isinstance(case, BaseModel):
        return getattr(case, name, _ABSENT)
    return case.kept[name] if name in _row(case).kept else _cell(case.input, name)


def label_text(label: object) -> str | None:
    """None, NaN and a blank cell all mean that the true outcome is unknown."""
    if label is None or label != label:
        return None
    return str(label.value if isinstance(label, Enum) else label).strip() or None
