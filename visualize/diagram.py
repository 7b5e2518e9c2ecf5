"""`draw`, and the Diagram that it returns."""

from os import PathLike
from pathlib import Path

from bt_decision.errors import InvalidInput
from bt_decision.flow import Flow
from bt_decision.run import Run
from bt_decision.visualize.outline import outline_of, walk
from bt_decision.visualize.text import printable

_WORDS = {"o": "succeeded", "f": "failed", "c": "cancelled"}


class Diagram:
    def __init__(self, flow: Flow | Run, run: Run | None) -> None:
        run = flow if isinstance(flow, Run) else run
        program = run.state.program if run else flow.program  # type: ignore[union-attr]
        self._outline = outline_of(program)
        marks = run.state.marks() if run else {}
        self._words = {program.at(s).path: _WORDS.get(c, "waiting") for s, c in marks.items()}

    def _rows(self) -> list[tuple[int | None, int, list[str], object]]:
        numbers = {box: n for n, (_, box) in enumerate(walk(self._outline))}
        return [
            (
                numbers[parent] if parent else None,
                numbers[box],
                [box.name, *(line.text for line in box.lines), self._words.get(box.path, "")],
                box,
            )
            for parent, box in walk(self._outline)
        ]

    def dot(self) -> str:
        import graphviz

        graph = graphviz.Digraph(graph_attr={"ordering": "out"})
        for parent, n, lines, box in self._rows():
            label = "\n".join(map(printable, lines)).strip().replace("&", "&amp;")
            look = box.look
            graph.node(
                f"n{n}",
                graphviz.escape(label),
                shape=look.dot_shape,
                style="filled",
                fillcolor=look.fill,
                penwidth="3" if lines[-1] else "1",
            )
            if parent is not None:
                graph.edge(f"n{parent}", f"n{n}")
        return str(graph.source)

    def mermaid(self) -> str:
        out = ["flowchart LR"]
        for parent, n, lines, box in self._rows():
            label = "<br>".join(
                "".join(c if c.isalnum() or c == " " else f"#{ord(c)};" for c in printable(line))
                for line in lines
                if line
            )
            out.append(f'n{n}{box.look.mermaid_shape[0]}"{label}"{box.look.mermaid_shape[1]}')
            if parent is not None:
                out.append(f"n{parent} --> n{n}")
        return "\n".join(out) + "\n"

    def _render(self, form: str) -> bytes:
        from pygraphviz import AGraph

        return bytes(AGraph(string=self.dot()).draw(format=form, prog="dot"))

    def svg(self) -> str:
        text = self._render("svg").decode()
        return text[text.index("<svg") :]

    def save(self, path: str | PathLike[str]) -> Path:
        path = Path(path)
        form = path.suffix.lower()[1:]
        if form not in ("svg", "png", "pdf", "dot", "mmd"):
            raise InvalidInput(f'"{path}" must end in .svg, .png, .pdf, .dot or .mmd.')
        text = {"dot": self.dot, "mmd": self.mermaid}.get(form)
        path.write_bytes(text().encode() if text else self._render(form))
        return path


def draw(flow: Flow | Run, run: Run | None = None) -> Diagram:
    """A flow's diagram; with a run, the path that it took and where it waits."""
    return Diagram(flow, run)
