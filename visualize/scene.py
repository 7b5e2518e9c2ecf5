"""Strokes and labels at fixed places, and the files that they make.

The SVG has presentation attributes only: no style, script or id. So it passes a strict content
security policy, and a page can hold any number of them.
"""

import threading
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from bt_decision.visualize.text import markup, printable

INK, MUTED, FAINT, RULE, PAPER = "#1b2330", "#566070", "#8b95a3", "#d5dae1", "#ffffff"
_SANS = "'Helvetica Neue',Arial,'Liberation Sans','Hiragino Sans','Noto Sans CJK JP',sans-serif"
_MONO = "Menlo,Consolas,'DejaVu Sans Mono','Noto Sans Mono CJK JP',monospace"
_PNG_SCALE, _PNG_SIDE, _PNG_PIXELS = 2, 32_000, 60_000_000
# Graphviz keeps global state.
_GRAPHVIZ = threading.Lock()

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


def printed(page: Rect, figures: Iterable[Figure], form: str) -> bytes:
    """A PNG or PDF. Graphviz paints the figures as an empty graph's background."""
    from pygraphviz import AGraph

    width, height = page.width, page.height
    scale = min(_PNG_SCALE, _PNG_SIDE / max(width, height), (_PNG_PIXELS / width / height) ** 0.5)
    operations = " ".join(part for figure in figures for part in _xdot(figure, page))
    with _GRAPHVIZ, AGraph() as graph:
        graph.graph_attr.update(
            _background=operations, pad="0", dpi=str(72 * scale if form == "png" else 72)
        )
        place = {"pos": f"{width / 2},{height / 2}", "width": width / 72, "height": height / 72}
        graph.add_node("page", shape="box", style="invis", label="", **place)
        return bytes(graph.draw(format=form, prog="nop2"))


def _counted(text: str) -> str:
    """xdot gives each string's length, so nothing in one needs escaping."""
    return f"{len(text.encode())} -{text}"


def _xdot(figure: Figure, page: Rect) -> Iterator[str]:
    def point(x: float, y: float) -> str:
        return f"{x - page.x:.1f} {page.bottom - y:.1f}"

    if isinstance(figure, Label):
        font = "Menlo,Consolas,monospace" if figure.code else "Arial"
        side = ("start", "middle", "end").index(figure.anchor) - 1
        yield f"c {_counted(figure.colour)} F {figure.size} {_counted(font)}"
        yield f"t {figure.bold + 32 * figure.struck}"
        if text := printable(figure.text):
            yield f"T {point(figure.x, figure.y)} {side} 0 {_counted(text)}"
        return
    # One spline: a straight piece is a curve with its handles at its ends.
    numbers = list(figure.moves[0])
    for move in (*figure.moves[1:], *figure.moves[: bool(figure.fill)]):
        numbers += move if len(move) > 2 else (*numbers[-2:], *move, *move)
    points = list(map(point, numbers[::2], numbers[1::2]))
    yield f"S {_counted('dashed' if figure.dashed else 'solid')}"
    yield f"S {_counted(f'setlinewidth({figure.width})')}"
    yield f"c {_counted(figure.colour or '#00000000')}"
    yield f"C {_counted(figure.fill)} b" if figure.fill else "B"
    yield f"{len(points)} {' '.join(points)}"
