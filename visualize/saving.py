"""Writing a picture or a page to a file."""

import re
import zlib
from os import PathLike
from pathlib import Path

from bt_decision.errors import InvalidInput
from bt_decision.files import refuse_to_replace

_PNG_NOTE = b"Software\0bt_decision"
_PNG_HEADER_BYTES = 33
# A PDF's second line is a comment of any four bytes beyond ASCII. Its length must not change.
_PDF_NOTE = "%ƀŧ"
# How each kind of file that is written here begins.
_OWN = "|".join(
    (
        r'<!doctype html>.*<body><main class="btd">',
        r'<svg [^\n]* role="img" aria-label=[^\n]* stroke-linejoin="round">\n',
        r".PNG.{,40}tEXt" + _PNG_NOTE.decode(),
        r"%PDF-...\n" + _PDF_NOTE,
        r"digraph {\n.*\tflow \[shape=point ",
        r'flowchart LR\n    flow\["',
        r"(?:[^\n]+\n){1,10}[├└]─ [^\n]+ \(\w+\)",
    )
)


def write_file(path: str | PathLike[str], content: str | bytes) -> Path:
    """The only file that it replaces is an earlier picture or page."""
    file = Path(path)
    refuse_to_replace(file, unless=_OWN)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else _signed(content))
    except OSError as error:
        raise InvalidInput(f'"{file}" cannot be written: {error.strerror}.') from None
    return file


def _signed(image: bytes) -> bytes:
    """A PNG or PDF with a note by which it is known again."""
    if image.startswith(b"%PDF"):
        return re.sub(rb"\A(.*\n)%[\x80-\xff]{4}", rb"\1" + _PDF_NOTE.encode(), image)
    body = b"tEXt" + _PNG_NOTE
    chunk = len(_PNG_NOTE).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
    return image[:_PNG_HEADER_BYTES] + chunk + image[_PNG_HEADER_BYTES:]
