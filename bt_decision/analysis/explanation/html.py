"""HTML fragments for notebooks and reports, with no script and no style sheet."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from bt_decision.analysis.explanation import phrases
from bt_decision.words import visible

if TYPE_CHECKING:
    from bt_decision.analysis.explanation.model import Comparison, Explanation

_CELL = '<td style="text-align:left;vertical-align:top;padding:.25em .8em .25em 0">'


def explanation(told: "Explanation") -> str:
    rows = []
    for entry in told.entries:
        what = _text(phrases.headline(entry))
        notes = (f"<i>{label}:</i> {_text(note)}" for label, note in entry.notes)
        grounds = "<br>".join(filter(None, [_text(entry.detail), *notes]))
        mark, what = (phrases.DECISIVE, f"<b>{what}</b>") if entry.decisive else ("", what)
        rows.append((mark, what, grounds))
    return _fragment(
        _title(told),
        *map(_paragraph, phrases.caveats(told)),
        _table(rows),
        *map(_paragraph, phrases.not_reached(told)),
    )


def comparison(compared: "Comparison") -> str:
    a, b = compared.a, compared.b
    header = ["", *(f"<b>{_text(told.run_id)}</b>" for told in (a, b))]
    rows = [[*map(_text, (d.name, *d.shown))] for d in compared.differences]
    sentence, sides = phrases.parting(compared)
    return _fragment(
        _title(a),
        _title(b),
        _table([header, *rows]) if rows else "",
        *map(_paragraph, [*phrases.alike(compared), sentence]),
        _table([[*map(_text, side)] for side in sides]),
    )


def _text(words: str) -> str:
    return escape(visible(words))


def _fragment(*parts: str) -> str:
    # The classes keep a notebook from reading the text between two dollar signs as mathematics.
    return f'<div class="btd-explanation tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _title(told: "Explanation") -> str:
    origin = f"<small>{_text(phrases.origin(told))}</small>"
    return f"<p><b>{_text(told.run_id)}</b> {_text(told.summary)} {origin}</p>"


def _paragraph(words: str) -> str:
    return f"<p>{_text(words)}</p>"


def _table(rows: Sequence[Sequence[str]]) -> str:
    body = "".join(f"<tr>{''.join(f'{_CELL}{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table>{body}</table>" if rows else ""
