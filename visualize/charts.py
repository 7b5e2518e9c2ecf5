"""Small charts as <svg> elements, under the same rules as diagrams. With no data, each is "".

Series differ in more than colour: bars are dark, hollow or pale and carry their values, and lines
have their own markers.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from math import ceil, floor, isfinite, log10
from typing import TypeGuard

from bt_decision.analysis.explanation.wording import duration
from bt_decision.visualize.scene import (
    INK,
    MUTED,
    PAPER,
    RULE,
    Figure,
    Label,
    Move,
    Rect,
    Stroke,
    svg_document,
    svg_of,
)
from bt_decision.visualize.shapes import outline
from bt_decision.visualize.text import clipped, text_width

Format = Callable[[float], str]
Series = Mapping[str, Sequence[float | None]]

WIDTH, _PLOT_HEIGHT, _TEXT = 560, 170, 12
_COLOURS = ("#2f66b8", "#b85c00", "#1a7340", "#7b45b5", "#b3202c", "#566070")
_TINT = "#b9dcc5"
_MARKERS = (("round", "round"), ("flat", "flat"), ("point", "point"), ("rise", "fall"))
_MOST_BARS, _MOST_MARKERS = 30, 40


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def percent(value: float) -> str:
    return f"{value:.1%}".replace(".0%", "%")


def seconds(value: float) -> str:
    return duration(timedelta(seconds=value))


def bars(title: str, labels: Sequence[str], series: Series, show: Format = number) -> str:
    """Horizontal bars for amounts from 0 up: one row for each label, one bar for each series."""
    if not labels or not series:
        return ""
    names = [clipped(label, 30) for label in labels[:_MOST_BARS]]
    values = [v for one in series.values() for v in one[:_MOST_BARS] if _is_known(v) and v]
    left = max(text_width(name, _TEXT) for name in names) + 10
    room = WIDTH - left - max((text_width(show(v), _TEXT) for v in values), default=0) - 20
    most, thickness = max([0, *values]) or 1, 18 if len(series) == 1 else 13
    figures: list[Figure] = []
    top = y = _key(figures, list(series), left, _bar)
    for row, name in enumerate(names):
        middle = y + len(series) * (thickness + 3) / 2
        figures.append(Label(left - 8, middle + 3, name, _TEXT, anchor="end"))
        for index, one in enumerate(series.values()):
            if _is_known(value := one[row]):
                rect = Rect(left, y, max(value, 0) / most * room, thickness)
                figures.append(_bar(rect, index)._replace(tip=f"{labels[row]}: {show(value)}"))
                figures.append(Label(rect.right + 6, rect.middle + 4, show(value), _TEXT, MUTED))
            y += thickness + 3
        y += 7
    figures.append(Stroke(((left, top - 3), (left, y - 6)), MUTED))
    if len(labels) > _MOST_BARS:
        y += 16
        figures.append(Label(left, y - 4, f"and {len(labels) - _MOST_BARS:,} more", _TEXT, MUTED))
    return svg_document(WIDTH, y, title, svg_of(figures))


def lines(
    title: str,
    xs: Sequence[float | str],
    series: Series,
    show: Format = number,
    *,
    x_label: str = "",
    marked: int | None = None,
    limit: float | None = None,
) -> str:
    """Numbers in `xs` are placed to scale, and texts evenly. A None leaves a gap.

    `marked` is the position of a suggested point, and `limit` draws a level line.
    """
    values = [v for one in (*series.values(), [limit]) for v in one if _is_known(v)]
    if not xs or not values:
        return ""
    figures: list[Figure] = []
    top = _key(figures, list(series), 50, _marker)
    plot, y_of = _axes(figures, values, show, top + 12)
    places = [x if isinstance(x, int | float) else index for index, x in enumerate(xs)]
    low, reach = min(places), max(places) - min(places)
    at = [plot.x + 14 + (plot.width - 28) * ((p - low) / reach if reach else 0.5) for p in places]
    names = [x if isinstance(x, str) else number(x) for x in xs]
    if marked is not None:
        figures.append(Stroke(((at[marked], plot.y), (at[marked], plot.bottom)), "#ffd66b", 9))
        x = min(max(at[marked], 40), WIDTH - 40)
        figures.append(Label(x, plot.y - 4, "suggested", 11, anchor="middle"))
    if limit is not None:
        level = y_of(limit)
        figures.append(Stroke(((plot.x, level), (plot.right, level)), INK, dashed=True))
        figures.append(Label(plot.right, level - 5, f"limit {show(limit)}", 11, anchor="end"))
    order = sorted(range(len(at)), key=at.__getitem__)
    for index, (name, one) in enumerate(series.items()):
        stretch: list[Move] = []
        for n in order:
            if _is_known(value := one[n]):
                stretch.append((at[n], y_of(value)))
            else:
                figures += _line(stretch, index)
                stretch = []
        figures += _line(stretch, index)
        for n in order[:: ceil(len(order) / _MOST_MARKERS)]:
            if _is_known(value := one[n]):
                marker = _marker(Rect(at[n], y_of(value), 0, 0), index)
                figures.append(marker._replace(tip=f"{name} at {names[n]}: {show(value)}"))
    height = _x_labels(figures, plot, [(at[n], names[n]) for n in order], x_label)
    return svg_document(WIDTH, height, title, svg_of(figures))


def _is_known(value: float | None) -> TypeGuard[float]:
    return value is not None and isfinite(value)


def _bar(rect: Rect, index: int) -> Stroke:
    colour = _COLOURS[index % len(_COLOURS)]
    fill = (colour, PAPER, _TINT)[index % 3]
    return Stroke(outline(rect), colour, 1.3, fill, dashed=index % 6 > 2)


def _marker(rect: Rect, index: int) -> Stroke:
    rect = Rect(rect.x + rect.width / 2, rect.middle, 0, 0).grown(3.5)
    ends = _MARKERS[index % len(_MARKERS)]
    return _bar(rect, index)._replace(moves=outline(rect, ends))


def _line(points: list[Move], index: int) -> Iterator[Stroke]:
    if points:
        yield Stroke(tuple(points), _COLOURS[index % len(_COLOURS)], 2, dashed=bool(index % 2))


def _key(
    figures: list[Figure], names: list[str], left: float, sample: Callable[[Rect, int], Stroke]
) -> float:
    """Names the series, if there are several. Returns where the chart may begin."""
    if len(names) < 2:
        return 6
    x, y = left, 4
    for index, name in enumerate(names):
        text = clipped(name, 30)
        width = text_width(text, _TEXT) + 30
        if x + width > WIDTH and x > left:
            x, y = left, y + 18
        figures += [sample(Rect(x, y, 11, 11), index), Label(x + 17, y + 10, text, _TEXT)]
        x += width
    return y + 24


def _axes(
    figures: list[Figure], values: Sequence[float], show: Format, top: float
) -> tuple[Rect, Callable[[float], float]]:
    """Grid lines at round numbers, zero among them. Returns the plot, and a value's place in it."""
    low, high = min(0, *values), max(0, *values)
    rough = (high - low or 1) / 5
    power = 10.0 ** floor(log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    if all(isinstance(value, int) for value in values):
        step = max(step, 1)
    first = floor(low / step)
    levels = [n * step for n in range(first, max(ceil(high / step - 1e-9), first + 1) + 1)]
    left = max(text_width(show(level), 11) for level in levels) + 10
    plot = Rect(left, top, WIDTH - left - 10, _PLOT_HEIGHT)

    def y_of(value: float) -> float:
        return plot.bottom - (value - levels[0]) / (levels[-1] - levels[0]) * plot.height

    for level in levels:
        y = y_of(level)
        figures.append(Stroke(((plot.x, y), (plot.right, y)), RULE if level else MUTED))
        figures.append(Label(left - 7, y + 4, show(level), 11, MUTED, "end"))
    return plot, y_of


def _x_labels(
    figures: list[Figure], plot: Rect, ticks: Sequence[tuple[float, str]], title: str
) -> float:
    """As many as fit side by side. Returns the chart's height."""
    free = 0.0
    for x, name in ticks:
        text = clipped(name, 20)
        half = text_width(text, 11) / 2
        middle = min(max(x, half), WIDTH - half)
        if middle - half >= free:
            figures.append(Stroke(((x, plot.bottom), (x, plot.bottom + 4)), MUTED))
            figures.append(Label(middle, plot.bottom + 17, text, 11, MUTED, "middle"))
            free = middle + half + 10
    if not title:
        return plot.bottom + 24
    figures.append(Label(plot.x + plot.width / 2, plot.bottom + 36, title, _TEXT, INK, "middle"))
    return plot.bottom + 42
