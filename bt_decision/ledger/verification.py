"""Checking a ledger's file: build another from the journal, and compare all that the two hold."""

from collections.abc import Iterator
from contextlib import suppress

import duckdb
from duckdb import DuckDBPyConnection as Database

from bt_decision.ledger import source, streaming
from bt_decision.ledger.scripts import literal, script
from bt_decision.ledger.storage import LedgerFile, Unusable, building

# Their rows are in the journal's order, however it was cut into batches. Other tables are sorted.
_IN_ORDER = ("steps", "runs")
_NAMED_BY = ("run_id", "step", "version", "number", "reference", "code")


def differences(file: LedgerFile, seconds: float) -> list[str]:
    """How the file differs from the journal, as far as the file has got."""
    while file.path.exists():
        with suppress(streaming.Erased):
            try:
                with file.as_it_is(seconds) as db:
                    return list(_compare(file, db))
            except Unusable as error:
                return [str(error)]
            except duckdb.Error as error:
                return [f"The ledger is damaged: {error}"]
        file.sync(seconds)
    return []


def _compare(file: LedgerFile, db: Database) -> Iterator[str]:
    reached = streaming.progress(db)
    if reached is None or streaming.mismatch(reached, file.journal):
        yield f"The ledger {streaming.mismatch(reached, file.journal)}."
        return
    db.execute("USE memory")  # From here on, no macro in the file can stand in for a function.
    with file.scratch() as folder:
        with building(db, folder) as built:
            streaming.advance(db, file.journal, 0, reached.position)
        # Read back from its file, so that both have their definitions spelt the same way.
        db.execute(f"ATTACH {literal(built)} AS built (READ_ONLY)")
        if source.has_erasure_after(file.journal, reached.position):
            raise streaming.Erased
        definitions = list(_definitions(db))
        yield from definitions
        if not definitions:
            query = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'built'"
            for (table,) in sorted(db.execute(query).fetchall(), key=lambda t: t != ("steps",)):
                yield from _first_row(db, table)
        db.execute("DETACH built")


def _definitions(db: Database) -> Iterator[str]:
    actual, expected = (
        {(kind, name): text for kind, name, text in db.execute(script("catalog"), [of]).fetchall()}
        for of in ("ledger", "built")
    )
    for key in sorted(actual.keys() | expected.keys()):
        kind, name = key
        if key not in actual:
            yield f'The ledger has lost its {kind} "{name}".'
        elif key not in expected:
            yield f'The ledger has a {kind} "{name}" that bt_decision did not make.'
        elif actual[key] != expected[key]:
            yield f'The definition of the ledger\'s {kind} "{name}" has been changed.'


def _first_row(db: Database, table: str) -> Iterator[str]:
    columns = [row[0] for row in db.execute(f"DESCRIBE built.stored.{table}").fetchall()]
    actual, expected = (
        f"{of}.stored.{table}" if table in _IN_ORDER else f"(FROM {of}.stored.{table} ORDER BY ALL)"
        for of in ("ledger", "built")
    )
    tests = [f'a."{column}" IS DISTINCT FROM e."{column}"' for column in columns]
    names = [column for column in _NAMED_BY if column in columns]
    shown = "".join(f', coalesce(e."{name}", a."{name}")' for name in names)
    rows = db.execute(
        f"SELECT [{', '.join(tests)}]{shown} FROM {actual} a POSITIONAL JOIN {expected} e "
        f"WHERE {' OR '.join(tests)} LIMIT 1"
    ).fetchall()
    counts = (
        f"SELECT (SELECT count(*) FROM ledger.stored.{table}), count(*) FROM built.stored.{table}"
    )
    ((held, due),) = db.execute(counts).fetchall()
    count = "" if held == due else f" It has {held:,} rows, and should have {due:,}."
    for differing, *key in rows:
        row = ", ".join(f'{name} "{value}"' for name, value in zip(names, key, strict=True))
        wrong = ", ".join(c for c, differs in zip(columns, differing, strict=True) if differs)
        yield (
            f"The ledger's table stored.{table} differs from the journal in {wrong}, "
            f"first at {row or 'its only row'}.{count}"
        )
    if count and not rows:
        yield f"The ledger's table stored.{table} differs from the journal.{count}"
