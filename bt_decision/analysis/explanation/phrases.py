"""The lines that every renderer words alike."""

from typing import TYPE_CHECKING

from bt_decision.analysis.explanation import wording

if TYPE_CHECKING:
    from bt_decision.analysis.explanation.model import Comparison, Entry, Explanation

DECISIVE = "▸"


def origin(told: "Explanation") -> str:
    return f"{told.flow} {told.version[:8]}"


def caveats(told: "Explanation") -> list[str]:
    said = [f"as of {wording.instant(told.as_of)}"] if told.as_of else []
    if told.erased:
        said.append("its data was erased: only its path, its times and its outcome remain")
    return said


def headline(entry: "Entry") -> str:
    return f"{entry.text} (superseded)" if entry.superseded else entry.text


def not_reached(told: "Explanation") -> list[str]:
    if not told.not_reached:
        return []
    names = wording.listed(told.not_reached, len(told.not_reached), 400)
    return [f"not reached{' yet' if told.status in ('waiting', 'error') else ''}: {names}"]


def parting(compared: "Comparison") -> tuple[str, list[tuple[str, str, str]]]:
    """A sentence, then each run's id, what it did there and why."""
    if compared.parting is None:
        return "Both runs took the same path.", []
    sides = zip((compared.a, compared.b), compared.parting, strict=True)
    node = next(entry.node for entry in compared.parting if entry)
    return f"Their paths part at {wording.quoted(node or '')}:", [
        (told.run_id, entry.text, entry.detail) if entry else (told.run_id, "not reached", "")
        for told, entry in sides
    ]


def alike(compared: "Comparison") -> list[str]:
    said = [f"the same: {', '.join(compared.same)}"] if compared.same else []
    erased = [told.run_id for told in (compared.a, compared.b) if told.erased]
    return said + [f"{run_id} was erased, so its values are not compared" for run_id in erased]
