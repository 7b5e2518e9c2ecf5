"""How commands describe a run and its waits, and what they say to do next."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from bt_decision import trees
from bt_decision.cli.app import Exit
from bt_decision.cli.options import DEFAULT_STORE
from bt_decision.cli.output import moment, print_json, print_note, print_table, print_text, safe

if TYPE_CHECKING:
    from bt_decision import Engine, Flow, Run, Wait

PAGE = 50
LimitOption = Annotated[
    int | None, typer.Option(min=1, help=f"At most this many. A table has {PAGE}, and JSON all.")
]
Item = TypeVar("Item")


def first_page(
    fetch: Callable[[int | None], list[Item]], limit: int | None, as_json: bool
) -> list[Item]:
    """What --limit lets through, with a note if there is more."""
    limit = limit or (None if as_json else PAGE)
    items = fetch(limit and limit + 1)
    if limit and len(items) > limit:
        print_note(f"The list stops at {limit:,}. --limit shows more.")
    return items[:limit]


def command(store: str, *words: str) -> str:
    """A command to copy. A database's URL may hold a password, so it is not repeated."""
    from bt_decision.journal import is_url

    where = [] if store == DEFAULT_STORE else ["--store", "URL" if is_url(store) else store]
    return safe(shlex.join(["btd", *words, *where]))


def stranded_command(store: str, flows: Iterable[str]) -> str:
    return command(store, "stranded", *(word for flow in flows for word in ("--flow", flow)))


def run_data(run: "Run") -> dict[str, Any]:
    names = ("id", "flow", "version", "status", "outcome", "proposed", "error", "waits")
    return {name: getattr(run, name) for name in names}


def standing(run: "Run") -> str:
    """A run's status, with its outcome or its error."""
    if run.status == "waiting":
        return f"waiting, {run.proposed} proposed" if run.proposed else "waiting"
    detail = run.error or run.outcome
    return f"{run.status}: {detail}" if detail else run.status


def report_run(engine: "Engine", run: "Run", store: str, as_json: bool) -> None:
    """Say where a command has left a run. The exit code is 1 if that is in error."""
    if as_json:
        print_json(run_data(run))
    else:
        print_text(safe(f"{run.id}  {standing(run)}"))
        for wait in run.waits:
            due = f", due {moment(wait.due)}" if wait.due else ""
            held = f", claimed by {wait.claimed_by}" if wait.claimed_by else ""
            print_text(safe(f"  {wait.id}  waits for {wait.what}{held}{due}"))
    if stuck := next((wait for wait in run.waits if wait.kind == "code"), None):
        flow = engine.flow(run.version)
        node = next(node for node in flow.program.nodes if node.path == stuck.path)
        why = next((c.missing for c in node.calls.values() if c.function is None), stuck.what)
        print_note(
            safe(f"That is recorded, but {node.title} cannot run here: {why}.")
            + "\nA worker that has that code will go on from here. To go on now, with that code:"
            + f"\n  {command(store, 'sweep', '--flow', _source(flow))}"
        )
    if run.status == "error":
        print_note(f"To go on:\n  {remedy(run, store)}")
        raise typer.Exit(Exit.FINDINGS)


def remedy(run: "Run", store: str) -> str:
    """The command that takes a run out of error."""
    for wait in run.waits:
        if wait.kind == "effect":
            return f"{command(store, 'settle', wait.id, '--by', 'NAME')} --happened|--not-happened"
    return command(store, "retry", run.id, "--flow", "FLOW")


def _source(flow: "Flow") -> str:
    """The ready-made tree that a stored flow is, params apart. A shared name proves nothing."""
    from bt_decision.analysis.diff import diff_flows

    for name in trees.names():
        tree = trees.load(name).flow
        if tree.name == flow.name and all(
            change.subject == "param" or change.setting == "change"
            for change in diff_flows(tree, flow).changes
        ):
            return name
    return "FLOW"


def print_waits(waits: "Sequence[Wait]") -> None:
    """A table, without the columns that no wait fills."""
    rows = [
        {
            "wait": wait.id,
            "flow": wait.flow,
            "waits for": wait.what,
            "options": ", ".join(wait.options),
            "claimed by": wait.claimed_by,
            "opened": wait.opened_at,
            "due": wait.due,
        }
        for wait in waits
    ]
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    print_table(header, ([row[name] for name in header] for row in rows))


def print_runs(runs: "Iterable[Run]") -> None:
    print_table(("run", "flow", "now"), ((run.id, run.flow, standing(run)) for run in runs))


def show_report(
    report: Any, as_json: bool, html: Path | None, more: dict[str, Any], text: str | None = None
) -> None:
    if as_json:
        print_json(report.to_dict() | more)
    else:
        print_text(text or report)
    if html:
        from bt_decision.visualize import save_html

        save_html(report, html)
