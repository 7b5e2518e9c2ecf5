"""The pages of a simulation, a what-if and a scan. Each function gives a title and a body."""

from typing import Any

from bt_decision.analysis.explanation import wording
from bt_decision.analysis.simulation.report import Figures, Summary
from bt_decision.analysis.simulation.scanning import ScanReport
from bt_decision.analysis.simulation.what_if import WhatIfReport
from bt_decision.analysis.simulation.wording import amount, span
from bt_decision.visualize import charts, page
from bt_decision.visualize.diagram import draw
from bt_decision.visualize.text import is_number
from bt_decision.words import counted


def simulation(report: Figures) -> tuple[str, str]:
    flow, fates = report.flow, report.fates()
    title = f"Simulation of {flow.name}" if isinstance(report, Summary) else flow.name
    facts = [f"version {flow.version[:8]}"]
    facts += [f"seed {report.seed}"] if hasattr(report, "seed") else []
    figures = [
        ("Cases", f"{report.cases:,}"),
        ("Automated", charts.percent(report.automation_rate)),
        ("Reviews", f"{report.reviews:,}"),
        ("Missed deadlines", f"{report.missed_deadlines:,}"),
    ]
    if report.cost is not None:
        figures.append((f"Cost, with {counted(report.labelled, 'label')}", report.cost_text()))
    if report.duration and report.duration.longest:
        figures.append(("Time to an outcome, p90", span(report.duration.p90)))
    outcomes = charts.bars(
        "Outcomes",
        list(fates),
        {"cases": list(fates.values())},
        lambda cases: f"{cases:,} ({cases / report.cases:.1%})",
    )
    return title, "".join(
        (
            page.header(title, " · ".join(facts)),
            page.tiles(figures),
            page.side_by_side(
                page.section("Outcomes", page.figure(outcomes)),
                page.section("Outcomes against labels", _confusion(report)),
            ),
            page.section("Errors", page.table(("error", "cases"), list(report.errors.items()))),
            _by_node(report) if isinstance(report, Summary) else "",
        )
    )


def _by_node(report: Summary) -> str:
    gaps = [(path, "never reached") for path in report.unreached]
    gaps += [(path, "never true") for path in report.never_held]
    return (
        page.section("Waits", *_waits(report))
        + page.section("Traffic", page.figure(draw(report.flow, traffic=report.traffic).svg()))
        + page.section("What these cases did not cover", page.table(("node", ""), gaps))
    )


def what_if(report: WhatIfReport) -> tuple[str, str]:
    flow, before, after = report.flow, report.before, report.after
    title = f"What if: {flow.name}"
    notes = [f"version {flow.version[:8]} on {counted(report.runs, 'recorded run')}"]
    notes += [f"Params: {wording.fields(flow.params)}"] if flow.params else []
    if report.erased:
        notes.append(f"Left out: {counted(report.erased, 'run')} whose data was erased.")
    if report.edited:
        notes.append(f"Recorded results were reused for edited code: {', '.join(report.edited)}.")
    figures = [
        ("Changed", f"{len(report.changed):,}"),
        ("Undetermined", f"{len(report.undetermined):,}"),
        ("Automated", " → ".join(charts.percent(s.automation_rate) for s in (before, after))),
        ("Reviews", f"{before.reviews:,} → {after.reviews:,}"),
    ]
    if before.cost is not None:
        figures.append(("Cost", f"{before.cost_text()} → {after.cost_text()}".replace(" to ", "–")))
    old, new = before.fates(), after.fates()
    fates = list({**old, **new})
    sides = {"recorded": [old[f] for f in fates], "what if": [new[f] for f in fates]}
    moves = {f"{a} → {b}": count for (a, b), count in report.moves.most_common()}
    moved = charts.bars("Changes", list(moves), {"runs": list(moves.values())})

    def listed(ids: list[str], column: str) -> str:
        found = (report.differences[run_id] for run_id in ids)
        rows = [(d.run_id, d.before, d.after or d.needs, d.node, d.why) for d in found]
        return page.table(("run", "recorded", column, "first difference", "how"), rows)

    return title, "".join(
        (
            page.header(title, *notes),
            page.tiles(figures),
            page.side_by_side(
                page.section("Outcomes", page.figure(charts.bars("Outcomes", fates, sides))),
                page.section("Changes", page.figure(moved)),
            ),
            page.section("Changed runs", listed(report.changed, "what if")),
            page.section("Undetermined runs", listed(report.undetermined, "needs")),
            page.section("Traffic", page.figure(draw(flow, traffic=report.traffic).svg())),
        )
    )


def scan(report: ScanReport) -> tuple[str, str]:
    rows, param = report.rows, report.param
    title = f"Scan of {param} in {report.flow.name}"
    best = next((index for index, row in enumerate(rows) if row is report.best), None)
    is_numeric = all(is_number(row.value) for row in rows)
    values: list[float | str] = [float(r.value) if is_numeric else str(r.value) for r in rows]

    def plot(name: str, series: charts.Series, **options: Any) -> str:
        svg = charts.lines(name, values, series, x_label=param, marked=best, **options)
        return page.section(name, page.figure(svg))

    costs = {"cost": [row.cost for row in rows]}
    if any(row.worst_cost != row.cost for row in rows):
        costs["worst cost"] = [row.worst_cost for row in rows]
    outcomes = {o: [row.counts.get(o, 0) for row in rows] for o in report.flow.outcomes}
    columns: dict[str, list[Any]] = {
        f"{param} ": [row.value for row in rows],
        "": [
            ", ".join(
                ["suggested"] * (row is report.best) + ["now"] * (row.value == report.current)
            )
            for row in rows
        ],
        "automation": [f"{row.automation_rate:.1%}" for row in rows],
        "reviews": [row.reviews for row in rows],
        **{name: list(map(amount, series)) for name, series in costs.items()},
        "undecided": [row.undecided for row in rows],
        "changed": [row.changed for row in rows],
    }
    columns = {
        name: cells for name, cells in columns.items() if set(map(str, cells)) - {"", "None"}
    }
    table = page.table(list(columns), list(zip(*columns.values(), strict=True)), best)
    facts = f"{counted(report.cases, 'case')} · now {param} = {report.current}"
    return title, "".join(
        (
            page.header(title, facts, report.advice()),
            page.side_by_side(
                plot(
                    "Automation",
                    {"automated": [r.automation_rate for r in rows]},
                    show=charts.percent,
                ),
                plot(
                    "Review load", {"reviews": [r.reviews for r in rows]}, limit=report.max_reviews
                ),
                plot("Cost", costs),
                plot("Outcomes", outcomes),
            ),
            page.section("Each value", table),
        )
    )


def _confusion(report: Figures) -> str:
    labels = sorted({label for _, label in report.confusion})
    rows = [
        (outcome or "(no outcome)", *(report.confusion[outcome, label] for label in labels))
        for outcome in dict.fromkeys(outcome for outcome, _ in report.confusion)
    ]
    return page.table(("outcome", *(f"labelled {label}" for label in labels)), rows)


def _waits(report: Summary) -> tuple[str, str]:
    timed = [(wait.node, wait.times) for wait in report.waits if wait.times and wait.times.longest]
    chart = charts.bars(
        "Waiting times",
        [node for node, _ in timed],
        {
            "median": [times.median.total_seconds() for _, times in timed],
            "p90": [times.p90.total_seconds() for _, times in timed],
        },
        charts.seconds,
    )
    head = ("node", "kind", "opened", "still open", "missed", "escalations")
    rows = [
        (
            *(wait.path, wait.kind, wait.opened, wait.still_open, wait.missed, wait.escalations),
            *(span(getattr(wait.times, name, None)) for name in ("median", "p90", "longest")),
        )
        for wait in report.waits
    ]
    return page.figure(chart), page.table((*head, "median", "p90", "longest"), rows)
