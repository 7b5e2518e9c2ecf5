"""One offline HTML file for a run, a diagram or a report."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from bt_decision.analysis.simulation.report import Figures
from bt_decision.analysis.simulation.scanning import ScanReport
from bt_decision.analysis.simulation.what_if import WhatIfReport
from bt_decision.errors import InvalidInput
from bt_decision.flow import Flow
from bt_decision.ledger.result import Result
from bt_decision.run import Run
from bt_decision.visualize import foresight_pages, ledger_pages, page
from bt_decision.visualize.diagram import Diagram, draw
from bt_decision.visualize.saving import write_file
from bt_decision.visualize.timeline import Timeline

if TYPE_CHECKING:
    from bt_decision.engine import Engine


def to_html(thing: object, engine: "Engine | None" = None) -> str:
    """A whole page for a flow, diagram, run, timeline, simulation, what-if, scan or ledger report.

    A run needs its `engine`, which has the record of its ticks.
    """
    if isinstance(thing, Run):
        if engine is None:
            raise InvalidInput("A run's page is made from its record. Pass engine= as well.")
        thing = Timeline(engine, thing.id)
    if isinstance(thing, Flow | Diagram | Timeline):
        return (draw(thing) if isinstance(thing, Flow) else thing).html()
    return page.document(*_report(thing))


def save_html(thing: object, path: str | PathLike[str], engine: "Engine | None" = None) -> Path:
    """Write the page of `to_html`. It needs no other file and no network."""
    return write_file(path, to_html(thing, engine))


def notebook_html(thing: object) -> str:
    """What a report shows in a notebook."""
    return page.fragment(_report(thing)[1])


def _report(thing: object) -> tuple[str, str]:
    """Its title and its body."""
    if isinstance(thing, Figures):
        return foresight_pages.simulation(thing)
    if isinstance(thing, WhatIfReport):
        return foresight_pages.what_if(thing)
    if isinstance(thing, ScanReport):
        return foresight_pages.scan(thing)
    if isinstance(thing, Result):
        return ledger_pages.result_page(thing)
    raise InvalidInput(
        f"There is no page for a {type(thing).__name__}. Give a flow, a diagram, a run, or the "
        "report of a simulation, a what-if, a scan or the ledger."
    )
