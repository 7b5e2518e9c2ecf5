"""The facts of a flow as variables, within what its input model says of them."""

from collections.abc import Iterable
from typing import Any

from bt_decision.analysis.proof.variables import (
    Presence,
    Value,
)
from bt_decision.core.expressions import Fact
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.schema import NEEDS_CLASS

_SCALAR_TYPES = ("integer", "number", "boolean", "string", ["string", "number"])


class Facts:
    """The variables of one flow. Read every expression, then `close` before splitting any."""

    def __init__(self, program: Program, trusts_validators: bool) -> None:
        self.program = program
        # A validator can return anything, whatever the schema says.
        self.has_schema = trusts_validators or NEEDS_CLASS not in program.input_schema
        self.variables: dict[object, Any] = {}

    def close(self) -> None:
        for variable in self.variables.values():
            variable.is_lasting &= not any(map(self._is_contested, variable.stored))
            variable.close()

    def _is_contested(self, key: str) -> bool:
        """Whether a node that has been cancelled could overwrite another's value."""
        writers = self.program.writers.get(key, [])
        return len(writers) > 1 and any(
            one.kind == "Leaf"
            or (one.can_wait and any(a.has_alternatives for a in one.ancestors()))
            for one in writers
        )

    def stored(self, keys: Iterable[str]) -> frozenset[str]:
        given = (self.program.inputs, self.program.params, ("outcome", "now", "run_id"))
        return frozenset(key for key in keys if not any(key in names for names in given))

    def is_required(self, key: str) -> bool:
        """Whether the fact has a value in every run from its start."""
        schema, field = self.program.input_schema, self.program.inputs.get(key)
        if field is None:
            return not self.stored([key])
        shape = self.program.shape(key)
        filled = key in schema.get("required", ()) or field.get("default", field) is not None
        return self.has_schema and filled and not shape.optional and all(shape.choices)

    def value(self, fact: Fact) -> Value:
        if (fact.key, fact.path) not in self.variables:
            program = self.program
            is_stated = fact.key in program.inputs and self.has_schema
            choices = program.shape(fact.key).inside(fact.path).choices if is_stated else []
            value = Value(fact.label, frozenset([fact.key]), self.stored([fact.key]), choices)
            value.allow(self._defaults(fact) if is_stated else ())
            value.is_exact = all(map(_stores_any_value, program.writers.get(fact.key, ())))
            self.variables[fact.key, fact.path] = value
        found: Value = self.variables[fact.key, fact.path]
        return found

    def _defaults(self, fact: Fact) -> list[Any]:
        """pydantic does not validate a default, so one can lie outside its field's range."""
        if not fact.path:
            return [self.program.inputs[fact.key].get("default")]
        owners = self.program.shape(fact.key).inside(fact.path[:-1]).choices
        return [one.get("properties", {}).get(fact.path[-1], {}).get("default") for one in owners]

    def presence(self, fact: Fact) -> Presence | None:
        if not fact.path and self.is_required(fact.key):
            return None
        fresh = Presence(fact.label, frozenset([fact.key]), self.stored([fact.key]))
        found: Presence = self.variables.setdefault((fact.key, fact.path, "presence"), fresh)
        return found

    def can_grow(self, fact: Fact) -> bool:
        """Whether it is an input that may be an object, to which parts can be added."""
        if fact.key not in self.program.inputs:
            return False
        choices = self.program.shape(fact.key).inside(fact.path).choices
        return not all(choice.get("type") in (*_SCALAR_TYPES, "array") for choice in choices)


def _stores_any_value(writer: Node) -> bool:
    is_told = writer.kind in ("AsyncAction", "WaitEvent")
    return is_told or bool(writer.calls.keys() & {"fn", "worker"})
