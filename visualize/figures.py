"""One box and its edge as figures. Each state has its own line, sign and word, besides a colour."""

from collections.abc import Iterator
from functools import lru_cache

from bt_decision.visualize.kinds import Look
from bt_decision.visualize.layout import EDGE_TEXT, TAG_CELLS, TAG_TEXT, Placed, tag_width
from bt_decision.visualize.scene import FAINT, INK, MUTED, PAPER, Figure, Label, Move, Rect, Stroke
from bt_decision.visualize.shapes import disc, inner_bars, outline
from bt_decision.visualize.standing import Standing
from bt_decision.visualize.text import clipped

_GREEN, _AMBER, _RED, _BLUE, _TRAFFIC = "#1a7340", "#9a5b00", "#b3202c", "#1f57b0", "#6f8fb8"
COLOURS = {
    "succeeded": _GREEN,
    "failed": "#3d4654",
    "waiting": _AMBER,
    "cancelled": MUTED,
    "fault": _RED,
    "added": _GREEN,
    "removed": _RED,
    "changed": _BLUE,
    "moved": _BLUE,
}
HALOS = {
    "waiting": "#ffd66b",
    "fault": "#ffb3b3",
    "added": "#b5ebc6",
    "changed": "#bfd8ff",
    "moved": "#bfd8ff",
}
# Drawn and not typed, so that they need no font.
_SIGNS: dict[str, list[tuple[Move, ...]]] = {
    "succeeded": [((-3.5, 0), (-1, 2.8), (3.5, -3))],
    "failed": [((-3, -3), (3, 3)), ((-3, 3), (3, -3))],
    "waiting": [((-1.8, -3.5), (-1.8, 3.5)), ((1.8, -3.5), (1.8, 3.5))],
    "cancelled": [((-3, 3.5), (3, -3.5))],
    "fault": [((0, -4), (0, 1)), ((0, 2.4), (0, 4.2))],
    "added": [((-3.5, 0), (3.5, 0)), ((0, -3.5), (0, 3.5))],
    "removed": [((-3.5, 0), (3.5, 0))],
    "changed": [((-4, 1), (-1.5, -5, 1.5, 5, 4, -1))],
    "moved": [((-4, 0), (3, 0)), ((0, -3), (3.2, 0), (0, 3))],
}
_TAG_HEIGHT = 16


def shape(rect: Rect, look: Look, colour: str, fill: str, width: float = 1.2) -> list[Stroke]:
    bars = [Stroke(bar, colour, min(width, 1.5)) for bar in inner_bars(rect, look.ends)]
    return [Stroke(outline(rect, look.ends), colour, width, fill), *bars]


def frame(rect: Rect, look: Look, standing: Standing, change: str = "") -> list[Stroke]:
    """A box without its text."""
    state = change or standing.state
    if state in ("unreached", "removed"):
        strokes = shape(rect, look, _RED if change else FAINT, PAPER)
        return [stroke._replace(dashed=True) for stroke in strokes]
    if state == "cancelled":
        return shape(rect, look, MUTED, "#e6e8ec")
    is_bold = state != "plain" and not standing.is_earlier
    strokes = shape(rect, look, look.ink, look.fill, 2 if is_bold else 1)
    if state in HALOS and (change or standing.is_here):
        strokes.insert(0, Stroke(strokes[0].moves, HALOS[state], min(13, rect.height / 2), PAPER))
    return strokes


def tag(right: float, y: float, sign: str, word: str, is_solid: bool) -> Iterator[Figure]:
    """A pill with a sign and a word."""
    colour = COLOURS.get(sign, MUTED)
    ink = PAPER if is_solid else colour if sign in COLOURS else INK
    sign_room = 12 * (sign in _SIGNS)
    width = tag_width(word) - 12 + sign_room if word else _TAG_HEIGHT
    rect = Rect(right - width, y - _TAG_HEIGHT / 2, width, _TAG_HEIGHT)
    yield Stroke(outline(rect, ("round", "round")), colour, 1, colour if is_solid else PAPER)
    centre = rect.x + (10 if word else 8)
    for line in _SIGNS.get(sign, ()):
        moves = (tuple(n + (y if i % 2 else centre) for i, n in enumerate(m)) for m in line)
        yield Stroke(tuple(moves), ink, 1.6)
    if word:
        yield Label((rect.x + sign_room + right) / 2, y + 3.6, word, TAG_TEXT, ink, "middle")


@lru_cache(maxsize=4096)
def box_figures(placed: Placed, standing: Standing) -> tuple[Figure, ...]:
    box, rect = placed.box, placed.rect
    change = box.change.partition(" ")[0]
    is_faded = standing.state in ("unreached", "cancelled") or change == "removed"
    figures: list[Figure] = []
    for depth in (6, 3) if box.folded else ():
        figures += shape(rect.moved(depth), box.look, FAINT, PAPER, 1)
    figures += frame(rect, box.look, standing, change)
    for text in placed.texts:
        is_struck = text.bold and (standing.word.startswith("cancelled") or change == "removed")
        figures.append(
            text._replace(
                x=rect.x + rect.width / 2,
                y=rect.y + text.y,
                colour=_RED if text.struck else MUTED if is_faded else text.colour,
                struck=text.struck or is_struck,
            )
        )
    if word := box.change or standing.word:
        is_passing = standing.state == "waiting" and not standing.is_here
        is_solid = bool(change) or not (standing.is_earlier or is_passing or standing.runs)
        short = clipped(word, TAG_CELLS)
        figures += tag(rect.right - 6, rect.y - 3, change or standing.state, short, is_solid)
    return tuple(figures)


def edge_stroke(moves: tuple[Move, ...], standing: Standing, change: str = "") -> Stroke:
    if standing.state == "unreached" or change == "removed":
        return Stroke(moves, "#b9c0ca", 1)
    if standing.runs is not None:
        return Stroke(moves, _TRAFFIC, round(1.2 + 8.8 * standing.share, 1))
    if standing.state == "plain":
        return Stroke(moves, FAINT, 1.3)
    if standing.is_earlier or standing.state == "cancelled":
        return Stroke(moves, MUTED, 1.5)
    return Stroke(moves, INK, 2.4)


@lru_cache(maxsize=4096)
def edge_figures(placed: Placed, standing: Standing) -> tuple[Figure, ...]:
    stroke = edge_stroke(placed.edge, standing, placed.box.change)
    trunk, level = placed.edge[2]
    x, clear = (trunk + placed.rect.x) / 2, stroke.width / 2 + 4
    figures: list[Figure] = [stroke]
    if not placed.edge[0][0] and placed.edge[0][1] == level:
        figures.append(Stroke(disc(trunk, level, 3.5 + stroke.width / 2), None, fill=stroke.colour))
    for above, line in enumerate(reversed(placed.label)):
        y = level - clear - 1 - above * (EDGE_TEXT + 1)
        figures.append(Label(x, y, line, EDGE_TEXT, MUTED, "middle"))
    if standing.runs is not None:
        y = level + clear + EDGE_TEXT - 2 if placed.label else level - clear
        figures.append(Label(x + 2, y, f"{standing.runs:,}", EDGE_TEXT, INK, "middle", bold=True))
    return tuple(figures)
