"""The legend: the kinds of node in a picture, and the marks that it puts on them."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from bt_decision.visualize.figures import edge_stroke, frame, tag
from bt_decision.visualize.kinds import ROW, Look
from bt_decision.visualize.outline import Box
from bt_decision.visualize.scene import MUTED, RULE, Figure, Label, Rect, Stroke
from bt_decision.visualize.standing import PLAIN, UNREACHED, Standing
from bt_decision.visualize.text import text_width

_TEXT, _ROW_HEIGHT, _SAMPLE = 11, 24, 46


class Mark(NamedTuple):
    meaning: str
    standing: Standing = PLAIN
    change: str = ""


_MARKS = {
    "succeeded": Mark("succeeded", Standing("succeeded")),
    "failed": Mark("failed or ended", Standing("failed")),
    "earlier": Mark("finished in an earlier tick", Standing("succeeded", is_earlier=True)),
    "waiting": Mark("the run waits here", Standing("waiting", is_here=True)),
    "fault": Mark("a fault", Standing("fault", is_here=True)),
    "cancelled": Mark("cancelled or superseded", Standing("cancelled")),
    "unreached": Mark("never reached", UNREACHED),
    "traffic": Mark("runs that came this way", Standing(runs=1, share=0.5)),
    **{name: Mark(name, change=name) for name in ("added", "removed", "changed", "moved")},
}


def marks_in(boxes: Iterable[tuple[Box, Standing]], by_tick: bool) -> tuple[Mark, ...]:
    used: set[str] = set()
    for box, standing in boxes:
        is_finished = standing.state in ("succeeded", "failed")
        used.add("earlier" if standing.is_earlier and is_finished else standing.state)
        used.update(box.change.split(), ["traffic"] * bool(standing.runs))
    return tuple(
        mark._replace(meaning=f"{mark.meaning} in this tick")
        if by_tick and name in ("succeeded", "failed")
        else mark
        for name, mark in _MARKS.items()
        if name in used
    )


@lru_cache(maxsize=128)
def legend(
    looks: tuple[Look, ...], marks: tuple[Mark, ...], top: float, width: float
) -> tuple[tuple[Figure, ...], float]:
    """Its figures, and where it ends."""
    groups: list[list[tuple[str, Callable[[Rect], Iterable[Figure]]]]] = [
        [
            (f"{look.name}: {look.meaning}", partial(frame, look=look, standing=PLAIN))
            for look in looks
        ],
        [(mark.meaning, partial(_sample, mark)) for mark in marks],
    ]
    widest = max(text_width(text, _TEXT) for group in groups for text, _ in group)
    columns = max(1, int(width // (_SAMPLE + 0.96 * widest)))
    figures: list[Figure] = [Stroke(((0, top), (width, top)), RULE)]
    for group in filter(None, groups):
        top += 12
        for index, (text, sample) in enumerate(group):
            row, column = divmod(index, columns)
            rect = Rect(column * width / columns, top + row * _ROW_HEIGHT, 34, 16)
            figures += [*sample(rect), Label(rect.x + _SAMPLE - 3, rect.y + 12, text, _TEXT, MUTED)]
        top = rect.bottom + 4
    return tuple(figures), top


def _sample(mark: Mark, rect: Rect) -> Iterator[Figure]:
    standing = mark.standing
    if standing.runs:
        yield edge_stroke(((rect.x, rect.middle), (rect.right, rect.middle)), standing)
        return
    yield from frame(rect, ROW, standing, mark.change)
    if standing.state != "unreached":
        sign = mark.change or standing.state
        yield from tag(rect.right + 2, rect.middle - 3, sign, "", not standing.is_earlier)
