"""btd anchor, verify, replay, receipt and erase."""

from pathlib import Path
from typing import Annotated

import typer

from bt_decision.cli.app import Exit, app
from bt_decision.cli.loading import open_engine
from bt_decision.cli.options import DEFAULT_STORE, JsonOption, RunArgument, StoreOption
from bt_decision.cli.output import print_json, print_text, safe
from bt_decision.cli.short_ids import whole_ids
from bt_decision.errors import InvalidInput
from bt_decision.words import counted

AnchorOption = Annotated[
    str | None, typer.Option("--anchor", metavar="ANCHOR", help="One that btd anchor printed.")
]


@app.command()
def anchor(store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False) -> None:
    """Print a short value that stands for every step so far."""
    with open_engine(store) as engine:
        value = engine.anchor()
    if as_json:
        print_json({"anchor": value})
    else:
        print_text(value)


@app.command()
def verify(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A receipt to check instead of a store.")
    ] = None,
    anchor: AnchorOption = None,
    replay: Annotated[bool, typer.Option("--replay", help="Replay every run too.")] = False,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Check that a store, or a receipt, is as it was recorded."""
    from bt_decision.analysis.evidence import Receipt

    if file is None:
        with open_engine(store) as engine:
            report = engine.verify(anchor, replay=replay)
    elif file.is_dir():
        raise InvalidInput(f"{file} is a folder, not a receipt. Name a store with --store.")
    else:
        report = Receipt.load(file).verify(anchor)
    if as_json:
        print_json(report)
    else:
        print_text("\n".join(map(safe, report.lines())))
    if not report.ok:
        raise typer.Exit(Exit.FINDINGS)


@app.command()
def replay(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", callback=whole_ids, help="The ids of runs.")
    ],
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Take runs again from their record, without the flow's code."""
    with open_engine(store) as engine:
        reports = [engine.replay(run) for run in runs]
    if as_json:
        print_json(reports[0] if len(reports) == 1 else reports)
    else:
        print_text("\n".join(map(safe, reports)))
    if not all(reports):
        raise typer.Exit(Exit.FINDINGS)


@app.command()
def receipt(
    run: RunArgument,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The file to write, instead of printing it.")
    ] = None,
    anchor: AnchorOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Give one run's record as a file that btd verify checks with no store."""
    with open_engine(store) as engine:
        issued = engine.receipt(run, anchor)
    if out is None:
        return print_text(issued.to_json())
    issued.save(out)
    if as_json:
        return print_json({"file": str(out), "run_id": issued.run_id, "anchor": issued.anchor})
    steps = counted(len(issued.steps), "step")
    return print_text(f"Wrote {safe(out)}: {steps}, under the anchor {issued.anchor}")


@app.command()
def erase(
    by: Annotated[str, typer.Option(metavar="NAME", help="Who erases. This stays on record.")],
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN]...", callback=whole_ids, help="The ids of finished runs."),
    ] = None,
    ids: Annotated[
        typer.FileText | None,
        typer.Option(
            metavar="FILE", encoding="utf-8-sig", help="A file with an id on each line, or -."
        ),
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why. This stays on record.")] = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Remove finished runs' data from the store's files, for good."""
    if not runs and ids is None:
        raise typer.BadParameter("Name the runs to erase, or a file of them with --ids.")
    try:
        listed = [line.rstrip("\r\n") for line in ids or () if line.strip()]
    except UnicodeError:
        raise InvalidInput("The file of ids is not UTF-8 text. Save it as UTF-8.") from None
    with open_engine(store) as engine:
        report = engine.erase([*(runs or ()), *listed], by, reason)
    if as_json:
        print_json(report)
    else:
        print_text(safe(report))
