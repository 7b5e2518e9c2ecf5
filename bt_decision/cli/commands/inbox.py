"""btd inbox."""

from typing import TYPE_CHECKING, Annotated

import typer

from bt_decision.cli.app import app
from bt_decision.cli.loading import flow_name, open_engine
from bt_decision.cli.options import DEFAULT_STORE, JsonOption, StoreOption
from bt_decision.cli.output import print_json, print_note, print_text, safe
from bt_decision.cli.reports import LimitOption, command, first_page, print_waits
from bt_decision.cli.short_ids import whole_ids
from bt_decision.cli.waiting import check_names
from bt_decision.errors import InvalidInput, UnknownFlow

if TYPE_CHECKING:
    from bt_decision import Engine


@app.command()
def inbox(
    store: StoreOption = DEFAULT_STORE,
    roles: Annotated[
        list[str] | None,
        typer.Option("--role", metavar="ROLE", help="Gates for this role. Can be repeated."),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What this person, with those roles, can answer now."),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(help="human, task, fact, event, timer, poll, code or effect."),
    ] = None,
    queue: Annotated[str | None, typer.Option(help="This queue's unclaimed tasks.")] = None,
    flow: Annotated[
        str | None, typer.Option("--flow", metavar="NAME", help="Only this flow's.")
    ] = None,
    run_id: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", callback=whole_ids, help="Only this run's."),
    ] = None,
    limit: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """List open waits, the most urgent first."""
    name = flow and flow_name(flow)
    with open_engine(store) as engine:
        engine._names.warns = False  # check_names says it.
        waits = first_page(
            lambda most: engine.waits(
                kind, role=roles, by=by, queue=queue, flow=name, run_id=run_id, limit=most
            ),
            limit,
            as_json,
        )
        if name and not waits:
            _require_flow(engine, name)
        check_names(engine, "role", roles or [], is_empty=not waits)
        check_names(engine, "queue", [queue] if queue else [], is_empty=not waits)
    if as_json:
        print_json(waits)
    elif waits:
        print_waits(waits)
    elif by and not roles:
        print_text(safe(f"Nothing waits for {by} by name. Add --role for the gates of a role."))
    else:
        is_filtered = any((roles, by, kind, queue, flow, run_id))
        print_text("No open wait matches." if is_filtered else "Nothing is waiting.")
    if not as_json and (gate := next((wait for wait in waits if wait.options), None)):
        role = ["--role", gate.roles[0]] if gate.roles else []
        example = command(store, "answer", gate.id, "OPTION", "--by", by or "NAME", *role)
        print_note(
            f"To see a case: {command(store, 'show', gate.run_id)}\nTo answer it:  {example}"
        )


def _require_flow(engine: "Engine", name: str) -> None:
    """A mistyped name must not pass for an empty inbox."""
    try:
        engine.flow(name)
    except UnknownFlow:
        raise
    except InvalidInput:
        pass  # It has several versions.
