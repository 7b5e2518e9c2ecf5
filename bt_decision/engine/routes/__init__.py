"""The ways that many cases take through a flow, remembered so that following one needs no tick.

Runs with the same history stand in the same control state. From there, cases that agree on their
conditions have the same events and end in the same state. A real tick teaches such a route. Later
cases evaluate its conditions, call its signals, open its wait, and get the rest as it was recorded.
Any other case is ticked, and either way the record is the same, byte for byte.
"""

from bt_decision.engine.routes.following import Routes

__all__ = ["Routes"]
