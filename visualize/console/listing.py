"""Long lists, a page at a time. A cursor names the last row shown, so deep pages cost no more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, Generic, TypeVar

from bt_decision.core.times import to_datetime, to_micros
from bt_decision.core.values import encode
from bt_decision.engine import Engine
from bt_decision.errors import InvalidInput, did_you_mean
from bt_decision.journal.index import NEVER
from bt_decision.journal.journal import START
from bt_decision.run import Run, Wait
from bt_decision.visualize.console.sight import Sight

T = TypeVar("T")
PAGE = 50
STATUSES = ("waiting", "completed", "error", "failed", "cancelled")


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    next: str | None


def waits(sight: Sight, after: str | None, limit: int = PAGE, **filters: Any) -> Page[Wait]:
    """`filters` are those of Engine.waits."""
    _check_choices(sight.engine, filters)
    last = None
    if after:
        due, opened, wait_id = _parts(after, 2)
        run_id, _, number = wait_id.rpartition(":")
        if not number.isdecimal() or len(number) > 18:
            raise _bad_cursor()
        last = Wait(wait_id, run_id, "", "", "", "", "", opened, due)
    found = sight.engine.waits(limit=limit + 1, after=last, **filters)
    items = [sight.wait(wait) for wait in found[:limit]]
    more = found[limit:] and _cursor(items[-1].id, items[-1].due, items[-1].opened_at)
    return Page(items, more or None)


def choices(engine: Engine) -> dict[str, Sequence[str]]:
    """What runs can be filtered by: a flow or an outcome of any version that is known."""
    catalog = engine._runner.catalog
    flows = [catalog.version(v) for v in {*catalog.given, *dict(engine._journal.versions())}]
    return {
        "status": STATUSES,
        "flow": sorted({flow.name for flow in flows}),
        "outcome": sorted({outcome for flow in flows for outcome in flow.outcomes}),
    }


def _check_choices(engine: Engine, chosen: Mapping[str, Any]) -> None:
    """A misspelt filter would otherwise look like an empty list."""
    if chosen.get("status") or chosen.get("flow") or chosen.get("outcome"):
        for name, known in choices(engine).items():
            if (value := chosen.get(name)) and value not in known:
                hint = did_you_mean(value, known) or f" There are: {', '.join(known) or 'none'}."
                raise InvalidInput(f'There is no {name} "{value:.200}".{hint}')


def runs(
    engine: Engine, search: str | None, after: str | None, limit: int = PAGE, **equal: str | None
) -> Page[dict[str, Any]]:
    """Newest first. `search` is part of an id or of a case; `equal` names columns of `runs`."""
    _check_choices(engine, equal)
    params: dict[str, Any] = {column: value for column, value in equal.items() if value}
    tests = [f"{column} = ${column}" for column in params]
    if search := (search or "").strip():
        params["search"], params["json"] = search, encode(search).decode()[1:-1]
        tests.append(
            "(contains(lower(run_id), lower($search)) OR contains(lower(input), lower($json)))"
        )
    if after:
        params["started"], params["id"] = _parts(after, 1)
        tests.append("started_at <= $started AND (started_at < $started OR run_id < $id)")
    rows = engine.sql(
        "SELECT run_id AS id, flow, version, status, outcome, started_at FROM runs "
        f"WHERE {' AND '.join(tests) or 'true'} "
        f"ORDER BY started_at DESC, run_id DESC LIMIT {limit + 1}",
        params,
    ).dicts()
    items = rows[:limit]
    return Page(items, _cursor(items[-1]["id"], items[-1]["started_at"]) if rows[limit:] else None)


def errors(sight: Sight, after: str | None) -> Page[Run]:
    """Oldest first."""
    start = START
    if after:
        started, run_id = _parts(after, 1)
        start = NEVER, to_micros(started), run_id, 0
    rows = list(islice(sight.engine._journal.waits("kind:error", start, PAGE + 1), PAGE + 1))
    items = [sight.run(row.run_id) for row in rows[:PAGE]]
    return Page(items, _cursor(items[-1].id, items[-1].started_at) if rows[PAGE:] else None)


def _cursor(name: str, *instants: datetime | None) -> str:
    return "_".join([*("" if at is None else str(to_micros(at)) for at in instants), name])


def _parts(cursor: str, instants: int) -> list[Any]:
    *times, name = cursor.split("_", instants)
    try:
        if len(times) != instants or not times[-1]:
            raise ValueError
        return [*(to_datetime(int(at)) if at else None for at in times), name]
    except (ValueError, OverflowError):
        raise _bad_cursor() from None


def _bad_cursor() -> InvalidInput:
    return InvalidInput('"after" must be the cursor that the page before gave.')
