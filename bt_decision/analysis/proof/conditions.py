"""Reads an expression as the ways in which it can be true or false.

A part that is not a comparison with constants becomes a variable of its own, free to go either way.
"""

import ast
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

from bt_decision.analysis.proof.alternatives import Alternative, Part, Split, Test, all_of, negated
from bt_decision.analysis.proof.facts import Facts
from bt_decision.analysis.proof.variables import (
    ABSENT,
    EQUAL,
    GREATER,
    LESS,
    PRESENT,
    Order,
    Value,
    Variable,
    constant_of,
)
from bt_decision.core.expressions import Expression, Fact
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault
from bt_decision.core.state import RunState

V = TypeVar("V", bound=Variable)

# A longer list is not looked into.
_MOST_CONSTANTS = 2_000
_MIRRORED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_ORDERS = {
    ast.Lt: LESS,
    ast.LtE: LESS | EQUAL,
    ast.Eq: EQUAL,
    ast.GtE: EQUAL | GREATER,
    ast.Gt: GREATER,
}
_UNKNOWN = object()


def read(expression: Expression, facts: Facts) -> Test:
    """Adds the variables and constants that it uses to `facts`."""
    reader = _Reader(facts, expression)
    return Test(expression, reader.test(expression.tree), reader.opaque(expression.tree))


class _Reader:
    def __init__(self, facts: Facts, expression: Expression) -> None:
        self.facts, self.scope, self.program = facts, expression.scope, facts.program
        self.labelled = {fact.label: fact for fact in expression.facts}

    def fact(self, node: ast.AST) -> Fact | None:
        if isinstance(node, ast.Name):
            return self.labelled.get(node.id)
        if isinstance(node, ast.Attribute | ast.Subscript):
            return self.labelled.get(ast.unparse(node))
        return None

    def facts_in(self, node: ast.AST) -> list[Fact]:
        if fact := self.fact(node):
            return [fact]
        return [fact for child in ast.iter_child_nodes(node) for fact in self.facts_in(child)]

    def open_keys(self, node: ast.AST) -> frozenset[str]:
        return frozenset(f.key for f in self.facts_in(node) if f.key not in self.program.params)

    def evaluator(self, node: ast.expr, test: bool) -> Callable[[str | None], Any]:
        """The flow's own evaluation of a part that reads only params and the outcome."""
        evaluate = Expression(node, self.scope, test=test).evaluate

        def result(outcome: str | None) -> Any:
            run = RunState("", self.program, None, 0)  # type: ignore[arg-type]
            run.outcome = outcome
            try:
                return evaluate(Frame(run))[0]
            except Fault:
                return _UNKNOWN

        return result

    def constant(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        fact = self.fact(node)
        if fact and not fact.path and fact.key in self.program.params:
            return self.program.param_views[fact.key]
        return _UNKNOWN if self.open_keys(node) else self.evaluator(node, test=False)(None)

    def test(self, node: ast.expr) -> Part:
        match node:
            case ast.BoolOp(ast.And(), values):
                return all_of([self.test(value) for value in values])
            case ast.BoolOp(ast.Or(), values):
                return negated(all_of([negated(self.test(value)) for value in values]))
            case ast.UnaryOp(ast.Not(), operand):
                return negated(self.test(operand))
        if self.open_keys(node) <= {"outcome"}:
            return self.known(node)
        if not isinstance(node, ast.Compare):
            return self.truth(node)
        sides = [node.left, *node.comparators]
        return all_of([self.compare(sides[n], op, sides[n + 1]) for n, op in enumerate(node.ops)])

    def known(self, node: ast.expr) -> Part:
        result = self.evaluator(node, test=True)

        def split(outcome: str | None) -> Split:
            holds = result(outcome)
            if holds is _UNKNOWN:
                return Split([], [], True)
            return Split([{}], [], False) if holds else Split([], [{}], False)

        return split

    def compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Part:
        whole = ast.Compare(left, [op], [right])
        if self.open_keys(whole) <= {"outcome"}:
            return self.known(whole)
        for negative, positive in ((ast.NotEq, ast.Eq), (ast.NotIn, ast.In), (ast.IsNot, ast.Is)):
            if isinstance(op, negative):
                return negated(self.compare(left, positive(), right))
        if isinstance(op, ast.Is):
            return self.absence(left, whole)
        kind = type(op)
        if kind is not ast.In and not self.open_keys(left):
            left, right, kind = right, left, _MIRRORED.get(kind, kind)
        if kind is not ast.In and self.open_keys(right):
            return self.order(left, kind, right)
        other = self.constant(right)
        if kind is not ast.In:
            other = [other]
        elif not isinstance(other, list | tuple | set | frozenset | dict):
            return self.opaque(whole)
        if len(other) > _MOST_CONSTANTS:
            return self.opaque(whole)
        constants: list[Any] = [constant_of(item) for item in other]
        if None in constants or (kind in _MIRRORED and isinstance(constants[0], str)):
            return self.opaque(whole)
        # A set finds by hash, and the Decimal 0.1 has another hash than the float.
        is_hashed = not isinstance(other, list | tuple)
        if is_hashed and any(isinstance(c, Fraction) and c.denominator > 1 for c in constants):
            return self.opaque(whole)
        value = self.variable(left)
        value.constants.update(constants)
        if kind not in _MIRRORED:
            return self.atom(left, value, lambda: (value.among(constants), value.full), False)
        below = kind in (ast.Lt, ast.LtE)

        def ordered() -> tuple[int, int]:
            mask = value.below(constants[0], inclusive=kind in (ast.LtE, ast.Gt))
            return mask if below else value.numeric & ~mask, value.numeric

        return self.atom(left, value, ordered, None)

    def order(self, left: ast.expr, kind: type[ast.cmpop], right: ast.expr) -> Part:
        """One variable for each pair of values: the first is less, equal, greater or neither."""
        if ast.unparse(left) > ast.unparse(right):
            left, right, kind = right, left, _MIRRORED.get(kind, kind)
        pair = ast.Tuple([left, right])
        order = self.term(pair, partial(Order, ast.unparse(left), ast.unparse(right)))
        # Of two sets, neither need be less than the other.
        order.is_total = any(map(self.is_scalar, (left, right)))
        holds = _ORDERS[kind]
        return lambda _: Split([{order: holds}], [{order: order.full & ~holds}], may_fault=True)

    def is_scalar(self, node: ast.expr) -> bool:
        fact = self.fact(node)
        if fact is None or fact.key in ("now", "outcome"):
            return fact is not None or isinstance(node, ast.BinOp)
        return "other" not in self.facts.value(fact).kinds

    def absence(self, node: ast.expr, whole: ast.expr) -> Part:
        fact = self.fact(node)
        if fact is None:
            return self.opaque(whole)
        presence = self.facts.presence(fact)
        if presence is None:
            return lambda _: Split([], [{}], False)
        return lambda _: Split([{presence: ABSENT}], [{presence: PRESENT}], bool(fact.path))

    def truth(self, node: ast.expr) -> Part:
        fact = self.fact(node)
        if fact is None or self.facts.can_grow(fact) or fact.key == "now":
            return self.opaque(node)
        value = self.variable(node)
        value.constants |= {Fraction(0), ""}
        part = self.atom(node, value, lambda: (value.full & ~value.falsy, value.full), False)
        # Text such as "no" is refused rather than counted as true.
        return lambda outcome: part(outcome)._replace(
            may_fault=value.full != value.numeric or bool(fact.path)
        )

    def atom(
        self,
        node: ast.expr,
        value: Value,
        masks: Callable[[], tuple[int, int]],
        if_none: bool | None,
    ) -> Part:
        """`masks` gives where it is true, and where it has a result at all."""
        fact = self.fact(node)
        presence = fact and self.facts.presence(fact)
        present: Alternative = {presence: PRESENT} if presence else {}

        def split(_: str | None) -> Split:
            holds, defined = masks()
            true, false = ([present | {value: m}] if m else [] for m in (holds, defined & ~holds))
            # An input's None is waited for. A stored None is a value that equals no constant.
            if presence and presence.stored and if_none is not None:
                false.append({presence: ABSENT})
            is_plain = fact is not None and not fact.path and not value.stored
            return Split(
                true, false, not is_plain or defined != value.full or "other" in value.kinds
            )

        return split

    def variable(self, node: ast.expr) -> Value:
        fact = self.fact(node)
        if fact and fact.key not in ("now", "outcome"):
            return self.facts.value(fact)
        return self.term(node, partial(Value, choices=[]))

    def term(self, node: ast.expr, make: partial[V]) -> V:
        """One variable for the same text over the same keys, wherever it stands."""
        inside, keys = self.facts_in(node), self.open_keys(node)
        label = ast.unparse(node)
        identity = label, tuple(fact.key for fact in inside), repr(make)
        if identity not in self.facts.variables:
            value = make(f"({label})", keys, self.facts.stored(keys))
            value.is_exact, value.is_lasting = False, not keys & {"now", "outcome"}
            tests_absence = any(isinstance(n, ast.Is | ast.IsNot) for n in ast.walk(node))
            value.grows = tests_absence or any(map(self.facts.can_grow, inside))
            self.facts.variables[identity] = value
        found: V = self.facts.variables[identity]
        return found

    def opaque(self, node: ast.expr) -> Part:
        value = self.term(node, partial(Value, choices=[{"type": "boolean"}]))
        return lambda _: Split(
            [{value: value.full & ~value.falsy}], [{value: value.falsy}], may_fault=True
        )
