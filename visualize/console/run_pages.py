"""Runs: the list, one run's explanation, diagram and timeline, and the runs in error."""

from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from bt_decision.analysis.explanation import History, explain, phrases, wording
from bt_decision.analysis.explanation.history import sketched
from bt_decision.analysis.explanation.story import label
from bt_decision.engine.arguments import run_of
from bt_decision.errors import InvalidInput
from bt_decision.run import Run
from bt_decision.visualize import draw
from bt_decision.visualize.console import listing
from bt_decision.visualize.console.asking import Id, Operator, Posted, Reader, holding
from bt_decision.visualize.console.rendering import page, redirect
from bt_decision.visualize.console.sight import Sight

router = APIRouter(include_in_schema=False)

# A page shows this many of a run's last entries or events. The API gives all of them.
_MOST_ROWS = 500


@router.get("/runs")
def runs(
    request: Request,
    sight: Reader,
    q: str = "",
    status: str = "",
    flow: str = "",
    version: str = "",
    outcome: str = "",
    after: str = "",
) -> Response:
    chosen = {"status": status, "flow": flow, "version": version, "outcome": outcome}
    engine = sight.engine
    return page(
        request,
        "runs",
        runs=listing.runs(engine, q, after, listing.PAGE, **chosen),
        chosen=chosen | {"q": q},
        later=bool(after),
        choices=listing.choices(engine),
    )


@router.get("/runs/{run_id}")
def run(request: Request, sight: Reader, run_id: Id) -> Response:
    past = sight.past(run_id)
    told, current = explain(past), Run(past.state)
    return page(
        request,
        "run",
        told=told,
        run=current,
        entries=told.entries[-_MOST_ROWS:],
        remarks=[*phrases.caveats(told), *phrases.not_reached(told)],
        facts={key: past.thaw(value) for key, value in past.state.board.items()},
        diagram=Markup(draw(current).svg()),
    )


@router.get("/runs/{run_id}/timeline")
def timeline(request: Request, sight: Reader, run_id: Id, step: int | None = None) -> Response:
    """Steps are numbered as this user sees them, so that a gap gives no vote away."""
    past = sight.past(run_id)
    steps = list(_steps(past))
    number = len(steps) if step is None else step
    if not 1 <= number <= len(steps):
        raise InvalidInput(f'Run "{run_id}" has the steps 1 to {len(steps)}.')
    then = sight.after(past, steps[number - 1]["seq"])
    return page(
        request,
        "timeline",
        told=explain(past),
        steps=steps[max(0, number - _MOST_ROWS // 10) : number + _MOST_ROWS // 10],
        number=number,
        last=len(steps),
        diagram=Markup(draw(then).svg()),
    )


def _steps(past: History) -> Iterator[dict[str, Any]]:
    told = (m for m in past.moments() if m.payload or not m.type.startswith("node."))
    for number, (seq, group) in enumerate(groupby(told, key=lambda moment: moment.step), 1):
        moments = list(group)
        events = (
            (m.type, label(m.node, m.item) if m.node else "", wording.fields(sketched(m.payload)))
            for m in moments[:_MOST_ROWS]
        )
        more = max(0, len(moments) - _MOST_ROWS)
        yield {"number": number, "seq": seq, "at": moments[0].at, "events": events, "more": more}


@router.get("/errors")
def errors(
    request: Request, sight: Annotated[Sight, holding("read", "operate")], after: str = ""
) -> Response:
    return page(request, "errors", runs=listing.errors(sight, after), later=bool(after))


@router.post("/runs/{run_id}/retry")
def retry(request: Request, sight: Operator, run_id: Id, posted: Posted) -> Response:
    retried = sight.engine.retry(run_id, sight.user.name, posted.get("reason") or None)
    return _back(request, sight, run_id, "again" if retried.status == "error" else "retried")


@router.post("/runs/{run_id}/cancel")
def cancel(request: Request, sight: Operator, run_id: Id, posted: Posted) -> Response:
    sight.engine.cancel(run_id, sight.user.name, posted.get("reason") or None)
    return _back(request, sight, run_id, "cancelled")


@router.post("/effects/{wait_id}")
def settle(request: Request, sight: Operator, wait_id: Id, posted: Posted) -> Response:
    if posted.get("happened") not in ("yes", "no"):
        raise InvalidInput("Say whether the action took effect.")
    happened, reason = posted["happened"] == "yes", posted.get("reason") or None
    sight.engine.settle(wait_id, happened=happened, by=sight.user.name, reason=reason)
    return _back(request, sight, run_of(wait_id), "settled")


def _back(request: Request, sight: Sight, run_id: str, done: str) -> Response:
    where = ("runs", run_id) if sight.user.may("read") else ("errors",)
    return redirect(request, *where, done=done)
