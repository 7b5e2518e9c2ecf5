"""Bringing the tables of an open ledger up to date. The work is in sql/streaming.sql."""

from functools import cache
from typing import NamedTuple

import duckdb
from blake3 import blake3
from duckdb import DuckDBPyConnection as Database

from bt_decision.core import events
from bt_decision.core.values import Frozen, decode, encode, no_snapshots, plain
from bt_decision.errors import StoreError
from bt_decision.flow import Flow
from bt_decision.journal import Journal
from bt_decision.ledger import definitions, source
from bt_decision.ledger.scripts import script, sections

# Raise it with any change to this package's Python that changes what is stored.
REVISION = 1
# A transaction is held in memory, and lost work is done again after a crash.
_BATCHES_PER_COMMIT = 8


class Erased(Exception):
    """The ledger holds data that the journal has since erased. Only a new file is rid of it."""


class Progress(NamedTuple):
    layout: str
    position: int
    hash: bytes | None


@cache
def layout() -> str:
    release = duckdb.__version__.split(".")[:2]  # Another may spell the same views differently.
    parts = REVISION, release, events.TYPES, *map(script, ("tables", "views", "streaming"))
    return blake3(encode(parts)).hexdigest(16)


def create(db: Database) -> None:
    db.execute(f"BEGIN; {script('tables')} {script('views')}")
    _insert(db, "event_types", [*events.TYPES.items()])
    _insert(db, "progress", [(layout(), 0, None)])
    db.execute("COMMIT")


def progress(db: Database) -> Progress | None:
    try:
        rows = db.execute("SELECT layout, position, hash FROM stored.progress").fetchall()
    except (duckdb.CatalogException, duckdb.BinderException):
        return None
    return Progress(*rows[0]) if len(rows) == 1 and type(rows[0][1]) is int else None


def mismatch(reached: Progress | None, journal: Journal) -> str | None:
    """Why a ledger cannot be continued from this journal, if it cannot.

    Hashes are salted, so only a journal with the same past has this hash at this position.
    """
    if reached is None or reached.layout != layout():
        return "has a layout that this version of bt_decision did not write"
    if reached.position > (last := journal.last_position()):
        return f"holds {reached.position:,} steps, and the journal only {last:,}"
    if reached.hash != source.hash_at(journal, reached.position):
        return f"ends with another step than the journal's at position {reached.position:,}"
    return None


def advance(
    db: Database, journal: Journal, after: int, until: int, *, shared: bool = False
) -> None:
    """Stream in the steps after one position, up to another. Raises Erased.

    Steps and the position reached commit together, so each step arrives exactly once.
    `shared` is for a ledger in memory, which others may be reading meanwhile.
    """
    # A ledger that starts from nothing never sees what had been erased by then.
    stream = _Stream(db, journal, after or until)
    while after < until:
        db.execute("BEGIN")
        try:
            for _ in range(_BATCHES_PER_COMMIT):
                if after < until:
                    after = stream.append(source.read_batch(journal, after, until))
            reached = after, source.hash_at(journal, after)
            db.execute("UPDATE stored.progress SET position = ?, hash = ?", reached)
            db.execute("DROP TABLE batch; DROP TABLE latest")
        except BaseException:
            db.execute("ROLLBACK")
            raise
        # DuckDB refuses a checkpoint beside a reader of older rows.
        db.execute("COMMIT" if shared else "COMMIT; CHECKPOINT")


class _Stream:
    def __init__(self, db: Database, journal: Journal, clean_until: int) -> None:
        self.db, self.journal, self.clean_until = db, journal, clean_until
        self.sql = sections("streaming")
        known = db.execute(self.sql["prepare"] + "SELECT version FROM stored.flows").fetchall()
        self.versions = {version for (version,) in known}

    def append(self, batch: source.Batch) -> int:
        db, sql = self.db, self.sql
        lines = {"positions": batch.positions, "heads": batch.heads, "payloads": batch.payloads}
        try:
            db.execute(sql["parse"], lines)
        except (duckdb.ConversionException, duckdb.InvalidInputException):
            raise StoreError(
                f"A step at or before position {batch.last:,} of the journal cannot be read. "
                "Run `btd verify`."
            ) from None
        ((versions, causes, marked, erasure),) = db.execute(sql["survey"]).fetchall()
        if erasure and erasure > self.clean_until:
            raise Erased
        for version in sorted(set(versions or ()) - self.versions):
            for table, rows in definitions.rows_by_table(self._flow(version)).items():
                _insert(db, table, rows)
            self.versions.add(version)
        if marked:
            self._keep_large_values(batch)
        db.execute(sql["append"])
        if {"facts", "arrive"} & set(causes or ()):
            db.execute(sql["correct"])
        if "label" in (causes or ()):
            db.execute(sql["label"])
        return batch.last

    def _flow(self, version: str) -> Flow:
        return Flow.from_stored(self.journal.spec(version))

    def _keep_large_values(self, batch: source.Batch) -> None:
        try:
            self._resolve_enums(batch)
            wanted = self.db.execute(self.sql["cite"]).fetchall()
            with self.db.appender("stored.snapshots") as appender:
                for (reference,) in wanted:
                    appender.append_row(reference, self._plain_text(reference))
        except StoreError:
            if source.has_erasure_after(self.journal, self.clean_until):
                raise Erased from None
            raise

    def _plain_text(self, reference: str) -> str:
        content = self.journal.snapshot(decode(reference)["$snapshot"])
        if b'{"$' in content:
            content = encode(plain(decode(content), no_snapshots))
        return content.decode()

    def _resolve_enums(self, batch: source.Batch) -> None:
        """An enum whose value is a list or an object is beyond a regular expression."""
        steps = self.db.execute(self.sql["find_enums"]).fetchall()
        if not steps:
            return
        lines = dict(zip(batch.positions.split(), batch.payloads.split(b"\n"), strict=True))
        params = {v: self._flow(v).program.params for v in {version for _, version in steps}}

        def payloads(position: int, version: str) -> list[str]:
            def resolve(name: str) -> Frozen:
                known = params[version]
                return known[name] if name in known else decode(self.journal.snapshot(name))

            frozen = decode(lines[b"%d" % position])["events"]
            return [encode(plain(payload, resolve)).decode() for payload in frozen]

        fixed = {"positions": [s[0] for s in steps], "payloads": [payloads(*s) for s in steps]}
        self.db.execute(self.sql["set_payloads"], fixed)


def _insert(db: Database, table: str, rows: list[definitions.Row]) -> None:
    if rows:
        with db.appender(f"stored.{table}") as appender:
            appender.append_rows(rows)
