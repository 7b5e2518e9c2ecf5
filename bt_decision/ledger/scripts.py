"""The ledger's SQL, which lives in .sql files."""

import re
from functools import cache
from importlib.resources import files

FOLDER = files(__package__) / "sql"


@cache
def script(name: str) -> str:
    return FOLDER.joinpath(f"{name}.sql").read_text("utf-8")


@cache
def sections(name: str) -> dict[str, str]:
    """The parts of a script, each under a line `-- name: part`."""
    _, *parts = re.split(r"^-- name: (\w+)$", script(name), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def literal(value: object) -> str:
    """Text as a SQL string, for the places that take no parameter."""
    return "'" + str(value).replace("'", "''") + "'"
