"""btd what-if and btd why-not, which ask about recorded runs."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from bt_decision.cli import foresight as read
from bt_decision.cli import loading
from bt_decision.cli.app import app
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
from bt_decision.cli.options import (
    DEFAULT_STORE,
    FlowsOption,
    HtmlOption,
    JsonOption,
    RunArgument,
    SetOption,
    StoreOption,
)
from bt_decision.cli.output import print_note, progress
from bt_decision.cli.reports import show_report
from bt_decision.errors import InvalidInput

if TYPE_CHECKING:
    from bt_decision import Engine, Flow

SinceOption = Annotated[str | None, typer.Option(metavar="DATE", help="Runs started from then on.")]
BeforeOption = Annotated[str | None, typer.Option(metavar="DATE", help="Runs started before then.")]


@app.command("what-if")
def what_if(
    source: Annotated[
        str | None,
        typer.Argument(metavar="[FLOW]", help="The changed flow. By default, the store's latest."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    flows: FlowsOption = None,
    changes: SetOption = None,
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
        Texts, many("--recompute", "SIGNAL", "Call it again for every run.")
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
        flow = _tried_flow(engine, source or (flows[0] if flows and len(flows) == 1 else None))
        flow = loading.with_changes(flow, changes)
        settings: dict[str, Any] = {"since": read.instant(since), "before": read.instant(before)}
        settings |= {"respond": read.responders(flow, respond, delay, silent, fails), "seed": seed}
        settings |= {"costs": read.costs(cost), "review_cost": review_cost}
        report: Any
        with progress("Trying the recorded runs"):
            if scanned := read.scanned(flow, scan, max_reviews):
                report = engine.scan(flow, **scanned, **settings)
            else:
                report = engine.what_if(flow, recompute=recompute or (), **settings)
    show_report(
        report, as_json, html, {}, report.text(None) if everything and not scanned else None
    )


@app.command("why-not")
def why_not(
    run_id: RunArgument,
    outcome: Annotated[str | None, typer.Argument(help="By default, any other.")] = None,
    store: StoreOption = DEFAULT_STORE,
    flows: FlowsOption = None,
    keys: Annotated[Texts, many("--key", "KEY", "An input or signal to try.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the smallest change to one input or signal that changes a run's outcome."""
    with loading.open_engine(store, flows) as engine:
        report = engine.why_not(run_id, outcome, keys=keys or None)
    show_report(report, as_json, None, {})
    if report.untried and not as_json:
        print_note("--flow gives the code.")


def _tried_flow(engine: "Engine", source: str | None) -> "Flow":
    """The flow that FLOW names. A name alone, or nothing, means the version last started."""
    if source is not None and loading.is_code(source):
        return loading.load_flow(source)
    query = "SELECT flow, arg_max(version, position) FROM runs GROUP BY flow ORDER BY flow"
    latest: dict[str, str] = dict(engine.sql(query).fetchall())
    if source is None and len(latest) != 1:
        names = f"Name one of: {', '.join(latest)}." if latest else "`btd run` records some."
        raise InvalidInput(f"The store has runs of {len(latest)} flows. {names}")
    name = source or next(iter(latest))
    return engine.flow(latest.get(name, name))
