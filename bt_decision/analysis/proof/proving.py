"""prove: that a node runs only after another has succeeded, on every path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bt_decision.analysis.proof.budget import DEFAULT_BUDGET, Budget, Undecided
from bt_decision.analysis.proof.conditions import Alternatives, Test
from bt_decision.analysis.proof.counterexample import Counterexample, one_line, quoted, tell
from bt_decision.analysis.proof.happenings import Kind
from bt_decision.analysis.proof.machine import Machine
from bt_decision.analysis.proof.search import Goal, Search
from bt_decision.core.expressions import Expression
from bt_decision.core.node import Node
from bt_decision.errors import FlowError, InvalidInput
from bt_decision.flow import Flow, Guarantee


@dataclass(frozen=True)
class Proof:
    """True only if it `holds`. With a verdict of "unknown", `reason` says what stopped the search.

    `is_vacuous` means that it holds because the node cannot run at all, under the assumption.
    """

    claim: str
    verdict: Literal["holds", "fails", "unknown"]
    states: int
    counterexample: Counterexample | None = None
    reason: str = ""
    is_vacuous: bool = False

    @property
    def holds(self) -> bool:
        return self.verdict == "holds"

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        if self.holds:
            vacuous = " But no path reaches that node in such a case." if self.is_vacuous else ""
            return f"Holds: {self.claim}.{vacuous}"
        if self.counterexample is None:
            return f"Unknown whether {self.claim}: {self.reason}."
        return f"Does not hold: {self.claim}.\n{self.counterexample}"


def prove(
    flow: Flow,
    node: str,
    only_after: str | Sequence[str],
    assuming: str | None = None,
    budget: int = DEFAULT_BUDGET,
) -> Proof:
    """Search every path for one on which `node` runs before any of `only_after` has succeeded.

    `assuming` is an expression. Only moments at which it is true count.
    """
    names = [only_after] if isinstance(only_after, str) else only_after
    if not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in (node, *names)):
        raise InvalidInput("prove takes nodes by their names or paths, as text.")
    (proof,) = prove_all(flow, [Guarantee(node, list(names), assuming)], budget)
    return proof


def prove_all(
    flow: Flow, guarantees: Sequence[Guarantee], budget: int = DEFAULT_BUDGET
) -> Iterator[Proof]:
    """Each has the whole budget. They share the states that they find."""
    machine = Machine(flow, Budget(budget))
    claims = [_Claim(machine, guarantee) for guarantee in guarantees]
    try:
        machine.watch({node for claim in claims for node in (claim.node, *claim.after)})
    except Undecided as why:
        yield from (Proof(str(claim), "unknown", 0, reason=str(why)) for claim in claims)
        return
    for claim in claims:
        machine.budget = Budget(budget)
        yield claim.settle()


def enforce(flow: Flow) -> None:
    """Refuse a flow unless each of its guarantees is proved."""
    try:
        broken = next((proof for proof in prove_all(flow, flow.guarantees) if not proof), None)
    except InvalidInput as error:
        raise FlowError(f"A guarantee is wrong. {error}") from None
    if broken is not None:
        remedy = (
            "Close that path, or change the guarantee."
            if broken.counterexample
            else "Put fewer branches side by side, or drop the guarantee and call prove() with a "
            "larger budget."
        )
        raise FlowError(f'Flow "{flow.name}" cannot keep a guarantee. {broken}\n{remedy}')


class _Claim:
    def __init__(self, machine: Machine, guarantee: Guarantee) -> None:
        program = machine.program
        self.machine, self.node = machine, program.find(guarantee.node)
        self.after: list[Node] = [program.find(name) for name in guarantee.only_after]
        if not self.after:
            raise InvalidInput(f'Flow "{program.name}": only_after must name at least one node.')
        self.assuming: Test | None = None
        if (text := guarantee.assuming) is not None:
            try:
                if not isinstance(text, str):
                    raise FlowError("it must be an expression in a string.")
                expression = Expression(text, self.node.scope)
                if unknown := set(expression.outcomes) - set(program.outcomes):
                    raise FlowError(f'nothing produces the outcome "{min(unknown)}".')
            except FlowError as error:
                raise InvalidInput(f'Flow "{program.name}", assuming: {error}') from None
            self.assuming = machine.facts.read(expression)

    def __str__(self) -> str:
        when = f" when {self.assuming.expression.text}" if self.assuming else ""
        return one_line(f"{quoted(self.node)} runs only after {self._alternatives()}{when}")

    def _alternatives(self) -> str:
        return " or ".join(map(quoted, self.after))

    def _assume(self, outcome: str | None) -> Alternatives:
        return self.assuming.split(outcome).true if self.assuming else [{}]

    def settle(self) -> Proof:
        machine, node = self.machine, self.node

        def search(unless: Sequence[Node]) -> Search:
            return Search(machine, Goal(Kind.TICKED, node, unless=unless, assuming=self._assume))

        try:
            path = search(self.after).run()
        except Undecided as why:
            return Proof(str(self), "unknown", len(machine.states), reason=str(why))
        if path is not None:
            told = tell(path, node, f"runs without {self._alternatives()}")
            return Proof(str(self), "fails", len(machine.states), told)
        try:
            is_vacuous = search(()).run() is None
        except Undecided:
            is_vacuous = False
        return Proof(str(self), "holds", len(machine.states), is_vacuous=is_vacuous)
