"""The options and arguments that commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from bt_decision.cli.output import logging_to_stderr, reserved_stdout
from bt_decision.cli.short_ids import whole_ids
from bt_decision.errors import InvalidInput


def _keep_stdout_for_json(ctx: typer.Context, wanted: bool) -> bool:
    if wanted:
        ctx.meta["json"] = True
        ctx.find_root().with_resource(reserved_stdout())
    return wanted


def _log_tracebacks(ctx: typer.Context, wanted: bool) -> bool:
    if wanted:
        ctx.find_root().with_resource(logging_to_stderr())
    return wanted


StoreOption = Annotated[
    str,
    typer.Option(
        "--store",
        metavar="STORE",
        envvar="BTD_STORE",
        is_eager=True,
        help="A folder or a postgresql:// URL.",
    ),
]
DEFAULT_STORE = "decisions"
# With it, only what goes through cli/output.py reaches stdout.
JsonOption = Annotated[
    bool, typer.Option("--json", callback=_keep_stdout_for_json, help="Print JSON.")
]
FlowArgument = Annotated[
    str,
    typer.Argument(
        metavar="FLOW", help="file.py, file.py:name, module:name, flow.json or a ready-made tree."
    ),
]
FlowsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--flow",
        metavar="FLOW",
        envvar="BTD_FLOW",
        help="A flow whose code to use. Can be repeated.",
    ),
]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", callback=whole_ids, help="A run's id.")]
WaitArgument = Annotated[str, typer.Argument(metavar="WAIT", help="A wait's id, from the inbox.")]
_BY = typer.Option("--by", metavar="NAME", help="Who does this, for the record.")
ByOption = Annotated[str, _BY]
MaybeByOption = Annotated[str | None, _BY]
ReasonOption = Annotated[
    str | None, typer.Option("--reason", metavar="TEXT", help="Why, for the record.")
]
TracebackOption = Annotated[
    bool,
    typer.Option(
        "--traceback", callback=_log_tracebacks, help="Show where a flow's function raised."
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PARAM=VALUE", help="Change a param. Can be repeated."),
]
RolesOption = Annotated[
    list[str] | None,
    typer.Option("--role", metavar="ROLE", help="A role that this person has. Can be repeated."),
]
LeaseOption = Annotated[
    str, typer.Option(metavar="DURATION", help="How long a task stays claimed without a renewal.")
]
HtmlOption = Annotated[
    Path | None, typer.Option("--html", help="Also write the report as one HTML file.")
]

# In the order of ReadOptions' fields: ReadOptions(encoding, delimiter, decimal, ...).
EncodingOption = Annotated[str | None, typer.Option(help="The file's encoding, such as cp932.")]
DelimiterOption = Annotated[str | None, typer.Option(help='What parts cells, such as ";" or tab.')]
DecimalOption = Annotated[str | None, typer.Option(help='The decimal mark: "." or ",".')]
DateOrderOption = Annotated[str | None, typer.Option(help="dmy, mdy or ymd.")]
SheetOption = Annotated[str | None, typer.Option(help="The workbook's sheet.")]
HeaderLineOption = Annotated[int | None, typer.Option(help="The line that holds the header.")]

CasesArgument = Annotated[
    Path,
    typer.Argument(metavar="CASES", help="A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file."),
]
IdOption = Annotated[
    str | None, typer.Option("--id", metavar="COLUMN", help="The column of each case's id.")
]


def assignments(texts: Iterable[str] | None) -> dict[str, str]:
    """NAME=VALUE arguments, by name."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals or not (name := name.strip()):
            raise InvalidInput(f'"{text}" should have the form NAME=VALUE.')
        if found.setdefault(name, value) != value:
            raise InvalidInput(f'"{name}" is given twice, with different values.')
    return found
