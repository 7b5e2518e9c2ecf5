"""prove: that a node runs only after another has succeeded, on every path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from bt_decision.analysis.proof import conditions
from bt_decision.analysis.proof.alternatives import Alternatives, Test
from bt_decision.analysis.proof.budget import DEFAULT_BUDGET, Budget, Undecided
from bt_decision.analysis.proof.counterexample import Counterexample, one_line, quoted, tell
from bt_decision.analysis.proof.happenings import Kind
from bt_decision.analysis.proof.machine import Machine
from bt_decision.analysis.proof.search import Goal, Path, Search
from bt_decision.analysis.proof.sketch import Sketch
from bt_decision.core.expressions import Expression
from bt_decision.core.node import Node
from bt_decision.errors import FlowError, InvalidInput
from bt_decision.flow import Flow, Guarantee

# The parts of the budget for a first look, and for asking whether what it proved is vacuous.
_FOR_SKETCH, _FOR_VACUITY = 4, 50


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

    `assuming` is an expression. Only moments at which it is true count. With an empty
    `only_after`, the claim is that `node` never runs at such a moment.
    """
    names = [only_after] if isinstance(only_after, str) else only_after
    if not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in (node, *names)):
        raise InvalidInput("prove takes nodes by their names or paths, as text.")
    (proof,) = prove_all(flow, [Guarantee(node, list(names), assuming)], budget)
    return proof


def prove_all(
    flow: Flow,
    guarantees: Sequence[Guarantee],
    budget: int = DEFAULT_BUDGET,
    *,
    minds_vacuity: bool = True,
) -> Iterator[Proof]:
    """Each has the whole budget. They share the states that they find."""
    sketch = Sketch(flow, Budget(budget))
    rough = [_Claim(sketch, guarantee) for guarantee in guarantees]
    try:
        sketch.watch(_named(rough))
    except Undecided as why:
        yield from (Proof(str(claim), "unknown", 0, reason=str(why)) for claim in rough)
        return

    @cache
    def exact() -> list[_Claim]:
        if not sketch.blurs:
            return rough
        machine = Machine(flow, Budget(budget))
        claims = [_Claim(machine, guarantee) for guarantee in guarantees]
        machine.watch(_named(claims))
        return claims

    for position, claim in enumerate(rough):
        is_shown = bool(sketch.blurs) and claim.is_ruled_out(claim.after, budget // _FOR_SKETCH)
        if is_shown:
            proof = Proof(str(claim), "holds", len(sketch.states))
        else:
            proof = exact()[position].settle(budget)
        if proof and claim.after and minds_vacuity:
            left = budget // _FOR_VACUITY if is_shown else budget
            proof = replace(proof, is_vacuous=exact()[position].is_ruled_out((), left))
        yield proof


def _named(claims: Sequence["_Claim"]) -> set[Node]:
    return {node for claim in claims for node in (claim.node, *claim.after)}


def enforce(flow: Flow) -> None:
    """Refuse a flow unless each of its guarantees is proved."""
    try:
        proofs = prove_all(flow, flow.guarantees, minds_vacuity=False)
        broken = next((proof for proof in proofs if not proof), None)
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
        if not self.after and guarantee.assuming is None:
            raise InvalidInput(
                f'Flow "{program.name}": only_after must name at least one node, unless assuming '
                "says when the node must never run."
            )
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
            self.assuming = conditions.read(expression, machine.facts)

    def __str__(self) -> str:
        when = f" when {self.assuming.expression.text}" if self.assuming else ""
        runs = f"runs only after {self._alternatives()}" if self.after else "never runs"
        return one_line(f"{quoted(self.node)} {runs}{when}")

    def _alternatives(self) -> str:
        return " or ".join(map(quoted, self.after))

    def _assume(self, outcome: str | None) -> Alternatives:
        return self.assuming.split(outcome).true if self.assuming else [{}]

    def _search(self, unless: Sequence[Node], budget: int) -> Path | None:
        self.machine.budget = Budget(max(budget, 1))
        goal = Goal(Kind.TICKED, self.node, unless=unless, assuming=self._assume)
        return Search(self.machine, goal).run()

    def is_ruled_out(self, unless: Sequence[Node], budget: int) -> bool:
        """Whether the budget is enough to show that the node never runs before one of these."""
        try:
            return self._search(unless, budget) is None
        except Undecided:
            return False

    def settle(self, budget: int) -> Proof:
        states = self.machine.states
        try:
            path = self._search(self.after, budget)
        except Undecided as why:
            return Proof(str(self), "unknown", len(states), reason=str(why))
        if path is None:
            return Proof(str(self), "holds", len(states))
        ending = f"runs without {self._alternatives()}" if self.after else "runs"
        return Proof(str(self), "fails", len(states), tell(path, self.node, ending))
