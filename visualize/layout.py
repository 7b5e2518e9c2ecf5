"""Where each box goes. The tree grows to the right, and children are ticked from the top down.

Each subtree has a band of the page to itself, so no edges cross and the time is linear. Only an
unusually long tag moves anything, so nearly all runs of one outline share one cached layout.
"""

from collections.abc import Iterable
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from bt_decision.visualize.outline import Box, Outline
from bt_decision.visualize.scene import Label, Move, Rect
from bt_decision.visualize.shapes import END_DEPTH
from bt_decision.visualize.standing import Standing
from bt_decision.visualize.text import clipped, text_width, wrap

EDGE_TEXT, TAG_TEXT, TAG_CELLS = 11, 10.5, 44
_LEAST_WIDTH, _ROW_GAP, _STUB, _LEAST_EDGE = 116, 22, 16, 20
_NAME_CELLS, _LINE_CELLS, _LABEL_CELLS = 24, 32, 12


class Placed(NamedTuple):
    """`texts` are measured from the middle of the box's top. `edge` comes from its parent."""

    box: Box
    rect: Rect
    texts: tuple[Label, ...]
    edge: tuple[Move, ...]
    label: tuple[str, ...]


class Layout(NamedTuple):
    boxes: tuple[Placed, ...]
    width: float
    height: float


class _Contents(NamedTuple):
    texts: tuple[Label, ...]
    width: float
    height: float


def _contents(box: Box) -> _Contents:
    texts = [Label(0, 17, box.kind, 10, box.look.ink, "middle")]

    def add(lines: tuple[str, ...], like: Label) -> None:
        for index, line in enumerate(lines):
            leading = 2 if index else 4.5
            texts.append(like._replace(y=texts[-1].y + like.size + leading, text=line))

    add(wrap(box.name, _NAME_CELLS), Label(0, 0, "", 13, anchor="middle", bold=True))
    for line in box.lines:
        like = Label(0, 0, "", 11, anchor="middle", code=line.is_code, struck=line.is_gone)
        add(wrap(line.text, _LINE_CELLS, 12 if line.is_code else 4, line.is_code), like)
    widest = max(text_width(t.text, t.size, t.bold, t.code) for t in texts)
    return _Contents(tuple(texts), round(widest) + 2 * END_DEPTH + 10, round(texts[-1].y) + 10)


def tag_width(word: str) -> float:
    return text_width(clipped(word, TAG_CELLS), TAG_TEXT) + 22


def lay_out(outline: Outline, standings: Iterable[tuple[Box, Standing]]) -> Layout:
    """With room for every count and tag in `standings`, which may name a box several times."""
    count_room, wide = 0, dict[Box, int]()
    for box, standing in standings:
        if standing.runs is not None:
            count_room = max(count_room, round(text_width(f"{standing.runs:,}", EDGE_TEXT, True)))
        word = box.change or standing.word
        if (width := tag_width(word) + 8) > _LEAST_WIDTH:
            wide[box] = max(wide.get(box, 0), ceil(width / 10) * 10)
    return _lay_out(outline, count_room and count_room + 6, frozenset(wide.items()))


@lru_cache(maxsize=128)
def _lay_out(outline: Outline, count_room: int, wide: frozenset[tuple[Box, int]]) -> Layout:
    placed: list[Placed] = []
    least = dict(wide)
    contents = lru_cache(maxsize=None)(_contents)

    def headroom(box: Box) -> float:
        """A box is level with its first child, so the tallest of that chain sets their line."""
        return max(contents(box).height / 2, headroom(box.children[0]) if box.children else 0)

    def place(boxes: Outline, start: Move, trunk: float, top: float) -> float:
        labels = [_label_lines(box.label) for box in boxes]
        room = max([count_room, *(text_width(t, EDGE_TEXT) for label in labels for t in label)])
        x = trunk + max(_LEAST_EDGE, round(room) + 16)
        width = max(max(least.get(box, _LEAST_WIDTH), contents(box).width) for box in boxes)
        for box, label in zip(boxes, labels, strict=True):
            texts, _, height = contents(box)
            level = top + headroom(box)
            rect = Rect(x, level - height / 2, width, height)
            # Edges run on beneath the boxes, whatever shape their ends have.
            edge = (start, (trunk, start[1]), (trunk, level), (x + END_DEPTH + 2, level))
            placed.append(Placed(box, rect, texts, edge, label))
            bottom = rect.bottom + _ROW_GAP + 6 * bool(box.folded)
            if box.children:
                out = (rect.right - END_DEPTH - 2, level)
                inner_top = level - headroom(box.children[0])
                bottom = max(bottom, place(box.children, out, rect.right + _STUB, inner_top))
            top = bottom
        return top

    height = place(outline, (0, headroom(outline[0])), 0, 0) - _ROW_GAP
    return Layout(tuple(placed), max(one.rect.right for one in placed), height)


def _label_lines(label: str) -> tuple[str, ...]:
    """The gap widens for a long word, such as an option's name, rather than break it."""
    word = max((len(word) for word in label.split() if word.isascii()), default=0)
    return wrap(label, max(_LABEL_CELLS, min(word, 2 * _LABEL_CELLS)), 3)
