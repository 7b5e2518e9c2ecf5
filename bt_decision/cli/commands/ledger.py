"""Commands that ask the ledger, label runs, and copy the store."""

from typing import Annotated

import typer

from bt_decision.cli.app import DEFAULT_STORE, JsonOption, StoreOption, app
from bt_decision.cli.loading import open_engine
from bt_decision.cli.output import print_json, print_table


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="A DuckDB query.")],
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Ask the ledger a question in SQL."""
    with open_engine(store) as engine:
        result = engine.sql(query)
    if json:
        print_json(result.dicts())
    else:
        print_table(result.columns, result)
