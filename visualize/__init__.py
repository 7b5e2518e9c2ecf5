"""Diagrams, charts and offline reports. docs/diagrams.md describes them."""

from bt_decision.visualize.diagram import Diagram, draw
from bt_decision.visualize.ledger_pages import report_charts
from bt_decision.visualize.reports import notebook_html, save_html, to_html
from bt_decision.visualize.timeline import Timeline
from bt_decision.visualize.traffic import ledger_traffic

__all__ = [
    "Diagram",
    "Timeline",
    "draw",
    "ledger_traffic",
    "notebook_html",
    "report_charts",
    "save_html",
    "to_html",
]
