"""The commands that ask the ledger: sql, report and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bt_decision.cli.app import app
from bt_decision.cli.loading import open_engine
from bt_decision.cli.options import DEFAULT_STORE, HtmlOption, JsonOption, StoreOption, assignments
from bt_decision.cli.output import print_json, print_note, print_table, print_text, safe
from bt_decision.errors import InvalidInput

if TYPE_CHECKING:
    from bt_decision.ledger import Result


def _print(result: "Result", as_json: bool) -> None:
    if as_json:
        print_json(result.dicts())
    else:
        print_table(result.columns, result)


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="A DuckDB query, or - to read it from stdin.")],
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Ask the ledger a question in SQL.

    SHOW TABLES lists the views, and DESCRIBE runs gives a view's columns.
    """
    if query == "-":
        try:
            query = typer.get_text_stream("stdin", encoding="utf-8-sig").read()
        except UnicodeError:
            raise InvalidInput("The query is not UTF-8 text. Save it as UTF-8.") from None
    with open_engine(store) as engine:
        _print(engine.sql(query), as_json)


@app.command()
def report(
    name: Annotated[str | None, typer.Argument(help="Leave it out to list the reports.")] = None,
    params: Annotated[list[str] | None, typer.Argument(metavar="[PARAM=VALUE]...")] = None,
    store: StoreOption = DEFAULT_STORE,
    show_sql: Annotated[
        bool, typer.Option("--sql", help="Print the report's query instead of running it.")
    ] = False,
    html: HtmlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Answer one of an auditor's usual questions."""
    from bt_decision.ledger import reports

    if name is None:
        return _list_reports(as_json)
    template, given = reports.template(name), assignments(params)
    if show_sql:
        query = template.sql(template.values(given))
        return print_json({"sql": query}) if as_json else print_text(query)
    with open_engine(store) as engine:
        result = engine.report(name, **given)
    for note in result.notes:
        print_note(safe(note))
    if html:
        from bt_decision.visualize import save_html

        save_html(result, html)
    return _print(result, as_json)


def _list_reports(as_json: bool) -> None:
    from bt_decision.ledger import reports

    templates = [reports.template(name) for name in reports.names()]
    if as_json:
        print_json([{"name": t.name, "title": t.title, "params": t.meanings} for t in templates])
    else:
        rows = [(t.name, t.title, ", ".join(t.defaults)) for t in templates]
        print_table(("report", "answers", "params"), rows)


@app.command()
def export(
    path: Annotated[Path, typer.Argument(help="A .parquet or .csv file, or a folder.")],
    what: Annotated[
        str | None,
        typer.Argument(metavar="[VIEW|QUERY]", help="By default runs, or every view for a folder."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    format: Annotated[str, typer.Option(help="For a folder: parquet or csv.")] = "parquet",
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write views or a query to Parquet or CSV."""
    with open_engine(store) as engine:
        written = engine.export(path, what, format, overwrite=force)
    if as_json:
        print_json([{"file": str(file), "rows": rows} for file, rows in written.items()])
    else:
        print_table(("file", "rows"), written.items())
