"""The app: its routes, behind the guard, and one shape for every refusal."""

from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from bt_decision.engine import Engine
from bt_decision.errors import BTError, InvalidInput
from bt_decision.visualize.console import (
    Authenticate,
    api,
    ledger_pages,
    review_pages,
    run_api,
    run_pages,
    signin_pages,
    start_api,
    wait_api,
)
from bt_decision.visualize.console.guard import Guard
from bt_decision.visualize.console.refusals import Refused
from bt_decision.visualize.console.rendering import json_response, refusal
from bt_decision.visualize.console.users import Users


def assemble(
    engine: Engine, authenticate: Authenticate | None, hosts: Sequence[str], max_body: int
) -> FastAPI:
    # FastAPI's own documentation pages load scripts from another host.
    app = FastAPI(
        title="bt_decision",
        version=version("bt-decision"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.engine = engine
    app.state.users = None if authenticate else Users(engine)
    style = files(__package__).joinpath("static/console.css").read_bytes()

    @app.get("/health")
    def health() -> Response:
        """Whether the journal can be read. It needs no token."""
        engine._journal.read("SELECT version FROM flows LIMIT 1")
        return json_response({"status": "ok"})

    @app.get("/console.css", include_in_schema=False)
    async def style_sheet() -> Response:
        return Response(style, media_type="text/css")

    for routes in (api, start_api, run_api, wait_api, review_pages, run_pages, ledger_pages):
        app.include_router(routes.router)
    if not authenticate:
        app.include_router(signin_pages.router)
    for kind in (BTError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(
        Guard,
        identify=authenticate or app.state.users,
        hosts=[hosts] if isinstance(hosts, str) else hosts,
        max_body=max_body,
    )
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status = HTTPStatus(error.status_code)
        message = "There is nothing at this address." if status == 404 else error.detail
        error = Refused(status, "invalid_input" if status == 422 else status.name.lower(), message)
    elif isinstance(error, RequestValidationError):
        found = (f"{'.'.join(map(str, e['loc'])):.200}: {e['msg']}" for e in error.errors()[:10])
        is_json = "json" in request.headers.get("content-type", "json")
        hint = "" if is_json else " Send JSON, with the header Content-Type: application/json."
        error = InvalidInput(f"The request is invalid: {'; '.join(found)}.{hint}")
    assert isinstance(error, BTError)
    return refusal(request, error)
