"""Strokes and labels at fixed places, and the SVG that they make.

The SVG has presentation attributes only: no style, script or id. So it passes a strict content
security policy, and a page can hold any number of them.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from bt_decision.visualize.text import markup

INK, MUTED, FAINT, RULE, PAPER = "#1b2330", "#566070", "#8b95a3", "#d5dae1", "#ffffff"
_SANS = "'Helvetica Neue',Arial,'Liberation Sans','Hiragino Sans','Noto Sans CJK JP',sans-serif"
_MONO = "Menlo,Consolas,'DejaVu Sans Mono','Noto Sans Mono CJK JP',monospace"

# A point to go to: (x, y), or a cubic curve's two handles and then its end.
Move = tuple[float, ...]


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def middle(self) -> float:
        return self.y + self.height / 2

    def grown(self, by: float) -> "Rect":
        return Rect(self.x - by, self.y - by, self.width + 2 * by, self.height + 2 * by)

    def moved(self, by: float) -> "Rect":
        return self._replace(x=self.x + by, y=self.y + by)


class Stroke(NamedTuple):
    """A line or, with a fill, a closed shape."""

    moves: tuple[Move, ...]
    colour: str | None
    width: float = 1
    fill: str | None = None
    dashed: bool = False
    tip: str = ""


class Label(NamedTuple):
    """`y` is the baseline."""

    x: float
    y: float
    text: str
    size: float = 12
    colour: str = INK
    anchor: Literal["start", "middle", "end"] = "start"
    bold: bool = False
    code: bool = False
    struck: bool = False


Figure = Stroke | Label


def svg_of(figures: Iterable[Figure]) -> str:
    return "".join(_text(f) if isinstance(f, Label) else _path(f) for f in figures)


def _path(stroke: Stroke) -> str:
    data = "".join(
        ("C" if len(move) > 2 else "L") + " ".join([f"{round(n, 1):g}" for n in move])
        for move in stroke.moves
    )
    paint = f' stroke="{stroke.colour}" stroke-width="{stroke.width:g}"' if stroke.colour else ""
    paint += ' stroke-dasharray="5 4"' * stroke.dashed
    end = f"><title>{markup(stroke.tip)}</title></path>" if stroke.tip else "/>"
    return (
        f'<path d="M{data[1:]}{"Z" * bool(stroke.fill)}" fill="{stroke.fill or "none"}"{paint}{end}'
    )


def _text(label: Label) -> str:
    look = (
        f' text-anchor="{label.anchor}"' * (label.anchor != "start")
        + ' font-weight="bold"' * label.bold
        + f' font-family="{_MONO}"' * label.code
        + ' text-decoration="line-through"' * label.struck
    )
    place = f'x="{round(label.x, 1):g}" y="{round(label.y, 1):g}" font-size="{label.size:g}"'
    return f'<text {place} fill="{label.colour}"{look}>{markup(label.text)}</text>'


def svg_document(width: float, height: float, title: str, body: str) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" role="img" aria-label="{markup(title)}" '
        f'font-family="{_SANS}" stroke-linejoin="round">\n{body}\n</svg>\n'
    )
