"""The page of a ledger report, or of any query's result."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from html import escape
from typing import Any, NamedTuple

from bt_decision.analysis.explanation import wording
from bt_decision.ledger import Report
from bt_decision.ledger.result import Result
from bt_decision.visualize import charts, page
from bt_decision.words import counted

_Rows = Sequence[dict[str, Any]]
_WEEK = timedelta(weeks=1)


class _Bars(NamedTuple):
    """A chart with a row of the report in each of its rows."""

    title: str
    labels: tuple[str, ...]
    values: tuple[str, ...]


_BARS = {
    "boundaries": (
        _Bars("Rates", ("path",), ("referral_rate", "approval_rate", "bad_rate")),
        _Bars("Review hours", ("path",), ("review_hours",)),
    ),
    "limits": (
        _Bars("Near each limit", ("fact", "operator", "threshold"), ("just_under", "just_over")),
    ),
    "overrides": (
        _Bars(
            "Overrides", ("decided_by", "decided"), ("overrides", "person_right", "proposal_right")
        ),
    ),
    "reviewers": (
        _Bars("Work", ("reviewer",), ("answers", "backlog")),
        _Bars("Hours to answer", ("reviewer",), ("p50_hours", "p95_hours")),
    ),
    "rules": (_Bars("Times checked and held", ("path",), ("checked", "fired")),),
    "signals": (_Bars("Against labels", ("path", "function_version"), ("agreement", "auc")),),
    "waiting": (_Bars("Open waits", ("path", "waits_for"), ("waits", "overdue")),),
}


def report_charts(report: Report) -> dict[str, str]:
    """The SVG of each chart that suits a report, by its title."""
    rows = report.dicts()
    drawn = dict(_bars(chart, rows) for chart in _BARS.get(report.name, ()))
    if report.name == "outcomes" and rows:
        drawn["Runs each week"] = _weekly(rows)
    if report.name == "by-field":
        drawn["Share of each outcome"] = _by_value(rows)
    if report.name == "just-under":
        limits = Counter(_labels(rows, ("fact", "operator", "threshold")))
        drawn["Cases"] = charts.bars("Cases", list(limits), {"cases": list(limits.values())})
    return {title: svg for title, svg in drawn.items() if svg}


def result_page(result: Result) -> tuple[str, str]:
    """Its title and its body."""
    title, drawn, query, notes = "Query result", dict[str, str](), "", list[str]()
    if isinstance(result, Report):
        title, drawn, notes = result.title, report_charts(result), result.notes
        query = f"<details><summary>The query</summary><pre>{escape(result.sql)}</pre></details>"
        rows: list[list[Any]] = [list(map(report_cell, result.columns, row)) for row in result]
    else:
        rows = [list(map(_cell, row)) for row in result]
    table = page.table([column.replace("_", " ") for column in result.columns], rows)
    figures = (page.section(name, page.figure(svg)) for name, svg in drawn.items())
    rest = page.section(counted(len(rows), "row"), table or page.note("Nothing to report."), query)
    return title, page.header(title, *notes) + page.side_by_side(*figures) + rest


def report_cell(column: str, value: object) -> str:
    if isinstance(value, list):
        return ", ".join(report_cell(column, one) for one in value)
    if isinstance(value, float) and _is_share(column):
        return f"{value:.1%}"
    shown = _cell(value)
    return shown if isinstance(shown, str) else "" if shown is None else wording.value(shown)


def _is_share(column: str) -> bool:
    return not {"rate", "share"}.isdisjoint(column.split("_"))


def _cell(value: object) -> object:
    if isinstance(value, datetime) and value.tzinfo:
        return wording.instant(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    return value


def _labels(rows: _Rows, columns: Sequence[str]) -> Iterator[str]:
    """A node goes by the end of its path. The flow is named if there are several."""
    several = len({row.get("flow") for row in rows}) > 1
    for row in rows:
        parts = [
            row[c].rpartition("/")[2] if c == "path" else report_cell(c, row[c])
            for c in columns
            if row[c] is not None
        ]
        joined = (" " if "operator" in columns else ", ").join(parts) or "(none)"
        yield f"{row['flow']}: {joined}" if several else joined


def _bars(chart: _Bars, rows: _Rows) -> tuple[str, str]:
    series = {
        column.replace("_", " "): [row[column] for row in rows]
        for column in chart.values
        if any(row[column] is not None for row in rows)
    }
    show = charts.percent if _is_share(chart.values[0]) else charts.number
    # A lone series has no key to name it.
    title = f"{chart.title}: {min(series)}" if len(series) == 1 < len(chart.values) else chart.title
    return title, charts.bars(title, list(_labels(rows, chart.labels)), series, show)


def _weekly(rows: _Rows) -> str:
    runs: Counter[tuple[str, Any]] = Counter()
    for row in rows:
        runs[row["outcome"] or f"({row['status']})", row["week"]] += row["runs"]
    first, last = min(week for _, week in runs), max(week for _, week in runs)
    weeks = [first + n * _WEEK for n in range((last - first) // _WEEK + 1)]
    series = {fate: [runs[fate, week] for week in weeks] for fate in sorted({f for f, _ in runs})}
    if len(weeks) == 1:
        return charts.bars("Runs", list(series), {"runs": [one[0] for one in series.values()]})
    return charts.lines("Runs each week", [str(week) for week in weeks], series, x_label="week of")


def _by_value(rows: _Rows) -> str:
    labels = list(_labels(rows, ("value",)))
    shares = {(label, r["outcome"]): r["share"] for label, r in zip(labels, rows, strict=True)}
    values = list(dict.fromkeys(labels))
    series = {
        outcome or "(none)": [shares.get((value, outcome), 0) for value in values]
        for outcome in dict.fromkeys(row["outcome"] for row in rows)
    }
    return charts.bars("Share of each outcome", values, series, charts.percent)
