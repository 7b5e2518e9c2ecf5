"""The commands about a flow's definition and its versions."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from bt_decision.cli.app import Exit, app
from bt_decision.cli.loading import find_flow, load_flow, load_runnable, open_engine, with_changes
from bt_decision.cli.options import (
    DEFAULT_STORE,
    FlowArgument,
    FlowsOption,
    JsonOption,
    MaybeByOption,
    ReasonOption,
    SetOption,
    StoreOption,
)
from bt_decision.cli.output import (
    print_json,
    print_table,
    print_text,
    progress,
    reserved_stdout,
    safe,
)
from bt_decision.cli.stopping import clean_stop
from bt_decision.words import counted

if TYPE_CHECKING:
    from bt_decision.engine.versions import Migration

_EITHER = "A FLOW, or the start of a version in the store."


@app.command()
def flow(
    source: Annotated[str | None, typer.Argument(metavar="[FLOW]", help=_EITHER)] = None,
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the JSON Schema of that form instead.")
    ] = False,
    changes: SetOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Print a flow's JSON form."""
    from bt_decision.flow import flow_schema

    if schema == (source is not None):
        raise typer.BadParameter("Give either a FLOW or --schema.")
    with reserved_stdout():
        if source is None:
            print_json(flow_schema())
        else:
            print_json(json.loads(with_changes(find_flow(source, store), changes).to_json()))


@app.command()
def diff(
    first: Annotated[str, typer.Argument(metavar="OLD", help=_EITHER)],
    second: Annotated[str | None, typer.Argument(metavar="[NEW]", help="The same.")] = None,
    changes: SetOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Compare two versions of a flow, node by node.

    Given one FLOW, it compares the store's version of that flow with it. --set changes the newer.
    """
    from bt_decision.analysis.diff import diff_flows

    if second is None:
        new = load_flow(first)
        with open_engine(store) as engine:
            old = engine.flow(new.name)
    else:
        old, new = find_flow(first, store), find_flow(second, store)
    new = with_changes(new, changes)
    found = diff_flows(old, new)
    if as_json:
        print_json(found)
    else:
        print_text(safe(f"{old.name} {old.version[:8]} -> {new.name} {new.version[:8]}"))
        print_text("\n".join(map(safe, found.changes)) or found)


@app.command()
def stranded(
    flows: Annotated[
        list[str],
        typer.Option(
            "--flow", metavar="FLOW", envvar="BTD_FLOW", help="The deployed code. Can be repeated."
        ),
    ],
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """List unfinished runs that this code cannot finish."""
    with open_engine(store, flows) as engine:
        found = engine.stranded()
    if as_json:
        print_json(found)
    elif found:
        rows = [(s.run_id, f"{s.flow} {s.version[:8]}", s.node, s.reason) for s in found]
        print_table(("run", "flow", "node", "reason"), rows)
    else:
        print_text("This code can finish every unfinished run.")
    raise typer.Exit(Exit(bool(found)))


@app.command()
def migrate(
    source: FlowArgument,
    run_ids: Annotated[
        list[str] | None,
        typer.Option("--run", metavar="RUN", help="Move only this run. Can be repeated."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")
    ] = False,
    by: MaybeByOption = None,
    reason: ReasonOption = None,
    changes: SetOption = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Move unfinished runs to this version of their flow.

    Each is ticked from the new root on the results already recorded, so it may reach an outcome
    and act on it. Try --dry-run first.
    """
    target = load_runnable(source, changes)
    code = [*(flows or ()), target]
    with clean_stop() as stop, open_engine(store, code) as engine, progress("Migrating"):
        moves = engine.migrate(
            target, run_ids, by=by, reason=reason, dry_run=dry_run, stop=lambda: stop.requested
        )
    refused = sum(move.refused is not None for move in moves)
    if as_json:
        print_json({"version": target.version, "dry_run": dry_run, "runs": moves})
    else:
        if moves:
            print_table(("run", "from", "result"), map(_row, moves))
        verb = "would move" if dry_run else "moved"
        summary = f"{counted(len(moves) - refused, 'run')} {verb} to {target.name} "
        summary += target.version[:8] + (f"; {refused:,} cannot." if refused else ".")
        print_text(safe(summary + (" Nothing was changed." if dry_run else "")))
    if stop.requested:
        raise typer.Exit(Exit.INTERRUPTED)
    raise typer.Exit(Exit(bool(refused) or any(move.status == "error" for move in moves)))


def _row(move: "Migration") -> tuple[str, str, str]:
    parts = [f"stays: {move.refused}" if move.refused else str(move.status)]
    if move.proposed != move.proposed_before:
        parts.append(f"{move.proposed_before or 'no outcome'} -> {move.proposed or 'no outcome'}")
    elif move.proposed:
        parts.append(f"still {move.proposed}")
    for verb, nodes in (("closes", move.waits_closed), ("opens", move.waits_opened)):
        parts += [f'{verb} "{node}"' for node in nodes]
    return move.run_id, move.from_version[:8], ", ".join(parts)
