"""The parts of an offline HTML page. Text goes in raw, and what comes out is markup."""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files

from bt_decision.visualize.text import is_number, markup

# A page is for reading. The report's own attributes, and its JSON, have every row.
MOST_ROWS = 1_000
_WIDTH = re.compile(r' width="(\d+)"')
_NUMBER = re.compile(r"[-+−]?\d[\d,.%dhms to]*")


@cache
def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def document(title: str, body: str, script: str = "") -> str:
    """Its security policy allows its own style and script, and forbids loading anything."""
    style = "body{margin:0;background:#f4f5f7}" + asset("page.css")
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    policy += "; style-src-attr 'unsafe-inline'"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{markup(title)}</title>\n<style>{style}</style></head>\n"
        f'<body><main class="btd">\n{body}\n</main>{script and f"<script>{script}</script>"}'
        "</body></html>\n"
    )


def fragment(body: str) -> str:
    """For a notebook. Every rule of the style sheet is scoped to this element."""
    no_mathematics = "tex2jax_ignore mathjax_ignore"
    return f'<style>{asset("page.css")}</style><div class="btd {no_mathematics}">{body}</div>'


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def header(title: str, *lines: str) -> str:
    return f"<header><h1>{markup(title)}</h1>{''.join(map(note, lines))}</header>"


def note(text: str) -> str:
    return f'<p class="note">{markup(text)}</p>'


def section(title: str, *parts: str) -> str:
    """Nothing, if it has nothing to show."""
    return f"<section><h2>{markup(title)}</h2>{''.join(parts)}</section>" if any(parts) else ""


def side_by_side(*sections: str) -> str:
    return f'<div class="columns">{"".join(sections)}</div>' if any(sections) else ""


def figure(svg: str) -> str:
    """A picture shrinks to fit until its text is hard to read, and then it scrolls."""
    width = _WIDTH.search(svg)
    return f'<figure style="--least:{int(width[1]) * 0.65:.0f}px">{svg}</figure>' if width else ""


def tiles(figures: Iterable[tuple[str, str]]) -> str:
    """Headline figures, each after its name."""
    items = (f"<div><dt>{markup(name)}</dt><dd>{markup(v)}</dd></div>" for name, v in figures)
    return f'<dl class="tiles">{"".join(items)}</dl>'


def table(head: Sequence[str], rows: Sequence[Sequence[object]], marked: int | None = None) -> str:
    """Columns of numbers stand to the right. `marked` is a row to pick out."""
    if not rows:
        return ""
    body = [[_cell(value) for value in row] for row in rows[:MOST_ROWS]]
    sides = [
        ' class="number"' * all(_NUMBER.fullmatch(cell) for cell in column if cell)
        for column in zip(*body, strict=True)
    ]

    def cells(tag: str, row: Sequence[str]) -> str:
        pairs = zip(sides, row, strict=True)
        return "".join(f"<{tag}{side}>{markup(cell)}</{tag}>" for side, cell in pairs)

    opening = {marked: '<tr class="marked">'}
    lines = (f"{opening.get(n, '<tr>')}{cells('td', row)}</tr>" for n, row in enumerate(body))
    more = note(f"The first {MOST_ROWS:,} of {len(rows):,} rows.") * (len(rows) > MOST_ROWS)
    return (
        f'<div class="rows"><table><thead><tr>{cells("th", head)}</tr></thead>'
        f"<tbody>{''.join(lines)}</tbody></table></div>{more}"
    )


def _cell(value: object) -> str:
    if is_number(value):
        return f"{value:,}"
    return "" if value is None else str(value)
