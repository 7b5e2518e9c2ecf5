"""The journal: where steps commit. It is the truth, and the ledger is rebuilt from it."""

from os import PathLike

from bt_decision.journal.commit import Commit
from bt_decision.journal.journal import Journal, Moved
from bt_decision.journal.sqlite import SQLiteJournal

__all__ = ["Commit", "Journal", "Moved", "open_journal"]


def open_journal(store: str | PathLike[str], *, create: bool = True) -> Journal:
    return SQLiteJournal(store, create=create)
