"""Why a run went as it did, from its steps alone. docs/explanations.md describes the results."""

from bt_decision.analysis.explanation.comparing import compare
from bt_decision.analysis.explanation.explaining import explain
from bt_decision.analysis.explanation.history import History, Moment
from bt_decision.analysis.explanation.model import (
    Check,
    Comparison,
    Difference,
    Entry,
    Explanation,
)

__all__ = [
    "Check",
    "Comparison",
    "Difference",
    "Entry",
    "Explanation",
    "History",
    "Moment",
    "compare",
    "explain",
]
