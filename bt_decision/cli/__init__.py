"""The `btd` command."""

import io
import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from bt_decision.cli import commands
from bt_decision.cli.app import app


def whole_app() -> typer.Typer:
    """The app, with the commands of every module in `commands`."""
    for module in iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    whole_app()(prog_name="btd")
