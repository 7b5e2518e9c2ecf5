"""One param over a range of values: automation, review load and cost at each, and the best."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from bt_decision.analysis.simulation.batches import Labels, batches
from bt_decision.analysis.simulation.costs import Costs, CostTable
from bt_decision.analysis.simulation.models import is_amount
from bt_decision.analysis.simulation.playing import Stage, start_micros
from bt_decision.analysis.simulation.report import Figures
from bt_decision.analysis.simulation.simulator import Simulator
from bt_decision.analysis.simulation.tally import Tally
from bt_decision.analysis.simulation.wording import Shown, line, table
from bt_decision.core.times import Duration
from bt_decision.core.values import Fields
from bt_decision.errors import InvalidInput
from bt_decision.flow import Flow, require_flow
from bt_decision.words import counted

MOST_VALUES = 1000


@dataclass(frozen=True)
class ScanRow:
    """`undecided` cases have no outcome; `worst_cost` gives each the dearest that it could get.

    `changed` compares with the record, and is None in a scan of cases.
    """

    value: Any
    automation_rate: float
    reviews: int
    cost: float | None
    worst_cost: float | None
    undecided: int
    changed: int | None
    counts: dict[str, int]


def variants(flow: Flow, param: str, values: Iterable[Any], limit: float | None) -> list[Flow]:
    if limit is not None and not is_amount(limit):
        raise InvalidInput(f"max_reviews must be a count or a share below 1, not {limit!r:.40}.")
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    listed = list(islice(values, MOST_VALUES + 1)) if is_list else []
    if not 0 < len(listed) <= MOST_VALUES:
        raise InvalidInput(f"A scan takes a list of 1 to {MOST_VALUES:,} values.")
    return [flow.with_params(**{param: value}) for value in listed]


class ScanReport(Shown):
    """`best` is the row with the lowest worst cost among those within `max_reviews`.

    With no labels, it is the row that uses most of the reviews allowed. Ties go to fewer reviews,
    then to the value nearest the present one.
    """

    def __init__(
        self,
        flow: Flow,
        param: str,
        results: list[tuple[Figures, int | None]],
        max_reviews: float | None,
    ) -> None:
        self.flow, self.param, self.current = flow, param, flow.params[param]
        self.cases, self.labelled = results[0][0].cases, results[0][0].labelled
        is_share = max_reviews is not None and 0 < max_reviews < 1
        self.max_reviews = max_reviews
        if max_reviews is not None:
            self.max_reviews = int(round(max_reviews * (self.cases if is_share else 1), 6))
        self._costs = [figures.cost_text() for figures, _ in results]
        self.rows = [
            ScanRow(
                figures.flow.params[param],
                figures.automation_rate,
                figures.reviews,
                figures.cost,
                figures.worst_cost,
                figures.cases - figures.counts.total(),
                changed,
                dict(figures.counts),
            )
            for figures, changed in results
        ]
        limit = self.max_reviews
        allowed = [row for row in self.rows if limit is None or row.reviews <= limit]
        can_judge = self.cases and (self.labelled or limit is not None)
        self.best = min(allowed, key=self._demerit, default=None) if can_judge else None
        self.suggestion = None if self.best is None else self.best.value

    def _demerit(self, row: ScanRow) -> tuple[float, ...]:
        try:
            distance = float(abs(row.value - self.current))
        except TypeError:
            distance = row.value != self.current
        if self.labelled:
            return round(row.worst_cost or 0, 9), row.reviews, distance
        return -row.reviews, distance

    def advice(self) -> str:
        best, limit = self.best, self.max_reviews
        within = "" if limit is None else f" within {counted(int(limit), 'review')}"
        if not self.cases:
            return "No value is suggested: there are no cases."
        if best is None and limit is None:
            return "No value is suggested: there are no labels and no limit on reviews."
        if best is None:
            fewest = min(row.reviews for row in self.rows)
            return f"No value stays{within}. The fewest are {fewest:,}."
        if not self.labelled:
            why = f"the most reviews{within}; with no labels, cost is unknown"
        elif any(row.cost != row.worst_cost for row in self.rows):
            why = f"the lowest cost{within}, counting each undecided case at its worst"
        else:
            why = f"the lowest cost{within}"
        return f"Suggested: {line(self.param)} = {line(best.value)}, which has {why}."

    def to_dict(self) -> Fields:
        names = ("param", "current", "cases", "labelled", "max_reviews", "suggestion")
        return {
            "flow": self.flow.name,
            **{name: getattr(self, name) for name in names},
            "advice": self.advice(),
            "rows": [asdict(row) for row in self.rows],
        }

    def __str__(self) -> str:
        rows = self.rows
        columns: dict[str, list[Any]] = {
            "": ["best" if r is self.best else "now" * (r.value == self.current) for r in rows],
            f"{self.param} ": [row.value for row in rows],
            "automation": [f"{row.automation_rate:.1%}" for row in rows],
            "reviews": [row.reviews for row in rows],
            "cost": self._costs,
            "undecided": [row.undecided for row in rows],
            "changed": [row.changed for row in rows],
        }
        columns = {k: v for k, v in columns.items() if any(cell not in (None, "") for cell in v)}
        title = f"{line(self.flow.name)}: {line(self.param)} on {counted(self.cases, 'case')}"
        cells = zip(*columns.values(), strict=True)
        return "\n".join([title, "", *table(list(columns), cells, 0), "", self.advice()])


def scan(
    flow: Flow,
    cases: Iterable[Any],
    param: str,
    values: Iterable[Any],
    *,
    max_reviews: float | None = None,
    respond: Mapping[str, Any] | None = None,
    seed: int | str = 0,
    id_field: str | None = None,
    labels: Labels = None,
    costs: CostTable | None = None,
    review_cost: float = 0,
    start: datetime | None = None,
    until: Duration | None = None,
    assume_silence: bool = False,
) -> ScanReport:
    """Simulate the cases at each value of a param, with the same draws. They are read once."""
    require_flow(flow)
    prices, begun = Costs(flow.outcomes, costs, review_cost), start_micros(start)
    flows = variants(flow, param, values, max_reviews)
    stages = (
        Stage(one, respond, seed, begun, until, assume_silence=assume_silence) for one in flows
    )
    work = [(Simulator(stage), Tally()) for stage in stages]
    for batch in batches(cases, id_field, labels):
        for simulator, tally in work:
            tally.merge(simulator.run(batch).tally)
            prices.require_known(tally.labels())
    results = [Figures(simulator.stage.flow, tally, prices) for simulator, tally in work]
    return ScanReport(flow, param, [(figures, None) for figures in results], max_reviews)
