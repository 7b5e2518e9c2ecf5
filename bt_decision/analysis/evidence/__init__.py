"""The record as evidence: verification, anchors, replay, receipts and erasure."""

from bt_decision.analysis.evidence.erase import Erasure
from bt_decision.analysis.evidence.receipt import Receipt
from bt_decision.analysis.evidence.replay import Replay
from bt_decision.analysis.evidence.report import Finding, Verification

__all__ = ["Erasure", "Finding", "Receipt", "Replay", "Verification"]
