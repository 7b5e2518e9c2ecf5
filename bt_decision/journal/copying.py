"""Copying a local store to PostgreSQL. Steps keep their bytes and positions, so anchors hold."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from os import PathLike

from bt_decision.errors import Conflict, InvalidInput, StoreError
from bt_decision.journal import is_url, open_journal
from bt_decision.journal.sqlite import SQLiteJournal

_REPORT_EVERY = 1000


def copy_store(
    source: str | PathLike[str], url: str, progress: Callable[[int], None] = lambda steps: None
) -> int:
    """Copy one instant of a store into an empty one, in one transaction. Returns its steps."""
    if is_url(source) or not is_url(url):
        raise InvalidInput("A store is copied from a folder to a postgresql:// URL.")
    with (
        closing(SQLiteJournal(source, create=False)) as local,
        closing(open_journal(url)) as target,
    ):
        from bt_decision.journal.postgres import PostgresJournal

        assert isinstance(target, PostgresJournal)
        if local.holds_simulation():
            raise InvalidInput("This store holds a simulation. Copied, its runs would become real.")
        try:
            with local.connections.apart() as db, target.transaction() as connection:
                connection.execute("LOCK TABLE steps")
                if connection.execute("SELECT 1 FROM steps LIMIT 1").fetchall():
                    raise Conflict(f"{target.connections!r} has runs already. Use an empty store.")
                db.execute("BEGIN")
                steps = 0
                for table in (
                    "flows",
                    "snapshots",
                    "citations",
                    "waits",
                    "leases",
                    "claims",
                    "steps",
                ):
                    rows = db.execute(f"SELECT * FROM {table}")
                    columns = ", ".join(column[0] for column in rows.description)
                    command = f"COPY {table} ({columns}) FROM STDIN".encode()
                    with connection.cursor().copy(command) as copy:
                        for row in rows:
                            copy.write_row(row)
                            steps += table == "steps"
                            if table == "steps" and not steps % _REPORT_EVERY:
                                progress(steps)
                connection.execute("ANALYZE steps, waits")
        except sqlite3.Error as error:
            raise StoreError(f"{local.path} cannot be read: {error}.") from None
    return steps
