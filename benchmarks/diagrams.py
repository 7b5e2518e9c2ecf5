"""A run's diagram as SVG, beside Graphviz on the same tree: python -m benchmarks.diagrams"""

import time
from collections.abc import Callable
from functools import partial

from pydantic import BaseModel
from pygraphviz import AGraph

from benchmarks.timing import show
from bt_decision import Engine, Flow
from bt_decision.nodes import Decide, Rule, selector
from bt_decision.run import Run
from bt_decision.visualize import draw

_GROUP = 19


class Order(BaseModel):
    amount: int


def decided(groups: int) -> Run:
    """A run of a new rule book, decided by its middle rule."""
    rules = [Rule(f"rule {n}", f"amount == {n}", "reject") for n in range(groups * _GROUP)]
    parts = (selector(f"group {g}", *rules[g * _GROUP :][:_GROUP]) for g in range(groups))
    flow = Flow("book", selector("policy", *parts, Decide("approve")), input=Order)
    with Engine(":memory:") as engine:
        return engine.start(flow, {"amount": len(rules) // 2})


def milliseconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1000


def svg(run: Run, fold: bool) -> str:
    return draw(run, fold=fold).svg()


def graphviz_svg(source: str) -> bytes:
    return bytes(AGraph(string=source).draw(format="svg", prog="dot"))


def main() -> None:
    graphviz_svg(draw(decided(1)).dot())  # Loading fonts is not what is measured.
    rows = []
    for groups in (1, 15, 50):
        for fold in (True, False):
            run = decided(groups)
            first = milliseconds(partial(svg, run, fold))
            again = min(milliseconds(partial(svg, run, fold)) for _ in range(5))
            peer = milliseconds(partial(graphviz_svg, draw(run, fold=fold).dot()))
            times = (f"{ms:.1f}" for ms in (first, again, peer))
            nodes = f"{len(run.state.program.nodes):,}"
            rows.append((nodes, "folded" if fold else "whole", *times, f"{peer / again:.0f}×"))
    show("A run's SVG, in ms of CPU", ("nodes", "", "first", "again", "dot", "dot / again"), rows)


if __name__ == "__main__":
    main()
