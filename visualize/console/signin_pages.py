"""Signing in with a link or a token, and signing out."""

import re

from fastapi import APIRouter, Request, Response
from starlette.responses import RedirectResponse

from bt_decision.visualize.console.asking import Posted
from bt_decision.visualize.console.rendering import cookie_name, page, redirect, set_cookie, url
from bt_decision.visualize.console.users import Users

router = APIRouter(include_in_schema=False)

_OWN_PAGE = re.compile(r"/[a-z]+(/[^\\\x00-\x1f]*)?")
_UNKNOWN = "That link or token is not valid. A link works once, within a day; ask for another."


@router.get("/signin")
def sign_in_page(request: Request, key: str = "") -> Response:
    """A link opened by hand signs in at once. From another page or a robot, it takes a click."""
    users: Users = request.app.state.users
    user = users.holder(key, "link") if key else None
    if user and request.headers.get("sec-fetch-site") == "none":
        return _sign_in(request, key, "")
    problem = _UNKNOWN if key and not user else None
    values = {"key": key if user else "", "name": user and user.name, "problem": problem}
    return page(request, "signin", 401 if problem else 200, back=None, **values)


@router.post("/signin")
def sign_in(request: Request, posted: Posted) -> Response:
    return _sign_in(request, posted.get("key", ""), posted.get("back", ""))


@router.post("/signout")
def sign_out(request: Request, posted: Posted) -> Response:
    request.app.state.users.sign_out(request.cookies.get(cookie_name(request, "session"), ""))
    response = redirect(request, "signin")
    set_cookie(request, response, "session", "")
    return response


def _sign_in(request: Request, key: str, back: str) -> Response:
    session = request.app.state.users.sign_in(key)
    if session is None:
        return page(request, "signin", 401, key="", name=None, problem=_UNKNOWN, back=back)
    path = back[1:].replace("?", "%3F").replace("#", "%23") if _OWN_PAGE.fullmatch(back) else ""
    response = RedirectResponse(url(request) + path, 303)
    set_cookie(request, response, "session", session)
    return response
