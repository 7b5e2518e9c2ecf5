"""All that the ledger reads from the journal's table of steps."""

from typing import NamedTuple

from bt_decision.journal import Journal

BATCH_STEPS = 8192
BATCH_BYTES = 16 << 20

# One row for the whole batch: sqlite3 retakes the GIL for each row, and would stall deciding.
_BATCH = """
SELECT CAST(group_concat(position, char(10)) AS BLOB), CAST(group_concat(head, char(10)) AS BLOB),
       CAST(group_concat(coalesce(payload, 'null'), char(10)) AS BLOB)
FROM steps WHERE position > ? AND position <= ?
"""
_SIZE = """
SELECT max(position), sum(length(head) + coalesce(length(payload), 0)) FROM (
    SELECT position, head, payload FROM steps WHERE position > ? AND position <= ?
    ORDER BY position LIMIT ?
) AS batch
"""


class Batch(NamedTuple):
    """Consecutive steps, one to a line in each field. JSON holds no line break of its own."""

    last: int
    positions: bytes
    heads: bytes
    payloads: bytes


def last_position(journal: Journal) -> int:
    return int(journal.read("SELECT coalesce(max(position), 0) FROM steps")[0][0])


def hash_at(journal: Journal, position: int) -> bytes | None:
    rows = journal.read("SELECT hash FROM steps WHERE position = ?", (position,))
    return bytes(rows[0][0]) if rows else None


def read_batch(journal: Journal, after: int, until: int) -> Batch:
    """The next steps after one position. There must be one at or before `until`."""
    steps = BATCH_STEPS
    while True:
        ((last, size),) = journal.read(_SIZE, (after, until, steps))
        if size <= BATCH_BYTES or steps == 1:
            return Batch(last, *journal.read(_BATCH, (after, last))[0])
        steps = max(1, min(steps, last - after) * BATCH_BYTES // size)
