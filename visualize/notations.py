"""A diagram as text: DOT, Mermaid, and a tree for terminals."""

import re
from collections.abc import Iterator, Mapping, Sequence

from bt_decision.visualize.figures import edge_stroke, frame
from bt_decision.visualize.outline import Box, Outline, walk
from bt_decision.visualize.scene import INK, Rect, Stroke
from bt_decision.visualize.standing import Standing
from bt_decision.visualize.text import printable, wrap

Standings = Mapping[Box, Standing]
_SIGNS = {"succeeded": "✓", "failed": "✗", "waiting": "…", "cancelled": "/", "fault": "!"}
# Graphviz draws these partly inside the room that it leaves for the label.
_TIGHT_SHAPES = ("cds", "larrow", "rarrow", "rpromoter", "signature", "cylinder")
# Mermaid reads labels as Markdown and HTML, so nearly all punctuation goes in by number.
_MERMAID_LIVE = re.compile(r"(?![,=/'(])(?!(?<=[^\W_])_(?=[^\W_]))(?!(?<=\d)\.\d)[!-/:-@[-`{-~]")


def _verdict(box: Box, standing: Standing) -> str:
    if standing.state == "unreached":
        return "never reached"
    sign = "▶" if standing.is_here and standing.state == "waiting" else _SIGNS.get(standing.state)
    return box.change or " ".join(filter(None, (sign, standing.word)))


def _details(box: Box) -> list[str]:
    return ["was: " * line.is_gone + line.text for line in box.lines]


def _lines(box: Box, standing: Standing) -> list[str]:
    texts = [box.kind, box.name, *_details(box), _verdict(box, standing)]
    return [line for text in texts for line in wrap(text, 36, 10)]


def _edge_text(box: Box, standing: Standing) -> str:
    count = "" if standing.runs is None else f"{standing.runs:,}"
    return printable(": ".join(filter(None, (box.label, count))), 80)


def _strokes(box: Box, standing: Standing) -> tuple[Stroke, Stroke]:
    """The box's border and its edge, as the picture has them."""
    strokes = frame(Rect(0, 0, 1, 1), box.look, standing, box.change.partition(" ")[0])
    border = [stroke for stroke in strokes if stroke.fill][-1]
    return border, edge_stroke((), standing, box.change)


def _numbered(outline: Outline) -> Iterator[tuple[str, str, Box]]:
    """Each box with its parent's id and its own. Users' names never become ids."""
    ids: dict[Box | None, str] = {None: "flow"}
    for parent, box in walk(outline):
        ids[box] = f"n{len(ids) - 1}"
        yield ids[parent], ids[box], box


def dot(outline: Outline, standings: Standings, heading: Sequence[str]) -> str:
    import graphviz

    def literal(*lines: str) -> str:
        # Graphviz decodes entities even in plain labels, and `escape` must come last.
        return str(graphviz.escape("\n".join(lines).replace("&", "&amp;")))

    font = {"fontname": "Arial", "fontsize": "11"}
    graph = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "ordering": "out", "labelloc": "t", "fontname": "Arial"},
        node_attr=font,
        edge_attr=font | {"arrowsize": "0.6"},
    )
    graph.attr(label=literal(*(printable(line, 200) for line in heading)))
    graph.node("flow", shape="point", width="0.1")
    for parent, name, box in _numbered(outline):
        standing = standings[box]
        border, edge = _strokes(box, standing)
        graph.node(
            name,
            literal(*_lines(box, standing)),
            shape=box.look.dot_shape,
            style="filled,dashed" if border.dashed else "filled",
            fillcolor=border.fill,
            color=border.colour,
            penwidth=f"{border.width:g}",
            margin="0.25,0.17" if box.look.dot_shape in _TIGHT_SHAPES else None,
            peripheries="2" if standing.is_here else None,
        )
        text = literal(_edge_text(box, standing))
        graph.edge(parent, name, text or None, color=edge.colour, penwidth=f"{edge.width:g}")
    return str(graph.source)


def mermaid(outline: Outline, standings: Standings, heading: Sequence[str]) -> str:
    def literal(*lines: str) -> str:
        coded = (_MERMAID_LIVE.sub(lambda found: f"#{ord(found[0])};", line) for line in lines)
        return f'"{"<br>".join(coded)}"'

    body = [f"flow[{literal(*(part for line in heading for part in wrap(line, 30)))}]"]
    styles = [f"style flow fill:#ffffff,stroke:#ffffff,color:{INK}"]
    for index, (parent, name, box) in enumerate(_numbered(outline)):
        standing = standings[box]
        border, edge = _strokes(box, standing)
        opening, closing = box.look.mermaid_shape
        text = _edge_text(box, standing)
        arrow = f"-->|{literal(text)}|" if text else "-->"
        body.append(f"{parent} {arrow} {name}{opening}{literal(*_lines(box, standing))}{closing}")
        paint = f"fill:{border.fill},stroke:{border.colour},stroke-width:{border.width:g}px"
        styles.append(f"style {name} {paint},color:{INK}{',stroke-dasharray:5 4' * border.dashed}")
        if standing.state != "plain" or standing.runs:
            styles.append(f"linkStyle {index} stroke-width:{edge.width:g}px")
    return "\n    ".join(["flowchart LR", *body, *styles]) + "\n"


def tree(outline: Outline, standings: Standings, heading: Sequence[str]) -> str:
    def rows(boxes: Outline, indent: str) -> Iterator[str]:
        for box in boxes:
            standing, is_last = standings[box], box is boxes[-1]
            runs = f"{standing.runs:,} reached" if standing.runs else ""
            verdict = ": ".join(filter(None, (runs, _verdict(box, standing))))
            parts = [
                f"{box.label}: " * bool(box.label) + f"{box.name} ({box.kind})",
                "; ".join(" ".join(detail.split()) for detail in _details(box)),
                verdict and f"[{verdict}]",
            ]
            text = "  ".join(printable(part) for part in parts if part)
            yield f"{indent}{'└─' if is_last else '├─'} {text}"
            yield from rows(box.children, indent + ("   " if is_last else "│  "))

    return "\n".join([*map(printable, heading), *rows(outline, "")]) + "\n"
