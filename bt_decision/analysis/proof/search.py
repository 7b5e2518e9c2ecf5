"""The search for a path on which something happens.

It begins by remembering nothing about the facts. When the path that it finds needs facts that
contradict each other, it learns to tell just those apart and searches again. So it never remembers
more than the question needs, and when it finds no path, there is none.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from bt_decision.analysis.proof import solver
from bt_decision.analysis.proof.alternatives import Alternative, Alternatives, meet
from bt_decision.analysis.proof.budget import Undecided
from bt_decision.analysis.proof.happenings import Happening, Kind, Verdict
from bt_decision.analysis.proof.lifetimes import (
    ACTED,
    CHANGING,
    Settled,
    Version,
    changes,
    lasts,
    may_arrive,
    requirements_of,
    settled_after,
)
from bt_decision.analysis.proof.machine import Machine
from bt_decision.analysis.proof.variables import ABSENT, Presence, Variable
from bt_decision.core.node import Node

# The way to the start of an edge, and the happenings on that edge.
Way: TypeAlias = "tuple[Way, Sequence[Happening]] | None"
# What an oddity and a likely contradiction add to the length of a path.
_ODD, _DOUBTFUL = 1_000, 900


@dataclass(frozen=True)
class Goal:
    """A happening of this kind, at this node, while none of `unless` has succeeded.

    `accepts` and `assuming` are given its detail: the one says whether it counts, and the other
    what the facts must then be. No path is followed past a happening that it `avoids`.
    """

    kind: Kind | None
    node: Node | None = None
    accepts: Callable[[Any], bool] | None = None
    unless: Sequence[Node] = ()
    assuming: Callable[[Any], Alternatives] | None = None
    avoids: Callable[[Happening], bool] | None = None


class Path(NamedTuple):
    """It ends with the goal. `values` holds masks that make it possible."""

    happenings: list[Happening]
    values: dict[Version, int]


class Sighting(NamedTuple):
    """A happening and a way to it. The way `is_sure` if facts that suit it are known already."""

    cost: int
    happening: Happening
    way: Way
    is_sure: bool


@dataclass
class Search:
    machine: Machine
    goal: Goal
    # For each variable that is remembered, the sets of its points that are told apart.
    cells: dict[Variable, list[int]] = field(default_factory=dict)
    # The tests that ruled out a path.
    blockers: dict[Node, Verdict] = field(default_factory=dict)

    def run(self) -> Path | None:
        budget = self.machine.budget
        while True:
            way = _Walk(self).find()
            if way is None:
                return None
            happenings = unroll(way)
            sources, requirements = requirements_of(happenings)
            if (values := solver.satisfy(requirements, budget)) is not None:
                return Path(happenings, values)
            before = sum(map(len, self.cells.values())), len(self.cells)
            for position in solver.clash(requirements, budget):
                self._learn(happenings[sources[position]], requirements[position])
            if before == (sum(map(len, self.cells.values())), len(self.cells)):
                raise Undecided("the search cannot rule out a path that no facts allow")

    def _learn(self, source: Happening, requirement: Sequence[dict[Version, int]]) -> None:
        if source.kind is Kind.TESTED and source.node is not None:
            self.blockers[source.node] = source.detail
        for (variable, _), mask in (item for way in requirement for item in way.items()):
            cells = self.cells.get(variable, [variable.full])
            self.cells[variable] = [part for c in cells for part in (c & mask, c & ~mask) if part]


def survey(machine: Machine, facts: Alternative) -> list[Sighting]:
    """All that can happen if facts never clash, by the ways that best suit these facts first."""
    seen: list[Sighting] = []
    _Walk(Search(machine, Goal(None))).find(seen, facts)
    return sorted(seen, key=itemgetter(0))


def unroll(way: Way) -> list[Happening]:
    parts = []
    while way is not None:
        way, happenings = way
        parts.append(happenings)
    return [happening for part in reversed(parts) for happening in part]


class _Guess(NamedTuple):
    """Facts that suit a path so far. They steer the search clear of needless contradictions."""

    masks: Alternative
    doubts: int

    def after(self, happening: Happening) -> "_Guess":
        masks, doubts = self
        if happening.kind is Kind.TESTED:
            for way in happening.detail.alternatives:
                if (both := meet(masks, way)) is not None:
                    return _Guess(both, doubts)
            return _Guess(masks, doubts + 1)
        if happening.kind is Kind.CORRECTED:
            return _Guess({}, doubts)
        return self


class _Knowledge(NamedTuple):
    passed: frozenset[Node]
    settled: Settled
    masks: tuple[int, ...]


class _Walk:
    """One pass over the machine, remembering what its search has learnt to tell apart."""

    def __init__(self, search: Search) -> None:
        self.machine, self.goal, self.cells = search.machine, search.goal, search.cells
        self.variables = list(search.cells)
        self.unless = frozenset(search.goal.unless)
        self.relevant = frozenset(key for variable in self.variables for key in variable.stored)
        if any(isinstance(variable, Presence) for variable in self.variables):
            self.relevant |= {ACTED}
        self._coarse: dict[int, set[tuple[int, ...]]] = {}
        self._kept: list[Alternatives] = []

    def find(self, passing: list[Sighting] | None = None, facts: Alternative | None = None) -> Way:
        """The least odd way to the goal, or None. `passing` collects all that is met on the way."""
        machine, order, avoids = self.machine, count(), self.goal.avoids
        kind, node = self.goal.kind, self.goal.node
        blank = _Knowledge(frozenset(), frozenset(), tuple(v.full for v in self.variables))
        queue: list[tuple[int, int, Any, Any, Way, _Guess]] = [
            (0, -1, machine.start, blank, None, _Guess(facts or {}, 0))
        ]
        seen = set()
        while queue:
            cost, _, state, known, before, likely = heappop(queue)
            if state is None:
                return before
            if (state.number, known) in seen:
                continue
            seen.add((state.number, known))
            edges = machine.edges(state)
            machine.budget.spend(len(edges) * (3 + len(self.variables)) / 30)
            for happenings, oddity, target in edges:
                possible: Sequence[_Knowledge] = [known]
                further, guess = cost + 1 + _ODD * oddity, likely
                for position, happening in enumerate(happenings, 1):
                    doubts, guess = guess.doubts, guess.after(happening)
                    further += _DOUBTFUL * (guess.doubts - doubts)
                    if passing is not None:
                        way = before, happenings[:position]
                        passing.append(Sighting(further, happening, way, not guess.doubts))
                    is_candidate = happening.kind is kind and happening.node is node
                    if is_candidate and (checks := self._meets(happening, possible)) is not None:
                        end = before, (*happenings[:position], *checks)
                        heappush(queue, (further, next(order), None, None, end, guess))
                    possible = [new for old in possible for new in self._after(old, happening)]
                    if not possible or (avoids and avoids(happening)):
                        break
                else:
                    way = before, happenings
                    for new in possible:
                        if (target.number, new) not in seen:
                            heappush(queue, (further, next(order), target, new, way, guess))
        return None

    def _meets(
        self, happening: Happening, possible: Sequence[_Knowledge]
    ) -> list[Happening] | None:
        """The assumption as a last test, if the goal is met here."""
        goal, checks = self.goal, []
        if goal.accepts and not goal.accepts(happening.detail):
            return None
        if goal.assuming:
            checks = [
                Happening(Kind.TESTED, None, Verdict("", True, goal.assuming(happening.detail)))
            ]
        possible = [known for known in possible if not known.passed]
        for test in (happening, *checks):
            if test.kind is Kind.TESTED:
                possible = [new for old in possible for new in self._after(old, test)]
        return checks if possible else None

    def _after(self, known: _Knowledge, happening: Happening) -> Sequence[_Knowledge]:
        kind = happening.kind
        if kind is Kind.TESTED:
            return self._tested(known, happening.detail.alternatives)
        passed, settled, masks = known
        if happening.node in self.unless:
            if kind is Kind.SUCCEEDED:
                return [_Knowledge(passed | {happening.node}, settled, masks)]
            if kind in (Kind.TICKED, Kind.RENEWED):
                return [_Knowledge(passed - {happening.node}, settled, masks)]
        if kind is Kind.CORRECTED:
            passed = frozenset(node for node in passed if node.has_effect)
        elif not masks or kind not in CHANGING:
            return [known]
        settled = settled_after(settled, happening) & self.relevant
        masks = tuple(
            variable.full
            if changes(variable, happening)
            or (mask & ABSENT and may_arrive(variable, happening, settled))
            else mask
            for variable, mask in zip(self.variables, masks, strict=True)
        )
        return [_Knowledge(passed, settled, masks)]

    def _tested(self, known: _Knowledge, ways: Alternatives) -> Sequence[_Knowledge]:
        if not known.masks:
            return [known] if ways else []
        if id(ways) not in self._coarse:
            self._kept.append(ways)  # So that its id is not used again.
            self._coarse[id(ways)] = {
                tuple(sum(c for c in self.cells[v] if c & way.get(v, -1)) for v in self.variables)
                for way in ways
            }
        found = set()
        for way in self._coarse[id(ways)]:
            masks = [old & new for old, new in zip(known.masks, way, strict=True)]
            if all(masks):
                pairs = zip(self.variables, masks, strict=True)
                found.add(tuple(m if lasts(v, known.settled) else v.full for v, m in pairs))
        return [known._replace(masks=masks) for masks in sorted(found)]
