"""Writing a picture or a page to a file."""

from os import PathLike
from pathlib import Path

from bt_decision.errors import InvalidInput


def write_file(path: str | PathLike[str], content: str | bytes) -> Path:
    file = Path(path)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise InvalidInput(f'"{file}" cannot be written: {error.strerror}.') from None
    return file
