"""The journal in PostgreSQL, which processes on any number of machines can share."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.resources import files
from itertools import islice
from pathlib import Path
from threading import Event, Thread
from typing import Any

import psycopg
from psycopg import errors, sql

from bt_decision.core.record import FORMAT
from bt_decision.errors import NoStore, StoreBusy, StoreError
from bt_decision.journal.commit import Commit, WaitKey
from bt_decision.journal.connections import RECONNECT_SECONDS, Connection, Connections
from bt_decision.journal.journal import Journal, Moved, Row, Statement, joinable, newer_format

_SEAL_STEPS = 20_000
_RESERVED_AT_ONCE = 16
_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))"
_SEAL = f"""
UPDATE steps SET position = numbered.position
FROM (
    SELECT run_id, seq, row_number() OVER (ORDER BY arrival)
           + (SELECT coalesce(max(position), 0) FROM steps) AS position
    FROM (SELECT run_id, seq, arrival FROM steps WHERE position IS NULL
          ORDER BY arrival LIMIT {_SEAL_STEPS}) AS unsealed
) AS numbered
WHERE steps.run_id = numbered.run_id AND steps.seq = numbered.seq
"""
# A reservation ends with its worker's session or, if that worker hangs, after ten seconds.
_RESERVE = """
UPDATE waits
SET reserved_by = ?, reserved_pid = pg_backend_pid(), reserved_until = now() + interval '10 seconds'
WHERE ctid = ANY (ARRAY(
    SELECT waits.ctid FROM waits JOIN unnest(?::text[], ?::integer[]) AS wanted (run_id, number)
    USING (run_id, number)
    WHERE lead = 1 AND (reserved_by IS NULL OR reserved_by = ? OR reserved_until < now()
                        OR reserved_pid NOT IN (SELECT pid FROM pg_stat_get_activity(NULL)))
    FOR UPDATE OF waits SKIP LOCKED
))
RETURNING run_id, number, set_config('synchronous_commit', 'off', true)
"""
_RELEASE = """
UPDATE waits SET reserved_by = NULL WHERE run_id = ANY (?::text[]) AND reserved_by = ?
RETURNING set_config('synchronous_commit', 'off', true)
"""
_RACES = (errors.UniqueViolation, errors.ForeignKeyViolation, errors.DeadlockDetected)


class _Lost(Exception):
    """The connection broke while a transaction may or may not have committed."""

    def __init__(self, backend: Row) -> None:
        self.backend = backend


@lru_cache(maxsize=512)
def _query(portable: str) -> bytes:
    return portable.replace("%", "%%").replace("?", "%s").encode()


class PostgresJournal(Journal):
    is_local = False

    def __init__(self, url: str, *, create: bool = True) -> None:
        self.connections = Connections(url)
        self._me = os.urandom(8).hex()
        try:
            version, identity = self._identify(create)
            if version > FORMAT:
                raise newer_format(repr(self.connections), version)
        except BaseException:
            self.close()
            raise
        self._channel = f"bt_decision_{identity.hex}"
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self.folder = Path(
            os.environ.get("BTD_LEDGERS") or Path(cache, "bt_decision"), identity.hex
        )

    def _identify(self, create: bool) -> Row:
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = %s"
        where, schema = self.connections, self.connections.schema
        with self.transaction() as connection:
            found = {name for (name,) in connection.execute(tables, (schema,))}
            if not found and create:
                connection.execute(_LOCK, (f"bt_decision create {schema}",))
                found = {name for (name,) in connection.execute(tables, (schema,))}
                if not found:
                    self._create(connection)
            elif not found:
                raise NoStore(f"There is no store in {where!r}.")
            if found and not {"store", "steps"} <= found:
                raise StoreError(f"{where!r} holds other tables. Name another with ?schema=.")
            return connection.execute("SELECT format, id FROM store").fetchall()[0]  # type: ignore[no-any-return]

    def _create(self, connection: Connection) -> None:
        exists = "SELECT 1 FROM pg_namespace WHERE nspname = %s"
        if not connection.execute(exists, (self.connections.schema,)).fetchall():
            connection.execute(sql.SQL("CREATE SCHEMA {}").format(self.connections.identifier))
        connection.execute(files(__package__).joinpath("postgres.sql").read_bytes(), prepare=False)
        connection.execute("INSERT INTO store (format) VALUES (%s)", (FORMAT,))

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        self.read("SELECT 1")  # Finds a connection that is still alive.
        try:
            with self.connections.borrow() as connection, connection.transaction():
                yield connection
        except psycopg.Error as error:
            raise self._explained(error) from None

    def read(self, query: str, params: Row = ()) -> list[Row]:
        deadline = time.monotonic() + RECONNECT_SECONDS
        while True:
            with self.connections.borrow() as connection:
                try:
                    return connection.execute(_query(query), params, binary=True).fetchall()
                except psycopg.Error as error:
                    if not connection.closed or time.monotonic() > deadline:
                        raise self._explained(error) from None

    def write(self, statements: Sequence[Statement]) -> None:
        self.read("SELECT 1")  # Finds a connection that is still alive.
        try:
            self._write(statements)
        except _Lost:
            raise StoreError(
                f"The connection to {self.connections!r} broke during a write, which may or may "
                "not have happened. Repeat the call."
            ) from None

    def _write(self, statements: Sequence[Statement]) -> None:
        """One message holds them all, which makes them one transaction and one round trip."""
        with self.connections.borrow() as connection:
            try:
                connection.execute(_script(connection, statements), prepare=False)
            except _RACES:
                raise Moved from None
            except psycopg.Error as error:
                if connection.closed:
                    raise _Lost(connection.backend) from None
                raise self._explained(error) from None

    def commit(self, commit: Commit) -> None:
        statements = self.statements(commit)
        if any(rows[0].kind in ("task", "code") or rows[0].wake for rows in commit.opened.values()):
            statements.append(("SELECT pg_notify(?, '')", [(self._channel,)]))
        deadline = time.monotonic() + RECONNECT_SECONDS
        while True:
            try:
                return self._write(statements)
            except _Lost as lost:
                # Its salt is random, so no other commit can have made a step with this hash.
                self._outlive(lost.backend)
                step = commit.steps[0]
                query = "SELECT 1 FROM steps WHERE run_id = ? AND seq = ? AND hash = ?"
                if self.read(query, (step.run_id, step.seq, step.hash)):
                    return None
                if time.monotonic() > deadline:
                    raise StoreError(
                        f"{self.connections!r} keeps dropping the connection."
                    ) from None

    def _outlive(self, backend: Row) -> None:
        """End our own lost session, so that its transaction cannot commit after we have looked."""
        query = (
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE pid = ? AND backend_start = ?"
        )
        deadline = time.monotonic() + RECONNECT_SECONDS
        while self.read(query, backend):
            if time.monotonic() > deadline:
                raise StoreError(f"A commit to {self.connections!r} is in doubt. Repeat the call.")
            time.sleep(0.01)

    def seal(self) -> None:
        sealed = _SEAL_STEPS
        unsealed = "SELECT 1 FROM steps WHERE position IS NULL ORDER BY arrival LIMIT 1"
        while sealed == _SEAL_STEPS and self.read(unsealed):
            with self.transaction() as connection:
                connection.execute(_LOCK, (self._channel,))
                sealed = connection.execute(_SEAL, prepare=False).rowcount

    def joined(self, expression: str, *, is_text: bool = False) -> str:
        value = f"convert_to({expression}, 'UTF8')" if is_text else expression
        return f"string_agg({value}, '\\x0a'::bytea ORDER BY position)"

    def contains(self, column: str) -> str:
        return f"position(? IN {column}) > 0"

    def reserving(self, keys: Iterable[WaitKey]) -> Iterator[WaitKey]:
        remaining, size = iter(keys), 1
        while some := list(islice(remaining, size)):
            run_ids, numbers = map(list, zip(*some, strict=True))
            mine = {row[:2] for row in self.read(_RESERVE, (self._me, run_ids, numbers, self._me))}
            try:
                yield from (key for key in some if key in mine)
            finally:
                if mine:
                    with suppress(StoreError):
                        self.read(_RELEASE, (run_ids, self._me))
            size = min(size * 2, _RESERVED_AT_ONCE)

    @contextmanager
    def listening(self, wake: Callable[[], None]) -> Iterator[None]:
        done = Event()

        def listen() -> None:
            while not done.is_set():
                # A lost wake-up costs only time: the worker looks for work at intervals anyway.
                with suppress(psycopg.Error, StoreError), self.connections.open() as connection:
                    connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(self._channel)))
                    wake()
                    while not done.is_set():
                        for _ in connection.notifies(timeout=0.2):
                            wake()
                done.wait(0.2)

        Thread(target=listen, name="bt_decision-listen", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def close(self) -> None:
        self.connections.close()

    def _explained(self, error: psycopg.Error) -> StoreError:
        kind = StoreBusy if isinstance(error, errors.LockNotAvailable) else StoreError
        return kind(self.connections.explained(error))


def _script(connection: Connection, statements: Sequence[Statement]) -> bytes:
    """The statements with their values written in. The rows of an INSERT share one statement."""
    escape = psycopg.pq.Escaping(connection.pgconn).escape_literal

    def literal(value: Any) -> bytes:
        if type(value) is bytes:
            return b"E'\\\\x%b'" % value.hex().encode()
        if type(value) is str:
            if "\0" in value:
                raise StoreError("PostgreSQL cannot store the character NUL in text.")
            return escape(value.encode())
        return b"NULL" if value is None else b"%d" % value

    parts = []
    for statement, rows in statements:
        before, each, after = map(_query, joinable(statement) or ("", statement, ""))
        if rows:
            filled = (b"," if before else b";").join(
                each % tuple(map(literal, row)) for row in rows
            )
            parts.append(before + filled + after)
    return b";".join(parts)
