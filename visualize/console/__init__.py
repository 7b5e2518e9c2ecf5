"""The web console and the JSON API. docs/console.md describes them."""

from collections.abc import Awaitable, Callable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from bt_decision.errors import BTError
from bt_decision.visualize.console.users import RIGHTS, User, Users

if TYPE_CHECKING:
    from fastapi import FastAPI, Request

    from bt_decision.engine import Engine

__all__ = ["RIGHTS", "User", "Users", "create_app"]

Authenticate = Callable[["Request"], User | Awaitable[User | None] | None]
MAX_BODY = 1 << 20


class MissingExtra(BTError):
    """The libraries of an optional part are not installed."""

    code = "missing_extra"


def require_web() -> None:
    if not all(map(find_spec, ("fastapi", "jinja2", "python_multipart", "uvicorn"))):
        raise MissingExtra(
            "The console needs libraries that are not installed. "
            'Install them with: pip install "bt-decision[web]"'
        )


def create_app(
    engine: "Engine",
    *,
    authenticate: Authenticate | None = None,
    hosts: Sequence[str] = (),
    max_body: int = MAX_BODY,
) -> "FastAPI":
    """The console, with its API under /api, as an app to serve or to mount in another.

    `authenticate` says who sent a request, or None, in place of the store's own users. `hosts`
    are its names besides the loopback ones. It fires no timers: run a Worker beside it.
    """
    require_web()
    from bt_decision.visualize.console.app import assemble

    return assemble(engine, authenticate, hosts, max_body)
