"""check: what is wrong with a flow that can still be built."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bt_decision.analysis.proof import data_flow
from bt_decision.analysis.proof.alternatives import Alternatives
from bt_decision.analysis.proof.budget import DEFAULT_BUDGET, Budget, Undecided
from bt_decision.analysis.proof.counterexample import Counterexample, one_line, quoted, tell
from bt_decision.analysis.proof.happenings import Happening, Kind, Verdict
from bt_decision.analysis.proof.machine import Machine
from bt_decision.analysis.proof.reach import CLASHES, FAILS, HOLDS, TICKED, UNDECIDED, Reach
from bt_decision.analysis.proof.search import Goal, Search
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
    "approval_skips_action",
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
    checker, findings = _Checker(Machine(flow, Budget(budget), trusts_validators=True)), Findings()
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

        self.machine.watch({n for r, key in doubtful for n in (r, *program.writers[key])})
        self.reach = Reach(self.machine)
        yield from self._dead_branches()
        yield from filter(None, map(self._unmet, doubtful))
        yield from self._lack_of_outcome()
        yield from self._clashes()
        yield from filter(None, map(self._indifference, actions))
        yield from self._lost_proposals()

    def _is_doubtful(self, need: data_flow.Need) -> bool:
        reader, key = need
        # What a user's own leaf stores, and when, cannot be known.
        is_open = any(w.kind in ("Leaf", "StatusToBlackboard") for w in self.program.writers[key])
        return not (
            is_open or self.program.may_supply(key, reader) or data_flow.is_surely_met(need)
        )

    def _dead_branches(self) -> Iterator[Problem]:
        machine, explained = self.machine, set()
        for node in self.program.nodes:
            is_open = node not in explained and machine.covered_by.get(node, node) is node
            if is_open and (problem := self._deadness(node)):
                explained.update(_cut_off_by(node, problem))
                yield problem

    def _deadness(self, node: Node) -> Problem | None:
        model, problem = self.machine.models.get(node), None
        if model and model.tests:
            if (tests := self.reach.obstacles(HOLDS, node)) is None:
                return None
            problem = _never_holds(node, tests)
        tests = self.reach.obstacles(TICKED, node)
        return problem if tests is None else _unreachable(node, tests)

    def _unmet(self, need: data_flow.Need) -> Problem | None:
        reader, key = need
        machine = self.machine

        def avoids(happening: Happening) -> bool:
            is_stored = happening.kind is Kind.STORED and key in happening.detail
            return is_stored or _is_correction(happening)

        def reading(outcome: str | None) -> Alternatives:
            """`flag and score > 1` reads score only where flag is true."""
            splits = [test.split(outcome) for test in machine.models[reader].tests]
            ways = [way for split in splits for way in (*split.true, *split.false)]
            return [way for way in ways if any(key in v.keys for v in way)] if splits else [{}]

        path = Search(machine, Goal(Kind.TICKED, reader, assuming=reading, avoids=avoids)).run()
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
            (FAILS, leaves_root, "its root can fail. End each selector with a Decide"),
            (UNDECIDED, _is_correction, "it can complete undecided. Put a Decide on every path"),
        ]
        for ending, avoids, message in cases if program.outcomes else ():
            if path := self.reach.path((ending, None), avoids):
                example = tell(path, None, "The run ends with no outcome")
                text = f'Flow "{program.name}" can end with no outcome: {message}.'
                yield Problem("no_outcome", program.root.path, text, example)

    def _clashes(self) -> Iterator[Problem]:
        for node in self.program.nodes:
            if path := self.reach.path((CLASHES, node), _is_correction):
                earlier = path.happenings[-1].detail
                message = (
                    f'{_title(node)} can be reached when the outcome is "{earlier}", and then '
                    "faults. Put the two in a selector, or pass override=True."
                )
                yield Problem("outcome_clash", node.path, message, tell(path, node, "faults"))

    def _lost_proposals(self) -> Iterator[Problem]:
        """A gate left at approve and reject, in a flow whose outcomes have other names."""
        program = self.program
        tested = {o for node in program.nodes for e in node.expressions for o in e.outcomes}
        for gate in (node for node in program.nodes if node.kind == "HumanGate"):
            passing, head = gate.spec.passing, self.machine.covered_by.get(gate, gate)
            if not passing or set(passing) & {*program.on, *tested}:
                continue
            for proposed in (outcome for outcome in program.on if outcome not in gate.outcomes()):
                if self.reach.path((f"{TICKED} {proposed}", head), _is_correction):
                    message = (
                        f'Passing {_title(gate)} changes the outcome from "{proposed}" to '
                        f'{_either(passing)}, so on["{proposed}"] does not run. Use a SignOff, '
                        "or name the outcomes in options= and passing=."
                    )
                    yield Problem("approval_skips_action", gate.path, message)
                    break

    def _indifference(self, action: Node) -> Problem | None:
        head = self.machine.covered_by.get(action, action)
        under = [
            outcome
            for outcome in self.program.outcomes
            if self.reach.path((f"{TICKED} {outcome}", head), _is_correction)
        ]
        if len(under) < 2:
            return None
        message = (
            f"{_title(action)} runs whether the outcome is {_either(under)}, and does not read "
            "outcome. Move it to `on`, or to `always` if that is meant."
        )
        return Problem("action_ignores_outcome", action.path, message)


def _either(words: Sequence[str]) -> str:
    return " or ".join(f'"{word}"' for word in words)


def _blockers(node: Node, tests: dict[Node, Verdict]) -> str:
    others = sorted((other for other in tests if other is not node), key=lambda n: n.number)
    if len(others) > 3:
        return f"the {len(others)} tests from {_title(others[0])} to {_title(others[-1])}"
    return " and ".join(f"{_title(other)} ({tests[other].text})" for other in others)


def _never_holds(node: Node, tests: dict[Node, Verdict]) -> Problem:
    what = f"{_title(node)} ({node.expressions[0].text}) never holds"
    if blockers := _blockers(node, tests):
        message = f"{what}: no such case gets past {blockers}. Reorder them, or remove it."
        return Problem("shadowed", node.path, message)
    return Problem("never_holds", node.path, f"{what} for any case that reaches it.")


def _unreachable(node: Node, tests: dict[Node, Verdict]) -> Problem:
    blockers = _blockers(node, tests)
    because = f": no case gets to it past {blockers}" if blockers else ""
    return Problem("unreachable", node.path, f"{_title(node)} is never reached{because}.")


def _cut_off_by(node: Node, problem: Problem) -> list[Node]:
    """One finding is enough for a dead node, what it holds, and what only it leads to."""
    above, is_reached = node.above, problem.code != "unreachable"
    ordered = ("Sequence",) if is_reached else ("Sequence", "Selector")
    if above is None or above.kind not in ordered or (is_reached and node.kind == "Boundary"):
        return node.subtree()
    return node.program.nodes[node.number : above.end]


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
