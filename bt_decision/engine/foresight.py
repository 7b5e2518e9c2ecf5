"""The calls that ask what recorded runs would have done otherwise."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from bt_decision.core.record import read_head
from bt_decision.core.times import to_micros
from bt_decision.engine.store import Store
from bt_decision.errors import InvalidInput, did_you_mean
from bt_decision.flow import Flow, require_flow

if TYPE_CHECKING:
    from bt_decision.analysis.simulation import ScanReport, WhatIfReport, WhyNot
    from bt_decision.analysis.simulation.costs import CostTable
    from bt_decision.analysis.simulation.history import RecordedRun
    from bt_decision.cases import Case


class Foresight(Store):
    """None of these calls writes to the store, or runs an action, a notice or a task."""

    def what_if(
        self,
        flow: Flow | str,
        *,
        since: datetime | None = None,
        before: datetime | None = None,
        runs: Iterable[str] | None = None,
        respond: Mapping[str, Any] | None = None,
        seed: int | str = 0,
        recompute: Iterable[str] = (),
        costs: "CostTable | None" = None,
        review_cost: float = 0,
    ) -> "WhatIfReport":
        """Take the recorded runs of this flow's name through it, reusing what the record holds.

        `respond` models the answers that nobody gave; without one such a run is undetermined.
        """
        from bt_decision.analysis.simulation.costs import Costs
        from bt_decision.analysis.simulation.playing import Stage
        from bt_decision.analysis.simulation.what_if import Trial, WhatIfReport, compare

        flow = self._named(flow)
        trial = Trial(Stage(flow, respond, seed, 0), recompute)
        prices = Costs(flow.outcomes, costs, review_cost)
        real, erased = compare(self._histories(flow, since, before, runs), [trial])
        return WhatIfReport(trial, real, erased, prices)

    def scan(
        self,
        flow: Flow | str,
        param: str,
        values: Iterable[Any],
        *,
        max_reviews: float | None = None,
        since: datetime | None = None,
        before: datetime | None = None,
        runs: Iterable[str] | None = None,
        respond: Mapping[str, Any] | None = None,
        seed: int | str = 0,
        costs: "CostTable | None" = None,
        review_cost: float = 0,
    ) -> "ScanReport":
        """A what-if at each value of a param. `max_reviews` is a count, or a share below 1."""
        from bt_decision.analysis.simulation.costs import Costs
        from bt_decision.analysis.simulation.playing import Stage
        from bt_decision.analysis.simulation.report import Figures
        from bt_decision.analysis.simulation.scanning import ScanReport, variants
        from bt_decision.analysis.simulation.what_if import Trial, compare

        flow = self._named(flow)
        prices, flows = (
            Costs(flow.outcomes, costs, review_cost),
            variants(flow, param, values, max_reviews),
        )
        trials = [Trial(Stage(one, respond, seed, 0), lists=False) for one in flows]
        compare(self._histories(flow, since, before, runs), trials)
        figures = [Figures(one.stage.flow, one.tally, prices) for one in trials]
        changed: list[int | None] = [one.changed for one in trials]
        return ScanReport(flow, param, list(zip(figures, changed, strict=True)), max_reviews)

    def why_not(
        self, run_id: str, outcome: str | None = None, *, keys: Iterable[str] | None = None
    ) -> "WhyNot":
        """For each input and signal, or those in `keys`, the smallest change that would have given
        this run another outcome, or the one named. Signals that read a changed value are called."""
        from bt_decision.analysis.simulation.why_not import why_not

        version = self._runner.load(run_id).program.version
        flow = self._runner.catalog.version(version)
        return why_not(flow, next(self._histories(flow, None, None, [run_id])), outcome, keys)

    def cases(
        self, flow: Flow | str, *, since: datetime | None = None, before: datetime | None = None
    ) -> "Iterator[Case[Any]]":
        """The inputs of this flow's recorded runs, corrections included, for `simulate`.

        Each has its run's id, and any true outcome under "label".
        """
        from bt_decision.cases import Case

        flow = self._named(flow)
        for number, history in enumerate(self._histories(flow, since, before, None), 1):
            if not history.is_erased:
                run = history.run
                keys = run.program.inputs.keys() & flow.program.inputs.keys()
                fields = {key: run.thaw(run.board[key]) for key in keys}
                yield Case(number, run.id, fields, {"label": history.label or ""})

    def _named(self, flow: Flow | str) -> Flow:
        """A flow that is only tried is not one that the engine has been given."""
        return self.flow(flow) if isinstance(flow, str) else require_flow(flow)

    def _histories(
        self, flow: Flow, since: datetime | None, before: datetime | None, ids: Iterable[str] | None
    ) -> "Iterator[RecordedRun]":
        from bt_decision.analysis.simulation.history import RecordedRun, recorded_runs

        journal, runner = self._journal, self._runner
        names = dict(journal.versions())
        if names and flow.name not in names.values():
            raise InvalidInput(
                f'The store has no run of a flow called "{flow.name}". It has: '
                f"{', '.join(sorted({*names.values()}))}.{did_you_mean(flow.name, names.values())}"
            )
        first = -(2**63) if since is None else to_micros(since)
        end, now = 2**63 if before is None else to_micros(before), runner.now()
        wanted = dict.fromkeys([ids] if isinstance(ids, str) else ids or ())
        chosen = (journal.steps(runner.load(run_id).id) for run_id in wanted)
        for steps in recorded_runs(journal) if ids is None else chosen:
            head = read_head(steps[0].head)
            if first <= head.at < end and names.get(head.version) == flow.name:
                yield RecordedRun(steps, runner.catalog.version, journal, now)
