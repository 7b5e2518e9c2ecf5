"""Which blackboard key a name means, at each place in a tree."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from bt_decision.errors import FlowError, did_you_mean

if TYPE_CHECKING:
    from bt_decision.core.program import Program

RUN_NAMES = ("outcome", "run_id", "now")
RESERVED = (*RUN_NAMES, "idempotency_key")


class Scope:
    """The flow is one scope; each Subtree and ForEach opens another inside it.

    A key stored in an inner scope is prefixed with that scope's label, unless it is renamed.
    A private scope's keys exist once for each item of a list, so they cannot be read from outside.
    """

    def __init__(
        self,
        program: "Program",
        outer: "Scope | None" = None,
        label: str = "",
        renames: Mapping[str, str] | None = None,
        *,
        private: bool = False,
    ) -> None:
        self.program, self.outer, self.label, self.private = program, outer, label, private
        self.renames = renames or {}
        self.unused = set(self.renames)
        self.keys: dict[str, str] = {}

    def declare(self, name: str) -> str:
        self.unused.discard(name)
        if self.outer is None:
            key = name
        elif self.private:
            key = f"{self.label}.{name}"
        else:
            key = self.outer.declare(self.renames.get(name, f"{self.label}.{name}"))
        self.keys[name] = key
        return key

    def find(self, name: str) -> str | None:
        if key := self.keys.get(name):
            if holders := self.program.contested.get(key):
                raise FlowError(
                    f'"{name}" could mean {" or ".join(holders)}. Give the one you mean a key=.'
                )
            return key
        if self.outer is None:
            known = name in RUN_NAMES or name in self.program.inputs or name in self.program.params
            return name if known else None
        self.unused.discard(name)
        if name in self.renames:
            return self.outer.require(self.renames[name], f'in the keys of "{self.label}"')
        return self.outer.find(name)

    def require(self, name: str, role: str) -> str:
        if key := self.find(name):
            return key
        raise FlowError(f'unknown name "{name}" {role}.{did_you_mean(name, self.names())}')

    def names(self) -> list[str]:
        program = self.program
        around = (
            self.outer.names() if self.outer else [*program.inputs, *program.params, *RUN_NAMES]
        )
        return [*self.keys, *self.renames, *around]
