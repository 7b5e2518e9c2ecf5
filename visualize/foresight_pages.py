"""The pages of a simulation, a what-if and a scan. Each function gives a title and a body."""

from bt_decision.analysis.simulation.report import Summary
from bt_decision.analysis.simulation.wording import counted, span
from bt_decision.visualize import charts, page
from bt_decision.visualize.diagram import draw


def simulation(report: Summary) -> tuple[str, str]:
    flow, fates = report.flow, _fates(report)
    title = f"Simulation of {flow.name}"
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
    gaps = [(path, "never reached") for path in report.unreached]
    gaps += [(path, "never true") for path in report.never_held]
    return title, "".join(
        (
            page.header(title, " · ".join(facts)),
            page.tiles(figures),
            page.side_by_side(
                page.section("Outcomes", page.figure(outcomes)),
                page.section("Outcomes against labels", _confusion(report)),
            ),
            page.section("Waits", *_waits(report)),
            page.section("Errors", page.table(("error", "cases"), list(report.errors.items()))),
            page.section("Traffic", page.figure(draw(flow, traffic=report.traffic).svg())),
            page.section("What these cases did not cover", page.table(("node", ""), gaps)),
        )
    )


def _fates(report: Summary) -> dict[str, int]:
    """Each outcome and, in brackets, each status that has none."""
    unfinished = {f"({s})": n for s, n in report.status_counts.items() if s != "completed"}
    return dict(report.counts.most_common()) | unfinished


def _confusion(report: Summary) -> str:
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
