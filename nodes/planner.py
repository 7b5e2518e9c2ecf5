"""The cheapest set of steps that gives a goal, by A* backwards from the goal."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from bt_decision.core import limits
from bt_decision.core.interrupts import Fault

_SOLVED = "solved"


class Move(NamedTuple):
    position: int
    needs: frozenset[str]
    gives: frozenset[str]
    cost: float


def cheapest(goal: str, have: Set[str], moves: Sequence[Move]) -> list[Move] | None:
    """The steps in an order in which they can run, or None if no plan exists."""
    import networkx as nx

    usable, reachable = _in_order(have, moves)
    if goal not in reachable:
        return None
    givers = {key: [move for move in usable if key in move.gives] for key in reachable - have}
    graph = nx.DiGraph()
    graph.add_nodes_from([frozenset(), _SOLVED])

    def estimate(chosen: frozenset[Move] | str, _: object) -> float:
        """A* asks this of each state that it reaches, so only those states are ever built."""
        if isinstance(chosen, str):
            return 0
        if len(graph) > limits.PLAN_STATES:
            raise Fault(f"planning looked at more than {limits.PLAN_STATES:,} sets of steps")
        ordered, known = _in_order(have, sorted(chosen))
        if goal in known and len(ordered) == len(chosen):
            graph.add_edge(chosen, _SOLVED, weight=0)
            return 0
        wanted = {goal}.union(*(move.needs for move in chosen)) - known
        open_keys = sorted(wanted.difference(*(move.gives for move in chosen)))
        # With none open, the chosen steps wait on each other, and another must break the circle.
        for key in open_keys[:1] or sorted(wanted):
            for move in givers[key]:
                if move not in chosen:
                    graph.add_edge(chosen, chosen | {move}, weight=move.cost)
        shares = (min(move.cost / len(move.gives) for move in givers[key]) for key in open_keys)
        return sum(shares)

    estimate(frozenset(), _SOLVED)
    chosen = nx.astar_path(graph, frozenset(), _SOLVED, heuristic=estimate)[-2]
    return _in_order(have, sorted(chosen))[0]


def lacking(goal: str, have: Set[str], moves: Sequence[Move]) -> list[str]:
    """The keys for want of which the goal is out of reach. Empty if it is within reach."""
    reachable = _in_order(have, moves)[1]
    wanted, seen = {goal} - reachable, set[str]()
    while fresh := wanted - seen:
        seen |= fresh
        wanted |= {key for move in moves if move.gives & fresh for key in move.needs - reachable}
    return sorted(wanted.difference(*(move.gives for move in moves)) or wanted)


def _in_order(have: Set[str], moves: Iterable[Move]) -> tuple[list[Move], set[str]]:
    """The moves that can run, each after those that it needs, and all the keys known by then."""
    known, ordered, waiting = set(have), [], list(moves)
    while ready := [move for move in waiting if move.needs <= known]:
        ordered += ready
        waiting = [move for move in waiting if not move.needs <= known]
        known.update(*(move.gives for move in ready))
    return ordered, known
