"""btd draw."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bt_decision import trees
from bt_decision.cli.app import app
from bt_decision.cli.loading import find_flow, open_engine, with_changes
from bt_decision.cli.options import DEFAULT_STORE, JsonOption, SetOption, StoreOption
from bt_decision.cli.output import print_json, print_text, safe
from bt_decision.cli.short_ids import whole_ids
from bt_decision.errors import FlowError, InvalidInput, NoStore, UnknownFlow, UnknownRun

if TYPE_CHECKING:
    from bt_decision.engine import Engine
    from bt_decision.flow import Flow
    from bt_decision.run import Run


class Notation(StrEnum):
    text = "text"
    svg = "svg"
    dot = "dot"
    mermaid = "mermaid"


def _names(purpose: str) -> Any:
    return typer.Option(metavar="NODE", help=f"{purpose} Can be repeated.")


@app.command()
def draw(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[FLOW|RUN]",
            callback=whole_ids,
            help="A flow, a stored version, or a run's id.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="A .svg, .png, .pdf, .html, .dot, .mmd or .txt file."),
    ] = None,
    notation: Annotated[
        Notation, typer.Option("--format", help="What to print, without --out.")
    ] = Notation.text,
    run_id: Annotated[
        str | None,
        typer.Option(
            "--run", metavar="RUN", callback=whole_ids, help="A run, whatever its id looks like."
        ),
    ] = None,
    tick: Annotated[int | None, typer.Option(help="The run as this tick left it.")] = None,
    traffic: Annotated[bool, typer.Option("--traffic", help="Count the store's runs.")] = False,
    before: Annotated[
        str | None, typer.Option(metavar="FLOW", help="Mark what changed since this version.")
    ] = None,
    changes: SetOption = None,
    fold: Annotated[list[str] | None, _names("Fold only this subtree.")] = None,
    unfold: Annotated[list[str] | None, _names("Keep this subtree open.")] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Fold nothing.")] = False,
    subtree: Annotated[str | None, typer.Option(metavar="NODE", help="Draw only this.")] = None,
    legend: Annotated[bool, typer.Option(help="Explain the shapes and marks.")] = True,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Draw a flow, its traffic or its changes, or a run's path."""
    from bt_decision import visualize
    from bt_decision.run import Run
    from bt_decision.visualize.saving import write_file

    if target is None and run_id is None:
        raise typer.BadParameter("Name a flow or a run.")
    if whole and fold:
        raise typer.BadParameter("--whole folds nothing, so it cannot go with --fold.")
    view: dict[str, Any] = {"fold": fold or not whole, "unfold": unfold or (), "subtree": subtree}
    view["legend"] = legend
    subject = _find(target, run_id, store)
    if isinstance(subject, Run):
        if traffic or before or changes:
            raise InvalidInput("--traffic, --before and --set are for a flow, and this is a run.")
        if tick is None and out and out.suffix.lower() == ".html":
            with open_engine(store) as engine:
                page = visualize.Timeline(engine, subject.id).html(**view)
            _tell(write_file(out, page), as_json)
            return
        if tick is None:
            diagram = visualize.draw(subject, **view)
        else:
            with open_engine(store) as engine:
                diagram = visualize.Timeline(engine, subject.id).draw(tick, **view)
    else:
        if tick is not None:
            raise InvalidInput(f'--tick is for a run, and "{target}" is a flow.')
        flow = with_changes(subject, changes)
        if traffic:
            with open_engine(store) as engine:
                view["traffic"] = _traffic(engine, flow)
        diagram = visualize.draw(flow, before=find_flow(before, store) if before else None, **view)
    if out:
        _tell(diagram.save(out), as_json)
    elif as_json:
        print_json({"format": notation.value, "diagram": getattr(diagram, notation)()})
    else:
        print_text(getattr(diagram, notation)().expandtabs(4).rstrip("\n"))


def _find(target: str | None, run_id: str | None, store: str) -> "Flow | Run":
    """A file or a ready-made tree is a flow. Anything else is first looked for among the runs."""
    if run_id is not None:
        with open_engine(store) as engine:
            run = engine.get(run_id)
        if target and find_flow(target, store).name != run.flow:
            raise InvalidInput(f'Run "{run.id}" is of the flow "{run.flow}", not of "{target}".')
        return run
    assert target is not None
    if target in trees.names() or target.lower().endswith((".py", ".json")):
        return find_flow(target, store)
    try:
        with open_engine(store) as engine:
            return engine.get(target)
    except (NoStore, UnknownRun) as no_run:
        try:
            return find_flow(target, store)
        except (FlowError, UnknownFlow) as no_flow:
            raise InvalidInput(f"{no_flow} Nor is it a run: {no_run}") from None


def _traffic(engine: "Engine", flow: "Flow") -> dict[str, dict[str, int]]:
    from bt_decision.visualize import ledger_traffic

    if traffic := ledger_traffic(engine, flow):
        return traffic
    query = "select distinct version[:8] from runs where flow = ? order by 1"
    others = ", ".join(version for (version,) in engine.sql(query, [flow.name]).fetchall())
    raise InvalidInput(
        f'The store has no runs of version {flow.version[:8]} of "{flow.name}".'
        + (f" Name a version that has some: {others}." if others else "")
    )


def _tell(file: Path, as_json: bool) -> None:
    if as_json:
        print_json({"file": str(file)})
    else:
        print_text(f"Wrote {safe(file)}")
