"""Know before you deploy: simulation, what-if on recorded runs, scans and why-not."""

from bt_decision.analysis.simulation.by_hand import Simulation
from bt_decision.analysis.simulation.generating import generate_cases
from bt_decision.analysis.simulation.models import Answer, Person, Service, exponential, lognormal
from bt_decision.analysis.simulation.report import SimulationReport
from bt_decision.analysis.simulation.scanning import ScanReport, scan
from bt_decision.analysis.simulation.simulator import simulate
from bt_decision.analysis.simulation.what_if import WhatIfReport
from bt_decision.analysis.simulation.why_not import WhyNot

__all__ = [
    "Answer",
    "Person",
    "ScanReport",
    "Service",
    "Simulation",
    "SimulationReport",
    "WhatIfReport",
    "WhyNot",
    "exponential",
    "generate_cases",
    "lognormal",
    "scan",
    "simulate",
]
