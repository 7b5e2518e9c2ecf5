"""Give each column of a file its use, or say which is missing."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from bt_decision.cases.fields import Field, fold, near_miss
from bt_decision.cases.table import Table, quoted
from bt_decision.errors import CaseFileError


@dataclass(frozen=True)
class Layout:
    """The use of each column, by its position."""

    fields: dict[int, tuple[Field, ...]]
    id: int | None
    kept: dict[str, int]
    ignored: dict[int, str]
    absent: list[str]


NO_COLUMNS = Layout({}, None, {}, {}, [])


@dataclass(frozen=True)
class Wanted:
    """Every column that the caller has a use for."""

    model: Field
    id_field: str | None
    keep: Sequence[str]

    def score(self, names: Iterable[str]) -> int:
        """How many of these cells would be wanted as column names."""
        extra = {fold(name) for name in (self.id_field, *self.keep) if name}
        return sum(fold(name) in extra or bool(self.model.find(name)) for name in set(names))

    def match(self, table: Table) -> Layout:
        """Give each column its use, or say what is missing."""
        names = table.names
        fields = {at: path for at, name in enumerate(names) if (path := self.model.find(name))}
        supplied: dict[tuple[Field, ...], int] = {}
        for at, path in sorted(fields.items(), key=lambda item: len(item[1])):
            for length in range(1, len(path) + 1):
                if path[:length] in supplied:
                    raise _twice(names, supplied[path[:length]], at)
            supplied[path] = at

        def position(name: str, purpose: str) -> int:
            found = [at for at, other in enumerate(names) if fold(other) == fold(name)]
            if len(found) > 1:
                raise _twice(names, *found[:2])
            at = found[0] if found else supplied.get(self.model.find(name))
            if at is None:
                raise _missing([name], names, table, purpose)
            return at

        id_at = position(self.id_field, " to take ids from") if self.id_field else None
        kept = {name: position(name, "") for name in self.keep}
        used = {*fields, id_at, *kept.values()}
        ignored = {at: name for at, name in enumerate(names) if at not in used and name}
        unsupplied = list(_unsupplied(self.model, supplied))
        if required := [spellings[0] for field, spellings in unsupplied if field.required]:
            raise _missing(required, ignored.values(), table, "")
        for _, spellings in unsupplied:
            if slip := near_miss(spellings, ignored.values()):
                raise CaseFileError(
                    f'column {quoted(slip)} looks like the optional field "{spellings[0]}", which '
                    f'has no column. Rename it or, if it is something else, add an empty column "'
                    f'{spellings[0]}".'
                )
        if not fields and self.model.members:
            raise _missing([spellings[0] for _, spellings in unsupplied], (), table, "")
        return Layout(fields, id_at, kept, ignored, [spellings[0] for _, spellings in unsupplied])


def _unsupplied(
    model: Field, supplied: Collection[tuple[Field, ...]], parents: tuple[Field, ...] = ()
) -> Iterator[tuple[Field, list[str]]]:
    prefix = "".join(f"{parent.spellings[0]}." for parent in parents)
    for field in model.members:
        path = (*parents, field)
        if path in supplied:
            continue
        if any(other[: len(path)] == path for other in supplied):
            yield from _unsupplied(field, supplied, path)
        else:
            dotted = [f"{field.name}.{member.name}" for member in field.members]
            yield field, [prefix + spelling for spelling in field.spellings + dotted]


def _twice(names: Sequence[str], first: int, second: int) -> CaseFileError:
    return CaseFileError(
        f"columns {first + 1} ({quoted(names[first])}) and {second + 1} ({quoted(names[second])}) "
        "give the same field. Rename or remove one of them."
    )


def _missing(wanted: list[str], spare: Iterable[str], table: Table, purpose: str) -> CaseFileError:
    slips = [(near_miss([name], spare), name) for name in wanted]
    hints = "".join(f' Is {quoted(slip)} meant to be "{name}"?' for slip, name in slips if slip)
    found = ", ".join(map(quoted, table.names[:30])) + (", …" if len(table.names) > 30 else "")
    return CaseFileError(
        f"no column {', '.join(map(quoted, wanted))}{purpose}.{hints} The file has {found}."
        + (f" {table.advice}" if table.advice and not hints else "")
    )
