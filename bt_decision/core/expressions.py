"""Expressions: a whitelisted subset of Python, checked against the flow and compiled once."""

import ast
import unicodedata
from collections.abc import Callable, Mapping
from math import isfinite
from typing import TYPE_CHECKING, Any, NamedTuple

from bt_decision.core import limits, operations
from bt_decision.core.interrupts import Fault, Missing
from bt_decision.core.names import Scope
from bt_decision.core.schema import Shape
from bt_decision.core.values import PLAIN, Fields, Frozen
from bt_decision.errors import FlowError, did_you_mean

if TYPE_CHECKING:
    from bt_decision.core.frame import Frame

_BROKEN = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
OPERATIONS = {
    "truth": operations.truth,
    "member": operations.member,
    **operations.ARITHMETIC,
    **operations.FUNCTIONS,
    **operations.TEXT_METHODS,
}


class Fact(NamedTuple):
    """A value that an expression reads: a key, then any fields or indexes inside it."""

    label: str
    key: str
    path: tuple[str | int, ...]


class Expression:
    """`evaluate(frame)` gives the result and the facts read, or raises Missing or Fault."""

    def __init__(self, text: str | ast.expr, scope: Scope, *, test: bool = True) -> None:
        if isinstance(text, ast.expr):  # Part of one that was accepted, however it is spaced now.
            text = ast.unparse(text)
        elif len(text) > limits.EXPRESSION_CHARACTERS:
            raise FlowError(
                f"the expression is longer than {limits.EXPRESSION_CHARACTERS:,} characters. "
                "Put long lists in params."
            )
        self.text, self.scope, self.is_test = text, scope, test
        try:
            self.tree = ast.parse(f"({text}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            problem = getattr(error, "msg", "it is nested too deeply")
            if "'=='" in problem:
                problem = "compare with ==, not with ="
            raise FlowError(f'"{text:.200}" is not a Python expression: {problem}.') from None
        compiler = _Compiler(text, scope)
        self.evaluate = compiler.compile(self.tree, test)
        self.facts = tuple(compiler.facts)
        self.keys = frozenset(fact.key for fact in self.facts)
        self.absences = frozenset(compiler.absences)
        self.needed = tuple(compiler.needed)
        self.outcomes = tuple(compiler.outcomes)

    def check_against(self, shapes: Mapping[str, Shape]) -> None:
        """Check its comparisons again, knowing the types of these stored keys."""
        if not self.keys.isdisjoint(shapes):
            _Compiler(self.text, self.scope, shapes=shapes).value(self.tree)

    def inline(self, write: Callable[[Fact], str]) -> str:
        """Its Python source over OPERATIONS, for a caller who has every fact as a plain value."""
        compiler = _Compiler(self.text, self.scope, write)
        return compiler.test(self.tree) if self.is_test else compiler.value(self.tree)


def load(frame: "Frame", fact: Fact) -> Any:
    """A fact's value as expressions see it. An absent input is missing; a signal's None is not."""
    is_input = fact.key in frame.run.program.inputs
    value = frame.view(fact.key, fact.label)
    for part in fact.path:
        if is_input and (value is None or (type(value) is dict and part not in value)):
            raise Missing(fact.key, fact.label)
        value = operations.member(value, part)
    if value is None and is_input:
        raise Missing(fact.key, fact.label)
    return value


def _is_absent(frame: "Frame", fact: Fact) -> bool:
    try:
        return load(frame, fact) is None
    except (Missing, LookupError):
        return True


def _recorded(frame: "Frame", fact: Fact) -> Frozen:
    """The frozen value of a nested fact, whether or not the expression gets as far as using it."""
    try:
        value = load(frame, fact)
    except (Missing, *_BROKEN):
        return None
    return frame.run.freeze(value, fact.label)


def _broken(text: str, error: Exception, read: Fields) -> Fault:
    values = ", ".join(f"{label} = {value!r:.60}" for label, value in read.items())
    problem = "division by zero" if isinstance(error, ZeroDivisionError) else error
    return Fault(f'"{text:.200}" cannot be evaluated{values and " with "}{values}: {problem}')


_TEMPLATE = """
def evaluate(frame):
    board = frame.board
    {fetches}
    read = {{{read}}}
    try:
        return {result}, read
    except BROKEN as error:
        raise broken(text, error, read) from None
"""


class _Compiler:
    """Writes the expression out again from whitelisted parts. Users' text enters as repr only."""

    def __init__(
        self,
        text: str,
        scope: Scope,
        write: Callable[[Fact], str] | None = None,
        shapes: Mapping[str, Shape] | None = None,
    ) -> None:
        self.text, self.scope, self.write, self.shapes = text, scope, write, shapes or {}
        self.facts: dict[Fact, int] = {}
        self.absences: set[str] = set()
        self.needed: list[Fact] = []
        self.outcomes: list[str] = []
        self.depth = 0

    def compile(self, tree: ast.expr, test: bool) -> Callable[["Frame"], tuple[Any, Fields]]:
        result = self.test(tree) if test else self.value(tree)
        names: dict[str, Any] = {
            "__builtins__": {"type": type},
            "PLAIN": PLAIN,
            "BROKEN": _BROKEN,
            "text": self.text,
            "broken": _broken,
            "load": load,
            "is_absent": _is_absent,
            "recorded": _recorded,
            **OPERATIONS,
        }
        fetches = []
        params = self.scope.program.params
        for fact, number in self.facts.items():
            names[f"f{number}"] = fact
            if fact.path:
                source = f"recorded(frame, f{number})"
            elif fact.key in params and type(params[fact.key]) in PLAIN:
                source = repr(params[fact.key])
            elif fact.key == "outcome":
                source = "frame.run.outcome"
            elif fact.key in params or fact.key in ("now", "run_id"):
                source = f"frame.constant({fact.key!r})"
            else:
                source = f"board.get({fact.key!r})"
            fetches.append(f"v{number} = {source}")
        read = ", ".join(f"{fact.label!r}: v{number}" for fact, number in self.facts.items())
        exec(_TEMPLATE.format(fetches="; ".join(fetches), read=read, result=result), names)
        evaluate: Callable[[Frame], tuple[Any, Fields]] = names["evaluate"]
        return evaluate

    def refuse(self, problem: str, remedy: str = "") -> FlowError:
        return FlowError(f'{problem} in "{self.text:.200}".{remedy}')

    def test(self, node: ast.expr) -> str:
        match node:
            case ast.BoolOp(op, values):
                word = " and " if isinstance(op, ast.And) else " or "
                return f"({word.join(self.nested(self.test, value) for value in values)})"
            case ast.Compare() | ast.UnaryOp(ast.Not()):
                return self.value(node)
            case ast.Tuple() | ast.List() | ast.Set() | ast.Constant(str()):
                raise self.refuse(f"{ast.unparse(node):.60} is always true or always false")
        return f"truth({self.value(node)})"

    def nested(self, write: Callable[[ast.expr], str], node: ast.expr) -> str:
        self.depth += 1
        if self.depth > limits.EXPRESSION_DEPTH:
            raise self.refuse(f"more than {limits.EXPRESSION_DEPTH} levels of nesting")
        source = write(node)
        self.depth -= 1
        return source

    def value(self, node: ast.expr) -> str:
        return self.nested(self._value, node)

    def values(self, nodes: list[ast.expr]) -> str:
        return "".join(f"{self.value(node)}, " for node in nodes)

    def _value(self, node: ast.expr) -> str:
        if fact := self.fact(node):
            if self.write:
                return self.write(fact)
            number = self.facts[fact]
            self.needed.append(fact)
            return f"(v{number} if type(v{number}) in PLAIN else load(frame, f{number}))"
        match node:
            case ast.Constant(float() as literal) if not isfinite(literal):
                raise self.refuse("a number too large to represent")
            case ast.Constant(literal) if literal is None or type(literal) in PLAIN:
                return repr(literal)
            case ast.Tuple(items):
                return f"({self.values(items)})"
            case ast.List(items) | ast.Set(items):
                return f"[{self.values(items)}]"
            case ast.BoolOp(op, values):
                word = " and " if isinstance(op, ast.And) else " or "
                return f"({word.join(map(self.value, values))})"
            case ast.UnaryOp(ast.Not(), operand):
                return f"(not {self.test(operand)})"
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as operand):
                return f"(-{self.value(operand)})"
            case ast.UnaryOp(ast.USub(), operand):
                return f"Mult(-1, {self.value(operand)})"
            case ast.BinOp(left, op, right) if type(op).__name__ in operations.ARITHMETIC:
                return f"{type(op).__name__}({self.value(left)}, {self.value(right)})"
            case ast.IfExp(test, body, other):
                return f"({self.value(body)} if {self.test(test)} else {self.value(other)})"
            case ast.Compare():
                return self.comparison(node)
            case ast.Attribute(owner, name):
                return f"member({self.value(owner)}, {name!r})"
            case ast.Subscript(owner, index):
                return f"member({self.value(owner)}, {self.value(index)})"
            case ast.Call(ast.Name(name), args, []) if name in operations.FUNCTIONS:
                return f"{name}({self.values(args)})"
            case ast.Call(ast.Attribute(owner, name), args, []) if name in operations.TEXT_METHODS:
                return f"{name}({self.values([owner, *args])})"
            case ast.Call():
                known = ", ".join(operations.FUNCTIONS)
                raise self.refuse(
                    f"the call {ast.unparse(node):.60} is not allowed",
                    f" Use one of {known}, or put the code in a Signal.",
                )
        raise self.refuse(f"{ast.unparse(node):.60} is not allowed", " Put code in a Signal.")

    def comparison(self, node: ast.Compare) -> str:
        match node:
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
                if fact := self.fact(left):
                    self.absences.add(fact.key)
                    source = f"is_absent(frame, f{self.facts[fact]})"
                else:
                    source = f"({self.value(left)} is None)"
                return source if isinstance(op, ast.Is) else f"(not {source})"
        source, left, params = self.value(node.left), node.left, self.scope.program.params
        for compare, right in zip(node.ops, node.comparators, strict=True):
            if isinstance(compare, ast.Is | ast.IsNot):
                raise self.refuse('"is" compares with None only', " Use == for values.")
            source += f" {_COMPARISONS[type(compare)]} {self.value(right)}"
            if not isinstance(compare, ast.In | ast.NotIn):
                self.check_literal(left, right, compare)
                self.check_literal(right, left, compare)
            elif isinstance(right, ast.Constant):
                literal = repr(right.value)
                raise self.refuse(f"{literal} is not a list", f" Write [{literal}], or use ==.")
            elif isinstance(right, ast.Name) and type(params.get(right.id)) is list:
                # One of each type will do, and a member that the field lacks is no mistake here.
                for item in {type(v): v for v in params[right.id] if type(v) in PLAIN}.values():
                    self.check_literal(left, ast.Constant(item), ast.Lt())
            elif isinstance(right, ast.Tuple | ast.List | ast.Set):
                for item in right.elts:
                    self.check_literal(left, item, ast.Eq())
            left = right
        return f"({source})"

    def check_literal(self, side: ast.expr, other: ast.expr, compare: ast.cmpop) -> None:
        """Refuse a comparison that could never hold, such as a yes/no field with the text "yes"."""
        fact, params = self.fact(side), self.scope.program.params
        if isinstance(other, ast.Constant):
            literal = other.value
        elif isinstance(other, ast.Name) and type(params.get(other.id)) in PLAIN:
            literal = params[other.id]
        else:
            return
        if literal is None:
            raise self.refuse("a comparison with None", ' Write "is None" or "is not None".')
        if fact is None:
            return
        if fact.key == "outcome":
            self.outcomes.append(str(literal))
        elif problem := self.shape(fact).mismatch(literal, isinstance(compare, ast.Eq | ast.NotEq)):
            raise self.refuse(f'"{fact.label}" is compared with {literal!r}', f" {problem}")

    def shape(self, fact: Fact) -> Shape:
        return (self.shapes.get(fact.key) or self.scope.program.shape(fact.key)).inside(fact.path)

    def fact(self, node: ast.expr) -> Fact | None:
        """The fact that a name, with any constant fields and indexes after it, stands for."""
        parts: list[str | int] = []
        base = node
        while not isinstance(base, ast.Name):
            match base:
                case ast.Attribute(owner, name) | ast.Subscript(
                    owner, ast.Constant(str() | int() as name)
                ) if len(parts) < limits.EXPRESSION_DEPTH:
                    parts.insert(0, name)
                    base = owner
                case _:
                    return None
        parts.insert(0, base.id)
        # A stored key may itself hold dots, as "buyer.risk" does. The longest one wins.
        for length in range(len(parts), 0, -1):
            if key := self.find(".".join(map(str, parts[:length]))):
                fact = Fact(ast.unparse(node), key, tuple(parts[length:]))
                try:
                    self.shape(fact)
                except FlowError as error:
                    raise self.refuse(f'"{fact.label}" does not exist', f" {error}") from None
                self.facts.setdefault(fact, len(self.facts))
                return fact
        raise self.refuse(
            f'unknown name "{base.id}"',
            did_you_mean(base.id, [*self.scope.names(), "True", "False", "None"]),
        )

    def find(self, name: str) -> str | None:
        if name.isascii():
            return self.scope.find(name)
        # Python's parser folds identifiers to NFKC, half-width kana for one.
        spellings = {unicodedata.normalize("NFKC", known): known for known in self.scope.names()}
        return self.scope.find(spellings.get(name, name))


_COMPARISONS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "not in",
}
