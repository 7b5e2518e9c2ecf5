"""A fork and Python's exit both wait for the rounds of streaming and the queries under way.

A child would inherit a half-imported DuckDB and locks that nobody will release. At the exit, a
thread that is stopped inside DuckDB aborts the process.
"""

import atexit
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Condition, Event, get_ident
from typing import TYPE_CHECKING
from weakref import WeakSet

if TYPE_CHECKING:
    from bt_decision.ledger.storage import LedgerFile

_changed, _exiting = Condition(), Event()
# Threads, once for each round that they are in; and those that wait for the rounds to end.
_busy: list[int] = []
_waiting: set[int] = set()
_files: "WeakSet[LedgerFile]" = WeakSet()


@contextmanager
def under_way() -> Iterator[bool]:
    """Yields False if it is too late for a round of streaming, since the exit has done waiting."""
    me = get_ident()
    with ExitStack() as leaving:
        with _changed:
            _changed.wait_for(lambda: me in _busy or _waiting <= {me})
            leaving.callback(_leave, me)
            _busy.append(me)
        yield not _exiting.is_set()


def _leave(me: int) -> None:
    with _changed:
        if me in _busy:
            _busy.remove(me)
        _changed.notify_all()


def _wait_for_quiet() -> None:
    """No new round begins meanwhile, or a busy server might never be quiet."""
    me = get_ident()
    try:
        _waiting.add(me)
        _changed.wait_for(lambda: set(_busy) <= {me})
    finally:
        _waiting.discard(me)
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
        _wait_for_quiet()


def _pause() -> None:
    _changed.acquire()
    _wait_for_quiet()
    for file in _files:
        file.close()


def _resume_in_child() -> None:
    _waiting.clear()
    _changed.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pause, after_in_parent=_changed.release, after_in_child=_resume_in_child
    )
