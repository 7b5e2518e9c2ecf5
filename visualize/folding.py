"""Folding: which subtrees and rows of siblings a picture leaves out."""

import heapq
from collections.abc import Callable, Set
from dataclasses import replace
from functools import lru_cache
from itertools import groupby

from bt_decision.visualize.kinds import ROW
from bt_decision.visualize.outline import Box, Outline, walk
from bt_decision.visualize.settings import Line
from bt_decision.words import counted

# A flow of up to so many nodes is drawn whole. A larger one is folded to about two pages.
MOST_UNFOLDED, _FOLDED_BOXES = 60, 32
# Of a long row of siblings, so many stay in sight at its start and at its end.
_ROW_START, _ROW_END, _LONG_ROW = 3, 2, 24


def fold_named(outline: Outline, paths: Set[str]) -> Outline:
    return _rebuilt(outline, lambda box: box.children if box.path not in paths else ())


@lru_cache(maxsize=256)
def fold_to_fit(outline: Outline, wanted: frozenset[str], visited: frozenset[str]) -> Outline:
    """Open the way to every wanted or changed node. Then open what fits: visited nodes first, and
    shallow ones before deep ones."""
    pairs = list(walk(outline))
    if len(pairs) <= MOST_UNFOLDED:
        return outline
    kept: set[Box | None] = set()
    needed: set[Box | None] = set()
    for parent, box in reversed(pairs):
        if box.path in wanted or box.change or box in needed:
            kept.add(box)
            needed.add(parent)
    order = {box: number for number, (_, box) in enumerate(pairs)}
    opened: dict[Box, Outline] = {}
    queue: list[tuple[bool, bool, int, int, Box]] = []

    def offer(boxes: Outline, depth: int) -> None:
        for box in boxes:
            if box.children:
                rank = box not in needed, box.path not in visited, depth, order[box]
                heapq.heappush(queue, (*rank, box))

    offer(outline, 0)
    shown = len(outline)
    while queue:
        *_, depth, _, box = heapq.heappop(queue)
        children = box.children
        if shown + len(children) > _FOLDED_BOXES and (box in needed or len(children) > _LONG_ROW):
            children = _shortened(children, kept)
        if box in needed or shown + len(children) <= _FOLDED_BOXES:
            opened[box] = children
            shown += len(children)
            offer(children, depth + 1)
    return _rebuilt(outline, lambda box: opened.get(box, ()))


def _shortened(row: Outline, kept: Set[Box | None]) -> Outline:
    def stays(place: tuple[int, Box]) -> bool:
        index, box = place
        return box in kept or bool(box.label) or not _ROW_START <= index < len(row) - _ROW_END

    boxes: list[Box] = []
    for in_sight, places in groupby(enumerate(row), stays):
        stretch = tuple(box for _, box in places)
        boxes += stretch if in_sight or len(stretch) < 3 else [_row_box(stretch)]
    return tuple(boxes)


def _row_box(row: Outline) -> Box:
    name = counted(_size(row), "more node")
    lines = Line(f"from {row[0].name}"), Line(f"to {row[-1].name}")
    paths = tuple(box.path for box in row)
    return Box(paths[0], name, ROW.name, ROW, lines, "", (), _size(row), paths)


def _size(boxes: Outline) -> int:
    return sum(1 for _ in walk(boxes))


def _rebuilt(boxes: Outline, shown_under: Callable[[Box], Outline]) -> Outline:
    def rebuild(box: Box) -> Box:
        if not box.children:
            return box
        if children := shown_under(box):
            return replace(box, children=_rebuilt(children, shown_under))
        hidden = _size(box.children)
        lines = (*box.lines, Line(f"+ {counted(hidden, 'node')} folded"))
        inside = any(inner.change for _, inner in walk(box.children))
        change = box.change or "changed" * inside
        return replace(box, children=(), folded=hidden, lines=lines, change=change)

    return tuple(map(rebuild, boxes))
