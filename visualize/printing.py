"""Figures as a PNG or a PDF, painted by the Graphviz in pygraphviz's wheel."""

import ctypes
import threading
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module

from bt_decision.visualize.scene import Figure, Label, Rect
from bt_decision.visualize.text import printable

_PNG_SCALE, _PNG_SIDE, _PNG_PIXELS = 2, 32_000, 60_000_000
# Graphviz keeps global state.
_GRAPHVIZ = threading.Lock()
_CURRENT_FONTCONFIG = 2_14_00


def printed(page: Rect, figures: Iterable[Figure], form: str) -> bytes:
    """A PNG or PDF. Graphviz paints the figures as an empty graph's background."""
    from pygraphviz import AGraph

    width, height = page.width, page.height
    scale = min(_PNG_SCALE, _PNG_SIDE / max(width, height), (_PNG_PIXELS / width / height) ** 0.5)
    operations = " ".join(part for figure in figures for part in _xdot(figure, page))
    with _GRAPHVIZ, AGraph() as graph:
        _load_fonts()
        graph.graph_attr.update(
            _background=operations, pad="0", dpi=str(72 * scale if form == "png" else 72)
        )
        place = {"pos": f"{width / 2},{height / 2}", "width": width / 72, "height": height / 72}
        graph.add_node("page", shape="box", style="invis", label="", **place)
        return bytes(graph.draw(format=form, prog="nop2"))


@cache
def _load_fonts() -> None:
    """Load the system's font settings, and not its sample files as well.

    Left to start by itself, the old Fontconfig in the Linux wheel also reads the samples of the
    system's newer one, and warns on stderr of syntax that it does not know.
    """
    try:
        library = ctypes.CDLL(import_module("pygraphviz._graphviz").__file__)
        if library.FcGetVersion() >= _CURRENT_FONTCONFIG:
            return
    except (ImportError, OSError, AttributeError):  # This build has no Fontconfig within reach.
        return
    library.FcConfigCreate.restype = ctypes.c_void_p
    config = ctypes.c_void_p(library.FcConfigCreate())
    if library.FcConfigParseAndLoad(config, None, False):
        library.FcConfigSetCurrent(config)


def _sized(text: str) -> str:
    """xdot gives each string's length, so nothing in one needs escaping."""
    return f"{len(text.encode())} -{text}"


def _xdot(figure: Figure, page: Rect) -> Iterator[str]:
    def point(x: float, y: float) -> str:
        return f"{x - page.x:.1f} {page.bottom - y:.1f}"

    if isinstance(figure, Label):
        font = "Menlo,Consolas,monospace" if figure.code else "Arial"
        side = ("start", "middle", "end").index(figure.anchor) - 1
        yield f"c {_sized(figure.colour)} F {figure.size} {_sized(font)}"
        yield f"t {figure.bold + 32 * figure.struck}"
        if text := printable(figure.text):
            yield f"T {point(figure.x, figure.y)} {side} 0 {_sized(text)}"
        return
    # One spline: a straight piece is a curve with its handles at its ends.
    numbers = list(figure.moves[0])
    for move in (*figure.moves[1:], *figure.moves[: bool(figure.fill)]):
        numbers += move if len(move) > 2 else (*numbers[-2:], *move, *move)
    points = list(map(point, numbers[::2], numbers[1::2]))
    yield f"S {_sized('dashed' if figure.dashed else 'solid')}"
    yield f"S {_sized(f'setlinewidth({figure.width})')}"
    yield f"c {_sized(figure.colour or '#00000000')}"
    yield f"C {_sized(figure.fill)} b" if figure.fill else "B"
    yield f"{len(points)} {' '.join(points)}"
