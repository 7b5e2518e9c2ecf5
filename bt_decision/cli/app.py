"""The app, the options that commands share, and the exit codes."""

import json
import sys
from enum import IntEnum
from typing import Annotated

import typer

from bt_decision.errors import BTError, StoreError

app = typer.Typer(
    help="Run, answer, explain and audit durable decision flows.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StoreOption = Annotated[
    str,
    typer.Option("--store", envvar="BTD_STORE", help="The store: a folder or a postgresql:// URL."),
]
DEFAULT_STORE = "decisions"
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FlowArgument = Annotated[
    str,
    typer.Argument(metavar="FLOW", help="file.py, file.py:name, module:name or a ready-made tree."),
]
FlowsOption = Annotated[
    list[str] | None,
    typer.Option("--flow", metavar="FLOW", help="A flow whose code to use. Can be repeated."),
]


class Exit(IntEnum):
    OK = 0
    # The command did its work and found something wrong: bad rows, runs in error, a failed check.
    FINDINGS = 1
    USAGE = 2
    REFUSED = 3
    STORE = 4


def report_error(error: BTError) -> Exit:
    if "--json" in sys.argv:
        print(json.dumps({"error": error.code, "message": str(error)}, ensure_ascii=False))
    print(f"btd: {error}", file=sys.stderr)
    return Exit.STORE if isinstance(error, StoreError) else Exit.REFUSED
