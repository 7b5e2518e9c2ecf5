"""Wording that reports, pictures and commands share."""

import re
import unicodedata

_JOINERS = "\u200c\u200d"
_NOT_PLAIN_ASCII = re.compile(r"[^ -~]")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def visible(words: str) -> str:
    """One line, in which a line break, a terminal escape or a change of direction is spelt out."""
    return words if words.isprintable() else _NOT_PLAIN_ASCII.sub(_spelt_out, words)


def _spelt_out(match: re.Match[str]) -> str:
    character = match[0]
    if character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs":
        return character
    return character.encode("unicode_escape").decode()
