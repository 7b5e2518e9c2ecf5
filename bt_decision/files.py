"""The check before writing to a path that a person has typed."""

import re
from os import PathLike
from pathlib import Path

from bt_decision.errors import InvalidInput

_START_BYTES = 1 << 16


def refuse_to_replace(path: str | PathLike[str], unless: str | None = None) -> None:
    """Raise if a file with content is there, unless its start shows it to be an earlier output.

    `unless` is a pattern for that start, read as UTF-8 without a byte-order mark.
    """
    try:
        if not Path(path).is_file():
            return
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            start = file.read(_START_BYTES)
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}.") from None
    if start and not (unless and re.match(unless, start, re.DOTALL)):
        raise InvalidInput(
            f"{path} exists, and is not an earlier version of this output, so it was left alone. "
            "Name another file, or remove that one."
        )
