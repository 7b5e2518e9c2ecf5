"""A fork and Python's exit both wait for the rounds of streaming that are under way.

A child would inherit a half-imported DuckDB and locks that nobody will release. At the exit, a
thread that is stopped inside DuckDB aborts the process.
"""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition, Event, get_ident
from typing import TYPE_CHECKING
from weakref import WeakSet

if TYPE_CHECKING:
    from bt_decision.ledger.storage import LedgerFile

_changed, _exiting = Condition(), Event()
_streaming: set[int] = set()
_files: "WeakSet[LedgerFile]" = WeakSet()


@contextmanager
def under_way() -> Iterator[bool]:
    """Yields False if it is too late for a round, since the exit has done its waiting."""
    try:
        with _changed:
            _streaming.add(get_ident())
        yield not _exiting.is_set()
    finally:
        with _changed:
            _streaming.discard(get_ident())
            _changed.notify_all()


def close_before_forks(file: "LedgerFile") -> None:
    """A child crashes as it frees an idle DuckDB, whose threads it lacks."""
    with _changed:
        _files.add(file)


@atexit.register
def _end() -> None:
    """Python joins no thread after a Ctrl-C at the exit, nor one that an exit handler starts."""
    _exiting.set()
    with _changed:
        _changed.wait_for(lambda: not _streaming)


def _pause() -> None:
    _changed.acquire()
    _changed.wait_for(lambda: not _streaming)
    for file in _files:
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pause, after_in_parent=_changed.release, after_in_child=_changed.release
    )
