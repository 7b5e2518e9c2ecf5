"""Diagrams, charts and offline reports. docs/diagrams.md describes them."""

from bt_decision.visualize.diagram import Diagram, draw
from bt_decision.visualize.traffic import ledger_traffic

__all__ = ["Diagram", "draw", "ledger_traffic"]
