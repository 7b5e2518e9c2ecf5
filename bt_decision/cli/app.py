"""The app, its help, and the exit codes."""

from enum import IntEnum
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from bt_decision.cli.output import print_json, print_note
from bt_decision.errors import BTError, FlowError, StoreError


class Exit(IntEnum):
    OK = 0
    # The command did its work and found something wrong: bad rows, runs in error, a failed check.
    FINDINGS = 1
    USAGE = 2
    REFUSED = 3
    STORE = 4
    INTERRUPTED = 130


# How --help groups the commands. Any that is not named here is listed last.
_SECTIONS = {
    "Decide": "demo run inbox answer complete fail provide send",
    "Look": "show explain why-not compare draw sql report label export",
    "Assign": "claim renew release reassign",
    "Operate": "worker serve user sweep errors retry settle cancel",
    "Change a flow": "flow diff log check prove simulate what-if stranded migrate",
    "Remember": "rules feedback search",
    "Audit": "verify anchor receipt replay erase",
    "Keep a store": "backup rebuild copy",
}


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        left = {name: command for name, command in self.commands.items() if not command.hidden}
        width = max(map(len, left), default=0)
        for title, names in [*_SECTIONS.items(), ("More", " ".join(left))]:
            if listed := [(name, left.pop(name)) for name in names.split() if name in left]:
                with formatter.section(title):
                    formatter.write_dl(
                        [(name.ljust(width), c.get_short_help_str(80)) for name, c in listed]
                    )

    def invoke(self, ctx: Any) -> Any:
        try:
            try:
                return super().invoke(ctx)
            except SystemExit as stop:  # No command raises it, and its 0 would pass for success.
                raise _exited(stop) from None
        except BTError as error:
            if ctx.meta.get("json"):
                print_json({"error": error.code, "message": str(error)})
            print_note(f"btd: {error}")
            raise typer.Exit(
                Exit.STORE if isinstance(error, StoreError) else Exit.REFUSED
            ) from None


def _exited(stop: SystemExit) -> FlowError:
    from traceback import extract_tb

    frame = extract_tb(stop.__traceback__)[-1]
    return FlowError(
        f"{frame.filename}, line {frame.lineno}: sys.exit({stop.code!r}) ended the command before "
        "its work was done. A flow's function should raise an exception instead."
    )


app = typer.Typer(
    cls=_Commands,
    help="Run, answer, explain and audit durable decision flows.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"btd {version('bt-decision')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass
