"""A signal's return annotation shows a comparison that could never hold, as a field's type does."""

from bt_decision.core.program import Program
from bt_decision.core.schema import Shape
from bt_decision.nodes.signal import Signal

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


def check_comparisons(program: Program) -> None:
    shapes = {}
    for key, (node, *others) in program.writers.items():
        function = node.fn.function if isinstance(node, Signal) and not others else None
        if function and function.simple_result:
            shapes[key] = Shape({"type": _JSON_TYPES[function.simple_result]}, {})
    for node in program.nodes:
        for expression in node.expressions:
            with program.blaming(node):
                expression.check_against(shapes)
