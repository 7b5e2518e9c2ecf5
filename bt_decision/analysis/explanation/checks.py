"""An expression's terms, each with the values that it read: `risk 0.51 < reject_at 0.7`.

The terms are compiled by the core and evaluated on the recorded values, so they agree with the run.
"""

import ast
from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache
from typing import Any

from bt_decision.analysis.explanation import wording
from bt_decision.analysis.explanation.model import Check
from bt_decision.core.expressions import Expression
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault, Missing
from bt_decision.core.names import Scope
from bt_decision.core.program import Program
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields

# What to write between the two sides when a comparison holds, and when it does not.
_RELATIONS: dict[type[ast.cmpop], tuple[str, str]] = {
    ast.Eq: ("=", "≠"),
    ast.NotEq: ("≠", "="),
    ast.Lt: ("<", "≥"),
    ast.LtE: ("≤", ">"),
    ast.Gt: (">", "≤"),
    ast.GtE: ("≥", "<"),
    ast.In: ("in", "not in"),
    ast.NotIn: ("not in", "in"),
}


class _Part(ast.NodeTransformer):
    """A piece of an expression, in which each fact has become a name of its own."""

    def __init__(self, tree: ast.expr, names: dict[str, str], scope: Scope, test: bool) -> None:
        self.source, self._names = ast.unparse(tree), names
        self.facts: dict[str, None] = {}
        self._expression = Expression(self.visit(deepcopy(tree)), scope, test=test)

    def visit(self, node: ast.AST) -> Any:
        may_be_fact = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        if may_be_fact and (label := ast.unparse(node)) in self._names:
            self.facts[label] = None
            return ast.Name(self._names[label])
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            node.args = [self.visit(argument) for argument in node.args]
            return node
        return self.generic_visit(node)

    def evaluate(self, frame: Frame) -> Any:
        return self._expression.evaluate(frame)[0]

    def beside(self, shown: str, frame: Frame) -> str:
        """Its value with its name, or with the sum and the facts that gave it."""
        if not self.facts:
            return shown
        if self.source in self.facts:
            return f"{self.source} {shown}"
        return f"{self.source} = {shown} ({self.read(frame)})"

    def read(self, frame: Frame) -> str:
        names = ((label, self._names[label]) for label in self.facts)
        return wording.fields(
            {label: frame.view(name, label) for label, name in names if name in frame.board}
        )


class _Term:
    def __init__(self, tree: ast.expr, negated: bool, names: dict[str, str], scope: Scope) -> None:
        self.negated = negated
        is_literal = isinstance(tree, ast.Constant)
        self.whole = _Part(tree, names, scope, test=not is_literal)
        self.relation = tree.ops[0] if isinstance(tree, ast.Compare) else None
        sides = [tree.left, *tree.comparators] if isinstance(tree, ast.Compare) else []
        self.sides = [_Part(side, names, scope, test=False) for side in sides]

    def check(self, frame: Frame, result: bool) -> Check:
        holds = bool(self.whole.evaluate(frame))
        counts = (holds != self.negated) == result
        return Check(self.whole.source, holds, counts, self._say(frame, holds))

    def _say(self, frame: Frame, holds: bool) -> str:
        if self.relation is None:
            whole = self.whole
            if whole.source in whole.facts:
                return whole.read(frame)
            read = whole.read(frame)
            return f"{whole.source} is {wording.value(holds)}" + (read and f" ({read})")
        left, right = self.sides
        if isinstance(self.relation, ast.Is | ast.IsNot):
            absent = holds == isinstance(self.relation, ast.Is)
            return f"{left.source} is {'absent' if absent else 'present'}"
        one, other = wording.apart(left.evaluate(frame), right.evaluate(frame))
        sign = _RELATIONS[type(self.relation)][not holds]
        return f"{left.beside(one, frame)} {sign} {right.beside(other, frame)}"


def _split(tree: ast.expr, negated: bool = False) -> Iterator[tuple[ast.expr, bool]]:
    match tree:
        case ast.BoolOp(_, values):
            for value in values:
                yield from _split(value, negated)
        case ast.UnaryOp(ast.Not(), operand):
            yield from _split(operand, not negated)
        case ast.Compare(left, relations, others):
            for one, relation, other in zip([left, *others], relations, others, strict=False):
                yield ast.Compare(one, [relation], [other]), negated
        case _:
            yield tree, negated


@lru_cache(maxsize=4096)
def _terms(expression: Expression, program: Program) -> tuple[dict[str, str], list[_Term]]:
    scope = Scope(program)
    names = {fact.label: scope.declare(f"__fact{n}") for n, fact in enumerate(expression.facts)}
    return names, [_Term(tree, negated, names, scope) for tree, negated in _split(expression.tree)]


def checks(
    expression: Expression, program: Program, read: Fields, result: bool, run: RunState
) -> list[Check]:
    """`read` is what the run recorded when the expression gave `result`."""
    names, terms = _terms(expression, program)
    scratch = RunState(run.id, program, run.world, 0)
    scratch.read_snapshot, scratch.snapshots = run.read_snapshot, run.snapshots
    for fact in expression.facts:
        value = read.get(fact.label)
        if value is not None or fact.key not in program.inputs:
            scratch.board[names[fact.label]] = value
    frame, found = Frame(scratch), []
    for term in terms:
        try:
            found.append(term.check(frame, result))
        except (Fault, Missing):  # The run never got this far: an earlier term guards this one.
            continue
    return found


def sentence(found: list[Check]) -> str:
    """The terms that pointed the other way come first, then "but" and those that counted."""
    if any(check.counts and not _tests_outcome(check) for check in found):
        found = [check for check in found if not (check.holds and _tests_outcome(check))]
    counted = "; ".join(check.text for check in found if check.counts)
    others = "; ".join(check.text for check in found if not check.counts)
    return f"{others}, but {counted}" if others and counted else counted or others


def _tests_outcome(check: Check) -> bool:
    """The line above says what the outcome was, so a test that it passed adds nothing."""
    return check.test.startswith("outcome == ")
