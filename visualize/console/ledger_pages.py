"""The pages that count runs: flows and their versions with their traffic, and the reports."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from bt_decision.engine.arguments import is_printable
from bt_decision.errors import InvalidInput
from bt_decision.ledger import Report, reports
from bt_decision.visualize import draw, ledger_traffic, report_charts
from bt_decision.visualize.console import listing
from bt_decision.visualize.console.asking import Id, Reader
from bt_decision.visualize.console.refusals import Refused
from bt_decision.visualize.console.rendering import page
from bt_decision.visualize.console.sight import Sight
from bt_decision.visualize.ledger_pages import report_cell
from bt_decision.visualize.text import is_number

router = APIRouter(include_in_schema=False)

_MOST_ROWS = 500
_COUNTS = "SELECT version, status, count(*), min(started_at) FROM runs GROUP BY ALL"
_READS_VOTES = re.compile(r"\b(votes|voters)\b")


@router.get("/flows")
def flows(request: Request, sight: Reader) -> Response:
    engine = sight.engine
    served = {version: flow.name for version, flow in engine._runner.catalog.given.items()}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    first: dict[str, Any] = {}
    for version, status, count, started in engine.sql(_COUNTS).fetchall():
        counts[version][status] = count
        first[version] = min(started, first.setdefault(version, started))
    names = dict(engine._journal.versions()) | served
    by_name = defaultdict(list)
    unused = [version for version in names if version not in first]
    for version in [*unused, *sorted(first, key=first.__getitem__, reverse=True)]:
        by_name[names[version]].append((version, version in served, first.get(version)))
    listed = sorted(by_name.items())
    return page(request, "flows", flows=listed, counts=counts, statuses=listing.STATUSES)


@router.get("/flows/{version}")
def flow(request: Request, sight: Reader, version: Id) -> Response:
    try:
        found = sight.engine.flow(version)
    except InvalidInput as error:
        raise Refused(404, "unknown_flow", str(error)) from None
    diagram = draw(found, traffic=ledger_traffic(sight.engine, found) or None)
    return page(request, "flow", flow=found, diagram=Markup(diagram.svg()))


@router.get("/reports")
def report_list(request: Request, sight: Reader) -> Response:
    return page(request, "reports", reports=[reports.template(name) for name in reports.names()])


@router.get("/reports/{name}")
def report(request: Request, sight: Reader, name: Id) -> Response:
    try:
        template = reports.template(name)
    except InvalidInput as error:
        raise Refused(404, "unknown_report", str(error)) from None
    asked = {param: request.query_params.get(param, "").strip() for param in template.defaults}
    asked.pop("now", None)
    needed = [param for param in asked if template.meanings[param].endswith("Required.")]
    result = problem = None
    if all(asked[param] for param in needed):
        try:
            result = _run(sight, template, {param: text for param, text in asked.items() if text})
        except InvalidInput as error:
            problem = str(error)
    rows = result.fetchall() if result else []
    columns = result.columns if result else []
    charts = report_charts(result) if result else {}
    comments = re.findall(r"^-- ([^$].*)", template.text.partition("\n-- $")[0], re.MULTILINE)
    return page(
        request,
        "report",
        422 if problem else 200,
        template=template,
        about=" ".join(comments[1:]),
        asked=asked,
        flows=sorted({flow for _, flow in sight.engine._journal.versions()}),
        problem=problem,
        ran=result is not None,
        # `about` has explained the auc already.
        notes=[] if result is None else [n for n in result.notes if n != reports.AUC_NOTE],
        columns=[(name, any(is_number(row[n]) for row in rows)) for n, name in enumerate(columns)],
        rows=[[*map(report_cell, columns, row)] for row in rows[:_MOST_ROWS]],
        charts={title: Markup(svg) for title, svg in charts.items()},
        more=max(0, len(rows) - _MOST_ROWS),
    )


def _run(sight: Sight, template: reports.Template, params: dict[str, str]) -> Report:
    for param, text in params.items():
        if not is_printable(text):
            raise InvalidInput(f'"{param}" cannot hold control characters.')
    if not (sight.user.may("answer") and _READS_VOTES.search(template.text)):
        return sight.engine.report(template.name, **params)
    sealing = files(__package__).joinpath("sealed_votes.sql").read_text("utf-8")
    sealed = replace(template, text=f"{sealing} FROM (\n{template.text.rstrip().rstrip(';')}\n)")
    return reports.run(sight.engine._ledger, sealed, sealed.values(params))
