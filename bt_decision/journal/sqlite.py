"""The journal as one SQLite file, which any number of processes on one machine can share."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from itertools import chain
from os import PathLike, fspath
from pathlib import Path

from bt_decision.core.record import FORMAT
from bt_decision.errors import NoStore, StoreBusy, StoreError
from bt_decision.journal.journal import (
    Journal,
    Moved,
    Row,
    Statement,
    joinable,
    newer_format,
)
from bt_decision.journal.sharing import SharedCommits
from bt_decision.journal.sqlite_connections import BUSY_SECONDS, SQLiteConnections

FILE_NAME = "journal.sqlite"
_APPLICATION_ID = int.from_bytes(b"btdj")
_FEW_ROWS, _ROWS_AT_ONCE = 8, 200
_TAKEN = (sqlite3.SQLITE_CONSTRAINT_UNIQUE, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY)


class SQLiteJournal(Journal):
    def __init__(self, store: str | PathLike[str], *, create: bool = True) -> None:
        self.folder = None if fspath(store) == ":memory:" else Path(store).absolute()
        self.path = self.folder / FILE_NAME if self.folder else None
        self.connections = SQLiteConnections(self.path)
        self._lock = self.connections.lock
        self._shared = SharedCommits(self._lock, self._transact)
        try:
            if self.path and not self.path.exists():
                if not create:
                    raise NoStore(f'There is no store in "{fspath(store)}".')
                # Cases are personal data, so a new folder is its owner's alone.
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock:
                self.connections.main(create=create)
        except (OSError, sqlite3.Error) as error:
            raise self._explained(error) from None
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        is_new = self._is_new()
        deadline = time.monotonic() + BUSY_SECONDS
        while True:  # SQLite does not wait its turn for this one statement.
            try:
                self.read("PRAGMA journal_mode = WAL")
                break
            except StoreBusy:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        if is_new:
            schema = files(__package__).joinpath("sqlite.sql").read_text("utf-8")
            stamp = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT}"
            with self._lock:
                try:
                    script = f"BEGIN IMMEDIATE; {schema} {stamp}; COMMIT"
                    self.connections.main().executescript(script)
                except sqlite3.Error as error:
                    self._roll_back()
                    if self._is_new():  # Otherwise another process has just created it.
                        raise self._explained(error) from None

    def _is_new(self) -> bool:
        ((application, version, tables),) = self.read(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != _APPLICATION_ID:
            raise StoreError(f"{self.path} is not a bt_decision journal.")
        if version > FORMAT:
            raise newer_format(self.path, version)
        return not tables

    def read(self, query: str, params: Row = ()) -> list[Row]:
        try:
            if self._lock.acquire(blocking=not (self.path and query.startswith("SELECT"))):
                return self.connections.main().execute(query, params).fetchall()
            with self.connections.side() as db:
                return db.execute(query, params).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:  # The latter from a damaged file.
            raise self._explained(error) from None
        finally:
            # The lock knows whether this thread holds it. A flag would leave a gap for Ctrl-C.
            try:  # noqa: SIM105 (and so would suppress)
                self._lock.release()
            except RuntimeError:
                pass

    def write(self, statements: Sequence[Statement]) -> None:
        self._shared.write(statements)

    def _transact(self, statements: Sequence[Statement]) -> None:
        try:
            db = self.connections.main()
            db.execute("BEGIN IMMEDIATE")
            for statement, rows in statements:
                if len(rows) == 1:
                    db.execute(statement, rows[0])
                else:
                    _execute_many(db, statement, rows)
            db.execute("COMMIT")
        except BaseException as error:
            self._roll_back()
            if getattr(error, "sqlite_errorcode", None) in _TAKEN:
                raise Moved from None
            if isinstance(error, sqlite3.Error):
                raise self._explained(error) from None
            raise

    def close(self) -> None:
        self.connections.close()

    def _roll_back(self) -> None:
        with suppress(sqlite3.Error, StoreError):
            self.connections.main().rollback()

    def _explained(self, error: Exception) -> StoreError:
        where = self.path or "The journal"
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return StoreBusy(f"{where} has been locked by another program for {BUSY_SECONDS} s.")
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return StoreError(
                f"{where} cannot be written ({error}). The disk may be full. Every step "
                "acknowledged before this is safe: free some space and repeat the call."
            )
        return StoreError(f"{where} cannot be used: {error}.")


def _execute_many(db: sqlite3.Connection, statement: str, rows: Sequence[Row]) -> None:
    """Rows share statements where they can, which is quicker than executemany."""
    if len(rows) < _FEW_ROWS or not (parts := joinable(statement)):
        db.executemany(statement, rows)
        return
    before, row, after = parts
    # A failure rolls back the transaction, so SQLite need keep no way to undo one statement.
    before = before.replace("INSERT INTO", "INSERT OR FAIL INTO")
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        values, width = [*chain.from_iterable(some)], len(some[0])
        # sqlite3 searches for an adapter for each bytes object, but not for a bytearray.
        for place, value in enumerate(some[0]):
            if type(value) is bytes and None not in (column := values[place::width]):
                values[place::width] = map(bytearray, column)
        db.execute(before + ",".join([row] * len(some)) + after, values)
