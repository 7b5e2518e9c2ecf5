"""Turn a file's bytes into lines of text."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from bt_decision.cases.table import MAX_LINE, quoted
from bt_decision.errors import CaseFileError

_BLOCK = 1 << 16
_SAMPLE_LINES = 500
_LEGACY = ["cp1252", "cp932", "cp1250", "cp1251", "cp1253", "cp1254", "cp874"]
_LEGACY += ["euc_jp", "gb18030", "cp949", "cp950"]
_JAPANESE_WORD = re.compile(rb"(?:[\x82\x83\x88-\x98][\x40-\xfc]){2}")  # two kana or common kanji
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_CLEAR_LEAD = 0.1  # in charset-normalizer's "chaos"; a wrong guess would garble names silently


def line_blocks(path: Path, encoding: str) -> Iterator[list[str]]:
    """The file's lines with their ends, a block at a time."""
    count = 0
    with path.open(encoding=encoding, newline="") as file:
        try:
            while block := file.read(_BLOCK):
                if not count:
                    block = block.removeprefix("\ufeff")
                lines = io.StringIO(block + file.readline(MAX_LINE), newline="").readlines()
                count += len(lines)
                if lines and len(lines[-1]) > MAX_LINE:
                    raise CaseFileError(
                        f"line {count} is longer than the limit of {MAX_LINE:,} characters."
                    )
                yield lines
        except UnicodeError:
            raise _undecodable(path, encoding) from None


def _undecodable(path: Path, encoding: str) -> CaseFileError:
    where = "the file"
    with path.open(encoding=encoding, errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            if "\ufffd" in line:
                where = f"line {number}"
                break
    return CaseFileError(
        f"{where} is not valid {encoding} text. Save the file as UTF-8, or name its --encoding."
    )


def whole_text(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise _undecodable(path, encoding) from None


def find_encoding(path: Path) -> str:
    """UTF-8, or what charset-normalizer finds, provided that nothing else is about as likely."""
    sample = _telling_bytes(path)
    text = sample.decode(errors="replace")
    broken = text.count("\ufffd")
    sound = len(text) - len(text.encode("ascii", "ignore")) - broken
    wide = _is_wide(sample)
    if not wide and (sound >= 2 * broken or not broken):  # damaged UTF-8 is reported by line
        return "utf-8"
    from charset_normalizer import from_bytes

    found = from_bytes(sample, cp_isolation=_WIDE if wide else _LEGACY, threshold=1.0)
    likely = [match for match in found if match.chaos < found[0].chaos + _CLEAR_LEAD]
    if not likely:
        raise _undecodable(path, "utf-8")
    if wide:
        return likely[0].encoding
    # Its guesses among the other encodings are wrong too often to act on, so they are only offered.
    if _JAPANESE_WORD.search(sample) and any(match.encoding == "cp932" for match in likely):
        return "cp932"
    if len(likely) == 1 and likely[0].chaos == 0 and "cp1252" in likely[0].could_be_from_charset:
        return "cp1252"
    ways = []
    western = [match for match in found if "cp1252" in match.could_be_from_charset]
    for match in likely[:3] + [match for match in western if match not in likely[:3]]:
        rival = str(likely[-1] if match is likely[0] else likely[0])
        words = [word for word in re.split(r'[\s,;"]', str(match)) if not word.isascii()]
        example = next((word for word in words if word not in rival), "".join(words[:1]))
        name = min(match.could_be_from_charset, key=_LEGACY.index)
        ways.append(f"--encoding {name} reads {quoted(example)}")
    raise CaseFileError(
        f"the text is not UTF-8, and its encoding is not certain: {'; '.join(ways)}. "
        "Give the option that is right, or save the file as UTF-8."
    )


def _is_wide(start: bytes) -> bool:
    return b"\0" in start[:8] or start[:2] in (b"\xff\xfe", b"\xfe\xff")


def _telling_bytes(path: Path) -> bytes:
    """The lines that are not ASCII, which may come late in a large file."""
    lines: list[bytes] = []
    with path.open("rb") as file:
        if _is_wide(file.read(8)):
            file.seek(0)
            return file.read(_BLOCK)
        file.seek(0)
        while len(lines) < _SAMPLE_LINES and (block := file.read(_BLOCK) + file.readline(MAX_LINE)):
            if not block.isascii():
                lines += (line for line in block.splitlines() if not line.isascii())
    return b"\n".join(lines)
