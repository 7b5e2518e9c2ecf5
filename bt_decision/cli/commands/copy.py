"""`btd copy`."""

from typing import Annotated

import typer

from bt_decision.cli.app import DEFAULT_STORE, JsonOption, StoreOption, app
from bt_decision.cli.output import print_json, print_text, progress
from bt_decision.words import counted


@app.command()
def copy(
    to: Annotated[str, typer.Argument(metavar="URL", help="An empty postgresql:// store.")],
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Copy a local store to PostgreSQL. Its anchors stay valid."""
    from bt_decision.journal.copying import copy_store

    with progress("Copying") as done:
        steps = copy_store(store, to, done)
    if json:
        print_json({"steps": steps})
    else:
        print_text(f"Copied {counted(steps, 'step')}. From now on, decide in the new store only.")
