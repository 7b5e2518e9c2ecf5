"""The JSON API. Each call's docstring is its description in the OpenAPI document."""

from collections.abc import Callable, Coroutine
from decimal import Decimal
from math import isfinite
from typing import Annotated, Any

import msgspec
from blake3 import blake3
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from bt_decision.analysis.explanation import explain
from bt_decision.core.state import OpenWait, RunState
from bt_decision.engine.addressing import closed_error
from bt_decision.engine.arguments import identifier, run_of
from bt_decision.errors import InvalidInput, NotAllowed
from bt_decision.nodes import assignment
from bt_decision.run import Run, Wait, digest_of_facts, facts_shown
from bt_decision.visualize.console import bodies, listing
from bt_decision.visualize.console.asking import Anyone, Id, Operator, Reader, Reviewer, holding
from bt_decision.visualize.console.refusals import Refused
from bt_decision.visualize.console.rendering import json_response
from bt_decision.visualize.console.sight import Sight


def _number(text: str) -> float | Decimal:
    """A float, unless that would lose digits of, say, an amount of money."""
    near, exact = float(text), Decimal(text)
    return exact if near and isfinite(near) and Decimal(repr(near)) != exact else near


_decode = msgspec.json.Decoder(float_hook=_number).decode


class _ExactRequest(Request):
    async def json(self) -> Any:
        try:
            return _decode(await self.body())
        except (msgspec.DecodeError, RecursionError, ArithmeticError) as error:
            raise HTTPException(422, f"The body is not valid JSON: {error}.") from None


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_exactly(request: Request) -> Response:
            return await handle(_ExactRequest(request.scope, request.receive))

        return handle_exactly


router = APIRouter(
    prefix="/api",
    route_class=_Route,
    # The guard checks the token. This only says so in the OpenAPI document.
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={"4XX": {"model": bodies.Problem}, "5XX": {"model": bodies.Problem}},
    generate_unique_id_function=lambda route: route.name,
)

Starter = Annotated[Sight, holding("start")]
Service = Annotated[Sight, holding("work")]
Claimant = Annotated[Sight, holding("answer", "work")]
Key = Annotated[str | None, Header(alias="Idempotency-Key", description="Makes a repeat harmless.")]
Limit = Annotated[int, Query(ge=1, le=500)]
_RIGHT_FOR = {"human": "answer", "task": "work"}
_OUTLINE = [name for name, field in bodies.Wait.model_fields.items() if field.is_required()]


@router.get("/me")
def me(sight: Anyone) -> Response:
    """The sender's name, roles and rights."""
    return json_response(sight.user)


@router.get("/flows")
def flows(sight: Annotated[Sight, holding("start", "read")]) -> Response:
    """The flows that can be started, with the JSON Schema of each one's case."""
    given = {flow.name: flow for flow in sight.engine._runner.catalog.given.values()}
    return json_response(
        [
            {"name": f.name, "version": f.version, "case": f.program.input_schema}
            for f in given.values()
        ]
    )


@router.post("/runs", response_model=bodies.Run)
def start_run(sight: Starter, body: bodies.Start, key: Key = None) -> Response:
    """Start a run, of which the sender is the starter. Without an id, the key stands for one."""
    engine, name = sight.engine, sight.user.name
    # Only by name, and only what this process was given: nobody may pick an older, laxer version.
    given = {flow.name: flow for flow in engine._runner.catalog.given.values()}
    if body.flow not in given:
        served = ", ".join(given) or "none; start it with --flow"
        raise Refused(
            404, "unknown_flow", f'No flow "{body.flow:.200}" is served. There is: {served}.'
        )
    run_id = None if body.id is None else str(body.id)
    if run_id is None and key is not None:
        run_id = blake3(_scoped(sight, key).encode()).hexdigest(16)
    return _run(sight, engine.start(given[body.flow], body.case, run_id, name))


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
    if not sight.user.is_called(run.state.memory.get("starter", "")):
        sight.need("read")
    return _run(sight, run)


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
    return _run(sight, sight.engine.send(run_id, body.event, body.payload, key))


@router.post("/runs/{run_id}/facts", response_model=bodies.Run)
def provide_facts(sight: Service, run_id: Id, body: bodies.Facts) -> Response:
    """Add or correct fields of the case."""
    return _run(sight, sight.engine.provide(run_id, body.facts, sight.user.name, body.reason))


@router.post("/runs/{run_id}/retry", response_model=bodies.Run)
def retry_run(sight: Operator, run_id: Id, body: bodies.Reason | None = None) -> Response:
    """Go on from the fault that stopped the run."""
    return _run(sight, sight.engine.retry(run_id, sight.user.name, body.reason if body else None))


@router.post("/runs/{run_id}/cancel", response_model=bodies.Run)
def cancel_run(sight: Operator, run_id: Id, body: bodies.Reason | None = None) -> Response:
    """End the run now."""
    return _run(sight, sight.engine.cancel(run_id, sight.user.name, body.reason if body else None))


@router.get("/waits", response_model=bodies.Waits)
def list_waits(
    sight: Anyone,
    kind: str | None = None,
    queue: str | None = None,
    flow: str | None = None,
    mine: bool = False,
    after: str | None = None,
    limit: Limit = listing.PAGE,
) -> Response:
    """Open waits, by deadline. `mine` lists the gates that the sender can answer now."""
    user = sight.user
    filters: dict[str, Any] = {"kind": kind, "queue": queue, "flow": flow}
    if queue or kind == "task":
        sight.need("read", "work")
    elif mine or not user.may("read"):
        sight.need("answer")
        filters |= {"kind": "human", "role": user.roles, "by": user.name}
    found = listing.waits(sight, after, limit, **filters)
    items = [_wait(sight, sight.run(wait.run_id).state, wait) for wait in found.items]
    return json_response({"items": items, "next": found.next})


@router.get("/waits/{wait_id}", response_model=bodies.Wait)
def get_wait(sight: Anyone, wait_id: Id) -> Response:
    """An open wait, with what is needed to end it."""
    sight.need("read", "answer", "work")
    run = sight.run(run_of(wait_id))
    state = run.state
    found = state.find_wait(wait_id)
    if found is None:
        raise closed_error(sight.engine._runner, state, wait_id)
    if not _is_theirs(sight, found[1]):
        raise NotAllowed(f'Wait "{wait_id}" is not for you to end.')
    return json_response(_wait(sight, state, next(w for w in run.waits if w.id == wait_id)))


@router.post("/waits/{wait_id}/answer", response_model=bodies.Run)
def answer_wait(sight: Reviewer, wait_id: Id, body: bodies.Answer) -> Response:
    """Answer a gate as the sender, in the sender's roles. A repeat changes nothing."""
    user = sight.user
    run = sight.engine.answer(
        wait_id, body.option, user.name, user.roles, body.reason, form=body.form, seen=body.seen
    )
    return _run(sight, run)


@router.post("/waits/{wait_id}/claim", response_model=bodies.Run)
def claim_wait(sight: Claimant, wait_id: Id) -> Response:
    """Take a gate, or a task under a lease. Claiming it again changes nothing."""
    wait, user = _claimable(sight, wait_id), sight.user
    if wait and wait.claimed_by and user.is_called(wait.claimed_by):
        return _run(sight, sight.engine.get(wait.run_id))
    return _run(sight, sight.engine.claim(wait_id, user.name, user.roles))


@router.post("/waits/{wait_id}/release", response_model=bodies.Run)
def release_wait(sight: Claimant, wait_id: Id) -> Response:
    """Give back a claimed gate, or a task whose work has not begun."""
    _claimable(sight, wait_id)
    return _run(sight, sight.engine.release(wait_id, sight.user.name))


@router.post("/waits/{wait_id}/renew", status_code=204)
def renew_wait(sight: Service, wait_id: Id) -> None:
    """Extend the lease on a claimed task."""
    sight.engine.renew(wait_id, sight.user.name)


@router.post("/waits/{wait_id}/complete", response_model=bodies.Run)
def complete_wait(sight: Service, wait_id: Id, body: bodies.Result) -> Response:
    """Give a task's result. The same result again changes nothing."""
    _refuse_action(sight, wait_id)
    return _run(sight, sight.engine.complete(wait_id, body.result, sight.user.name))


@router.post("/waits/{wait_id}/fail", response_model=bodies.Run)
def fail_wait(sight: Service, wait_id: Id, body: bodies.Failure) -> Response:
    """Say that a task could not be done."""
    _refuse_action(sight, wait_id)
    return _run(sight, sight.engine.fail(wait_id, body.error, sight.user.name))


@router.post("/waits/{wait_id}/settle", response_model=bodies.Run)
def settle_wait(sight: Operator, wait_id: Id, body: bodies.Settlement) -> Response:
    """Say whether an action took effect before its process died."""
    return _run(sight, sight.engine.settle(wait_id, by=sight.user.name, **dict(body)))


@router.post("/queues/{queue}/claim", response_model=bodies.Wait | None)
def claim_task(sight: Service, queue: Id) -> Response:
    """Claim a queue's most urgent task. The answer is null if there is none."""
    wait = sight.engine.claim_task(identifier(queue, "A queue"), sight.user.name)
    return json_response(wait and _wait(sight, sight.engine.get(wait.run_id).state, wait))


def _scoped(sight: Sight, key: str) -> str:
    """Two senders may choose the same key, and neither may learn of the other's run by it."""
    return f"{assignment.person(sight.user.name)}\n{identifier(key, 'An idempotency key')}"


def _claimable(sight: Sight, wait_id: str) -> Wait | None:
    wait = sight.open_wait(wait_id)
    if wait and wait.kind in _RIGHT_FOR:
        sight.need(_RIGHT_FOR[wait.kind])
    return wait


def _refuse_action(sight: Sight, wait_id: str) -> None:
    """A task's late result may settle its own unknown effect. An action's is for an operator."""
    state = sight.engine.get(run_of(wait_id)).state
    found = state.find_wait(wait_id)
    if found and found[1].kind == "effect" and state.program.at(found[1].slot).kind == "Action":
        raise InvalidInput(f'Wait "{wait_id}" is of kind effect. An operator settles it.')


def _is_theirs(sight: Sight, wait: OpenWait) -> bool:
    user = sight.user
    if wait.kind == "human" and user.may("answer"):
        return user.may("read") or assignment.includes(wait.detail["groups"], user.name, user.roles)
    return user.may("read") or (wait.kind == "task" and user.may("work"))


def _outline(wait: Wait) -> dict[str, Any]:
    return {name: getattr(wait, name) for name in _OUTLINE}


def _wait(sight: Sight, state: RunState, wait: Wait) -> dict[str, Any]:
    data, found = _outline(wait), state.find_wait(wait.id)
    if found is None or not _is_theirs(sight, held := found[1]):
        return data
    if held.kind == "human":
        facts, form = facts_shown(state, held), state.program.at(held.slot).spec.form
        return data | {
            "facts": _plain(state, facts),
            "seen": digest_of_facts(state, facts),
            "form": form,
        }
    args = _plain(state, held.detail.get("args", {}))
    return data | {"args": args, "idempotency_key": wait.idempotency_key}


def _run(sight: Sight, run: Run) -> Response:
    run = sight.run(run)
    state = run.state
    data = {name: getattr(run, name) for name in bodies.RunLine.model_fields}
    # Each of a long list's gates is about the whole list, so only the first few come in full.
    waits = run.waits
    data["waits"] = [_wait(sight, state, wait) for wait in waits[: listing.PAGE]]
    data["waits"] += map(_outline, waits[listing.PAGE :])
    if sight.user.may("read"):
        blackboard = _plain(state, state.board)
        data |= {"proposed": run.proposed, "error": run.error, "blackboard": blackboard}
    return json_response(data)


def _plain(state: RunState, values: dict[str, Any]) -> dict[str, Any]:
    return {key: state.plain(value) for key, value in values.items()}
