"""Threads that queue up behind one commit share the next, since a sync is the slow part."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Condition, RLock, get_ident, main_thread

from bt_decision.errors import StoreError
from bt_decision.journal.journal import Statement


@dataclass
class _Queued:
    statements: Sequence[Statement]
    is_over: bool = False


class SharedCommits:
    def __init__(self, lock: RLock, transact: Callable[[Sequence[Statement]], None]) -> None:
        """`transact` makes one transaction, and must be called with `lock` held."""
        self._lock, self._transact = lock, transact
        self._writers: set[int] = set()
        self._queue: list[_Queued] = []
        self._turn = Condition()
        self._leader: _Queued | None = None

    def write(self, statements: Sequence[Statement]) -> None:
        me = get_ident()
        if me in self._writers:
            raise StoreError(
                "This thread was interrupted in a commit, as by a signal handler, and cannot make "
                "another. Let the handler set a flag, and call the engine afterwards."
            )
        try:
            self._writers.add(me)
            # Ctrl-C could stop the main thread between a commit and telling the others of it.
            if len(self._writers) > 1 and me != main_thread().ident:
                return self._queue_up(statements)
            with self._lock:
                return self._transact(statements)
        finally:
            self._writers.discard(me)

    def _queue_up(self, statements: Sequence[Statement]) -> None:
        mine = _Queued(statements)
        try:
            with self._turn:
                self._queue.append(mine)
                self._turn.wait_for(lambda: mine.is_over or self._leader is None)
                if mine.is_over:
                    return
                self._leader = mine
            with self._lock:
                self._write_queued()
                if not mine.is_over:
                    self._transact(statements)
        finally:
            with self._turn:
                mine.is_over = True
                if self._leader is mine:
                    self._leader = None
                    self._turn.notify_all()

    def _write_queued(self) -> None:
        """If one of them fails, none is written. Each then tries alone, and gets its own error."""
        with self._turn:
            together, self._queue = [one for one in self._queue if not one.is_over], []
        if len(together) > 1:
            with suppress(Exception):
                self._transact([statement for one in together for statement in one.statements])
                for one in together:
                    one.is_over = True
