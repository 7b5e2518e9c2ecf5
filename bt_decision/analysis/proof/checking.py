"""check: what is wrong with a flow that can still be built."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import eq
from typing import Literal

from bt_decision.analysis.proof import data_flow, solver
from bt_decision.analysis.proof.budget import DEFAULT_BUDGET, Budget, Undecided
from bt_decision.analysis.proof.conditions import Alternatives
from bt_decision.analysis.proof.counterexample import Counterexample, one_line, quoted, tell
from bt_decision.analysis.proof.happenings import Happening, Kind
from bt_decision.analysis.proof.machine import Machine
from bt_decision.analysis.proof.search import (
    Goal,
    Search,
    Way,
    requirements_of,
    survey,
    unroll,
)
from bt_decision.core.node import Node
from bt_decision.flow import Flow

Code = Literal[
    "read_before_write",
    "parallel_writers",
    "unreachable",
    "shadowed",
    "never_holds",
    "no_outcome",
    "outcome_clash",
    "action_ignores_outcome",
    "incomplete",
]


@dataclass(frozen=True)
class Problem:
    """One finding. `node` is a path, and `example` is a run that shows it, where one does."""

    code: Code
    node: str
    message: str
    example: Counterexample | None = None

    def __str__(self) -> str:
        line = f"{self.code}: {one_line(self.message)}"
        return f"{line}\n{self.example}" if self.example else line


class Findings(list[Problem]):
    def __str__(self) -> str:
        return "\n\n".join(map(str, self)) or "Nothing found."


def check(flow: Flow, budget: int = DEFAULT_BUDGET) -> Findings:
    """Look for dead branches, missing values, and outcomes that are lacking or ignored."""
    checker, findings = _Checker(Machine(flow, Budget(budget))), Findings()
    try:
        for problem in checker.problems():
            findings.append(problem)  # One by one, so that running out of budget loses none.
    except Undecided as why:
        findings.append(Problem("incomplete", "", f"Not every path was checked: {why}."))
    return findings


def _title(node: Node) -> str:
    return f"{node.kind} {quoted(node)}"


def _is_correction(happening: Happening) -> bool:
    return happening.kind is Kind.CORRECTED


class _Checker:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.program = machine, machine.program
        # The likeliest way to each event if facts never clashed, and the events known to be real.
        self.ways: dict[Hashable, Way] = {}
        self.real: set[Hashable] = set()
        self.dead: list[Node] = []

    def problems(self) -> Iterator[Problem]:
        program = self.program
        needs = data_flow.needs(program)
        hopeless = list(data_flow.never_met(program, needs))
        for reader, key in hopeless:
            writers = " or ".join(map(_title, program.writers[key]))
            message = f'{_title(reader)} reads "{key}" before {writers} can store it. Reorder them.'
            yield Problem("read_before_write", reader.path, message)
        for key, one, other in data_flow.rivals(program):
            message = (
                f'{_title(one)} and {_title(other)} store "{key}" side by side, so the last to '
                "finish wins. Give each its own key."
            )
            yield Problem("parallel_writers", other.path, message)
        doubtful = [need for need in needs if need not in hopeless and self._is_doubtful(need)]
        actions = [node for node in program.root.subtree() if _could_ignore_outcome(node)]

        self.machine.watch(())
        for happening, way in survey(self.machine):
            for event in _events(happening):
                self.ways.setdefault(event, way)
        yield from self._dead_branches()
        yield from filter(None, map(self._unmet, doubtful))
        yield from self._lack_of_outcome()
        yield from self._clashes()
        yield from filter(None, map(self._indifference, actions))

    def _is_doubtful(self, need: data_flow.Need) -> bool:
        reader, key = need
        return not self.program.may_supply(key, reader) and not any(
            writer.kind in ("Leaf", "StatusToBlackboard")
            or data_flow.is_sure_before(writer, reader)
            for writer in self.program.writers[key]
        )

    def _is_possible(self, event: Hashable, search: Search) -> bool:
        if event not in self.real and event in self.ways:
            happenings = unroll(self.ways[event])
            if solver.satisfy(requirements_of(happenings)[1], self.machine.budget) is None:
                path = search.run()
                happenings = path.happenings if path else []
            self.real.update(event for happening in happenings for event in _events(happening))
        return event in self.real

    def _dead_branches(self) -> Iterator[Problem]:
        machine, found = self.machine, {}
        # The last nodes first, since a path to one shows that many before it are reached.
        for node in reversed(self.program.nodes):
            if machine.covered_by.get(node, node) is not node:
                continue
            if node in machine.models and machine.models[node].tests:
                holding = Search(machine, Goal(Kind.TESTED, node, lambda verdict: verdict.holds))
                if self._is_possible(("holds", node), holding):
                    continue
                found[node] = _never_holds(node, holding)
            reaching = Search(machine, Goal(Kind.TICKED, node))
            if not self._is_possible(("ticked", node), reaching):
                found[node] = Problem("unreachable", node.path, _why_unreached(node, reaching))
        for node in reversed(found):
            if not any(self._follows_from(dead, node, found) for dead in self.dead):
                yield found[node]
            self.dead.append(node)

    def _follows_from(self, dead: Node, node: Node, found: dict[Node, Problem]) -> bool:
        """One finding is enough for a dead node, what it holds and what only it leads to."""
        if found[node].code != "unreachable":
            return False
        is_blocked = found[dead].code == "unreachable" or (
            dead.kind != "Boundary" and dead.above is not None and dead.above.kind == "Sequence"
        )
        return dead.contains(node) or (is_blocked and dead.above is node.above is not None)

    def _unmet(self, need: data_flow.Need) -> Problem | None:
        reader, key = need
        machine = self.machine
        head = machine.covered_by.get(reader, reader)
        if any(machine.covered_by.get(writer) is head for writer in self.program.writers[key]):
            return None

        def avoids(happening: Happening) -> bool:
            is_stored = happening.kind is Kind.STORED and key in happening.detail
            return is_stored or _is_correction(happening)

        def reading(outcome: str | None) -> Alternatives:
            """`flag and score > 1` reads score only where flag is true."""
            splits = [test.split(outcome) for test in machine.models[head].tests]
            ways = [way for split in splits for way in (*split.true, *split.false)]
            return [way for way in ways if any(key in v.keys for v in way)] if splits else [{}]

        path = Search(machine, Goal(Kind.TICKED, head, assuming=reading, avoids=avoids)).run()
        if path is None:
            return None
        message = (
            f'{_title(reader)} can be reached when nothing has stored "{key}". Store it on every '
            f'path, or test "{key} is None" first.'
        )
        example = tell(path, reader, f'has no value for "{key}"')
        return Problem("read_before_write", reader.path, message, example)

    def _lack_of_outcome(self) -> Iterator[Problem]:
        program = self.program

        def leaves_root(happening: Happening) -> bool:
            node = happening.node
            return _is_correction(happening) or not (node is None or program.root.contains(node))

        cases: list[tuple[str, Callable[[Happening], bool], str]] = [
            ("failed", leaves_root, "its root can fail. End each selector with a Decide"),
            ("undecided", _is_correction, "it can complete undecided. Put a Decide on every path"),
        ]
        for ending, avoids, message in cases if program.outcomes else ():
            goal = Goal(Kind.FINISHED, None, partial(_ends_as, ending), avoids=avoids)
            if ending in self.ways and (path := Search(self.machine, goal).run()):
                example = tell(path, None, "The run ends with no outcome")
                text = f'Flow "{program.name}" can end with no outcome: {message}.'
                yield Problem("no_outcome", program.root.path, text, example)

    def _clashes(self) -> Iterator[Problem]:
        for node in self.program.nodes:
            goal = Goal(Kind.CLASHED, node, avoids=_is_correction)
            if ("clashes", node) in self.ways and (path := Search(self.machine, goal).run()):
                earlier = path.happenings[-1].detail
                message = (
                    f'{_title(node)} can be reached when the outcome is "{earlier}", and then '
                    "faults. Put the two in a selector, or pass override=True."
                )
                yield Problem("outcome_clash", node.path, message, tell(path, node, "faults"))

    def _indifference(self, action: Node) -> Problem | None:
        head = self.machine.covered_by.get(action, action)
        under = [
            outcome
            for outcome in self.program.outcomes
            if ("ticked", head, outcome) in self.ways
            and Search(
                self.machine, Goal(Kind.TICKED, head, partial(eq, outcome), avoids=_is_correction)
            ).run()
        ]
        if len(under) < 2:
            return None
        message = (
            f"{_title(action)} runs whether the outcome is {_either(under)}, and does not read "
            "outcome. Move it to `on`, or to `always` if that is meant."
        )
        return Problem("action_ignores_outcome", action.path, message)


def _events(happening: Happening) -> Sequence[Hashable]:
    kind, node, detail = happening
    if kind is Kind.TICKED:
        return ("ticked", node), ("ticked", node, detail)
    if kind is Kind.TESTED and detail.holds:
        return [("holds", node)]
    if kind is Kind.CLASHED:
        return [("clashes", node)]
    if kind is Kind.FINISHED:
        return [ending for ending in ("failed", "undecided") if _ends_as(ending, detail)]
    return ()


def _ends_as(ending: str, detail: tuple[str, str | None]) -> bool:
    return detail[0] == "failed" if ending == "failed" else detail == ("completed", None)


def _either(words: Sequence[str]) -> str:
    return " or ".join(f'"{word}"' for word in words)


def _blockers(node: Node, search: Search) -> str:
    others = sorted((n for n in search.blockers if n is not node), key=lambda n: n.number)
    named = [f"{_title(other)} ({search.blockers[other].text})" for other in others[:3]]
    return ", ".join(named) + (f" and {len(others) - 3} more" if len(others) > 3 else "")


def _never_holds(node: Node, search: Search) -> Problem:
    what = f"{_title(node)} ({node.expressions[0].text}) never holds"
    if blockers := _blockers(node, search):
        message = f"{what}: {blockers} before it leaves no such case. Reorder or remove them."
        return Problem("shadowed", node.path, message)
    return Problem("never_holds", node.path, f"{what} for any case that reaches it.")


def _why_unreached(node: Node, search: Search) -> str:
    blockers = _blockers(node, search)
    return f"{_title(node)} is never reached{blockers and ', because of '}{blockers}."


def _could_ignore_outcome(action: Node) -> bool:
    """An effect that neither reads the outcome, stands behind a test of it, nor serves a gate."""
    if not action.has_effect or "outcome" in action.reads:
        return False
    for above in action.ancestors():
        earlier = [n for n in above.branches if n.number < action.number and not n.branches]
        guards = [above, *(earlier if above.kind in ("Sequence", "Selector") else ())]
        if hasattr(above.spec, "ask_again") or any(
            "outcome" in expression.keys for guard in guards for expression in guard.expressions
        ):
            return False
    return True
