"""The commands that keep a store: backup, rebuild and copy."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from bt_decision.cli.app import app
from bt_decision.cli.loading import open_engine
from bt_decision.cli.options import DEFAULT_STORE, JsonOption, StoreOption
from bt_decision.cli.output import print_json, print_note, print_text, progress, safe
from bt_decision.errors import StoreError
from bt_decision.words import counted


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
    """Copy a local store to PostgreSQL. Its anchors and its users' tokens stay valid."""
    from bt_decision.journal import open_journal
    from bt_decision.journal.copying import copy_store
    from bt_decision.visualize.console.users import copy_users

    with progress("Copying") as done:
        steps = copy_store(store, to, done)
    try:
        with closing(open_journal(store)) as source, closing(open_journal(to)) as target:
            copied, present = copy_users(source, target)
    except StoreError as error:
        raise StoreError(
            f"The runs are copied, but not the console's users: {error} "
            "Add them to the new store with `btd user add`."
        ) from None
    if present:
        print_note(safe(f"Already users of the new store, and left so: {', '.join(present)}."))
    if as_json:
        print_json({"steps": steps, "users": len(copied)})
    else:
        what = counted(steps, "step") + (f" and {counted(len(copied), 'user')}" if copied else "")
        print_text(f"Copied {what}. From now on, decide in the new store only.")
