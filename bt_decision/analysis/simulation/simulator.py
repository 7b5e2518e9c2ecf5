"""`simulate`: many cases through a flow, with nothing real but its signals."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import datetime
from itertools import repeat
from os import PathLike
from typing import Any, NamedTuple

from bt_decision.analysis.simulation.batches import Batch, Labels, batches
from bt_decision.analysis.simulation.costs import Costs, CostTable
from bt_decision.analysis.simulation.playing import ModelRun, Stage, fields_of, start_micros
from bt_decision.analysis.simulation.report import SimulationReport
from bt_decision.analysis.simulation.shortcut import Shortcut
from bt_decision.analysis.simulation.storing import SimulationStore
from bt_decision.analysis.simulation.tally import Tally
from bt_decision.analysis.simulation.virtual import Ending
from bt_decision.analysis.simulation.workers import share, worker_count
from bt_decision.core.times import Duration
from bt_decision.flow import Flow
from bt_decision.journal import Commit

# Fewer cases than this do not repay the making of a shortcut.
_FEW = 40


class Done(NamedTuple):
    """What a batch came to. It has only the lists that someone has asked for."""

    tally: Tally
    stepped: int
    outcomes: list[str | None]
    statuses: list[str]
    endings: list[tuple[object, Ending]]


class Simulator:
    def __init__(
        self,
        stage: Stage,
        store: SimulationStore | None = None,
        keeps_outcomes: bool = False,
        keeps_endings: bool = False,
    ) -> None:
        self.stage, self.store = stage, store
        self.keeps_outcomes, self.keeps_endings = keeps_outcomes, keeps_endings
        self._shortcut: Shortcut | None = None
        self._seen = 0

    def run(self, batch: Batch) -> Done:
        self._seen += len(batch.ids)
        if self.store or self._seen < _FEW:
            endings, stepped = self._step_by_step(batch), len(batch.ids)
        else:
            shortcut = self._shortcut = self._shortcut or Shortcut(self.stage)
            shortcut.stepped = 0
            endings, stepped = shortcut.run(batch), shortcut.stepped
        tally = Tally()
        if batch.labels:
            for (ending, label), count in Counter(zip(endings, batch.labels, strict=True)).items():
                tally.add(ending, label, count)
        else:
            for ending, count in Counter(endings).items():
                tally.add(ending, None, count)
        kept = endings if self.keeps_outcomes else ()
        return Done(
            tally,
            stepped,
            [ending.outcome for ending in kept],
            [ending.status for ending in kept],
            list(zip(batch.ids, endings, strict=True)) if self.keeps_endings else [],
        )

    def _step_by_step(self, batch: Batch) -> Sequence[Ending]:
        store, endings = self.store, []
        commit = Commit() if store else None
        labels = batch.labels or repeat(None)
        for case, case_id, label in zip(batch.cases, batch.ids, labels, strict=False):
            run = ModelRun(self.stage, case_id, label)
            fields = fields_of(self.stage.flow, run.run, case)
            if store:
                run.run.id, run.commit = store.run_id(case_id), commit
            endings.append(run.decide(fields))
            if store and label is not None:
                run.take("label", {"label": label})
        if store and commit:
            store.save(commit, self.stage.claims)
        return endings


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
    assume_silence: bool = False,
    store: str | PathLike[str] | None = None,
    each: Callable[[str, Ending], object] | None = None,
    keep: bool = True,
    workers: int | None = 1,
) -> SimulationReport:
    """Take each case as far as it can go on a virtual clock. No action, notice or task is run.

    `respond` maps a node's name to an answer, a function, a Person or a Service; a wait with none
    stops that case's clock, unless `assume_silence`. Draws follow from `seed`, the case's id and
    the node. `labels` gives the true outcomes, as a field's name or a list. `each` is called with
    every case's id and Ending. With `keep=False` no outcomes are listed, and memory stays flat.
    """
    stage = Stage(flow, respond, seed, start_micros(start), until, sweep, assume_silence)
    prices, processes = Costs(flow.outcomes, costs, review_cost), worker_count(workers)
    tally, stepped = Tally(), 0
    outcomes: list[str | None] = []
    statuses: list[str] = []
    with ExitStack() as stack:
        kept = None
        if store is not None:
            kept = stack.enter_context(closing(SimulationStore(store, stage)))
        simulator = Simulator(stage, kept, keep, each is not None)
        work = batches(cases, id_field, labels)
        for done in share(simulator.run, work, 1 if kept or stage.has_claims else processes):
            tally.merge(done.tally)
            prices.require_known(done.tally.labels())
            stepped += done.stepped
            outcomes += done.outcomes
            statuses += done.statuses
            if each is not None:
                for case_id, ending in done.endings:
                    each(str(case_id), ending)
    report = SimulationReport(flow, tally, prices, seed, stage.start)
    report.outcomes, report.statuses, report.stepped = outcomes, statuses, stepped
    return report
