"""All that the ledger reads from the journal's table of steps."""

from typing import NamedTuple

from bt_decision.core.record import read_head
from bt_decision.journal import Journal
from bt_decision.journal.sqlite import SQLiteJournal

BATCH_STEPS = 16_384
BATCH_BYTES = 24 << 20

_STEPS = "FROM steps WHERE position > ? AND position <= ?"
_SIZE = f"SELECT coalesce(sum(length(head) + coalesce(length(payload), 0)), 0) {_STEPS}"


class Batch(NamedTuple):
    """Consecutive steps, one to a line in each field. JSON holds no line break of its own."""

    last: int
    positions: bytes
    heads: bytes
    payloads: bytes


def own_connection(journal: Journal) -> Journal:
    """The same journal, to be read without making its writers wait."""
    if isinstance(journal, SQLiteJournal) and journal.folder:
        return SQLiteJournal(journal.folder, create=False)
    return journal


def hash_at(journal: Journal, position: int) -> bytes | None:
    rows = journal.read("SELECT hash FROM steps WHERE position = ?", (position,))
    return bytes(rows[0][0]) if rows else None


def read_batch(journal: Journal, after: int, until: int) -> Batch:
    """The next steps after one position, up to another at most."""
    # Positions are dense, unless someone has tampered with them.
    ((first,),) = journal.read("SELECT min(position) FROM steps WHERE position > ?", (after,))
    after = min(first or until, until) - 1
    steps = min(BATCH_STEPS, until - after)
    while steps > 1:
        size = int(journal.read(_SIZE, (after, after + steps))[0][0])
        if size <= BATCH_BYTES:
            break
        steps = max(1, steps * BATCH_BYTES // size)
    # One row for the whole batch: sqlite3 retakes the GIL for each row, and would stall deciding.
    fields = (
        journal.joined("CAST(position AS TEXT)", is_text=True),
        journal.joined("head"),
        journal.joined("coalesce(payload, 'null')"),
    )
    (row,) = journal.read(f"SELECT {', '.join(fields)} {_STEPS}", (after, after + steps))
    return Batch(after + steps, *row)


def has_erasure_after(journal: Journal, position: int) -> bool:
    journal.seal()
    query = f"SELECT head FROM steps WHERE position > ? AND {journal.contains('head')}"
    heads = journal.read(query, (position, b'"erasure"'))  # An outcome may be called that too.
    return any(read_head(head).cause == "erasure" for (head,) in heads)
