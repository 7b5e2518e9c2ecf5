"""The API's calls on runs that have started."""

from typing import Annotated

from fastapi import Response

from bt_decision.analysis.explanation import explain
from bt_decision.visualize.console import bodies, listing
from bt_decision.visualize.console.api import api_router
from bt_decision.visualize.console.asking import Id, Key, Limit, Operator, Reader, Service, holding
from bt_decision.visualize.console.rendering import json_response
from bt_decision.visualize.console.replies import run_response
from bt_decision.visualize.console.sight import Sight

router = api_router()


@router.get("/runs", response_model=bodies.Runs)
def list_runs(
    sight: Reader,
    q: str | None = None,
    status: str | None = None,
    flow: str | None = None,
    outcome: str | None = None,
    after: str | None = None,
    limit: Limit = listing.PAGE,
) -> Response:
    """Newest first. `q` is part of an id or of a case."""
    chosen = {"status": status, "flow": flow, "outcome": outcome}
    return json_response(listing.runs(sight.engine, q, after, limit, **chosen))


@router.get("/runs/{run_id}", response_model=bodies.Run)
def get_run(sight: Annotated[Sight, holding("read", "start")], run_id: Id) -> Response:
    """Readers see any run. Others see how the runs that they started stand."""
    run = sight.engine.get(run_id)
    if not sight.started(run):
        sight.need("read")
    return run_response(sight, run)


@router.get("/runs/{run_id}/explanation")
def explain_run(sight: Reader, run_id: Id, at: str | None = None) -> Response:
    """Why the run went as it did or, with `at`, how it stood at that instant."""
    return json_response(explain(sight.past(run_id, at)))


@router.get("/runs/{run_id}/events")
def list_events(sight: Reader, run_id: Id) -> Response:
    """All that has happened in the run, in order."""
    past = sight.past(run_id)
    return json_response(
        [
            {
                "ts": moment.at,
                "type": moment.type,
                "node": moment.node.name if moment.node else None,
                "path": moment.place[0],
                "item": moment.item,
                "payload": past.plain(moment),
            }
            for moment in past.moments()
        ]
    )


@router.post("/runs/{run_id}/events", response_model=bodies.Run)
def send_event(sight: Service, run_id: Id, body: bodies.Event, key: Key = None) -> Response:
    """Deliver an outside event, once for each key."""
    return run_response(sight, sight.engine.send(run_id, body.event, body.payload, key))


@router.post("/runs/{run_id}/facts", response_model=bodies.Run)
def provide_facts(sight: Service, run_id: Id, body: bodies.Facts) -> Response:
    """Add or correct fields of the case."""
    return run_response(
        sight, sight.engine.provide(run_id, body.facts, sight.user.name, body.reason)
    )


@router.post("/runs/{run_id}/retry", response_model=bodies.Run)
def retry_run(sight: Operator, run_id: Id, body: bodies.Reason | None = None) -> Response:
    """Go on from the fault that stopped the run."""
    return run_response(
        sight, sight.engine.retry(run_id, sight.user.name, body.reason if body else None)
    )


@router.post("/runs/{run_id}/cancel", response_model=bodies.Run)
def cancel_run(sight: Operator, run_id: Id, body: bodies.Reason | None = None) -> Response:
    """End the run now."""
    return run_response(
        sight, sight.engine.cancel(run_id, sight.user.name, body.reason if body else None)
    )
