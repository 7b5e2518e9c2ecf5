"""btd run: decide a file of cases."""

import gc
import sys
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bt_decision.cli import loading
from bt_decision.cli.app import Exit, app
from bt_decision.cli.garbage import timed_collection
from bt_decision.cli.options import (
    DEFAULT_STORE,
    CasesArgument,
    DateOrderOption,
    DecimalOption,
    DelimiterOption,
    EncodingOption,
    FlowArgument,
    HeaderLineOption,
    IdOption,
    JsonOption,
    SetOption,
    SheetOption,
    StoreOption,
    TracebackOption,
)
from bt_decision.cli.out_file import check_out
from bt_decision.cli.output import print_json, print_note, print_table, print_text, progress, safe
from bt_decision.cli.reports import command
from bt_decision.cli.stopping import clean_stop
from bt_decision.words import counted

if TYPE_CHECKING:
    from bt_decision import Flow
    from bt_decision.cases import BadRow, CaseFile
    from bt_decision.cli.batch import Tally

_BAD_ROWS_ON_A_TERMINAL = 100
_ERRORS_SHOWN = 5


@app.command()
def run(
    ctx: typer.Context,
    source: FlowArgument,
    path: CasesArgument,
    store: StoreOption = DEFAULT_STORE,
    id_column: IdOption = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who starts the runs.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each row's outcome to this CSV.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy a column to --out. Can be repeated."),
    ] = None,
    changes: SetOption = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Perform no action. Nothing is kept without --store."),
    ] = False,
    as_new: Annotated[
        bool, typer.Option("--as-new", help="Decide cases that the store has under other ids.")
    ] = False,
    encoding: EncodingOption = None,
    delimiter: DelimiterOption = None,
    decimal: DecimalOption = None,
    date_order: DateOrderOption = None,
    sheet: SheetOption = None,
    header_line: HeaderLineOption = None,
    traceback: TracebackOption = False,
    as_json: JsonOption = False,
) -> None:
    """Decide a file of cases.

    Each row starts one run. Running a file again decides nothing twice, so after an interruption
    the same command goes on where it stopped.
    """
    collect = ctx.with_resource(timed_collection())
    from tempfile import TemporaryDirectory

    from bt_decision.cases import ReadOptions, read_cases, write_csv
    from bt_decision.cli.batch import OUT_COLUMNS, Batch
    from bt_decision.cli.repeats import refuse_repeats

    kept = list(dict.fromkeys(keep or ()))
    if kept and not out:
        raise typer.BadParameter("--keep copies columns to the file that --out names.")
    # Spares the exit a search of the libraries. Not after the flow: its open files must be closed.
    gc.freeze()
    flow = loading.load_runnable(source, changes)
    options = ReadOptions(encoding, delimiter, decimal, date_order, sheet, header_line)
    with progress(f"Checking {path.name}"):
        cases = read_cases(path, flow.input, id_field=id_column, keep=kept, options=options)
    if out:
        check_out(out, path, OUT_COLUMNS, kept)
    if cases.absent_fields:
        print_note(safe(f"No column, so left at the default: {', '.join(cases.absent_fields)}."))

    def report_bad_row(row: "BadRow", number: int) -> None:
        if number <= _BAD_ROWS_ON_A_TERMINAL or not sys.stderr.isatty():
            print_note(safe(f"{path}: {row}"))
        elif number == _BAD_ROWS_ON_A_TERMINAL + 1:
            print_note("There are more bad rows. --out lists them all, as does redirecting stderr.")

    # A store holds dry runs or real ones, so a dry run must not take the usual store.
    is_throwaway = (
        dry_run and getattr(ctx.get_parameter_source("store"), "name", "") != "COMMANDLINE"
    )
    with ExitStack() as stack:
        stop = stack.enter_context(clean_stop())
        if is_throwaway:
            store = stack.enter_context(TemporaryDirectory(prefix="btd-dry-run-"))
        engine = loading.open_engine(store, [flow], create=True, dry_run=dry_run)
        stack.enter_context(engine)
        engine.start_each(flow, (), by)  # What it refuses, it refuses before --out is replaced.
        if not as_new:
            with progress("Looking for cases that were decided before"):
                refuse_repeats(engine, flow, cases, id_column)
        writer = stack.enter_context(write_csv(out, [*OUT_COLUMNS, *kept])) if out else None
        with progress("Deciding", cases.rows) as done, suppress(KeyboardInterrupt):

            def between_batches(rows: float) -> None:
                done(rows)
                collect()

            batch = Batch(cases, writer, report_bad_row, between_batches)
            batch.run(engine, flow, by, stop)
    tally = batch.tally
    if as_json:
        print_json(_summary(flow, cases, tally) | {"dry_run": dry_run})
    else:
        _print_summary(flow, cases, tally, out)
    for error in tally.errors[:_ERRORS_SHOWN]:
        print_note(safe(f"{error['id']} stopped in error: {error['error']}"))
    if dry_run:
        print_note(f"A dry run: no action was performed{', and no run kept' * is_throwaway}.")
    if not is_throwaway:
        _print_next_steps(tally, source, store)
    if not tally.is_whole:
        raise typer.Exit(Exit.INTERRUPTED)
    if tally.bad or tally.having("error"):
        raise typer.Exit(Exit.FINDINGS)


def _summary(flow: "Flow", cases: "CaseFile[Any]", tally: "Tally") -> dict[str, Any]:
    statuses: Counter[str] = Counter()
    for (status, _), runs in tally.standings.items():
        statuses[status] += runs
    return {
        "flow": flow.name,
        "version": flow.version,
        "rows": tally.runs + tally.bad,
        "started": tally.runs - tally.repeated,
        "repeated": tally.repeated,
        "erased": tally.erased,
        "on_other_versions": tally.on_other_versions,
        "bad": tally.bad,
        "interrupted": not tally.is_whole,
        "statuses": statuses,
        "outcomes": {outcome: n for (_, outcome), n in tally.standings.items() if outcome},
        "bad_rows": tally.bad_rows,
        "errors": tally.errors,
        "ignored_columns": cases.ignored_columns,
        "absent_fields": cases.absent_fields,
    }


def _print_summary(flow: "Flow", cases: "CaseFile[Any]", tally: "Tally", out: Path | None) -> None:
    parts = [f"{tally.runs - tally.repeated:,} started"]
    kept = tally.repeated - tally.erased
    parts += [f"{kept:,} already decided or under way"] if kept else []
    parts += [f"{tally.erased:,} already decided and since erased"] if tally.erased else []
    parts += [f"{tally.bad:,} bad"] if tally.bad else []
    rows = counted(tally.runs + tally.bad, "row")
    print_text(safe(f"{rows} through {flow.name} {flow.version[:8]}: {', '.join(parts)}."))
    if tally.runs:
        print_text()
        ordered = sorted(tally.standings.items(), key=lambda item: (item[0][0], -item[1]))
        print_table(("status", "outcome", "runs"), [(*standing, n) for standing, n in ordered])
        print_text()
    if cases.ignored_columns:
        more = len(cases.ignored_columns) - 15
        names = ", ".join(cases.ignored_columns[:15]) + (f" and {more:,} more" if more > 0 else "")
        print_text(safe(f"Columns that the flow does not read: {names}."))
    if out:
        print_text(safe(f"Each row's outcome is in {out}."))


def _print_next_steps(tally: "Tally", source: str, store: str) -> None:
    if errors := tally.having("error"):
        print_note(f"{counted(errors, 'run')} in error: {command(store, 'errors')}")
        retry = command(store, "retry", "--all", "--flow", source)
        print_note(f"Running the file again leaves them so. Once the cause is fixed: {retry}")
    if tally.on_other_versions:
        print_note(
            f"{counted(tally.on_other_versions, 'run')} began on another version of the flow, and "
            "kept it. To decide afresh, use another --store; to move waiting runs, `btd migrate`."
        )
    if tally.unattended:
        sweep = command(store, "sweep", "--flow", source)
        print_note(
            f"{counted(tally.unattended, 'run')} left part-way by another process. If that has "
            f"stopped, its work can be taken over once its lease has lapsed: {sweep}"
        )
    if waiting := tally.having("waiting"):
        print_note(f"{counted(waiting, 'run')} waiting: {command(store, 'inbox')}")
    if not tally.is_whole:
        print_note("Stopped before the end of the file. The same command goes on from here.")
