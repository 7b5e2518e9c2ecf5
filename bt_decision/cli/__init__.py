"""The `btd` command."""

import sys
from importlib import import_module
from pkgutil import iter_modules

from bt_decision.cli import commands
from bt_decision.cli.app import app, report_error
from bt_decision.errors import BTError


def main() -> None:
    for module in iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    try:
        app(prog_name="btd")
    except BTError as error:
        sys.exit(report_error(error))
