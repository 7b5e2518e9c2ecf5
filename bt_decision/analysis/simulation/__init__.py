"""Know before you deploy: simulation, what-if on recorded runs, scans and why-not."""

from bt_decision.analysis.simulation.models import Answer, Person, Service, exponential, lognormal
from bt_decision.analysis.simulation.report import SimulationReport
from bt_decision.analysis.simulation.simulator import simulate

__all__ = [
    "Answer",
    "Person",
    "Service",
    "SimulationReport",
    "exponential",
    "lognormal",
    "simulate",
]
