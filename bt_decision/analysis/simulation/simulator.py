"""`simulate`: many cases through a flow, with nothing real but its signals."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from itertools import repeat
from operator import attrgetter
from os import PathLike
from typing import Any

from bt_decision.analysis.simulation.batches import Labels, batches
from bt_decision.analysis.simulation.costs import Costs, CostTable
from bt_decision.analysis.simulation.playing import ModelRun, Stage, start_micros
from bt_decision.analysis.simulation.report import SimulationReport
from bt_decision.analysis.simulation.tally import Tally
from bt_decision.analysis.simulation.virtual import Ending
from bt_decision.core.times import Duration
from bt_decision.flow import Flow


def simulate(
    flow: Flow,
    cases: Iterable[Any],
    respond: Mapping[str, Any] | None = None,
    seed: int | str = 0,
    *,
    id_field: str | None = None,
    labels: Labels = None,
    costs: CostTable | None = None,
    review_cost: float = 0,
    start: datetime | None = None,
    until: Duration | None = None,
    sweep: Duration = "1h",
    store: str | PathLike[str] | None = None,
    each: Callable[[str, Ending], object] | None = None,
    keep: bool = True,
) -> SimulationReport:
    stage = Stage(flow, respond, seed, start_micros(start), until, sweep)
    prices, tally = Costs(flow.outcomes, costs, review_cost), Tally()
    outcomes, statuses = [], []
    for batch in batches(cases, id_field, labels):
        endings = []
        for case, case_id, label in zip(batch.cases, batch.ids, batch.labels or repeat(None)):
            run = ModelRun(stage, case_id, label)
            endings.append(run.decide(case))
            tally.add(endings[-1], label)
        outcomes += map(attrgetter("outcome"), endings)
        statuses += map(attrgetter("status"), endings)
    report = SimulationReport(flow, tally, prices, seed, stage.start)
    report.outcomes, report.statuses = outcomes, statuses
    return report
