"""All that the ledger reads from the journal's table of steps."""

from typing import NamedTuple

from bt_decision.journal import Journal
from bt_decision.journal.sqlite import SQLiteJournal

BATCH_STEPS = 16_384
BATCH_BYTES = 24 << 20

# One row for the whole batch: sqlite3 retakes the GIL for each row, and would stall deciding.
_BATCH = """
SELECT CAST(group_concat(position, char(10)) AS BLOB), CAST(group_concat(head, char(10)) AS BLOB),
       CAST(group_concat(coalesce(payload, 'null'), char(10)) AS BLOB)
FROM steps WHERE position > ? AND position <= ?
"""
_SIZE = """
SELECT sum(length(head) + coalesce(length(payload), 0)) FROM steps
WHERE position > ? AND position <= ?
"""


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


def last_position(journal: Journal) -> int:
    journal.seal()
    return int(journal.read("SELECT coalesce(max(position), 0) FROM steps")[0][0])


def hash_at(journal: Journal, position: int) -> bytes | None:
    rows = journal.read("SELECT hash FROM steps WHERE position = ?", (position,))
    return bytes(rows[0][0]) if rows else None


def read_batch(journal: Journal, after: int, until: int) -> Batch:
    """The next steps after one position, up to another at most."""
    # Positions are dense, unless someone has tampered with them.
    ((first,),) = journal.read("SELECT min(position) FROM steps WHERE position > ?", (after,))
    after = min(first or until, until) - 1
    steps = min(BATCH_STEPS, until - after)
    while (
        steps > 1 and (size := journal.read(_SIZE, (after, after + steps))[0][0] or 0) > BATCH_BYTES
    ):
        steps = max(1, steps * BATCH_BYTES // size)
    return Batch(after + steps, *journal.read(_BATCH, (after, after + steps))[0])


def has_erasure_after(journal: Journal, position: int) -> bool:
    query = "SELECT 1 FROM steps WHERE position > ? AND instr(head, ?) LIMIT 1"
    return bool(journal.read(query, (position, b',"erasure",')))
