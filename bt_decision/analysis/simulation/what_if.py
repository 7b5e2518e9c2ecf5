"""What recorded runs would have come to under another flow."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from bt_decision.analysis.simulation.costs import Costs
from bt_decision.analysis.simulation.divergence import first_difference
from bt_decision.analysis.simulation.history import RecordedRun
from bt_decision.analysis.simulation.playing import Stage
from bt_decision.analysis.simulation.report import Figures, Summary
from bt_decision.analysis.simulation.rerun import Rerun
from bt_decision.analysis.simulation.tally import Tally
from bt_decision.analysis.simulation.wording import Shown, line, table
from bt_decision.core.effects import is_notice
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields
from bt_decision.run import public_wait
from bt_decision.words import counted

_LISTED = 20


@dataclass(frozen=True, slots=True)
class Difference:
    """One run. `before` and `after` are outcomes or, for a run without one, statuses.

    `node` is the first that differs: it `was` one thing and `now` is another. An undetermined run
    has no `after`, and `needs` says what nobody gave.
    """

    run_id: str
    before: str
    after: str | None
    node: str | None
    path: str | None
    was: str
    now: str
    needs: str | None = None

    @property
    def why(self) -> str:
        return f"{self.was} → {self.now}" if self.was else ""


def fate(run: RunState) -> str:
    """Its outcome, or its status in brackets, as an outcome may have a status's name."""
    return run.outcome if run.status == "completed" and run.outcome else f"({run.status})"


def needs(rerun: Rerun) -> str | None:
    """What the record lacks to tell how this run ends. None if it stands as the real one does."""
    run, real = rerun.run, rerun.history.run
    if rerun.obstacle or run.status != "waiting":
        return rerun.obstacle
    waits = [wait for wait in run.waits.values() if not is_notice(wait)]
    real_waits = {
        (rerun.match(real.program.at(wait.slot)), wait.kind)
        for wait in real.waits.values()
        if not is_notice(wait)
    }
    is_level = (real.status, real.outcome) == (run.status, run.outcome)
    if is_level and real_waits == {(run.program.at(wait.slot), wait.kind) for wait in waits}:
        asked = [rerun.matches.get(w.number) for w in waits if w.kind in ("human", "task")]
        if all(one is not None and one.closed is None for one in asked):
            return None
    waits.sort(key=lambda wait: wait.kind == "timer")
    return public_wait(run, waits[0]).what if waits else "a loop to end"


class Trial:
    """Takes recorded runs one at a time, and keeps only those that differ."""

    def __init__(self, stage: Stage, recompute: Iterable[str] = (), lists: bool = True) -> None:
        self.stage, self.lists = stage, lists
        names = [recompute] if isinstance(recompute, str) else recompute
        self.recompute = [stage.flow.program.find(name) for name in names]
        self.tally = Tally()
        self.changed = self.undetermined = 0
        self.differences: list[Difference] = []
        self.edited: set[str] = set()

    def add(self, history: RecordedRun) -> None:
        rerun = Rerun(self.stage, history, self.recompute)
        rerun.rerun()
        ending, lacking = rerun.ending(), needs(rerun)
        if rerun.obstacle:
            ending.status, ending.outcome = "waiting", None
        self.tally.add(ending, history.label)
        self.edited |= rerun.edited
        before, after = fate(history.run), None if lacking else fate(rerun.run)
        if before == after or rerun.is_continued:
            return
        self.changed += after is not None
        self.undetermined += after is None
        if self.lists:
            node, was, now = first_difference(rerun) if rerun.trails else (None, "", "")
            name, path = (node.name, node.path) if node else (None, None)
            difference = Difference(history.run.id, before, after, name, path, was, now, lacking)
            self.differences.append(difference)


def compare(histories: Iterable[RecordedRun], trials: list[Trial]) -> tuple[Tally, int]:
    """Returns what really happened, and how many runs were erased."""
    before, erased = Tally(), 0
    for history in histories:
        if history.is_erased:
            erased += 1
            continue
        before.add(history.ending(), history.label)
        for trial in trials:
            trial.add(history)
    return before, erased


class WhatIfReport(Shown):
    """`changed` and `undetermined` are run ids. `differences` has a Difference for each of both."""

    def __init__(self, trial: Trial, before: Tally, erased: int, costs: Costs) -> None:
        self.flow, self.erased = trial.stage.flow, erased
        self.before = Figures(self.flow, before, costs)
        self.after = Summary(self.flow, trial.tally, costs)
        self.runs, self.traffic = self.before.cases, self.after.traffic
        self.differences = {one.run_id: one for one in trial.differences}
        self.changed = [one.run_id for one in trial.differences if one.after is not None]
        self.undetermined = [one.run_id for one in trial.differences if one.after is None]
        self.review_change = self.after.reviews - self.before.reviews
        self.moves = Counter((d.before, d.after) for d in trial.differences if d.after)
        # Signals whose code differs from that which gave the results that were reused.
        self.edited = sorted(trial.edited)

    def to_dict(self) -> Fields:
        names = ("runs", "erased", "changed", "undetermined", "review_change", "edited")
        return {
            "flow": self.flow.name,
            "version": self.flow.version,
            **{name: getattr(self, name) for name in names},
            "differences": [asdict(one) for one in self.differences.values()],
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
        }

    def text(self, listed: int | None = _LISTED) -> str:
        before, after, flow = self.before, self.after, self.flow
        lines = [
            f"{line(flow.name)} {flow.version[:8]} on {counted(self.runs, 'recorded run')}: "
            f"{len(self.changed):,} changed, {len(self.undetermined):,} undetermined",
            "",
        ]
        old, new = before.fates(), after.fates()
        rows: list[tuple[object, ...]] = [(o, old[o], new[o]) for o in {**old, **new}]
        rows.append(("automation", *(f"{side.automation_rate:.1%}" for side in (before, after))))
        rows.append(("reviews", before.reviews, after.reviews))
        if before.cost is not None:
            rows.append(("cost", before.cost_text(), after.cost_text()))
        lines += table(("", "recorded", "what if"), rows)
        for title, ids in (("Changed", self.changed), ("Undetermined", self.undetermined)):
            if ids:
                shown = [self.differences[run_id] for run_id in ids[:listed]]
                header = ("run", "recorded", "what if" if shown[0].after else "needs")
                cells = (
                    (d.run_id, d.before, d.after or d.needs, d.node or "", d.why) for d in shown
                )
                lines += ["", f"{title}:", *table((*header, "first difference", ""), cells, 5)]
                lines += [f"  and {len(ids) - len(shown):,} more"] * (len(ids) > len(shown))
        if self.erased:
            lines += ["", f"Left out: {counted(self.erased, 'run')} whose data was erased."]
        if self.edited:
            lines += [
                "",
                f"Recorded results were reused for {line(', '.join(self.edited))}, whose code has "
                "changed under the same version. To try the new code, recompute it.",
            ]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.text()
