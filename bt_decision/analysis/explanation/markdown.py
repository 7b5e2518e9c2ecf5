"""Markdown in which users' text makes no markup, link, mention or reference to an issue."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bt_decision.analysis.explanation import phrases
from bt_decision.words import visible

if TYPE_CHECKING:
    from bt_decision.analysis.explanation.model import Comparison, Explanation

# Hosts make links of these whatever is escaped, except inside a code span.
_LINKED = re.compile(r"@|#\d|://|www\.|GH-\d|:\w+:", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])")
_OPENS_BLOCK = re.compile(r"^(\d*)([-+=.)])")
_WORD = re.compile(r"[^ `|\\]+|.")


def escaped(words: str) -> str:
    return _OPENS_BLOCK.sub(r"\1\\\2", _WORD.sub(_word, visible(words).strip()))


def _word(match: re.Match[str]) -> str:
    word = match[0]
    return f"`{word}`" if _LINKED.search(word) else _MARKUP.sub(r"\\\g<0>", word)


def explanation(told: "Explanation") -> str:
    rows = []
    for entry in told.entries:
        what = escaped(phrases.headline(entry))
        notes = (f"*{label}:* {escaped(note)}" for label, note in entry.notes)
        grounds = "<br>".join(filter(None, [escaped(entry.detail), *notes]))
        rows.append((f"{phrases.DECISIVE} **{what}**" if entry.decisive else what, grounds))
    return "\n\n".join(
        [
            f"### {_title(told)}",
            escaped("; ".join([f"Flow {phrases.origin(told)}", *phrases.caveats(told)])),
            _table(("What happened", "Grounds"), rows),
            *map(escaped, phrases.not_reached(told)),
        ]
    )


def comparison(compared: "Comparison") -> str:
    a, b = compared.a, compared.b
    sentence, sides = phrases.parting(compared)
    parts = [f"- {_title(a)}\n- {_title(b)}"]
    if compared.differences:
        rows = [[*map(escaped, (d.name, *d.shown))] for d in compared.differences]
        parts.append(_table(("Field", escaped(a.run_id), escaped(b.run_id)), rows))
    parts += map(escaped, [*phrases.alike(compared), sentence])
    if sides:
        parts.append(
            _table(("Run", "What happened", "Grounds"), [[*map(escaped, s)] for s in sides])
        )
    return "\n\n".join(parts)


def _title(told: "Explanation") -> str:
    return escaped(f"{told.run_id}: {told.summary}")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
