"""A flow's definition: as a Python tree, as a spec, and as a program to tick."""

from bt_decision.flow.flow import Flow, require_flow
from bt_decision.flow.spec import Change, Guarantee, flow_schema

__all__ = ["Change", "Flow", "Guarantee", "flow_schema", "require_flow"]
