"""A journal's specs and snapshots, each checked against its name as it is read."""

from functools import partial

from bt_decision.analysis.evidence.chain import checked, programs
from bt_decision.journal import Journal


class Contents:
    def __init__(self, journal: Journal) -> None:
        spec = partial(_content, journal, "SELECT spec FROM flows WHERE version = ?")
        snapshot = partial(_content, journal, "SELECT content FROM snapshots WHERE id = ?")
        self.spec, self.program = checked(spec, "flow version"), programs(spec)
        self.snapshot = checked(snapshot, "snapshot")


def _content(journal: Journal, query: str, name: str) -> bytes | None:
    rows = journal.read(query, (name,))
    return rows[0][0] if rows else None
