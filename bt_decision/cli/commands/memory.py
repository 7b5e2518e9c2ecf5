"""The commands about rules, changes and reasons."""

import re
from pathlib import Path
from typing import Annotated

import typer

from bt_decision.cli.app import Exit, app
from bt_decision.cli.loading import open_engine
from bt_decision.cli.options import (
    DEFAULT_STORE,
    ByOption,
    FlowsOption,
    JsonOption,
    RunArgument,
    StoreOption,
)
from bt_decision.cli.output import moment, print_json, print_note, print_table, print_text, safe
from bt_decision.errors import InvalidInput
from bt_decision.files import refuse_to_replace
from bt_decision.words import counted

NameArgument = Annotated[str | None, typer.Argument(help="Only the flow with this name.")]


@app.command()
def rules(
    name: NameArgument = None,
    soon: Annotated[str, typer.Option(help="How near its end a rule counts as expiring.")] = "30d",
    write: Annotated[
        Path | None, typer.Option(metavar="MEMORY.md", help="Also write them as Markdown.")
    ] = None,
    flows: FlowsOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Show each rule's hits, overrides and expiry. Exits with 1 if any has expired."""
    with open_engine(store, flows) as engine:
        uses = engine.rules(name, soon)
    if write:
        from bt_decision.analysis.memory import memory_page

        _write_page(write, memory_page(uses))
    if as_json:
        print_json(uses)
    elif not uses:
        print_text("No flow in this store has a rule.")
    else:
        print_table(
            (
                "flow",
                "rule",
                "hits",
                "overrides",
                "feedback",
                "last hit",
                "owner",
                "valid until",
                "status",
            ),
            [
                (
                    u.flow,
                    u.name,
                    u.hits,
                    u.overrides,
                    len(u.feedback),
                    u.last_hit,
                    u.owner,
                    u.valid_until,
                    u.status,
                )
                for u in uses
            ],
        )
    if any(use.status == "expired" for use in uses):
        raise typer.Exit(Exit.FINDINGS)


def _write_page(path: Path, page: str) -> None:
    refuse_to_replace(path, unless=re.escape(page.partition("\n")[0]))
    try:
        path.write_text(page, "utf-8")
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written: {error.strerror}.") from None
    print_note(f"Wrote {path}.")


@app.command()
def log(
    name: NameArgument = None, store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False
) -> None:
    """Show each flow version with its reason and its diff. Exits with 1 if a reason is empty."""
    with open_engine(store) as engine:
        versions = engine.log(name)
    if as_json:
        print_json(versions)
    for version in () if as_json else versions:
        author = f" by {safe(version.by)}" if version.by else ""
        print_text(
            f"{safe(version.flow)} {version.version[:8]}{author}, first used "
            f"{moment(version.first_used)}, {counted(version.runs, 'run')}"
        )
        for part, text in version.reason.items():
            print_text(f"  {part}: {safe(text)}")
        if version.unexplained:
            print_text(f"  ! not recorded: {', '.join(version.unexplained)}")
        changes = version.diff.changes if version.diff is not None else ["the first version"]
        # The reason is part of the spec, and has just been shown.
        shown = (change for change in changes if getattr(change, "setting", None) != "change")
        print_text("".join(f"  {safe(change)}\n" for change in shown))
    if any(version.unexplained for version in versions):
        raise typer.Exit(Exit.FINDINGS)


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(help="All must occur, in any language.")],
    limit: Annotated[int, typer.Option(min=1)] = 50,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Find words in reasons, judgements, rules and changes."""
    with open_engine(store) as engine:
        hits = engine.search(" ".join(words), limit)
    if as_json:
        print_json(hits)
    elif not hits:
        print_text("Nothing holds all of those words.")
    for hit in () if as_json else hits:
        others = f" and {counted(hit.runs - 1, 'other run')}" if hit.runs and hit.runs > 1 else ""
        where = "/".join(filter(None, (hit.flow, hit.node)))
        print_text(safe(f"{hit.what}  {where}  {hit.source}{others}  {moment(hit.at)}"))
        print_text(f"  {safe(hit.text)}")


@app.command()
def feedback(
    run: RunArgument,
    by: ByOption,
    text: Annotated[str | None, typer.Option(help="By default, the reviewer's reason.")] = None,
    rule: Annotated[str | None, typer.Option(help="By default, the rule that decided.")] = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Keep a reviewer's correction as feedback on a rule."""
    with open_engine(store) as engine:
        name = engine.feedback(run, by, text, rule)
    if as_json:
        print_json({"run_id": run, "rule": name})
    else:
        print_text(f'Kept as feedback on "{safe(name)}".')
