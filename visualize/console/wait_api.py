"""The API's calls on waits: listing, answering, claiming and ending them."""

from typing import Annotated, Any

from fastapi import Response

from bt_decision.engine.addressing import closed_error
from bt_decision.engine.arguments import run_of
from bt_decision.errors import InvalidInput, NotAllowed
from bt_decision.run import Wait, public_wait
from bt_decision.visualize.console import bodies, listing
from bt_decision.visualize.console.api import api_router
from bt_decision.visualize.console.asking import (
    Anyone,
    Id,
    Limit,
    Operator,
    Reviewer,
    Service,
    holding,
)
from bt_decision.visualize.console.rendering import json_response
from bt_decision.visualize.console.replies import run_response, wait_data
from bt_decision.visualize.console.sight import Sight

router = api_router()

Claimant = Annotated[Sight, holding("answer", "work")]
_RIGHT_FOR = {"human": "answer", "task": "work"}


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
    states = {run_id: sight.run(run_id).state for run_id in {wait.run_id for wait in found.items}}
    items = [wait_data(sight, states[wait.run_id], wait) for wait in found.items]
    reply = json_response({"items": items, "next": found.next})
    return _noting_queue(sight, queue, reply) if queue and not items else reply


@router.get("/waits/{wait_id}", response_model=bodies.Wait)
def get_wait(sight: Annotated[Sight, holding("read", "answer", "work")], wait_id: Id) -> Response:
    """An open wait, with what is needed to end it."""
    state = sight.run(run_of(wait_id)).state
    found = state.find_wait(wait_id)
    if found is None:
        raise closed_error(sight.engine._runner, state, wait_id)
    if not sight.shows(found[1]):
        raise NotAllowed(f'Wait "{wait_id}" is not for you to end.')
    return json_response(wait_data(sight, state, public_wait(state, found[1])))


@router.post("/waits/{wait_id}/answer", response_model=bodies.Run)
def answer_wait(sight: Reviewer, wait_id: Id, body: bodies.Answer) -> Response:
    """Answer a gate as the sender, in the sender's roles. A repeat changes nothing."""
    user = sight.user
    run = sight.engine.answer(
        wait_id, body.option, user.name, user.roles, body.reason, form=body.form, seen=body.seen
    )
    return run_response(sight, run)


@router.post("/waits/{wait_id}/claim", response_model=bodies.Run)
def claim_wait(sight: Claimant, wait_id: Id) -> Response:
    """Take a gate, or a task under a lease. Claiming it again changes nothing."""
    wait, user = _claimable(sight, wait_id), sight.user
    if wait and wait.claimed_by and user.is_called(wait.claimed_by):
        return run_response(sight, sight.engine.get(wait.run_id))
    return run_response(sight, sight.engine.claim(wait_id, user.name, user.roles))


@router.post("/waits/{wait_id}/release", response_model=bodies.Run)
def release_wait(sight: Claimant, wait_id: Id) -> Response:
    """Give back a claimed gate, or a task whose work has not begun."""
    _claimable(sight, wait_id)
    return run_response(sight, sight.engine.release(wait_id, sight.user.name))


@router.post("/waits/{wait_id}/renew", status_code=204)
def renew_wait(sight: Service, wait_id: Id) -> None:
    """Extend the lease on a claimed task."""
    sight.engine.renew(wait_id, sight.user.name)


@router.post("/waits/{wait_id}/complete", response_model=bodies.Run)
def complete_wait(sight: Service, wait_id: Id, body: bodies.Result) -> Response:
    """Give a task's result. The same result again changes nothing."""
    _refuse_action(sight, wait_id)
    return run_response(sight, sight.engine.complete(wait_id, body.result, sight.user.name))


@router.post("/waits/{wait_id}/fail", response_model=bodies.Run)
def fail_wait(sight: Service, wait_id: Id, body: bodies.Failure) -> Response:
    """Say that a task could not be done."""
    _refuse_action(sight, wait_id)
    return run_response(sight, sight.engine.fail(wait_id, body.error, sight.user.name))


@router.post("/waits/{wait_id}/settle", response_model=bodies.Run)
def settle_wait(sight: Operator, wait_id: Id, body: bodies.Settlement) -> Response:
    """Say whether an action took effect before its process died."""
    return run_response(sight, sight.engine.settle(wait_id, by=sight.user.name, **dict(body)))


@router.post("/queues/{queue}/claim", response_model=bodies.Wait | None)
def claim_task(sight: Service, queue: Id) -> Response:
    """Claim a queue's most urgent task. The answer is null if there is none."""
    wait = sight.engine.claim_task(queue, sight.user.name)
    if wait is None:
        return _noting_queue(sight, queue, json_response(None))
    return json_response(wait_data(sight, sight.engine.get(wait.run_id).state, wait))


def _noting_queue(sight: Sight, queue: str, reply: Response) -> Response:
    """A worker may poll before its flow is stored, so the status and the body stay as they are."""
    for message, _ in sight.engine._names.unknown("queue", [queue]):
        reply.headers["Btd-Note"] = message.encode("unicode_escape").decode()
    return reply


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
