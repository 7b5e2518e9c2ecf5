"""Taking turns at the ledger's file: any number of readers, or one writer.

DuckDB's own lock refuses instead of waiting, and cannot cover replacing the file. An empty SQLite
database is a lock that does both, among threads and processes, and that dies with its holder.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bt_decision.errors import StoreBusy, StoreError
from bt_decision.ledger import rounds


@contextmanager
def turn(path: Path, seconds: float, *, writing: bool, create: bool = False) -> Iterator[None]:
    with rounds.under_way(), ExitStack() as held:
        try:
            if create:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = sqlite3.connect(path, timeout=seconds, isolation_level=None)
            held.callback(lock.close)
            # Or else a file would come and go, and trip up whatever is copying the folder.
            lock.execute("PRAGMA journal_mode = MEMORY")
            lock.executescript(
                "BEGIN EXCLUSIVE" if writing else "BEGIN; SELECT 1 FROM sqlite_master"
            )
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                raise StoreError(f"{path} cannot be used as a lock: {error}.") from None
            raise StoreBusy(
                f"Another bt_decision query, check or rebuild has held the ledger in {path.parent} "
                f"for {seconds:g} s. Deciding goes on. Try again when it has ended."
            ) from None
        yield
