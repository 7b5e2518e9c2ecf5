"""Taking runs' data out of the journal's tables, and then out of its files."""

import sqlite3
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bt_decision.core.record import Step, payload_digest
from bt_decision.errors import StoreBusy, StoreError
from bt_decision.journal import residue
from bt_decision.journal.journal import STEP_COLUMNS, Journal
from bt_decision.journal.sqlite import SQLiteJournal
from bt_decision.journal.sqlite_connections import BUSY_SECONDS

# Writers queue behind a checkpoint that waits for a reader, so each try is short.
_TRY_MILLISECONDS = 250
WAIT_SECONDS = 10.0


class Emptied(NamedTuple):
    digest: bytes
    run_id: str
    seq: int


def emptied(step: Step) -> Emptied:
    return Emptied(payload_digest(step.salt or b"", step.payload or b""), step.run_id, step.seq)


def commit(journal: Journal, erasures: Sequence[Step], steps: Sequence[Emptied]) -> set[str]:
    """One transaction. Returns the snapshots that the runs cited; those that others cite stay."""
    if not erasures:
        return set()
    runs = [(step.run_id,) for step in erasures]
    query = "SELECT snapshot FROM citations WHERE run_id = ?"
    cited = {row[0] for run in runs for row in journal.read(query, run)}
    empty = "UPDATE steps SET salt = NULL, payload = NULL, digest = ? WHERE run_id = ? AND seq = ?"
    uncited = "NOT EXISTS (SELECT 1 FROM citations WHERE snapshot = id)"
    journal.write(
        [
            (f"INSERT INTO steps ({STEP_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", erasures),
            (empty, steps),
            ("DELETE FROM citations WHERE run_id = ?", runs),
            (f"DELETE FROM snapshots WHERE id = ? AND {uncited}", [(name,) for name in cited]),
        ]
    )
    return cited


def beyond_reach(journal: Journal) -> tuple[str, ...]:
    if isinstance(journal, SQLiteJournal):
        return ()
    return (
        "the server's old row versions, until VACUUM FULL, and its write-ahead log and replicas",
        "other machines' ledgers, until each is next used",
    )


def scrub(journal: Journal) -> None:
    """Leave no deleted bytes in SQLite's file or in its write-ahead log."""
    if not isinstance(journal, SQLiteJournal) or journal.path is None:
        return
    try:
        with journal.connections.apart() as db:
            _empty_log(db, journal.path)
            # Rewriting holds up every writer, so it is done only when there is something to remove.
            if not _is_clean(journal.path):
                db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
                db.execute("VACUUM")
                _empty_log(db, journal.path)
    except sqlite3.Error as error:
        raise StoreError(f"{journal.path} cannot be rewritten: {error}.") from None


def _empty_log(db: sqlite3.Connection, path: Path) -> None:
    db.execute(f"PRAGMA busy_timeout = {_TRY_MILLISECONDS}")
    deadline = time.monotonic() + WAIT_SECONDS
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise StoreBusy(f"Another program has a transaction open on {path}.")
        time.sleep(0.02)


def _is_clean(path: Path) -> bool:
    """False also where the file cannot be searched, as in a program that embeds Python."""
    if not Path(sys.executable or "").name.startswith("python"):
        return False
    command = [sys.executable, "-I", "-S", residue.__file__, str(path)]
    try:
        return subprocess.run(command, capture_output=True, check=False).stdout.strip() == b"clean"
    except OSError:
        return False
