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
    for name in _modules():
        import_module(f"{commands.__name__}.{name}")
    return app


def _app_for(command: str) -> typer.Typer:
    """A command that has a module of its name need not wait for the others to load."""
    if command in _modules():
        import_module(f"{commands.__name__}.{command}")
    return app if _has(command) else whole_app()


def _modules() -> list[str]:
    return [module.name for module in iter_modules(commands.__path__)]


def _has(command: str) -> bool:
    known = app.registered_commands
    return any((c.name or getattr(c.callback, "__name__", "")) == command for c in known)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    _app_for("".join(sys.argv[1:2]))(prog_name="btd")
