"""A journal's connections to its SQLite file. They open when needed, and close before a fork.

A child that inherited one would believe that it holds the parent's locks on the file, even through
connections of its own. The parent could then delete the write-ahead log under it, commits and all.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Lock, RLock
from weakref import WeakSet

from bt_decision.journal.journal import closed_engine

BUSY_SECONDS = 60
_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",
    # Always, since an erasure could not reach what had been deleted without it.
    "secure_delete = ON",
    "wal_autocheckpoint = 2000",
)

_all: "WeakSet[SQLiteConnections]" = WeakSet()
_all_lock = Lock()
_held_for_fork = ExitStack()


class SQLiteConnections:
    def __init__(self, path: Path | None) -> None:
        self.lock = RLock()
        self._side_lock, self._apart_lock = Lock(), RLock()
        self._main: sqlite3.Connection | None = None
        self._side: sqlite3.Connection | None = None
        self._path, self._is_closed = path, False
        if path:
            with _all_lock:
                _all.add(self)

    def main(self, *, create: bool = False) -> sqlite3.Connection:
        """The one that writes. The caller holds `lock`."""
        self._main = self._main or self._connect(create)
        return self._main

    @contextmanager
    def side(self) -> Iterator[sqlite3.Connection]:
        """For reads that find the main one in use."""
        with self._side_lock:
            self._side = self._side or self._connect()
            yield self._side

    @contextmanager
    def apart(self) -> Iterator[sqlite3.Connection]:
        """For long work, so that deciding need not wait."""
        with self._apart_lock, closing(self._connect()) as db:
            yield db

    def close(self) -> None:
        with self.lock, self._side_lock:
            self._is_closed = True
            self._disconnect()

    def _connect(self, create: bool = False) -> sqlite3.Connection:
        if self._is_closed:
            raise closed_engine()
        mode = "rwc" if create else "rw"  # A store that has been removed must not come back empty.
        name = f"{self._path.as_uri()}?mode={mode}" if self._path else ":memory:"
        db = sqlite3.connect(
            name, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        with ExitStack() as on_error:
            on_error.callback(db.close)
            for pragma in _PRAGMAS:
                db.execute(f"PRAGMA {pragma}")
            on_error.pop_all()
        return db

    def _disconnect(self) -> None:
        connections, self._main, self._side = (self._side, self._main), None, None
        for db in filter(None, connections):
            db.close()


def _pause() -> None:
    _all_lock.acquire()
    _held_for_fork.callback(_all_lock.release)
    for one in _all:
        for lock in (one._apart_lock, one.lock, one._side_lock):
            _held_for_fork.enter_context(lock)
        one._disconnect()


def _resume() -> None:
    _held_for_fork.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)
