"""What an organisation remembers of its decisions: its rules, their changes and the reasons."""

from bt_decision.analysis.memory.log import Version, versions_of
from bt_decision.analysis.memory.rules import Feedback, RuleUse, memory_page, rule_uses
from bt_decision.analysis.memory.search import Hit, search

__all__ = [
    "Feedback",
    "Hit",
    "RuleUse",
    "Version",
    "memory_page",
    "rule_uses",
    "search",
    "versions_of",
]
