"""Which of a flow's many events can really happen: a check asks that of every node.

A survey gives a likely path to each event, and one pass gives the tests that all paths to it have
in common. Between them they settle most events. Only the rest need a search of their own.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from heapq import heappop, heappush

from bt_decision.analysis.proof import solver
from bt_decision.analysis.proof.alternatives import Alternative, meet
from bt_decision.analysis.proof.budget import Budget, Undecided
from bt_decision.analysis.proof.happenings import Happening, Kind, Verdict
from bt_decision.analysis.proof.lifetimes import (
    ACTED,
    CHANGING,
    Settled,
    changes,
    lasts,
    may_arrive,
    requirements_of,
    settled_after,
)
from bt_decision.analysis.proof.machine import Machine
from bt_decision.analysis.proof.search import Goal, Path, Search, Way, survey, unroll
from bt_decision.analysis.proof.variables import Variable
from bt_decision.core.node import Node

# What happens, and at which node. TICKED may be followed by a space and the outcome so far.
Event = tuple[str, Node | None]
TICKED, HOLDS, CLASHES, FAILS, UNDECIDED = "ticked", "holds", "clashes", "fails", "undecided"
_KINDS = {HOLDS: Kind.TESTED, CLASHES: Kind.CLASHED, FAILS: Kind.FINISHED, UNDECIDED: Kind.FINISHED}
# Naming the fewest tests that stand in the way is a courtesy, and gets only this much budget.
_FOR_NAMING = 40
_WORTH_A_SURVEY = 3


def _events(happening: Happening) -> Sequence[Event]:
    kind, node, detail = happening
    if kind is Kind.TICKED:
        return [(TICKED, node)] + ([] if detail is None else [(f"{TICKED} {detail}", node)])
    if kind is Kind.TESTED and detail.holds:
        return [(HOLDS, node)]
    if kind is Kind.CLASHED:
        return [(CLASHES, node)]
    if kind is Kind.FINISHED and (detail[0] == "failed" or detail[1] is None):
        return [(FAILS if detail[0] == "failed" else UNDECIDED, None)]
    return ()


class Reach:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._ways: dict[Event, Way] = {}
        self._real: set[Event] = set()
        # Each survey tries facts that suit as many of the tests that are left as can be.
        facts: Alternative = {}
        while True:
            known, doubtful = len(self._real), self._survey(facts)
            if not doubtful or len(self._real) - known < _WORTH_A_SURVEY:
                break
            facts = {}
            for verdict in doubtful:
                facts = meet(facts, verdict.alternatives[0]) or facts

    def _survey(self, facts: Alternative) -> list[Verdict]:
        """Gives the tests that are not yet known ever to hold."""
        verdicts = {}
        for _, happening, way, is_sure in survey(self.machine, facts):
            for event in _events(happening):
                self._ways.setdefault(event, way)
                if is_sure:
                    self._real.add(event)
                elif event[0] == HOLDS:
                    verdicts[event] = happening.detail
        return [verdict for event, verdict in verdicts.items() if event not in self._real]

    def obstacles(self, what: str, node: Node) -> dict[Node, Verdict] | None:
        """The tests that keep this from ever happening, or None if it can happen."""
        event, budget = (what, node), self.machine.budget
        if event not in self._ways:
            return {}
        if event in self._real:
            return None
        happenings = unroll(self._ways[event])
        if solver.satisfy(requirements_of(happenings)[1], budget) is None:
            if (tests := self._common_obstacles(event)) is not None:
                return tests
            search = self._search(event, None)
            if (path := search.run()) is None:
                return search.blockers
            happenings = path.happenings
        self._real.update((TICKED, h.node) for h in happenings if h.kind is Kind.TICKED)
        return None

    def path(self, event: Event, avoids: Callable[[Happening], bool]) -> Path | None:
        if event not in self._ways:
            return None
        happenings = unroll(self._ways[event])
        if not any(map(avoids, happenings)):
            values = solver.satisfy(requirements_of(happenings)[1], self.machine.budget)
            if values is not None:
                return Path(happenings, values)
        if self._common_obstacles(event) is not None:
            return None
        return self._search(event, avoids).run()

    def _search(self, event: Event, avoids: Callable[[Happening], bool] | None) -> Search:
        kind, node = _KINDS.get(event[0], Kind.TICKED), event[1]

        def accepts(detail: object) -> bool:
            return event in _events(Happening(kind, node, detail))

        return Search(self.machine, Goal(kind, node, accepts, avoids=avoids))

    def _common_obstacles(self, event: Event) -> dict[Node, Verdict] | None:
        tests, budget = self._common.before(event), self.machine.budget
        requirements = [verdict.alternatives for _, verdict in tests]
        if solver.satisfy(requirements, budget) is not None:
            return None
        with suppress(Undecided):
            tests = [tests[n] for n in solver.clash(requirements, Budget(_FOR_NAMING, budget))]
        return dict(tests)

    @cached_property
    def _common(self) -> "_Common":
        return _Common(self.machine)


class _Common:
    """For each event, the results of tests that still stand on every path to it, as bits."""

    def __init__(self, machine: Machine) -> None:
        self._tests: list[tuple[Node, Verdict]] = []
        self._bits: dict[tuple[Node, int], tuple[int, set[Variable]]] = {}
        self._about: dict[Variable, int] = {}
        self._at: dict[Event, int] = {}
        known: dict[int, tuple[int, Settled]] = {machine.start.number: (0, frozenset([ACTED]))}
        states, queue = {machine.start.number: machine.start}, [machine.start.number]
        while queue:
            number = heappop(queue)
            for happenings, _, target in machine.edges(states[number]):
                machine.budget.spend(0.1)
                standing, settled = known[number]
                for happening in happenings:
                    standing, settled = self._after(standing, settled, happening)
                old = known.get(target.number)
                new = (standing & old[0], settled & old[1]) if old else (standing, settled)
                if new != old:
                    known[target.number], states[target.number] = new, target
                    heappush(queue, target.number)

    def _after(self, standing: int, settled: Settled, happening: Happening) -> tuple[int, Settled]:
        kind, node, detail = happening
        if kind is Kind.TESTED and node is not None:
            bit, variables = self._number(node, detail)
            if all(lasts(variable, settled) for variable in variables):
                standing |= bit
        elif kind in CHANGING:
            settled = settled_after(settled, happening)
            for variable, bits in self._about.items():
                if changes(variable, happening) or may_arrive(variable, happening, settled):
                    standing &= ~bits
        for event in _events(happening):
            self._at[event] = self._at.get(event, -1) & standing
        return standing, settled

    def _number(self, node: Node, verdict: Verdict) -> tuple[int, set[Variable]]:
        key = node, id(verdict.alternatives)
        if key not in self._bits:
            bit, variables = 1 << len(self._tests), {v for w in verdict.alternatives for v in w}
            self._bits[key] = bit, variables
            self._tests.append((node, verdict))
            for variable in variables:
                self._about[variable] = self._about.get(variable, 0) | bit
        return self._bits[key]

    def before(self, event: Event) -> list[tuple[Node, Verdict]]:
        standing = self._at[event]
        tests = [test for place, test in enumerate(self._tests) if standing >> place & 1]
        return sorted(tests, key=lambda test: test[0].number)
