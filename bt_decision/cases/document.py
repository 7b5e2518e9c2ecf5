"""Find the cases in a JSON document, or say what keeps it from being JSON."""

import re
from collections.abc import Iterator
from json import JSONDecodeError
from typing import Any

from bt_decision.cases.layout import Wanted
from bt_decision.cases.table import quoted
from bt_decision.errors import CaseFileError

_DEPTH = 5
_SLIPS = {
    r"//|/\*|#": "JSON has no comments",
    r"```": "Remove the Markdown fence",
    r"['‘“]": 'JSON has only straight double quotes (")',
    r"(?:None|True|False)\b": "JSON writes null, true and false",
}


def records_of(document: Any, wanted: Wanted) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise CaseFileError("the JSON must be a list of objects, one for each case.")
    if wanted.score(document):
        return _transposed(document, wanted) or [document]
    found = dict(_lists_of_cases(document, wanted, ()))
    # A deeper list is about the cases, as a schema's list of fields is.
    depth = min(map(len, found), default=0)
    found = {path: items for path, items in found.items() if len(path) == depth}
    if len(found) > 1:
        names = ", ".join(quoted(".".join(path)) for path in found)
        raise CaseFileError(f"the lists {names} may hold cases. Save the one to read by itself.")
    # Even a list with none of the columns makes a better message than the object around it.
    lists = [*found.values()] or [value for value in document.values() if isinstance(value, list)]
    return lists[0] if len(lists) == 1 else [document]


def _lists_of_cases(
    value: Any, wanted: Wanted, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    if isinstance(value, list):
        if any(isinstance(item, dict) and wanted.score(item) for item in value):
            yield path, value
    elif isinstance(value, dict) and len(path) < _DEPTH:
        for key, member in value.items():
            yield from _lists_of_cases(member, wanted, (*path, key))


def _transposed(document: dict[str, Any], wanted: Wanted) -> list[dict[str, Any]] | None:
    """The rows of a document that has a member for each column, as data frames are saved."""
    paths = [wanted.model.find(name) for name in document if wanted.score([name])]
    if all(path and path[-1].kind == "json" for path in paths):  # It may well be one case.
        return None
    if not all(isinstance(column, dict | list) for column in document.values()):
        return None
    columns = [c if isinstance(c, dict) else dict(enumerate(c)) for c in document.values()]
    if any(column.keys() != columns[0].keys() for column in columns):
        return None
    return [dict(zip(document, (c[row] for c in columns), strict=True)) for row in columns[0]]


def json_fault(error: ValueError) -> str:
    """What is wrong, with the text at that place. The parser only says what it expected."""
    if not isinstance(error, JSONDecodeError):
        return str(error)
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].strip()
    if not rest:
        return "it ends before its brackets are closed"
    found = quoted(rest.splitlines()[0])
    for start, advice in _SLIPS.items():
        if re.match(start, rest):
            return f"found {found}. {advice}"
    if rest == "," or (before.endswith(",") and rest[0] in "]}") or "trailing comma" in error.msg:
        return "a comma has nothing after it. Remove it"
    if error.msg == "Extra data":
        return f"{found} follows a whole value. Put the cases in one list, or one on each line"
    return f"{error.msg.removesuffix(' at')} at {found}"
