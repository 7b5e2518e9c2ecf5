"""Pages, links and refusals. Templates escape every value, and the CSRF token is set here."""

import secrets
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from decimal import Decimal
from http import HTTPStatus
from itertools import islice
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from bt_decision.analysis.explanation import wording
from bt_decision.core.times import to_datetime
from bt_decision.errors import BTError
from bt_decision.visualize.console.refusals import status_of
from bt_decision.words import visible


def _shown(value: object) -> object:
    """A change of direction or a hidden character in a case must not alter what a page says."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(visible, value.replace("\r\n", "\n").split("\n")))
    return "" if value is None else value


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """The fields of a mapping, a model, a dataclass or a named tuple."""
    if isinstance(value, Mapping):
        return value
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, BaseModel):
        return dict(value)
    return value._asdict() if hasattr(value, "_asdict") else None


def _glimpse(facts: Mapping[str, Any]) -> str:
    """Enough of a case to tell it from the next."""
    simple = ((name, v) for name, v in facts.items() if isinstance(v, str | int | float | Decimal))
    return wording.shortened(wording.fields(dict(islice(simple, 3))), 90)


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "instant": wording.instant,
    "duration": wording.duration,
    "value": wording.value,
    "fields": _fields,
    "glimpse": _glimpse,
}
_TEMPLATES.tests |= {
    "fields": lambda value: _fields(value) is not None,
    "listing": lambda value: isinstance(value, list | tuple | set | frozenset),
    "me": lambda name, user: user.is_called(name),
}


def own_path(request: Request) -> str:
    """The path below wherever the console is mounted."""
    return str(request.scope["path"]).removeprefix(request.scope.get("root_path", ""))


def is_api(request: Request) -> bool:
    return own_path(request).startswith(("/api/", "/health"))


def url(request: Request, *parts: str, **query: object) -> str:
    path = "/".join(quote(part, safe=":") for part in parts)
    wanted = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{quote(request.scope.get('root_path', ''))}/{path}{wanted and '?'}{wanted}"


def redirect(request: Request, *parts: str, **query: object) -> Response:
    return RedirectResponse(url(request, *parts, **query), 303)


def cookie_name(request: Request, what: str) -> str:
    """A host's ports share their cookies, and two consoles must not sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"btd_{what}_{port}" if port.isdecimal() else f"btd_{what}"


def set_cookie(request: Request, response: Response, what: str, value: str) -> None:
    """An empty value removes it."""
    response.set_cookie(
        cookie_name(request, what),
        value,
        max_age=None if value else 0,
        path=url(request),
        secure=request.scope["scheme"] == "https",
        httponly=True,
        samesite="lax",
    )


def now(request: Request) -> datetime:
    return to_datetime(request.app.state.engine._runner.now())


def page(request: Request, name: str, status: int = 200, /, **values: Any) -> Response:
    known = request.cookies.get(cookie_name(request, "csrf"))
    csrf = known or secrets.token_urlsafe(32)
    text = _TEMPLATES.get_template(f"{name}.html").render(
        url=lambda *parts, **query: url(request, *parts, **query),
        user=request.scope.get("btd.user"),
        section=own_path(request).split("/")[1],
        own_users=request.app.state.users is not None,
        done=request.query_params.get("done"),
        now=now(request),
        csrf=csrf,
        **values,
    )
    response = HTMLResponse(text, status)
    if not known:
        set_cookie(request, response, "csrf", csrf)
    return response


def json_response(data: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(data), status, media_type="application/json")


def refusal(request: Request, error: BTError) -> Response:
    status, message = status_of(error), str(error).encode(errors="replace").decode()
    if is_api(request) or error.code == "unknown_host":
        response = json_response({"error": error.code, "message": message}, status)
    elif status == HTTPStatus.UNAUTHORIZED and request.app.state.users is not None:
        back = own_path(request) if request.method == "GET" else None
        response = page(request, "signin", status, key="", name=None, problem=None, back=back)
    else:
        response = page(request, "refused", status, title=HTTPStatus(status).phrase, why=message)
    if status == HTTPStatus.UNAUTHORIZED:
        response.headers["www-authenticate"] = "Bearer"
    return response
