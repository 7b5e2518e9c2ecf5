"""btd simulate."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from bt_decision.cli import foresight as read
from bt_decision.cli import loading
from bt_decision.cli.app import Exit, app
from bt_decision.cli.foresight import (
    CostOption,
    DelayOption,
    FailsOption,
    MaxReviewsOption,
    RespondOption,
    ReviewCostOption,
    ScanOption,
    SeedOption,
    SilentOption,
    Texts,
    many,
)
from bt_decision.cli.labels import Meanings
from bt_decision.cli.options import (
    DateOrderOption,
    DecimalOption,
    DelimiterOption,
    EncodingOption,
    FlowArgument,
    HeaderLineOption,
    HtmlOption,
    IdOption,
    JsonOption,
    SetOption,
    SheetOption,
    assignments,
)
from bt_decision.cli.output import print_note, progress, safe
from bt_decision.cli.reports import show_report
from bt_decision.cli.simulating import Rows, counting, writing_endings
from bt_decision.words import counted


@app.command()
def simulate(
    source: FlowArgument,
    path: Annotated[
        Path | None, typer.Argument(metavar="[CASES]", help="A file. Without one, cases are made.")
    ] = None,
    recorded: Annotated[
        str | None, typer.Option("--from", metavar="STORE", help="Take a store's recorded cases.")
    ] = None,
    generate: Annotated[int | None, typer.Option(metavar="N", help="How many to make.")] = None,
    fixed: Annotated[Texts, many("--fix", "FIELD=VALUE", "A field of every case made.")] = None,
    changes: SetOption = None,
    respond: RespondOption = None,
    delay: DelayOption = None,
    silent: SilentOption = None,
    fails: FailsOption = None,
    assume_silence: Annotated[
        bool, typer.Option("--assume-silence", help="Nobody answers a wait that has no model.")
    ] = False,
    seed: SeedOption = 0,
    id_column: IdOption = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of true outcomes.")
    ] = None,
    meanings: Annotated[
        Texts, many("--map", "CELL=OUTCOME", "A label's meaning: 1=reject.")
    ] = None,
    cost: CostOption = None,
    review_cost: ReviewCostOption = 0,
    scan: ScanOption = None,
    max_reviews: MaxReviewsOption = None,
    start: Annotated[
        str | None, typer.Option(metavar="DATE", help="When the cases arrive. By default, today.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Stop after, as 30d.")] = None,
    store: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the runs, in a store of their own.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each case's outcome to this CSV.")
    ] = None,
    workers: Annotated[int, typer.Option(min=0, help="Processes to fork; 0 for all cores.")] = 1,
    html: HtmlOption = None,
    encoding: EncodingOption = None,
    delimiter: DelimiterOption = None,
    decimal: DecimalOption = None,
    date_order: DateOrderOption = None,
    sheet: SheetOption = None,
    header_line: HeaderLineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try a flow on cases, with a virtual clock and no real action.

    \b
    btd simulate credit loans.csv --respond review=approve:8,reject:2 --delay review=1h..3d
    btd simulate credit --from decisions --scan reject_at=0.5:0.8:0.05 --max-reviews 10%
    """
    from bt_decision.analysis import simulation
    from bt_decision.analysis.simulation.generating import generated
    from bt_decision.analysis.simulation.playing import Stage, start_micros
    from bt_decision.cases import ReadOptions, read_cases
    from bt_decision.cli.values import read_fields

    if sum(map(bool, (path, recorded, generate is not None or fixed))) > 1:
        raise typer.BadParameter("Give one source of cases: a file, --from or --generate.")
    if (label or id_column) and not path:
        raise typer.BadParameter("--label and --id name columns, so they need a file of cases.")
    if scan and (store or out):
        raise typer.BadParameter("--scan keeps no single runs, so it takes no --store or --out.")
    flow = loading.load_flow(source, changes)
    models, began = read.responders(flow, respond, delay, silent, fails), read.instant(start)
    settings: dict[str, Any] = {"respond": models, "seed": seed, "start": began, "until": until}
    settings |= {"costs": read.costs(cost), "review_cost": review_cost}
    settings["assume_silence"] = assume_silence
    scanned = read.scanned(flow, scan, max_reviews)
    with ExitStack() as stack:
        rows = Rows(path, label or "label", Meanings(meanings))
        total = generate
        if path:
            options = ReadOptions(encoding, delimiter, decimal, date_order, sheet, header_line)
            kept = [label] if label else []
            file = read_cases(path, flow.input, id_field=id_column, keep=kept, options=options)
            cases: Any = rows.good(file)
            total, settings["labels"] = file.rows, label
        elif recorded:
            cases = rows.good(stack.enter_context(loading.open_engine(recorded)).cases(flow))
            settings["labels"] = "label"
        else:
            stage = Stage(flow, models, seed, start_micros(began))
            cases = generated(stage, generate, read_fields(flow.input, assignments(fixed)))
        if workers == 1:  # The bar has a thread, and a process with threads cannot safely fork.
            cases = counting(cases, stack.enter_context(progress("Simulating", total)))
        report: Any
        if scanned:
            report = simulation.scan(flow, cases, **scanned, **settings)
        else:
            each = stack.enter_context(writing_endings(out, path)) if out else None
            settings |= {"store": store, "each": each, "workers": workers or None}
            report = simulation.simulate(flow, cases, keep=False, **settings)
    show_report(report, as_json, html, {"bad_rows": rows.bad})
    if rows.bad:
        print_note(f"Left out: {counted(rows.bad, 'bad row')}.")
    if not scanned and not as_json:
        for wait in report.waits:
            if wait.still_open and wait.kind != "timer" and wait.node not in models:
                print_note(safe(f'Nothing answers "{wait.node}". --respond gives it a model.'))
    if rows.bad or (not scanned and report.errors):
        raise typer.Exit(Exit.FINDINGS)
