"""The search for a path on which something happens.

It begins by remembering nothing about the facts. When the path that it finds needs facts that
contradict each other, it learns to tell just those apart and searches again. So it never remembers
more than the question needs, and when it finds no path, there is none.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from bt_decision.analysis.proof import solver
from bt_decision.analysis.proof.budget import Undecided
from bt_decision.analysis.proof.conditions import Alternatives
from bt_decision.analysis.proof.happenings import Happening, Kind, Verdict
from bt_decision.analysis.proof.machine import Machine
from bt_decision.analysis.proof.variables import ABSENT, PRESENT, Presence, Variable
from bt_decision.core.node import Node

# A variable, and how many times it has changed on a path.
Version = tuple[Variable, int]
# The stored keys that have lasting values, and _ACTED once an effect may have begun.
Settled = frozenset[str]
# The way to the start of an edge, and the happenings on that edge.
Way: TypeAlias = "tuple[Way, Sequence[Happening]] | None"
_ACTED = ""
_CHANGING = frozenset(
    {Kind.STORED, Kind.UNSETTLED, Kind.CORRECTED, Kind.RESTED, Kind.AWAITED, Kind.ACTED}
)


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
                self._learn(sources[position], requirements[position])
            if before == (sum(map(len, self.cells.values())), len(self.cells)):
                raise Undecided("the search cannot rule out a path that no facts allow")

    def _learn(self, source: Happening, requirement: Sequence[dict[Version, int]]) -> None:
        if source.kind is Kind.TESTED and source.node is not None:
            self.blockers[source.node] = source.detail
        for (variable, _), mask in (item for way in requirement for item in way.items()):
            cells = self.cells.get(variable, [variable.full])
            self.cells[variable] = [part for c in cells for part in (c & mask, c & ~mask) if part]


def survey(machine: Machine) -> list[tuple[Happening, Way]]:
    """All that can happen if facts never clash, likeliest first, each with a way to it."""
    seen: list[tuple[Happening, Way]] = []
    _Walk(Search(machine, Goal(None))).find(seen)
    return seen


def unroll(way: Way) -> list[Happening]:
    parts = []
    while way is not None:
        way, happenings = way
        parts.append(happenings)
    return [happening for part in reversed(parts) for happening in part]


def _settled_after(settled: Settled, happening: Happening) -> Settled:
    match happening.kind:
        case Kind.STORED:
            return settled | happening.detail  # type: ignore[no-any-return]
        case Kind.UNSETTLED:
            return settled - happening.detail  # type: ignore[no-any-return]
        case Kind.ACTED:
            return settled | {_ACTED}
        case Kind.CORRECTED:
            return settled & {_ACTED}
    return settled


def _changes(variable: Variable, happening: Happening) -> bool:
    if happening.kind in (Kind.STORED, Kind.UNSETTLED):
        return not variable.keys.isdisjoint(happening.detail)
    return happening.kind is Kind.CORRECTED or (happening.kind is Kind.RESTED and variable.grows)


def _may_arrive(variable: Variable, happening: Happening, settled: Settled) -> bool:
    """A new fact restarts a run that has seen it absent, unless an action relied on that."""
    if not isinstance(variable, Presence) or variable.stored:
        return False
    if happening.kind is Kind.AWAITED:
        return not variable.keys.isdisjoint(happening.detail)
    return happening.kind is Kind.RESTED and _ACTED in settled


def _lasts(variable: Variable, settled: Settled) -> bool:
    return variable.is_lasting and variable.stored <= settled


def requirements_of(
    happenings: Iterable[Happening],
) -> tuple[list[Happening], list[list[dict[Version, int]]]]:
    """What a path requires of the facts, and the happening behind each requirement."""
    versions: dict[Variable, int] = {}
    settled: Settled = frozenset()
    sources, requirements = [], []
    for happening in happenings:
        if happening.kind is Kind.TESTED:
            ways: Alternatives = happening.detail.alternatives
            for variable in {variable for way in ways for variable in way}:
                versions[variable] = versions.get(variable, 0) + (not _lasts(variable, settled))
            sources.append(happening)
            requirements.append([{(v, versions[v]): m for v, m in way.items()} for way in ways])
        elif happening.kind in _CHANGING:
            settled = _settled_after(settled, happening)
            for variable, version in versions.items():
                if _changes(variable, happening):
                    versions[variable] += 1
                elif _may_arrive(variable, happening, settled):
                    old, new = (variable, version), (variable, version + 1)
                    versions[variable] += 1
                    sources.append(happening)
                    requirements.append([{old: PRESENT, new: PRESENT}, {old: ABSENT}])
    return sources, requirements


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
            self.relevant |= {_ACTED}
        self._coarse: dict[int, set[tuple[int, ...]]] = {}
        self._kept: list[Alternatives] = []

    def find(self, passing: list[tuple[Happening, Way]] | None = None) -> Way:
        """The least odd way to the goal, or None. `passing` collects all that is met on the way."""
        machine, order, avoids = self.machine, count(), self.goal.avoids
        kind, node = self.goal.kind, self.goal.node
        blank = _Knowledge(frozenset(), frozenset(), tuple(v.full for v in self.variables))
        queue: list[tuple[int, int, Any, Any, Way]] = [(0, -1, machine.start, blank, None)]
        seen = set()
        while queue:
            cost, _, state, known, before = heappop(queue)
            if state is None:
                return before
            if (state.number, known) in seen:
                continue
            seen.add((state.number, known))
            edges = machine.edges(state)
            machine.budget.spend(len(edges) / 10)
            for happenings, oddity, target in edges:
                possible: Sequence[_Knowledge] = [known]
                further = cost + 1 + 10 * oddity
                for position, happening in enumerate(happenings, 1):
                    if passing is not None:
                        passing.append((happening, (before, happenings[:position])))
                    is_candidate = happening.kind is kind and happening.node is node
                    if is_candidate and (checks := self._meets(happening, possible)) is not None:
                        end = before, (*happenings[:position], *checks)
                        heappush(queue, (further, next(order), None, None, end))
                    possible = [new for old in possible for new in self._after(old, happening)]
                    if not possible or (avoids and avoids(happening)):
                        break
                else:
                    way = before, happenings
                    for new in possible:
                        if (target.number, new) not in seen:
                            heappush(queue, (further, next(order), target, new, way))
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
        elif not masks or kind not in _CHANGING:
            return [known]
        settled = _settled_after(settled, happening) & self.relevant
        masks = tuple(
            variable.full
            if _changes(variable, happening)
            or (mask & ABSENT and _may_arrive(variable, happening, settled))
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
                found.add(tuple(m if _lasts(v, known.settled) else v.full for v, m in pairs))
        return [known._replace(masks=masks) for masks in sorted(found)]
