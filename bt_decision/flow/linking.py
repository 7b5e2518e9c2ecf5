"""Finding the code for a flow that was stored earlier, among the flows that a process has now."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel

from bt_decision.core.calls import Call
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.schema import NEEDS_CLASS, model_of
from bt_decision.core.values import Fields


def calls_of(program: Program) -> list[Call]:
    return [call for node in program.nodes for call in node.calls.values()]


def link(call: Call, programs: Sequence[Program]) -> None:
    """A function is known by its node and its version. A later program's body wins."""
    if programs:
        call.missing = f"the code has no {call.node.title} with a function for it any more"
    for program in programs:
        match = _same_node(call.node, program, call.role)
        function = match.calls[call.role].function if match else None
        if function is not None:
            if reason := function.unfit_for(call.spec):
                call.missing = reason
            else:
                call.function = function


def _same_node(node: Node, program: Program, role: str) -> Node | None:
    named = [
        other
        for other in program.named.get(node.name, ())
        if other.kind == node.kind and role in other.calls
    ]
    if len(named) == len(node.program.named[node.name]) == 1:
        return named[0]
    # Where a name repeats, a wrong guess would run another node's effect. Each clue must agree.
    same_function = [n for n in named if n.calls[role].spec.name == node.calls[role].spec.name]
    twins = [
        other
        for other in node.program.named[node.name]
        if role in other.calls and other.calls[role].spec.name == node.calls[role].spec.name
    ]
    if len(same_function) == len(twins) == 1:
        return same_function[0]
    # A path such as "mail[2]" only counts places, so it means the same only among the same twins.
    if [other.path for other in same_function] == [twin.path for twin in twins]:
        return same_function[twins.index(node)]
    by_path = [other for other in same_function if other.path == node.path]
    return by_path[0] if by_path and node.has_firm_path() and by_path[0].has_firm_path() else None


def model_for(schema: Fields, known: Iterable[tuple[Fields, Any]]) -> type[BaseModel] | None:
    """The class with this schema, or one built from it. None if only a missing class would do."""
    candidates = list(known)
    for other, model in reversed(candidates):
        if other == schema:
            return model  # type: ignore[no-any-return]
    if NEEDS_CLASS not in schema:
        return model_of(schema)
    namesakes = [model for other, model in candidates if other.get("title") == schema.get("title")]
    return namesakes[-1] if namesakes else None
