"""A flow version as rows: itself, its nodes, and the fixed numbers that it compares facts with."""

import ast
from collections.abc import Iterator
from decimal import Decimal
from itertools import pairwise
from typing import Any

from msgspec import to_builtins

from bt_decision.core.expressions import Expression
from bt_decision.core.migration import settings
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.values import Frozen, encode, no_snapshots, plain
from bt_decision.flow import Flow

Row = tuple[Any, ...]

# Each operator, and the same with its sides swapped.
_OPERATORS: dict[type[ast.cmpop], tuple[str, str]] = {
    ast.Lt: ("<", ">"),
    ast.LtE: ("<=", ">="),
    ast.Gt: (">", "<"),
    ast.GtE: (">=", "<="),
}


def rows_by_table(flow: Flow) -> dict[str, list[Row]]:
    program, version = flow.program, flow.version
    large = [
        {"reference": encode(recorded).decode(), "content": _json(program.params[name])}
        for name, recorded in program.recorded_params.items()
        if recorded is not program.params[name]
    ]
    params = {name: plain(value, no_snapshots) for name, value in program.params.items()}
    spec = flow.stored.decode()
    return {
        "flows": [(version, flow.name, program.outcomes, encode(params).decode(), spec, large)],
        "nodes": [(version, node.number, *_described(node)) for node in program.nodes],
        "limits": [
            (version, node.number, *limit)
            for node in program.nodes
            for expression in node.expressions
            for limit in dict.fromkeys(_limits(expression, program))
        ],
    }


def _json(frozen: Frozen) -> str:
    return encode(plain(frozen, no_snapshots)).decode()


def _described(node: Node) -> Row:
    boundary = next((above.path for above in node.ancestors() if above.kind == "Boundary"), None)
    parent = node.above.path if node.above else None
    own = encode(to_builtins(settings(node))).decode()
    return node.name, node.path, node.kind, parent, boundary, own


def _limits(expression: Expression, program: Program) -> Iterator[Row]:
    facts = {fact.label for fact in expression.facts if fact.key not in program.params}
    for compare in ast.walk(expression.tree):
        if not isinstance(compare, ast.Compare):
            continue
        sides = pairwise([compare.left, *compare.comparators])
        for op, pair in zip(compare.ops, sides, strict=True):
            readings = zip(_OPERATORS.get(type(op), ()), (pair, pair[::-1]), strict=False)
            for operator, (side, other) in readings:
                fact, threshold = ast.unparse(side), _number(other, program)
                if fact in facts and threshold is not None:
                    pointer = "/" + fact.replace("~", "~0").replace("/", "~1")
                    yield fact, pointer, operator, threshold


def _number(node: ast.expr, program: Program) -> float | None:
    """The value of a literal, or of a param or a part of one, if it is a number."""
    value = _fixed(node, program)
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    return float(Decimal(value)) if is_number else None


def _fixed(node: ast.expr, program: Program) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return program.param_views.get(name)
        case ast.UnaryOp(ast.USub(), operand) if (number := _number(operand, program)) is not None:
            return -number
        case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(str() as key)):
            fields = _fixed(owner, program)
            return fields.get(key) if isinstance(fields, dict) else None
    return None
