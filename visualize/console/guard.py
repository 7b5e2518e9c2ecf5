"""What every request passes before any route sees it, so that a new route is closed by default."""

import re
from collections.abc import Sequence
from inspect import isawaitable
from urllib.parse import unquote

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bt_decision.errors import BTError
from bt_decision.visualize.console import Authenticate
from bt_decision.visualize.console.refusals import Refused
from bt_decision.visualize.console.rendering import cookie_name, is_api, own_path, refusal
from bt_decision.visualize.console.users import User, Users

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_OPEN = frozenset({"/health", "/signin", "/console.css"})
_READING = frozenset({"GET", "HEAD"})
_PORT = re.compile(r":\d+$")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
        b"frame-ancestors 'none'; base-uri 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class Guard:
    def __init__(
        self, app: ASGIApp, identify: Users | Authenticate, hosts: Sequence[str], max_body: int
    ) -> None:
        self._app, self._identify, self._max_body = app, identify, max_body
        self._hosts = {*LOOPBACK, *map(_host_name, hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        scope = {**scope, "path": _routable(scope)}
        request = Request(scope, receive)
        try:
            self._check_host(request)
            if request.method not in _READING:
                _check_origin(request)
            if own_path(request) not in _OPEN:
                scope["btd.user"] = await self._user(request)
            unread = [{"type": "http.request", "body": await self._body(request)}]
        except BTError as error:
            return await refusal(request, error)(scope, receive, send_guarded)
        except ClientDisconnect:
            return None

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send_guarded)

    def _check_host(self, request: Request) -> None:
        """A name that someone else points at this machine must not make their page one of ours."""
        if _host_name(request.headers.get("host", "")) not in self._hosts:
            raise Refused(
                400,
                "unknown_host",
                "The console does not answer to this host name. Whoever runs it can allow the "
                "name with --allow-host, or with hosts= in create_app.",
            )

    async def _user(self, request: Request) -> User:
        if isinstance(self._identify, Users):
            user = await run_in_threadpool(_holder, self._identify, request)
            advice = "Sign in, or send the header Authorization: Bearer TOKEN."
        else:
            found = await run_in_threadpool(self._identify, request)
            user = await found if isawaitable(found) else found
            advice = "Sign in to the application that this console is part of."
        if user is None:
            raise Refused(401, "unauthenticated", advice)
        if not isinstance(user, User):
            raise TypeError(f"authenticate must return a User or None, not {user!r:.60}.")
        return user

    async def _body(self, request: Request) -> bytes:
        too_large = Refused(
            413, "too_large", f"A request's body cannot be larger than {self._max_body:,} bytes."
        )
        announced = request.headers.get("content-length", "")
        if announced.isdecimal() and int(announced[:20]) > self._max_body:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self._max_body:
                raise too_large
        return bytes(body)


def _holder(users: Users, request: Request) -> User | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return users.holder(token, "token")
    # A browser sends its cookie unasked, so the API changes nothing on the strength of one.
    if is_api(request) and request.method not in _READING:
        return None
    session = request.cookies.get(cookie_name(request, "session"))
    return users.holder(session, "session") if session else None


def _check_origin(request: Request) -> None:
    """Browsers say where a request came from. Other clients say nothing, and carry no cookie."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:
        is_ours = site in ("same-origin", "none")
    else:
        is_ours = origin is None or origin.partition("://")[2] == request.headers["host"]
    if not is_ours:
        raise Refused(403, "cross_site", "A page of another site cannot act in the console.")


def _host_name(host: str) -> str:
    is_bare_ipv6 = host.count(":") > 1 and not host.startswith("[")
    return (host if is_bare_ipv6 else _PORT.sub("", host)).strip("[]").lower()


def _routable(scope: Scope) -> str:
    """The path with each id still in one piece: a slash or a percent sign in it stays escaped."""
    raw: bytes | None = scope.get("raw_path")
    parts = map(unquote, raw.decode("latin-1").split("/")) if raw else scope["path"].split("/")
    return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)
