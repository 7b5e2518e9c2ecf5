"""btd draw."""

from pathlib import Path
from typing import Annotated

import typer

from bt_decision.cli.app import DEFAULT_STORE, FlowArgument, StoreOption, app
from bt_decision.cli.loading import load_flow, open_engine
from bt_decision.cli.output import print_text


@app.command()
def draw(
    flow: FlowArgument,
    run: Annotated[str | None, typer.Option(help="A run whose path to show.")] = None,
    out: Annotated[Path | None, typer.Option(help="A .svg, .png, .pdf, .dot or .mmd file.")] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Draw a flow, or a run's path through it."""
    from bt_decision import visualize

    if run:
        with open_engine(store) as engine:
            diagram = visualize.draw(engine.get(run))
    else:
        diagram = visualize.draw(load_flow(flow))
    print_text(diagram.save(out) if out else diagram.dot())
