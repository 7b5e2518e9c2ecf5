"""What only SQLite can see of its own file: whether an index agrees with its table."""

import sqlite3

from bt_decision.journal.journal import Journal
from bt_decision.journal.sqlite import SQLiteJournal

# Reading the other tables goes through each of their indexes anyway.
_TABLES = ("waits", "citations")


def index_damage(journal: Journal) -> list[str]:
    """A damaged index would hide a wait from the inbox, or a deadline from every sweep."""
    if not isinstance(journal, SQLiteJournal) or journal.path is None:
        return []
    try:
        with journal.connections.apart() as db:
            checks = [db.execute(f"PRAGMA integrity_check({name})").fetchone() for name in _TABLES]
    except sqlite3.DatabaseError as error:
        return [str(error)]
    return [verdict for (verdict,) in checks if verdict != "ok"]
