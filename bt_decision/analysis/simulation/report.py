"""What a set of runs came to: outcomes, review load, cost, waiting times and coverage."""

from collections import Counter
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from bt_decision.analysis.simulation.costs import Costs
from bt_decision.analysis.simulation.tally import TESTING, Spread, Tally
from bt_decision.analysis.simulation.wording import Shown, amount, line, span, table
from bt_decision.core.times import MICROSECOND, to_datetime
from bt_decision.core.values import Fields
from bt_decision.flow import Flow
from bt_decision.words import counted

_LISTED = 10


@dataclass(frozen=True)
class Times:
    mean: timedelta
    median: timedelta
    p90: timedelta
    longest: timedelta

    @classmethod
    def of(cls, spread: Spread | None) -> "Times | None":
        if spread is None or not spread.buckets:
            return None
        mean = spread.total // spread.buckets.total()
        micros = mean, spread.percentile(0.5), spread.percentile(0.9), spread.longest
        return cls(*(MICROSECOND * value for value in micros))


@dataclass(frozen=True)
class Waiting:
    """The waits of one kind at one node. `times` covers those that ended, in time or not."""

    node: str
    path: str
    kind: str
    opened: int
    still_open: int
    missed: int
    escalations: int
    times: Times | None


class Figures(Shown):
    """What a simulation, either side of a what-if and each row of a scan all have.

    `cost` covers the labelled cases that have an outcome, and all reviews. `worst_cost` adds the
    dearest outcome for each labelled case that has none.
    """

    def __init__(self, flow: Flow, tally: Tally, costs: Costs) -> None:
        self.flow, self.cases = flow, tally.fates.total()
        self.counts: Counter[str] = Counter()
        self.status_counts: Counter[str] = Counter()
        self.confusion: Counter[tuple[str | None, str]] = Counter()
        self.automated = self.reviewed = 0
        for (status, outcome, label, asked), count in sorted(tally.fates.items(), key=repr):
            self.status_counts[status] += count
            self.reviewed += count * asked
            if outcome is not None:
                self.counts[outcome] += count
            if label is not None:
                self.confusion[outcome, label] += count
            self.automated += count * (status == "completed" and not asked)
        self.automation_rate = self.automated / self.cases if self.cases else 0.0
        self.reviews = sum(n for key, n in tally.waits.items() if key[1:] == ("human", "opened"))
        self.missed_deadlines = sum(n for key, n in tally.waits.items() if key[2] == "missed")
        self.errors = dict(sorted(tally.errors.items(), key=lambda item: (-item[1], item[0])))
        self.duration = Times.of(tally.durations)
        self._price(costs)

    def _price(self, costs: Costs) -> None:
        costs.require_used({label for _, label in self.confusion})
        self.labelled = self.confusion.total()
        self.cost: float | None = None
        self.worst_cost: float | None = None
        if self.labelled or costs.review:
            pairs = self.confusion.items()
            decided = sum(costs.of(o, label) * n for (o, label), n in pairs if o is not None)
            self.cost = decided + costs.review * self.reviews
            at_risk = sum(costs.worst(label) * n for (o, label), n in pairs if o is None)
            self.worst_cost = self.cost + at_risk

    def fates(self) -> Counter[str]:
        """Cases by outcome and, for those without one, by status in brackets."""
        statuses = self.status_counts - Counter(completed=self.counts.total())
        others = {f"({status})": count for status, count in statuses.items()}
        return Counter(dict(self.counts.most_common()) | others)

    def cost_text(self) -> str:
        is_settled = self.cost == self.worst_cost
        return amount(self.cost) + ("" if is_settled else f" to {amount(self.worst_cost)}")

    def to_dict(self) -> Fields:
        """Plain JSON data. Durations are in seconds."""
        names = (
            *("cases", "counts", "status_counts", "automated", "automation_rate", "reviewed"),
            *("reviews", "missed_deadlines", "labelled", "cost", "worst_cost", "errors"),
        )
        return {
            **{name: getattr(self, name) for name in names},
            "confusion": [
                {"outcome": outcome, "label": label, "cases": count}
                for (outcome, label), count in self.confusion.items()
            ],
            "duration": self.duration and asdict(self.duration, dict_factory=_in_seconds),
        }

    def __str__(self) -> str:
        shares = ((fate, n, f"{n / self.cases:.1%}") for fate, n in self.fates().items())
        lines = table(("outcome", "cases", "share"), shares)
        lines += ["", f"Automation rate: {self.automation_rate:.1%}"]
        lines.append(f"Review load: {self.reviews:,}, in {counted(self.reviewed, 'case')}")
        if self.cost is not None:
            lines.append(f"Cost: {self.cost_text()}, with {counted(self.labelled, 'label')}")
        if self.duration and self.duration.longest:
            median, p90 = span(self.duration.median), span(self.duration.p90)
            lines.append(f"Time to an outcome: median {median}, p90 {p90}")
        return "\n".join(lines)


class Summary(Figures):
    """The figures of runs of one flow, and so of each of its nodes too."""

    def __init__(self, flow: Flow, tally: Tally, costs: Costs) -> None:
        super().__init__(flow, tally, costs)
        nodes, visits = flow.program.nodes, tally.visits()
        self.waits = [
            Waiting(
                nodes[number].name,
                nodes[number].path,
                kind,
                tally.waits[number, kind, "opened"],
                tally.waits[number, kind, "open"],
                tally.waits[number, kind, "missed"],
                visits[number, "escalated"],
                Times.of(tally.times.get((number, kind))),
            )
            for number, kind in sorted({key[:2] for key in tally.waits})
        ]
        self.review_load = {wait.path: wait.opened for wait in self.waits if wait.kind == "human"}
        self._cover(visits)

    def _cover(self, visits: Counter[tuple[int, str]]) -> None:
        nodes = self.flow.program.nodes
        reached = {node for node in nodes if visits[node.number, "reached"]}
        names = ("reached", "succeeded", "failed", "waiting")
        self.traffic = {
            node.path: {name: visits[node.number, name] for name in names}
            for node in nodes
            if node in reached
        }
        # Each stands for its whole branch.
        self.unreached = [
            node.path
            for node in nodes
            if node not in reached and (node.above is None or node.above in reached)
        ]
        self.never_held = [
            node.path
            for node in nodes
            if node in reached and node.kind in TESTING and not visits[node.number, "held"]
        ]

    def to_dict(self) -> Fields:
        names = ("review_load", "unreached", "never_held", "traffic")
        return {
            "flow": self.flow.name,
            "version": self.flow.version,
            **super().to_dict(),
            **{name: getattr(self, name) for name in names},
            "waits": [asdict(wait, dict_factory=_in_seconds) for wait in self.waits],
        }

    def __str__(self) -> str:
        title = f"{line(self.flow.name)} {self.flow.version[:8]}: {counted(self.cases, 'case')}"
        lines = [title, "", super().__str__()]
        if self.waits:
            header = ("wait", "kind", "opened", "still open", "missed", "escalations")
            lines += ["", *table((*header, "median", "p90", "longest"), map(_row, self.waits), 2)]
        errors = [f"{count:,} × {error}" for error, count in self.errors.items()]
        sections = {
            "Errors": errors,
            "Never reached": self.unreached,
            "Never true": self.never_held,
        }
        for title, items in sections.items():
            if items:
                more = [f"  and {len(items) - _LISTED:,} more"] * (len(items) > _LISTED)
                lines += ["", f"{title}:", *(f"  {line(item)}" for item in items[:_LISTED]), *more]
        return "\n".join(lines)


class SimulationReport(Summary):
    """`outcomes` and `statuses` have one entry for each case, in order."""

    def __init__(self, flow: Flow, tally: Tally, costs: Costs, seed: int | str, start: int) -> None:
        super().__init__(flow, tally, costs)
        self.seed, self.start = seed, to_datetime(start)
        self.outcomes: list[str | None] = []
        self.statuses: list[str] = []
        # How many cases were taken step by step. The others followed a path that was known.
        self.stepped = 0

    def to_dict(self) -> Fields:
        return super().to_dict() | {"seed": self.seed, "start": self.start.isoformat()}


def _row(wait: Waiting) -> tuple[object, ...]:
    times = wait.times
    spans = map(span, (times.median, times.p90, times.longest)) if times else ("", "", "")
    return wait.node, wait.kind, wait.opened, wait.still_open, wait.missed, wait.escalations, *spans


def _in_seconds(pairs: list[tuple[str, Any]]) -> Fields:
    return {name: v.total_seconds() if isinstance(v, timedelta) else v for name, v in pairs}
