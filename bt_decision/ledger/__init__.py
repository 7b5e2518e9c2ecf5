"""The ledger: the journal's steps in DuckDB, where questions are answered."""

from bt_decision.journal import Journal


class Ledger:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def notify(self, steps: int) -> None:
        """This many steps have just been committed."""

    def close(self) -> None:
        """Catch up and stop."""
