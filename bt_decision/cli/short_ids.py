"""Derived ids that were cut short on the command line."""

import re
from contextlib import closing
from typing import Any

import typer

from bt_decision.errors import UnknownRun

_SHORT_ID = re.compile("row-[0-9a-f]{1,19}")
_READING = ("show", "explain", "compare", "why-not", "draw", "inbox", "replay", "receipt")


def whole_ids(ctx: typer.Context, given: Any) -> Any:
    """In commands that only read, a derived id can be cut short. --store is eager for this."""

    def whole(text: str) -> str:
        found = _whole_id(text, ctx.params["store"])
        if found != text and ctx.command.name not in _READING:
            raise UnknownRun(f'A command that changes a run takes its whole id, such as "{found}".')
        return found

    if given is None:
        return None
    return whole(given) if isinstance(given, str) else list(map(whole, given))


def _whole_id(text: str, store: str) -> str:
    """The derived id that starts with this text. Other ids are never guessed: A-1 is not A-19."""
    if not _SHORT_ID.fullmatch(text):
        return text
    from bt_decision.cases.ids import DERIVED
    from bt_decision.engine.lookup import ids_starting
    from bt_decision.journal import open_journal

    with closing(open_journal(store, create=False)) as journal:
        found = ids_starting(journal, text)
    # Not those of repeated rows, which end in -2 and so on. And row-12 may be somebody's own id.
    found = [i for i in found if i == text or (DERIVED.fullmatch(i) and i.count("-") == 1)]
    if len(found) > 1 and text not in found:
        raise UnknownRun(f'Several ids start with "{text}", such as {" and ".join(found[:2])}.')
    return found[0] if found else text
