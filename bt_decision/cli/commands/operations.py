"""The commands that keep a store moving: workers, sweeps, retries and cancellations."""

from collections import Counter
from threading import Lock
from typing import Annotated

import typer

from bt_decision.cli.app import Exit, app
from bt_decision.cli.loading import open_engine
from bt_decision.cli.options import (
    DEFAULT_STORE,
    ByOption,
    FlowsOption,
    JsonOption,
    LeaseOption,
    MaybeByOption,
    ReasonOption,
    RunArgument,
    StoreOption,
    TracebackOption,
    WaitArgument,
)
from bt_decision.cli.output import (
    logging_to_stderr,
    moment,
    print_json,
    print_note,
    print_table,
    print_text,
    safe,
)
from bt_decision.cli.reports import (
    PAGE,
    LimitOption,
    command,
    first_page,
    print_runs,
    remedy,
    report_run,
    run_data,
    standing,
    stranded_command,
)
from bt_decision.cli.stopping import clean_stop
from bt_decision.cli.waiting import engine_for
from bt_decision.errors import Conflict
from bt_decision.words import counted


@app.command()
def worker(
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    tasks: Annotated[int, typer.Option(min=1, help="How many tasks to serve at once.")] = 4,
    interval: Annotated[
        str, typer.Option(metavar="DURATION", help="How often to look for work.")
    ] = "1s",
    lease: LeaseOption = "30s",
    name: Annotated[str | None, typer.Option(help="Its name in the record.")] = None,
    once: Annotated[bool, typer.Option("--once", help="Stop when nothing is ready.")] = False,
    create: Annotated[
        bool, typer.Option("--create", help="Make the store if there is none yet.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Fire timers, recover abandoned work and serve tasks.

    Any number of workers can share a store. On SIGTERM or Ctrl-C, a worker finishes and records
    the tasks in hand, and exits with 0.
    """
    from bt_decision import Run, Worker

    moves, telling = Counter[str](), Lock()

    def tell(run: Run) -> None:
        waits = "".join(f"; for {wait.what}" for wait in run.waits[:1])
        with telling:
            moves[run.status] += 1
            print_note(safe(f"{moment(run.updated_at)}  {run.id}  {standing(run)}{waits}"))

    with logging_to_stderr(), open_engine(store, flows, create=create, lease=lease) as engine:
        working = Worker(engine, name, tasks, interval, on_moved=tell)
        with clean_stop(working.stop) as stop:
            code = f"the code of {', '.join(flows)}" if flows else "no --flow, so no flow's code"
            print_note(safe(f"Worker {working.name} has started, with {code}."))
            if flows and (stranded := len(engine.stranded())):
                listing = stranded_command(store, flows)
                print_note(f"It lacks code that {counted(stranded, 'run')} may need: {listing}")
            working.run(until_idle=once)
    if as_json:
        stopped_by = "signal" if stop.requested else "idle"
        print_json({"worker": working.name, "stopped_by": stopped_by, "moves": moves})
    else:
        why = "has stopped" if stop.requested else "has nothing more to do"
        left = ", ".join(f"{n:,} {status}" for status, n in sorted(moves.items()))
        made = f"It made {counted(moves.total(), 'move')}{left and ': '}{left}."
        print_text(safe(f"Worker {working.name} {why}. {made}"))


@app.command()
def sweep(
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    traceback: TracebackOption = False,
    as_json: JsonOption = False,
) -> None:
    """Do once what is due, abandoned or waiting for code.

    Tasks are left to workers.
    """
    with clean_stop() as stop, open_engine(store, flows) as engine:
        moved = engine.sweep(stop=lambda: stop.requested)
        has_errors = any(engine.get(run_id).status == "error" for run_id in moved)
        if as_json:
            print_json([run_data(engine.get(run_id)) for run_id in moved])
        else:
            print_text(f"{counted(len(moved), 'run')} moved.")
            if moved:
                print_runs(map(engine.get, moved[:PAGE]))
            if len(moved) > PAGE:
                print_note(f"These are the first {PAGE}.")
        if not stop.requested and engine.waits("code", limit=1):
            inbox = command(store, "inbox", "--kind", "code")
            listing = stranded_command(store, flows) if flows else inbox
            print_note(f"Some runs wait for code that --flow did not give: {listing}")
    raise typer.Exit(Exit.INTERRUPTED if stop.requested else Exit(has_errors))


@app.command()
def errors(
    store: StoreOption = DEFAULT_STORE,
    limit: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the runs that a fault has stopped."""
    with open_engine(store) as engine:
        runs = first_page(engine.errors, limit, as_json)
    if as_json:
        print_json([run_data(run) for run in runs])
    elif runs:
        rows = [(run.id, run.flow, run.updated_at, run.error) for run in runs]
        print_table(("run", "flow", "since", "error"), rows)
        print_note(f"To go on with the first:\n  {remedy(runs[0], store)}")
    else:
        print_text("No run is in error.")
    raise typer.Exit(Exit(bool(runs)))


@app.command()
def retry(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's id.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Retry every run in error.")] = False,
    by: MaybeByOption = None,
    reason: ReasonOption = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    traceback: TracebackOption = False,
    as_json: JsonOption = False,
) -> None:
    """Go on from the fault that stopped a run."""
    if everything == (run_id is not None):
        raise typer.BadParameter("Give either a RUN or --all.")
    with clean_stop() as stop, open_engine(store, flows) as engine:
        if run_id is not None:
            report_run(engine, engine.retry(run_id, by, reason), store, as_json)
            return
        runs = []
        for run in engine.errors():
            if stop.requested:
                break
            try:
                runs.append(engine.retry(run.id, by, reason))
            except Conflict as error:
                print_note(safe(f"{run.id} was not retried: {error}"))
                runs.append(engine.get(run.id))
    stopped = [run for run in runs if run.status == "error"]
    if as_json:
        print_json([run_data(run) for run in runs])
    else:
        print_text(
            f"{counted(len(runs) - len(stopped), 'run')} went on; {len(stopped):,} in error."
        )
        if stopped:
            print_runs(stopped[:PAGE])
    if any(wait.kind == "code" for run in runs for wait in run.waits):
        print_note(f"Some now wait for their code: {command(store, 'sweep', '--flow', 'FLOW')}")
    raise typer.Exit(Exit.INTERRUPTED if stop.requested else Exit(bool(stopped)))


@app.command()
def cancel(
    run_id: RunArgument,
    by: MaybeByOption = None,
    reason: ReasonOption = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """End a run now, and close its waits."""
    with clean_stop(), open_engine(store, flows) as engine:
        report_run(engine, engine.cancel(run_id, by, reason), store, as_json)


@app.command()
def settle(
    wait_id: WaitArgument,
    by: ByOption,
    happened: Annotated[
        bool | None,
        typer.Option("--happened/--not-happened", help="If it did not happen, it is tried again."),
    ] = None,
    result: Annotated[
        str | None, typer.Option(metavar="JSON", help="What it returned: JSON, or @file.json.")
    ] = None,
    reason: ReasonOption = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Say whether an interrupted action took effect."""
    from bt_decision.cli.values import json_value

    if happened is None:
        raise typer.BadParameter("Find out which is true, and give --happened or --not-happened.")
    if result is not None and not happened:
        raise typer.BadParameter("An action that did not happen has no --result.")
    value = None if result is None else json_value(result, "--result")
    with engine_for(wait_id, store, flows) as engine:
        run = engine.settle(wait_id, happened=happened, by=by, reason=reason, result=value)
        report_run(engine, run, store, as_json)
