"""btd show, btd explain and btd compare."""

from typing import TYPE_CHECKING, Annotated

import typer

from bt_decision.cli.app import app
from bt_decision.cli.loading import open_engine
from bt_decision.cli.options import DEFAULT_STORE, JsonOption, RunArgument, StoreOption
from bt_decision.cli.output import print_json, print_table, print_text

if TYPE_CHECKING:
    from bt_decision.engine import Engine

MarkdownOption = Annotated[bool, typer.Option("--markdown", help="Print Markdown.")]


@app.command("explain", help="The same as show.")
@app.command()
def show(
    run: RunArgument,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help='As it stood then, such as "2027-01-05 09:14 UTC".'),
    ] = None,
    events: Annotated[bool, typer.Option("--events", help="List every event instead.")] = False,
    markdown: MarkdownOption = False,
    commit: Annotated[bool, typer.Option("--commit", help="Print a commit message.")] = False,
    pull_request: Annotated[
        bool, typer.Option("--pull-request", help="Print the rationale for a pull request.")
    ] = False,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Say why a run went as it did."""
    _at_most_one(
        json=as_json and not events,
        events=events,
        markdown=markdown,
        commit=commit,
        pull_request=pull_request,
    )
    with open_engine(store) as engine:
        if events:
            return _print_events(engine, run, at, as_json)
        told = engine.explain(run, at)
    if as_json:
        print_json(told.to_dict())
    elif commit:
        print_text(told.commit_message())
    elif pull_request:
        print_text(told.pull_request())
    else:
        print_text(told.markdown() if markdown else told)
    return None


@app.command()
def compare(
    a: RunArgument,
    b: RunArgument,
    markdown: MarkdownOption = False,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Compare two runs field by field, and find where their paths part."""
    _at_most_one(json=as_json, markdown=markdown)
    with open_engine(store) as engine:
        compared = engine.compare(a, b)
    if as_json:
        print_json(compared.to_dict())
    else:
        print_text(compared.markdown() if markdown else compared)


def _at_most_one(**forms: bool) -> None:
    chosen = [f"--{name.replace('_', '-')}" for name, wanted in forms.items() if wanted]
    if len(chosen) > 1:
        raise typer.BadParameter(f"{' and '.join(chosen)} do not go together. Choose one.")


def _print_events(engine: "Engine", run_id: str, at: str | None, as_json: bool) -> None:
    from bt_decision.run import events_of

    past = engine.past(run_id, at)
    events = list(events_of(past.steps, past.state))
    if as_json:
        print_json(events)
    else:
        print_table(
            ("seq", "tick", "time (UTC)", "event", "node", "payload"),
            (
                (
                    event.seq,
                    event.tick,
                    f"{event.ts:%Y-%m-%d %H:%M:%S}",
                    event.type,
                    (event.node or "") + "".join(f"[{position}]" for position in event.item),
                    event.payload or None,
                )
                for event in events
            ),
        )
