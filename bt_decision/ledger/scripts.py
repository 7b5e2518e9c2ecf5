"""The ledger's SQL, which lives in .sql files."""

from functools import cache
from importlib.resources import files

FOLDER = files(__package__) / "sql"


@cache
def script(name: str) -> str:
    return FOLDER.joinpath(f"{name}.sql").read_text("utf-8")
