"""The ledger as the engine sees it. DuckDB is loaded only once there is something for it to do."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Lock, Thread, current_thread, main_thread
from typing import TYPE_CHECKING

from bt_decision.errors import StoreBusy, StoreError
from bt_decision.journal import Journal
from bt_decision.ledger import rounds, source
from bt_decision.ledger.result import Params, Result

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Database

    from bt_decision.ledger.storage import LedgerFile, LedgerInMemory

# How long a query waits for its turn at the file, and how long streaming and closing do.
QUERY_SECONDS = 60.0
STREAM_SECONDS = 2.0
# Opening the file has a fixed cost, so steps gather until there are this many, or for this long.
GATHER_STEPS = 16_384
GATHER_SECONDS = 1.0

_log = logging.getLogger("bt_decision")


class Ledger:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._storage: LedgerFile | LedgerInMemory | None = None
        self._lock, self._hurry = Lock(), Event()
        self._streamer: Thread | None = None
        self._pending = 0
        self._closed = self._is_left_to_close = False

    def notify(self, steps: int) -> None:
        """This many steps have just been committed."""
        # Of many machines on one store, only those that ask questions keep a copy of its cases.
        if self._journal.folder is None or not self._journal.is_local:
            return
        # The exit waits for streaming, which a daemon thread could otherwise keep busy for ever.
        if current_thread().daemon and not main_thread().is_alive():
            self._is_left_to_close = True
            return
        with self._lock:
            self._pending += steps
            if self._streamer is None and not self._closed:
                # Not a daemon: a program that never closes its engine still ends caught up.
                self._streamer = Thread(target=self._stream, name="btd-ledger", daemon=False)
                try:
                    self._streamer.start()
                except RuntimeError:  # Python is shutting down, or has no thread to give.
                    self._streamer, self._is_left_to_close = None, True
            if self._pending >= GATHER_STEPS:
                self._hurry.set()

    def close(self) -> None:
        """Catch up and stop. If another program holds the file, the next query catches up."""
        with self._lock:
            self._closed, streamer = True, self._streamer
            self._hurry.set()
        if streamer is not None:
            streamer.join()
        if self._is_left_to_close:
            self._catch_up()
        if self._storage is not None:
            self._storage.close()
            if self._storage.journal is not self._journal:
                self._storage.journal.close()

    def sync(self) -> None:
        """Catch up now, or raise StoreBusy."""
        self._opened().sync(QUERY_SECONDS)

    def purge(self) -> None:
        """Leave no byte of what has been erased in this machine's ledger, or raise StoreBusy."""
        if self._journal.folder is None or self._journal.folder.exists():
            self.sync()

    def rebuild(self) -> None:
        """Replace the ledger with a new one, made from the journal."""
        self._opened().sync(QUERY_SECONDS, anew=True)

    def verify(self) -> list[str]:
        """A sentence for each table or definition that differs from what the journal gives."""
        from bt_decision.ledger import storage, verification

        file = self._opened()
        if not isinstance(file, storage.LedgerFile):
            return []
        return verification.differences(file, QUERY_SECONDS)

    def sql(self, query: str, params: Params = None) -> Result:
        from bt_decision.ledger.querying import ask

        with self.reading() as db:
            return ask(db, query, params)

    @contextmanager
    def reading(self, *, sealed: bool = True) -> Iterator["Database"]:
        """A connection to the ledger, caught up. If `sealed`, it can reach no other file."""
        with self._opened().reading(QUERY_SECONDS, sealed=sealed) as db:
            yield db

    def _opened(self) -> "LedgerFile | LedgerInMemory":
        from bt_decision.ledger.storage import LedgerFile, LedgerInMemory

        if self._storage is None:
            self._journal.last_position()  # Refuses a closed engine.
            journal = source.own_connection(self._journal)
            made = (
                LedgerFile(journal, journal.folder) if journal.folder else LedgerInMemory(journal)
            )
            with self._lock:
                self._storage = self._storage or made
        return self._storage

    def _stream(self) -> None:
        """Runs until every step that it was told of has been streamed."""
        while True:
            # The first round loads DuckDB and creates the file. That should not fall to `close`.
            self._hurry.wait(GATHER_SECONDS if self._storage else GATHER_SECONDS / 20)
            with self._lock:
                self._pending, is_last = 0, self._closed or not main_thread().is_alive()
                if not is_last:
                    self._hurry.clear()
            with rounds.under_way() as is_in_time:
                if not is_in_time:
                    self._is_left_to_close = True
                    return
                if not self._catch_up() and not is_last:
                    continue
            with self._lock:
                if not self._pending:
                    self._streamer = None
                    return

    def _catch_up(self) -> bool:
        """False if it is worth another try, since someone else has the file."""
        try:
            self._opened().sync(STREAM_SECONDS, trusting=True)
        except StoreBusy:
            return False
        except Exception as error:  # The journal is unaffected, and the next query will raise it.
            _log.warning(
                "The ledger is behind. %s", error, exc_info=not isinstance(error, StoreError)
            )
        return True
