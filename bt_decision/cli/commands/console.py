"""btd serve and btd user."""

import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from bt_decision.cli.app import app
from bt_decision.cli.loading import open_engine
from bt_decision.cli.options import DEFAULT_STORE, FlowsOption, JsonOption, StoreOption
from bt_decision.cli.output import print_json, print_note, print_table, print_text, safe
from bt_decision.cli.waiting import check_names

if TYPE_CHECKING:
    from bt_decision.flow import Flow
    from bt_decision.visualize.console.serving import Server

user = typer.Typer(help="Who may use the console and its API.", no_args_is_help=True)
app.add_typer(user, name="user")

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="Their name in the record.")]
UrlOption = Annotated[str, typer.Option(envvar="BTD_URL", help="Where the console is reached.")]
DEFAULT_URL = "http://127.0.0.1:8000"


@app.command()
def serve(
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name by which it is reached. Can be repeated."),
    ] = None,
    max_body: Annotated[int, typer.Option(min=1, help="The largest request, in MiB.")] = 1,
    lease: Annotated[str, typer.Option(help="How long a claimed task may be silent.")] = "30s",
    as_json: JsonOption = False,
) -> None:
    """Serve the console and the JSON API, fire timers and do tasks."""
    from bt_decision.visualize.console import Users, require_web
    from bt_decision.visualize.console.serving import Server

    require_web()
    with open_engine(store, flows, create=bool(flows), lease=lease) as engine:
        server = Server(engine, host, port, allow_host or (), max_body << 20)
        if as_json:
            print_json({"url": server.url})
        else:
            print_text(f"The console is at {server.url}. Ctrl-C stops it.")
        users = [one for one, revoked in Users(engine).listed() if not revoked]
        if not users:
            print_note("Nobody can sign in yet. Add someone with `btd user add NAME --role ROLE`.")
        for one in users:
            for message, is_near_miss in engine._names.unknown("role", one.roles):
                if is_near_miss:
                    print_note(safe(f"User {one.name}: {message}"))
        if not flows:
            print_note("Without --flow, answers are recorded and a worker must run the functions.")
        _run(server)


def serve_demo(store: str, flows: "Iterable[Flow]", port: int = 8000) -> None:
    """Serve a store to two reviewers who have every role and right, and print their links."""
    from bt_decision.visualize.console import RIGHTS, Users
    from bt_decision.visualize.console.serving import Server

    flows = list(flows)
    gates = [node.spec for flow in flows for node in flow.program.nodes]
    assigned = [one for gate in gates for one in (gate, *getattr(gate, "escalate", ()))]
    roles = [role for one in assigned for role in getattr(one, "roles", ())]
    named = [name for one in assigned for name in getattr(one, "reviewers", ())]
    with open_engine(str(store), flows) as engine:
        server, users = Server(engine, port=port), Users(engine)
        print_text(
            "\nSign in with one of these links. Each works once, and Ctrl-C stops the console."
        )
        for name in dict.fromkeys(["demo", "demo-2", *named]):
            users.add(name, roles, RIGHTS, replace=True)
            print_text(f"  {safe(name):8} {server.url}{users.link(name)}")
        _run(server)


def _run(server: "Server") -> None:
    # uvicorn raises a signal again once it has shut down, and the store is still to be closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.run()


@user.command()
def add(
    name: NameArgument,
    role: Annotated[
        list[str] | None, typer.Option(help="A role that gates ask for. Can be repeated.")
    ] = None,
    right: Annotated[
        list[str] | None,
        typer.Option(
            help="read, answer, start, work or operate. Can be repeated. [default: read, answer]"
        ),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Change a user, and end their keys.")
    ] = False,
    url: UrlOption = DEFAULT_URL,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Add a user, and print their sign-in link and their token."""
    from bt_decision.visualize.console.users import DEFAULT_RIGHTS, User, Users

    added = User(name, role or (), right or DEFAULT_RIGHTS)
    with open_engine(store, create=True) as engine:
        users = Users(engine)
        token = users.add(added.name, added.roles, added.rights, replace=replace)
        link = url.rstrip("/") + users.link(name)
        if engine._journal.versions():  # Otherwise `btd serve` is the first to know the roles.
            check_names(engine, "role", added.roles)
    if as_json:
        print_json(vars(added) | {"token": token, "link": link})
        return
    roles = f" as {', '.join(added.roles)}" if added.roles else ""
    print_text(f"{safe(added.name + roles)} may {', '.join(added.rights)} in {_named(store)}.")
    print_text(f"Sign-in link (works once, within a day):\n  {link}")
    print_text(f"Token, for the API or to sign in again (it cannot be shown again):\n  {token}")


def _named(store: str) -> str:
    """A database's URL may hold a password."""
    from bt_decision.journal import is_url

    return "the database" if is_url(store) else f'"{safe(store)}"'


@user.command()
def link(
    name: NameArgument,
    url: UrlOption = DEFAULT_URL,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Print a new sign-in link, which works once, within a day."""
    from bt_decision.visualize.console import Users

    with open_engine(store) as engine:
        address = url.rstrip("/") + Users(engine).link(name)
    if as_json:
        print_json({"link": address})
    else:
        print_text(address)


@user.command("list")
def list_users(store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False) -> None:
    """List the users, with their roles and rights."""
    from bt_decision.visualize.console import Users

    with open_engine(store) as engine:
        listed = Users(engine).listed()
    if as_json:
        print_json([vars(one) | {"revoked": revoked} for one, revoked in listed])
    else:
        print_table(
            ("name", "roles", "rights"),
            (
                (one.name, ", ".join(one.roles), "revoked" if revoked else ", ".join(one.rights))
                for one, revoked in listed
            ),
        )


@user.command()
def revoke(
    name: NameArgument, store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False
) -> None:
    """End a user's token, links and sessions at once."""
    from bt_decision.visualize.console import Users

    with open_engine(store) as engine:
        Users(engine).revoke(name)
    if as_json:
        print_json({"name": name, "revoked": True})
    else:
        print_text(f"{safe(name)} is revoked.")
