"""The commands that keep a store: backup, rebuild and copy."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bt_decision.cli.app import DEFAULT_STORE, JsonOption, StoreOption, app
from bt_decision.cli.loading import open_engine
from bt_decision.cli.output import print_json, print_text, progress, safe
from bt_decision.words import counted

if TYPE_CHECKING:
    pass


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Copy a store, even while it is in use. The copy is a store."""
    with open_engine(store) as engine:
        steps = engine.backup(folder)
    if as_json:
        print_json({"folder": str(folder), "steps": steps})
    else:
        print_text(safe(f"Copied {counted(steps, 'step')} to {folder}."))


@app.command()
def rebuild(store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False) -> None:
    """Make the ledger anew from the journal."""
    with open_engine(store) as engine:
        engine.rebuild()
        ((runs,),) = engine.sql("SELECT count(*) FROM runs")
    if as_json:
        print_json({"runs": runs})
    else:
        print_text(f"Rebuilt the ledger: {counted(runs, 'run')}.")


@app.command()
def copy(
    to: Annotated[str, typer.Argument(metavar="URL", help="An empty postgresql:// store.")],
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Copy a local store to PostgreSQL. Its anchors stay valid."""
    from bt_decision.journal.copying import copy_store

    with progress("Copying") as done:
        steps = copy_store(store, to, done)
    if as_json:
        print_json({"steps": steps})
    else:
        print_text(f"Copied {counted(steps, 'step')}. From now on, decide in the new store only.")
