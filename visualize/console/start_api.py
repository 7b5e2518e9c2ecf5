"""The API's calls that start runs."""

from collections.abc import Iterable
from typing import Annotated

from blake3 import blake3
from fastapi import Request, Response

from bt_decision.engine.arguments import identifier, is_printable
from bt_decision.engine.starting import listed
from bt_decision.errors import Conflict, InvalidInput
from bt_decision.flow import Flow
from bt_decision.nodes import assignment
from bt_decision.visualize.console import bodies
from bt_decision.visualize.console.api import api_router
from bt_decision.visualize.console.asking import Key, holding
from bt_decision.visualize.console.refusals import Refused
from bt_decision.visualize.console.rendering import json_response
from bt_decision.visualize.console.replies import run_line, run_response
from bt_decision.visualize.console.sight import Sight

router = api_router()

Starter = Annotated[Sight, holding("start")]


@router.get("/flows")
def flows(sight: Annotated[Sight, holding("start", "read")]) -> Response:
    """The flows that can be started, with the JSON Schema of each one's case."""
    return json_response(
        [
            {"name": flow.name, "version": flow.version, "case": flow.program.input_schema}
            for flow in _served(sight).values()
        ]
    )


@router.post("/runs", response_model=bodies.Run)
def start_run(sight: Starter, body: bodies.Start, key: Key = None) -> Response:
    """Start a run, of which the sender is the starter. Without an id, the key stands for one."""
    flow, run_id = _flow(sight, body.flow), None
    if body.id is not None:
        run_id = str(body.id)
        _refuse_others_ids(sight, [run_id])
    elif key is not None:
        run_id = _id_for(sight, key)
    return run_response(sight, sight.engine.start(flow, body.case, run_id, sight.user.name))


@router.post("/runs/batch", response_model=bodies.Started)
def start_runs(sight: Starter, body: bodies.StartMany, request: Request) -> Response:
    """Start a run for each case, with shared commits. If any case is invalid, none is started."""
    flow, id_field = _flow(sight, body.flow), body.id_field
    if id_field is not None:
        _refuse_others_ids(sight, (str(case[id_field]) for case in body.cases if id_field in case))
    elif "idempotency-key" in request.headers:
        raise InvalidInput(
            "An Idempotency-Key does not make a batch safe to repeat. "
            "Give each case an id, and name its field with id_field."
        )
    runs = sight.engine.start_many(flow, body.cases, id_field, sight.user.name)
    return json_response({"items": [run_line(run) for run in runs]})


def _served(sight: Sight) -> dict[str, Flow]:
    """Only by name, and only what this process was given: nobody may pick a laxer version."""
    return {flow.name: flow for flow in sight.engine._runner.catalog.given.values()}


def _flow(sight: Sight, name: str) -> Flow:
    served = _served(sight)
    if name not in served:
        names = ", ".join(served) or "none; start it with --flow"
        raise Refused(404, "unknown_flow", f'No flow "{name:.200}" is served. There is: {names}.')
    return served[name]


def _id_for(sight: Sight, key: str) -> str:
    """Two senders may choose the same key, and neither may learn of the other's run by it."""
    scoped = f"{assignment.person(sight.user.name)}\n{identifier(key, 'An idempotency key')}"
    return blake3(scoped.encode()).hexdigest(16)


def _refuse_others_ids(sight: Sight, run_ids: Iterable[str]) -> None:
    """A repeated start tells how the run stands, or in which fields its case differs."""
    if not sight.user.may("read"):
        found = sorted(sight.engine._journal.existing(list(filter(is_printable, run_ids))))
        taken = [f'The id "{i}" is taken.' for i in found if not sight.started(sight.engine.get(i))]
        if len(taken) == 1:
            raise Conflict(f"{taken[0]} Give the case another.")
        if taken:
            count = f"No run was started. Give {len(taken):,} cases other ids."
            raise Conflict(listed(count, taken, len(taken)))
