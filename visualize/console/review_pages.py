"""The inbox, and the page on which a person answers a gate."""

from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from bt_decision.core.values import Fields
from bt_decision.engine.arguments import run_of
from bt_decision.errors import BTError, Conflict, InvalidInput, NotAllowed, WaitClosed
from bt_decision.visualize.console import forms, listing
from bt_decision.visualize.console.asking import Id, Posted, Reviewer, holding
from bt_decision.visualize.console.question import question
from bt_decision.visualize.console.refusals import status_of
from bt_decision.visualize.console.rendering import page, redirect
from bt_decision.visualize.console.sight import Sight

router = APIRouter(include_in_schema=False)

Visitor = Annotated[Sight, holding("answer", "read")]


@router.get("/")
def inbox(request: Request, sight: Visitor, all: bool = False, after: str = "") -> Response:
    user = sight.user
    everyones = all or not user.may("answer")
    if everyones:
        sight.need("read")
    whose: dict[str, Any] = {} if everyones else {"role": user.roles, "by": user.name}
    waits = listing.waits(sight, after, kind="human", **whose)
    return page(request, "inbox", waits=waits, everyones=everyones, later=bool(after))


@router.get("/review/{wait_id}")
def review(request: Request, sight: Visitor, wait_id: Id) -> Response:
    return _review(request, sight, wait_id, {}, None)


@router.post("/review/{wait_id}")
def answer(request: Request, sight: Reviewer, wait_id: Id, posted: Posted) -> Response:
    engine, user, option = sight.engine, sight.user, posted.get("option", "")
    state = engine.get(run_of(wait_id)).state
    found = state.find_wait(wait_id)
    spec = state.program.at(found[1].slot).spec if found else None
    try:
        if not option:
            raise InvalidInput("Choose an answer.")
        engine.answer(
            wait_id,
            option,
            by=user.name,
            roles=user.roles,
            reason=posted.get("reason", "").strip() or None,
            form=_form(spec, option, posted),
            seen=posted.get("seen", ""),
        )
    except (InvalidInput, NotAllowed, Conflict, WaitClosed) as error:
        return _review(request, sight, wait_id, posted, error)
    if user.may("read"):
        return redirect(request, "runs", state.id, done="answered")
    return redirect(request, done="answered")


@router.post("/review/{wait_id}/claim")
def claim(request: Request, sight: Reviewer, wait_id: Id, posted: Posted) -> Response:
    question(sight, wait_id)  # Only a gate is claimed here, never a task.
    if "release" in posted:
        sight.engine.release(wait_id, sight.user.name)
    else:
        sight.engine.claim(wait_id, sight.user.name, sight.user.roles)
    return redirect(request, "review", wait_id)


def _form(spec: Any, option: str, posted: dict[str, str]) -> Fields | None:
    """The page calls a field "needed to approve", so it must say why a refusal needs it too."""
    schema = getattr(spec, "form", None)
    values = forms.filled(schema, posted)
    if schema and values and option not in spec.passing:
        empty = [name for name in schema.get("required", ()) if name not in values]
        if empty:
            raise InvalidInput(
                f'To answer "{option}", either clear the form or fill in {", ".join(empty)} too.'
            )
    return values or None


def _review(
    request: Request, sight: Sight, wait_id: str, typed: dict[str, str], problem: BTError | None
) -> Response:
    """After a refusal, the page comes back with the present facts and with what was typed."""
    try:
        asked = question(sight, wait_id)
    except WaitClosed as closed:
        run_id, user = run_of(wait_id), sight.user
        mine = sight.engine.waits("human", role=user.roles, by=user.name, run_id=run_id, limit=1)
        values = {"run_id": run_id, "why": closed.code, "successor": next(iter(mine), None)}
        return page(request, "closed", 409, typed=typed, **values)
    is_stale = bool(typed) and typed.get("seen") != asked.wait.seen
    return page(
        request,
        "review",
        status_of(problem) if problem else 200,
        asked=asked,
        controls=forms.controls(asked.spec.form),
        # On changed facts, the choice is to be made afresh.
        typed=typed | {"option": ""} if is_stale else typed,
        problem=problem and str(problem),
        stale=is_stale,
    )
