"""Keeps renewing the leases of the work that this process has in hand."""

from collections.abc import Callable
from contextlib import suppress
from threading import Event, Lock, Thread

from bt_decision.calling import log
from bt_decision.journal import Journal
from bt_decision.journal.commit import WaitKey


class Leases:
    def __init__(self, journal: Journal, now: Callable[[], int], length: int) -> None:
        self._journal, self._now, self.length = journal, now, length
        self.held: set[WaitKey] = set()
        self._closed = Event()
        self._starting = Lock()
        self._thread: Thread | None = None

    def hold(self, *keys: WaitKey) -> None:
        self.held.update(keys)
        if self._thread is None:
            with self._starting:
                if self._thread is None:
                    thread = Thread(target=self._renew, name="bt_decision-leases", daemon=True)
                    # Python may be shutting down. The work is announced, and must be done anyway.
                    with suppress(RuntimeError):
                        thread.start()
                        self._thread = thread

    def close(self) -> None:
        self._closed.set()
        if self._thread is not None:
            self._thread.join()

    def _renew(self) -> None:
        while not self._closed.wait(self.length / 3e6):
            if held := sorted(self.held.copy()):
                try:
                    self._journal.renew_leases(held, self._now() + self.length)
                except Exception as error:  # Even the clock's: nothing would restart this thread.
                    log.warning("Leases could not be renewed: %s", error)
