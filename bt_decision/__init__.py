"""A durable behaviour-tree engine for decisions that people answer for."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from bt_decision.errors import BTError

# In a checkout, nodes/, trees/ and visualize/ stand beside this package rather than inside it.
_HERE = os.path.dirname(__file__)
if not os.path.isdir(os.path.join(_HERE, "nodes")):
    __path__.append(os.path.dirname(_HERE))

if TYPE_CHECKING:
    from bt_decision.analysis.evidence import Receipt
    from bt_decision.analysis.proof import check, prove
    from bt_decision.analysis.simulation import (
        Person,
        Service,
        Simulation,
        generate_cases,
        scan,
        simulate,
    )
    from bt_decision.engine import AsyncEngine, Engine, Worker
    from bt_decision.flow import Change, Flow, Guarantee
    from bt_decision.run import Event, Run, Wait

# Loaded on first use, so that `btd --help` need not wait for py_trees and pydantic.
_HOMES = {
    "AsyncEngine": "engine",
    "Change": "flow",
    "Engine": "engine",
    "Guarantee": "flow",
    "check": "analysis.proof",
    "prove": "analysis.proof",
    "Person": "analysis.simulation",
    "Service": "analysis.simulation",
    "Simulation": "analysis.simulation",
    "generate_cases": "analysis.simulation",
    "scan": "analysis.simulation",
    "simulate": "analysis.simulation",
    "Event": "run",
    "Flow": "flow",
    "Receipt": "analysis.evidence",
    "Run": "run",
    "Wait": "run",
    "Worker": "engine",
}

__all__ = [
    "AsyncEngine",
    "BTError",
    "Change",
    "Engine",
    "Event",
    "Flow",
    "Guarantee",
    "Person",
    "Receipt",
    "Run",
    "Service",
    "Simulation",
    "Wait",
    "Worker",
    "check",
    "generate_cases",
    "prove",
    "scan",
    "simulate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bt_decision' has no attribute {name!r}")
    return getattr(import_module(f"bt_decision.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
