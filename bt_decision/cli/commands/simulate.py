"""`btd simulate`, `btd what-if` and `btd why-not`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bt_decision.cli import foresight as read
from bt_decision.cli import loading
from bt_decision.cli.app import (
    DEFAULT_STORE,
    Exit,
    FlowArgument,
    FlowsOption,
    JsonOption,
    RunArgument,
    StoreOption,
    app,
)
from bt_decision.cli.foresight import Texts
from bt_decision.cli.labels import Meanings
from bt_decision.cli.output import print_json, print_note, print_text, progress, safe
from bt_decision.cli.reports import HtmlOption
from bt_decision.words import counted

if TYPE_CHECKING:
    from bt_decision.analysis.simulation.virtual import Ending


def _many(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Can be repeated.")


RespondOption = Annotated[
    Texts, _many("--respond", "NODE=ANSWER", "An answer, or weights: review=approve:8,reject:2.")
]
DelayOption = Annotated[
    Texts, _many("--delay", "NODE=TIME", "How long a reply takes: 4h or 1h..3d.")
]
SilentOption = Annotated[Texts, _many("--silent", "NODE=SHARE", "The share that gets no reply.")]
FailsOption = Annotated[Texts, _many("--fails", "NODE=SHARE", "The share of calls that fails.")]
CostOption = Annotated[Texts, _many("--cost", "OUTCOME:LABEL=COST", "Such as approve:reject=5.")]
ReviewCostOption = Annotated[float, typer.Option(help="The cost of one review.")]
SeedOption = Annotated[int, typer.Option(help="One seed gives one result.")]
ScanOption = Annotated[
    str | None,
    typer.Option(metavar="PARAM=RANGE", help="Try each value: 0.4:0.8:0.05, or a list: 1,2,5."),
]
MaxReviewsOption = Annotated[
    str | None, typer.Option(metavar="N", help="For --scan: a limit on reviews, as 120 or 10%.")
]
SinceOption = Annotated[str | None, typer.Option(metavar="DATE", help="Runs started from then on.")]
BeforeOption = Annotated[str | None, typer.Option(metavar="DATE", help="Runs started before then.")]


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
    fixed: Annotated[Texts, _many("--fix", "FIELD=VALUE", "A field of every case made.")] = None,
    changes: loading.SetOption = None,
    respond: RespondOption = None,
    delay: DelayOption = None,
    silent: SilentOption = None,
    fails: FailsOption = None,
    assume_silence: Annotated[
        bool, typer.Option("--assume-silence", help="Nobody answers a wait that has no model.")
    ] = False,
    seed: SeedOption = 0,
    id_column: loading.IdOption = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of true outcomes.")
    ] = None,
    meanings: Annotated[
        Texts, _many("--map", "CELL=OUTCOME", "A label's meaning: 1=reject.")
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
    encoding: loading.EncodingOption = None,
    delimiter: loading.DelimiterOption = None,
    decimal: loading.DecimalOption = None,
    date_order: loading.DateOrderOption = None,
    sheet: loading.SheetOption = None,
    header_line: loading.HeaderLineOption = None,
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
        rows = read.Rows(path, label or "label", Meanings(meanings))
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
            cases = generated(stage, generate, read_fields(flow.input, loading.assignments(fixed)))
        if workers == 1:  # The bar has a thread, and a process with threads cannot safely fork.
            cases = read.counting(cases, stack.enter_context(progress("Simulating", total)))
        report: Any
        if scanned:
            report = simulation.scan(flow, cases, **scanned, **settings)
        else:
            writer = read.outcome_file(stack, out, path)

            def write(case_id: str, end: "Ending") -> None:
                waiting, seconds = "; ".join(end.waiting_at), end.took.total_seconds()
                writer.write(
                    [case_id, end.status, end.outcome, end.reviews, seconds, waiting, end.error]
                )

            settings |= {"store": store, "each": writer and write, "workers": workers or None}
            report = simulation.simulate(flow, cases, keep=False, **settings)
    _show(report, as_json, html, {"bad_rows": rows.bad})
    if rows.bad:
        print_note(f"Left out: {counted(rows.bad, 'bad row')}.")
    if not scanned and not as_json:
        for wait in report.waits:
            if wait.still_open and wait.kind != "timer" and wait.node not in models:
                print_note(safe(f'Nothing answers "{wait.node}". --respond gives it a model.'))
    if rows.bad or (not scanned and report.errors):
        raise typer.Exit(Exit.FINDINGS)


@app.command("what-if")
def what_if(
    source: Annotated[
        str | None,
        typer.Argument(metavar="[FLOW]", help="The changed flow. By default, the store's latest."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    flows: FlowsOption = None,
    changes: loading.SetOption = None,
    scan: ScanOption = None,
    max_reviews: MaxReviewsOption = None,
    since: SinceOption = None,
    before: BeforeOption = None,
    cost: CostOption = None,
    review_cost: ReviewCostOption = 0,
    respond: RespondOption = None,
    delay: DelayOption = None,
    silent: SilentOption = None,
    fails: FailsOption = None,
    seed: SeedOption = 0,
    recompute: Annotated[
        Texts, _many("--recompute", "SIGNAL", "Call it again for every run.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every run that differs.")] = False,
    html: HtmlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try a changed flow or param on the recorded runs. Nothing is performed or written.

    \b
    btd what-if --set reject_at=0.6
    btd what-if new_flow.py --since 2027-01-01
    btd what-if --scan reject_at=0.4:0.8:0.05 --cost approve:reject=5 --cost reject:approve=1
    """
    if scan and recompute:
        raise typer.BadParameter("--scan reuses recorded signals, so it takes no --recompute.")
    with loading.open_engine(store, flows) as engine:
        flow = read.tried_flow(engine, source or (flows[0] if flows and len(flows) == 1 else None))
        flow = flow.with_params(**loading.read_params(flow, changes)) if changes else flow
        settings: dict[str, Any] = {"since": read.instant(since), "before": read.instant(before)}
        settings |= {"respond": read.responders(flow, respond, delay, silent, fails), "seed": seed}
        settings |= {"costs": read.costs(cost), "review_cost": review_cost}
        report: Any
        with progress("Trying the recorded runs"):
            if scanned := read.scanned(flow, scan, max_reviews):
                report = engine.scan(flow, **scanned, **settings)
            else:
                report = engine.what_if(flow, recompute=recompute or (), **settings)
    _show(report, as_json, html, {}, report.text(None) if everything and not scanned else None)


@app.command("why-not")
def why_not(
    run_id: RunArgument,
    outcome: Annotated[str | None, typer.Argument(help="By default, any other.")] = None,
    store: StoreOption = DEFAULT_STORE,
    flows: FlowsOption = None,
    keys: Annotated[Texts, _many("--key", "KEY", "An input or signal to try.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the smallest change to one input or signal that changes a run's outcome."""
    with loading.open_engine(store, flows) as engine:
        report = engine.why_not(run_id, outcome, keys=keys or None)
    _show(report, as_json, None, {})
    if report.untried and not as_json:
        print_note("--flow gives the code.")


def _show(
    report: Any, as_json: bool, html: Path | None, more: dict[str, Any], text: str | None = None
) -> None:
    if as_json:
        print_json(report.to_dict() | more)
    else:
        print_text(text or report)
    if html:
        from bt_decision.visualize import save_html

        save_html(report, html)
