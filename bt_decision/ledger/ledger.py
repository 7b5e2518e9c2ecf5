"""Streams the journal into DuckDB and answers queries."""

from collections.abc import Mapping, Sequence
from threading import Lock
from typing import Any

from bt_decision.core import events
from bt_decision.errors import QueryError
from bt_decision.flow import Flow
from bt_decision.journal import Journal
from bt_decision.ledger import source
from bt_decision.ledger.result import Result
from bt_decision.ledger.scripts import script

Params = Sequence[Any] | Mapping[str, Any] | None


class Ledger:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._lock = journal, Lock()
        self._db: Any = None
        self._position = 0
        self._versions: set[str] = set()

    def notify(self, steps: int) -> None:
        """This many steps have just been committed."""

    def close(self) -> None:
        """Catch up and stop."""

    def sync(self) -> None:
        import duckdb

        if self._db is None:
            self._db = duckdb.connect()
            self._db.execute("SET TimeZone = 'UTC';" + script("tables") + script("views"))
            self._db.executemany(
                "INSERT INTO stored.event_types VALUES (?, ?)", events.TYPES.items()
            )
        db, end = self._db, source.last_position(self._journal)
        for version, name in self._journal.versions():
            if version not in self._versions:
                self._versions.add(version)
                db.execute("INSERT INTO stored.flows VALUES (?, ?, NULL, NULL)", (version, name))
                for node in Flow.from_stored(self._journal.spec(version), []).program.nodes:
                    row = version, node.number, node.name, node.path
                    db.execute(
                        "INSERT INTO stored.nodes (version, number, node, path) VALUES (?, ?, ?, ?)",
                        row,
                    )
        while self._position < end:
            batch = source.read_batch(self._journal, self._position, end)
            first, rest = script("append").split(";", 1)
            db.execute(first, batch[1:])
            db.execute(rest)
            self._position = batch.last

    def sql(self, query: str, params: Params = None) -> Result:
        import duckdb

        with self._lock:
            self.sync()
            try:
                found = self._db.execute(query, params)
                columns = found.description
                return Result(
                    [c[0] for c in columns], [str(c[1]) for c in columns], found.fetchall()
                )
            except duckdb.Error as error:
                raise QueryError(str(error)) from None
