"""Connections to one schema of a PostgreSQL server, opened again when they are lost."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import BoundedSemaphore
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from bt_decision.errors import StoreError
from bt_decision.journal.journal import closed_engine

DEFAULT_SCHEMA = "bt_decision"
MAX_CONNECTIONS = 8
RECONNECT_SECONDS = 60.0
_SCHEMA = re.compile(r"(?<=[?&])schema=([^&]*)&?")
_DEFAULTS = {
    "connect_timeout": "10",
    "application_name": "bt_decision",
    # So that a host that has vanished is noticed in half a minute, and not in two hours.
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_SESSION = """
SELECT set_config('search_path', quote_ident(%s), false),
       set_config('default_transaction_isolation', 'read committed', false),
       set_config('lock_timeout', '60s', false),
       CASE current_setting('synchronous_commit')
           WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END,
       pg_backend_pid(), (SELECT backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid())
"""


class Connection(psycopg.Connection[Any]):
    # The server process's id and start, which together never repeat.
    backend: tuple[Any, ...]


class Connections:
    def __init__(self, url: str) -> None:
        named = _SCHEMA.search(url)
        self.schema = unquote(named[1]) if named else DEFAULT_SCHEMA
        self.identifier = sql.Identifier(self.schema)
        try:
            settings = conninfo_to_dict(_SCHEMA.sub("", url).rstrip("?&"))
        except psycopg.Error:
            settings = None  # Raised outside this block: libpq's message quotes the URL.
        # With a raw / or @ in a password, libpq would take a part of it for the host or database.
        if settings is None or "@" in f"{settings.get('host')}{settings.get('dbname')}":
            raise StoreError(
                "The PostgreSQL URL cannot be read. Write postgresql://user:password@host/database"
                ", with any of @ : / ? # % in the password percent-encoded."
            )
        if not 0 < len(self.schema.encode()) < 64:
            raise StoreError("The schema in a PostgreSQL URL needs a name of 1 to 63 bytes.")
        self._settings: dict[str, Any] = _DEFAULTS | settings
        self._has_connected = self.closed = False
        self._pid: int | None = None
        self._leave_inherited()

    def _leave_inherited(self) -> None:
        """After a fork they are still the parent's, to use and to close."""
        if self._pid != os.getpid():
            self._idle: list[Connection] = []
            self._room, self._pid = BoundedSemaphore(MAX_CONNECTIONS), os.getpid()

    def __repr__(self) -> str:
        host, database = self._settings.get("host", ""), self._settings.get("dbname", "")
        return f'PostgreSQL at {host or "this machine"}/{database}, schema "{self.schema}"'

    def explained(self, error: Exception) -> str:
        """The server's first line, which never holds a row's values, and without the password."""
        text = str(error).strip().partition("\n")[0]
        password = self._settings.get("password")
        return f"{self!r}: {text.replace(password, '***') if password else text}"

    def open(self) -> Connection:
        """A new connection. A server that has answered before is given time to come back."""
        deadline = time.monotonic() + (RECONNECT_SECONDS if self._has_connected else 0)
        while not self.closed:
            try:
                connection = Connection.connect(
                    autocommit=True, prepare_threshold=1, **self._settings
                )
                connection.backend = connection.execute(_SESSION, (self.schema,)).fetchall()[0][-2:]
            except psycopg.Error as error:
                problem = self.explained(error)
            else:
                self._has_connected = True
                return connection
            if time.monotonic() >= deadline:
                raise StoreError(f"Cannot connect to {problem}")
            time.sleep(0.1)
        raise closed_engine()

    @contextmanager
    def borrow(self) -> Iterator[Connection]:
        self._leave_inherited()
        with self._room:
            connection = None
            with suppress(IndexError):
                connection = self._idle.pop()
            connection = connection or self.open()
            try:
                yield connection
            finally:
                is_idle = connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE
                if is_idle and not self.closed:
                    self._idle.append(connection)
                else:
                    connection.close()

    def close(self) -> None:
        self._leave_inherited()
        self.closed = True
        while self._idle:
            self._idle.pop().close()
