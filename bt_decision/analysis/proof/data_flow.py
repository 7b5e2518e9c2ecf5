"""Who stores each key and who reads it, against the order in which the tree lets them run."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

from bt_decision.core.node import Node
from bt_decision.core.program import Program

_NEED_EVERY_CHILD = ("Sequence", "Parallel", "Aggregate", "Subtree", "Skill", "Retry", "Deadline")


class Need(NamedTuple):
    """A stored key without which a node cannot finish."""

    reader: Node
    key: str


def needs(program: Program) -> list[Need]:
    """A key that some expression tests with `is None` is meant to be absent at times."""
    optional = {key for node in program.nodes for e in node.expressions for key in e.absences}
    found = []
    for node in program.nodes:
        if any(above.has_alternatives for above in node.ancestors()):
            continue  # A Plan orders its steps by what they need.
        keys = {fact.key for expression in node.expressions for fact in expression.needed}
        if work := getattr(node, "work", None) or node.calls.get("fn"):
            keys |= {key for _, key, absent in work.facts if absent == "wait"}
        if node.kind != "Aggregate":
            found += [Need(node, k) for k in sorted(keys - optional) if k in program.writers]
    return found


def never_met(program: Program, wanted: list[Need]) -> Iterator[Need]:
    """The needs whose every writer can only finish after the reader has got past it."""
    if not wanted:
        return
    import networkx as nx

    # Each node has two moments: when it has what it reads, and when it has finished.
    order = nx.DiGraph()
    for node in program.nodes:
        order.add_edge(("reads", node), ("ends", node))
        order.add_edges_from((("reads", node), ("reads", child)) for child in node.branches)
        if not node.is_race:
            order.add_edges_from((("ends", child), ("ends", node)) for child in _awaited(node))
        if node.kind in ("Sequence", "Selector"):
            order.add_edges_from((("ends", a), ("reads", b)) for a, b in pairwise(node.branches))
    for later in program.tops()[1:]:
        order.add_edge(("ends", program.root), ("reads", later))
    writers = {need: _own_writers(program, need.key) for need in wanted}
    # Where two branches wait for each other, the circle runs through what each stores.
    order.add_edges_from(
        (("ends", nodes[0]), ("reads", need.reader))
        for need, nodes in writers.items()
        if len(nodes) == 1 and program.may_supply(need.key, need.reader)
    )
    for need, nodes in writers.items():
        if not is_surely_met(need):
            later = nx.descendants(order, ("reads", need.reader))
            if all(("ends", writer) in later for writer in nodes):
                yield need


def _awaited(node: Node) -> list[Node]:
    return node.branches if node.is_stock or node.is_concurrent else node.branches[:1]


def _own_writers(program: Program, key: str) -> list[Node]:
    """A fallback that stores its node's key counts as that node."""
    writers = program.writers[key]
    return [w for w in writers if not any(o is not w and o.contains(w) for o in writers)]


def is_surely_met(need: Need) -> bool:
    """Whether the tree's shape alone shows that the key is stored before the reader starts."""
    reader, key = need
    for writer in reader.program.writers[key]:
        shared = writer.common_ancestor(reader)
        if shared is not None and shared.kind == "Sequence" and writer.number < reader.number:
            child = next(n for n in (writer, *writer.ancestors()) if n.above is shared)
            if _stores_on_success(child, key):
                return True
    return False


def _stores_on_success(node: Node, key: str) -> bool:
    handlers = [child for label, child in node.labelled_children() if label.startswith("on_")]
    needed = node.branches if node.kind in _NEED_EVERY_CHILD and not node.is_race else []
    stores = (
        key == getattr(node, "goal", None)
        or key in node.writes.values()
        or any(_stores_on_success(child, key) for child in needed if child not in handlers)
    )
    return stores and all(_stores_on_success(handler, key) for handler in handlers)


def rivals(program: Program) -> Iterator[tuple[str, Node, Node]]:
    """For each key, the first two nodes that store it side by side."""
    for key, writers in program.writers.items():
        for one, other in combinations(writers, 2):
            shared = one.common_ancestor(other)
            if shared is not None and shared.is_concurrent and shared.kind != "ForEach":
                yield key, one, other
                break
