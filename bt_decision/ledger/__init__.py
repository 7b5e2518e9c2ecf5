"""The ledger: the journal's steps in DuckDB, where questions are answered."""

from bt_decision.ledger.ledger import Ledger
from bt_decision.ledger.reports import Report
from bt_decision.ledger.result import Result

__all__ = ["Ledger", "Report", "Result"]
