"""The journal: where steps commit. It is the truth, and the ledger is rebuilt from it."""

import re
from os import PathLike, fspath

from bt_decision.errors import StoreError
from bt_decision.journal.commit import Commit
from bt_decision.journal.journal import Journal, Moved
from bt_decision.journal.sqlite import SQLiteJournal

__all__ = ["Commit", "Journal", "Moved", "is_url", "open_journal"]


def is_url(store: str | PathLike[str]) -> bool:
    """Also one that Path has mangled, or a libpq string: a password must not name a folder."""
    return bool(re.match(r"[\w+.-]{2,}:/|.*\bpassword=", fspath(store)))


def open_journal(store: str | PathLike[str], *, create: bool = True) -> Journal:
    if not is_url(store):
        return SQLiteJournal(store, create=create)
    if not fspath(store).startswith(("postgresql://", "postgres://")):
        raise StoreError('A store is a folder, ":memory:", or text that starts with postgresql://.')
    try:
        from bt_decision.journal.postgres import PostgresJournal
    except ImportError:
        raise StoreError(
            'PostgreSQL needs the extra "postgres". In the checkout: pip install ".[postgres]"'
        ) from None
    return PostgresJournal(fspath(store), create=create)
