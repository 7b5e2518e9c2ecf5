"""Diagrams, charts and offline reports. docs/diagrams.md describes them."""

from bt_decision.visualize.diagram import Diagram, draw

__all__ = ["Diagram", "draw"]
