"""Where a ledger is kept: in a file that is open only while it is used, or in memory."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from threading import Lock
from uuid import uuid4

import duckdb
from duckdb import DuckDBPyConnection as Database

from bt_decision.errors import StoreBusy, StoreError
from bt_decision.journal import Journal
from bt_decision.ledger import rounds, streaming
from bt_decision.ledger.locking import turn
from bt_decision.ledger.scripts import literal

FILE_NAME = "ledger.duckdb"
# Beyond this, a query spills to the store's folder.
MEMORY_LIMIT = "1GB"
# So that clients built on the DuckDB before ours can open the file too.
_NEW_FILE = "STORAGE_VERSION 'v1.5.0', BLOCK_SIZE 65536"
# Small row groups are merged, and so compressed again, until they are this large. DuckDB's log is
# not needed, since what a crash loses is streamed again from the journal.
_WRITING = "ROW_GROUP_SIZE 8192, RECOVERY_MODE no_wal_writes"
# Another program seldom lets go soon, so it gets this share of the time that a caller will wait.
_PATIENCE_WITH_OTHERS = 1 / 30
_SCRATCH = "ledger.tmp-"
_LET_GO = "USE memory; DETACH DATABASE IF EXISTS ledger"
_SEALED = "SET enable_external_access = false; SET lock_configuration = true"


class Unusable(StoreError):
    """The file is missing, damaged or not a ledger of this journal."""


def _connect(spill: Path | None, *, alone: bool = False) -> Database:
    """A DuckDB of our own. One that streams keeps to one core, and leaves the rest to deciding."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": str(spill or ""),
    }
    if spill:
        config["memory_limit"] = MEMORY_LIMIT
    if alone:
        # Folding constants would copy each batch several times over while its query is planned.
        config |= {"threads": 1, "disabled_optimizers": "expression_rewriter"}
    db = duckdb.connect(config=config)
    db.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL python_enable_replacements = false; "
        "SET force_compression = 'zstd'; SET enable_progress_bar = false"
    )
    return db


@contextmanager
def explained(where: object) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        raise StoreError(
            f"{where} cannot be used: {error}. The journal is unaffected. If the disk has room, "
            "`btd rebuild` makes a new ledger from it."
        ) from None


class LedgerFile:
    def __init__(self, journal: Journal, folder: Path) -> None:
        self.journal, self.path = journal, folder / FILE_NAME
        self._lock = folder / "ledger.lock"
        self._idle: dict[str, tuple[Database, Path]] = {}
        self._synced: int | None = None
        rounds.close_before_forks(self)

    def close(self) -> None:
        for role in [*self._idle]:
            if idle := self._idle.pop(role, None):  # Unless a query has just taken it.
                idle[0].close()

    @contextmanager
    def reading(self, seconds: float, *, sealed: bool = True) -> Iterator[Database]:
        """The ledger with every step committed so far. If `sealed`, SQL can reach no other file."""
        wanted = self.journal.last_position()
        for is_last in (False, False, True):
            with ExitStack() as held:
                try:
                    db = held.enter_context(self.as_it_is(seconds, sealed=sealed))
                    reached = streaming.progress(db)
                    problem = streaming.mismatch(reached, self.journal)
                    if problem or not reached or reached.position < wanted:
                        raise Unusable(f"{self.path} {problem or 'is behind'}. Run `btd rebuild`.")
                except Unusable:
                    if is_last:
                        raise
                else:
                    yield db
                    return
            self.sync(seconds)

    @contextmanager
    def as_it_is(self, seconds: float, *, sealed: bool = False) -> Iterator[Database]:
        role = "sealed" if sealed else "open"
        with self._turn(seconds, writing=False), self._instance(role) as (db, is_new):
            self._attach(db, "READ_ONLY", seconds)
            if sealed and is_new:
                db.execute(_SEALED)
            yield db

    def _turn(self, seconds: float, *, writing: bool) -> AbstractContextManager[None]:
        # A store that has been removed must not come back as a ledger that holds its cases.
        return turn(self._lock, seconds, writing=writing, create=not self.journal.is_local)

    @contextmanager
    def _instance(self, role: str) -> Iterator[tuple[Database, bool]]:
        """Starting DuckDB costs more than most queries do, so one for each role is kept."""
        idle = self._idle.pop(role, None)
        spill = idle[1] if idle else self._scratch_name()
        db = idle[0] if idle else _connect(spill, alone=role == "writer")
        try:
            yield db, idle is None
            db.execute(_LET_GO)
        except BaseException:
            db.close()
            raise
        # Its spill folder goes only when it closes, and must not outlast the turn.
        if spill.exists() or self._idle.setdefault(role, (db, spill))[0] is not db:
            db.close()

    def _scratch_name(self) -> Path:
        return self.path.with_name(_SCRATCH + uuid4().hex)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """The name of a private folder in the store, for as long as a turn lasts."""
        folder = self._scratch_name()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def sync(self, seconds: float, *, anew: bool = False, trusting: bool = False) -> None:
        """Catch up. If `trusting`, leave the file alone when no step is new since the last time."""
        if "?" in "".join(self.path.parts[1:]):
            raise StoreError(
                f'DuckDB cannot write under a "?", as in {self.path}. Rename the folder.'
            )
        with self._turn(seconds, writing=True), explained(self.path):
            if trusting and self.journal.last_position() == self._synced:
                return
            # Nobody else has a turn, so this is what killed processes left, and may hold cases.
            for folder in self.path.parent.glob(f"{_SCRATCH}*"):
                shutil.rmtree(folder)
            with self._instance("writer") as (db, _):
                reached = self._continue(db, seconds, anew)
                if reached is None:
                    reached = self._replace(db)
            self._synced = reached

    def _continue(self, db: Database, seconds: float, anew: bool) -> int | None:
        """Catch up in place, and return the position reached. None if it takes a new file."""
        try:
            self._attach(db, _WRITING, seconds)
        except Unusable:
            return None
        reached = None if anew else streaming.progress(db)
        if reached is None or streaming.mismatch(reached, self.journal):
            return None
        last = self.journal.last_position()
        try:
            streaming.advance(db, self.journal, reached.position, last)
        except streaming.Erased:
            return None
        return last

    def _replace(self, db: Database) -> int:
        """The old file stays whole, and held against other programs, until the new one is ready."""
        while True:
            with suppress(streaming.Erased), self.scratch() as folder:
                with building(db, folder) as built:
                    last = self.journal.last_position()
                    streaming.advance(db, self.journal, 0, last)
                db.execute(_LET_GO)
                # DuckDB would apply the old file's log to the new one.
                Path(f"{self.path}.wal").unlink(missing_ok=True)
                os.replace(built, self.path)
                return last

    def _attach(self, db: Database, mode: str, seconds: float) -> None:
        if not self.path.exists():
            raise Unusable(f"{self.path} is missing.")
        deadline = time.monotonic() + seconds * _PATIENCE_WITH_OTHERS
        while True:
            try:
                db.execute(
                    f"ATTACH {literal(self.path)} AS ledger (TYPE duckdb, {mode}); USE ledger"
                )
                return
            except duckdb.Error as error:
                holder = _holder(error)
                if holder is None:
                    raise Unusable(f"{self.path} cannot be opened: {error}") from None
            if time.monotonic() >= deadline:
                raise StoreBusy(
                    f"{self.path} is held by {holder}. Deciding goes on. Close that connection "
                    "and try again; for long sessions, use `btd export` or `btd backup`."
                )
            time.sleep(0.05)


def _holder(error: duckdb.Error) -> str | None:
    """Who has the file, if that is why it could not be opened."""
    if isinstance(error, duckdb.ResourceInUseException) and "already attached" in str(error):
        return f"another DuckDB connection in this process (PID {os.getpid()})"
    if found := re.search(r"(?:lock is held in|already open in)\s+(.*?\(PID \d+\))", str(error)):
        return found[1]
    is_locked = re.search("Could not set lock|used by another process", str(error))
    return "another program" if is_locked else None


@contextmanager
def building(db: Database, folder: Path) -> Iterator[Path]:
    """Make an empty ledger in a new folder, and use it as `built`."""
    folder.mkdir()
    path = folder / FILE_NAME
    db.execute("USE memory; DETACH DATABASE IF EXISTS built")  # An erasure cut the last one short.
    db.execute(f"ATTACH {literal(path)} AS built ({_NEW_FILE}, {_WRITING}); USE built")
    streaming.create(db)
    yield path
    db.execute("CHECKPOINT built; USE memory; DETACH built")


class LedgerInMemory:
    def __init__(self, journal: Journal) -> None:
        self.journal, self._lock = journal, Lock()
        self._db: Database | None = None

    def close(self) -> None:
        self._db = None

    @contextmanager
    def reading(self, seconds: float, *, sealed: bool = True) -> Iterator[Database]:
        with closing(self._caught_up() if sealed else self._built()) as db:
            yield db.execute("BEGIN TRANSACTION READ ONLY")

    def sync(self, seconds: float, *, anew: bool = False, trusting: bool = False) -> None:
        """Nobody can look at it except through `reading`, so it is enough to forget it."""
        with self._lock:
            self._db = None

    def _caught_up(self) -> Database:
        """A connection of the caller's own. The shared one is used only under the lock."""
        with self._lock, explained("The ledger"):
            if self._db is not None and (reached := streaming.progress(self._db)):
                with suppress(streaming.Erased):
                    last = self.journal.last_position()
                    streaming.advance(self._db, self.journal, reached.position, last, shared=True)
                    return self._db.cursor()
            self._db = self._built()
            return self._db.execute(_SEALED).cursor()

    def _built(self) -> Database:
        while True:
            with suppress(streaming.Erased):
                db = _connect(None)
                streaming.create(db)
                streaming.advance(db, self.journal, 0, self.journal.last_position())
                return db
