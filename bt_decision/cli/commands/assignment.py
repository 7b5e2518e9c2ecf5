"""The commands that say who has a gate or a task."""

from typing import Annotated

import typer

from bt_decision.cli.app import Exit, app
from bt_decision.cli.options import (
    DEFAULT_STORE,
    ByOption,
    FlowsOption,
    JsonOption,
    LeaseOption,
    ReasonOption,
    RolesOption,
    StoreOption,
    WaitArgument,
)
from bt_decision.cli.output import json_text, print_json, print_note, print_text, safe
from bt_decision.cli.reports import report_run
from bt_decision.cli.waiting import check_names, engine_for
from bt_decision.errors import InvalidInput


@app.command()
def claim(
    by: ByOption,
    wait_id: Annotated[str | None, typer.Argument(metavar="[WAIT]", help="A wait's id.")] = None,
    queue: Annotated[str | None, typer.Option(help="Claim this queue's most urgent task.")] = None,
    roles: RolesOption = None,
    lease: LeaseOption = "10m",
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Take a gate or a task, so that nobody else does.

    It prints the wait, with a task's arguments. The exit code is 1 if the queue has no task.
    """
    if (wait_id is None) == (queue is None):
        raise typer.BadParameter("Give either a WAIT or --queue.")
    with engine_for(wait_id or "", store, lease=lease) as engine:
        if wait_id is None:
            engine._names.warns = False  # check_names says it.
            wait = engine.claim_task(str(queue), by)
            if wait is None:
                check_names(engine, "queue", [str(queue)], is_empty=True)
        else:
            wait = next(w for w in engine.claim(wait_id, by, roles or ()).waits if w.id == wait_id)
    if as_json:
        print_json(wait)
    elif wait is None:
        print_text(safe(f'The queue "{queue}" has no unclaimed task.'))
    else:
        print_text(safe(f"{wait.id}  claimed by {by}: {wait.what}"))
        if wait.kind == "task":
            print_text(f"  arguments        {json_text(wait.args)}")
            print_text(f"  idempotency key  {wait.idempotency_key}")
            print_note(safe(f"Complete, fail or renew it within {lease}."))
    if wait is None:
        raise typer.Exit(Exit.FINDINGS)


@app.command()
def renew(
    wait_id: WaitArgument,
    by: ByOption,
    lease: LeaseOption = "10m",
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Extend the lease on a claimed task."""
    with engine_for(wait_id, store, lease=lease) as engine:
        engine.renew(wait_id, by)
    if as_json:
        print_json({"id": wait_id, "claimed_by": by, "lease": lease})
    else:
        print_text(safe(f"{wait_id}  claimed by {by}, for {lease} from now"))


@app.command()
def release(
    wait_id: WaitArgument,
    by: ByOption,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Give back a claimed gate or task."""
    with engine_for(wait_id, store) as engine:
        report_run(engine, engine.release(wait_id, by), store, as_json)


@app.command()
def reassign(
    wait_id: WaitArgument,
    by: ByOption,
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Who is to have it. Can be repeated."),
    ] = None,
    roles: Annotated[
        list[str] | None,
        typer.Option("--role", metavar="ROLE", help="The role to have it. Can be repeated."),
    ] = None,
    reason: ReasonOption = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Move a gate to other people or another role."""
    if not to and not roles:
        raise InvalidInput("Say who is to have the gate, with --to or --role.")
    with engine_for(wait_id, store, flows) as engine:
        engine._names.warns = False  # check_names says it.
        check_names(engine, "role", roles or ())
        run = engine.reassign(wait_id, to, role=roles, by=by, reason=reason)
        report_run(engine, run, store, as_json)
