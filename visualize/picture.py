"""A whole picture: a heading, the tree and a legend, on a card that suits light and dark pages."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from bt_decision.visualize import printing, scene
from bt_decision.visualize.figures import box_figures, edge_figures
from bt_decision.visualize.layout import Layout, Placed
from bt_decision.visualize.legend import Mark, legend
from bt_decision.visualize.scene import MUTED, PAPER, RULE, Figure, Label, Rect, Stroke, svg_of
from bt_decision.visualize.shapes import outline
from bt_decision.visualize.standing import Standing
from bt_decision.visualize.text import markup, text_width, wrap

_MARGIN, _LEAST_WIDTH = 26, 480


class Picture:
    """The tree's top left corner is at (0, 0). `marks` of None leaves out the legend."""

    def __init__(
        self, layout: Layout, heading: Sequence[str], marks: tuple[Mark, ...] | None
    ) -> None:
        self.layout = layout
        width, bottom = max(layout.width + 6, _LEAST_WIDTH), layout.height
        texts = list(_heading(heading, width))
        top = -(texts[-1].y + 26) if texts else -6
        self._heading = [text._replace(y=text.y + top) for text in texts]
        self._legend: tuple[Figure, ...] = ()
        if marks is not None:
            looks = tuple(dict.fromkeys(one.box.look for one in layout.boxes))
            self._legend, bottom = legend(looks, marks, bottom + 22, width)
        self._page = Rect(-_MARGIN, top - 20, width + 2 * _MARGIN, bottom - top + 38)
        self._card = Stroke(outline(self._page.grown(-0.5), ("soft", "soft")), RULE, 1, PAPER)

    def svg(self, standings: Sequence[Standing], title: str) -> str:
        pairs = list(zip(self.layout.boxes, standings, strict=True))
        edges = [edge_svg(*pair) for pair in thin_first(pairs)]
        return self.svg_around("\n".join(edges + [box_svg(*pair) for pair in pairs]), title)

    def svg_around(self, tree: str, title: str) -> str:
        page = self._page
        body = f"{svg_of([self._card, *self._heading])}\n{tree}\n{_cached_svg(self._legend)}"
        moved = f'<g transform="translate({-page.x:g} {-page.y:g})">{body}</g>'
        return scene.svg_document(page.width, page.height, title, moved)

    def printed(self, standings: Sequence[Standing], form: str) -> bytes:
        pairs = list(zip(self.layout.boxes, standings, strict=True))
        figures = [self._card, *self._heading, *self._legend]
        figures += [figure for pair in thin_first(pairs) for figure in edge_figures(*pair)]
        figures += [figure for pair in pairs for figure in box_figures(*pair)]
        return printing.printed(self._page, figures, form)


def _heading(lines: Sequence[str], width: float) -> Iterator[Label]:
    y = 0.0
    for index, line in enumerate(lines):
        like = Label(0, 0, "", 12, MUTED) if index else Label(0, 0, "", 16, bold=True)
        cells = int(width / like.size / 0.5)
        while any(text_width(part, like.size, like.bold) > width for part in wrap(line, cells, 3)):
            cells = int(cells * 0.92)
        for part in wrap(line, cells, 3):
            y += like.size + (6 if y else 0)
            yield like._replace(y=y, text=part)


def _edge_weight(placed: Placed, standing: Standing) -> float:
    stroke = edge_figures(placed, standing)[0]
    assert isinstance(stroke, Stroke)
    return stroke.width


def thin_first(pairs: Iterable[tuple[Placed, Standing]]) -> list[tuple[Placed, Standing]]:
    """Siblings share a trunk, on which the heavier edge must lie on top."""
    return sorted(pairs, key=lambda pair: _edge_weight(*pair))


_cached_svg = lru_cache(maxsize=128)(svg_of)


@lru_cache(maxsize=4096)
def edge_svg(placed: Placed, standing: Standing) -> str:
    return svg_of(edge_figures(placed, standing))


@lru_cache(maxsize=4096)
def box_svg(placed: Placed, standing: Standing) -> str:
    """The tooltip has in full what the box may have cut short."""
    box = placed.box
    lines = [f"{box.kind} {box.path}", *("was " * ln.is_gone + ln.text for ln in box.lines)]
    tip = "&#10;".join(map(markup, lines))
    data = f'data-path="{markup(box.path)}" data-state="{box.change or standing.state}"'
    return f"<g {data}><title>{tip}</title>{svg_of(box_figures(placed, standing))}</g>"
