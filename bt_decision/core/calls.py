"""How a node calls a user's function: what the spec says about it, and where its arguments are."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from bt_decision.core.interrupts import Missing
from bt_decision.core.names import RUN_NAMES, Scope
from bt_decision.core.values import Fields

if TYPE_CHECKING:
    from bt_decision.core.frame import Frame
    from bt_decision.core.functions import Function
    from bt_decision.core.node import Node

# When a parameter's fact is absent: wait for it, pass None, or leave it to its default.
Absent = Literal["wait", "none", "default"]


class FunctionSpec(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A function as data. `keys` names the blackboard key of a parameter called something else."""

    name: str
    parameters: dict[str, Absent] = {}
    keys: dict[str, str] = {}
    version: str | None = None


class Call:
    """One node's use of one function. `role` is the spec field that names the function."""

    def __init__(
        self,
        node: "Node",
        role: str,
        spec: FunctionSpec,
        scope: Scope,
        supplied: Collection[str] = (),
    ) -> None:
        self.node, self.role, self.spec = node, role, spec
        program = scope.program
        # Workers find the waits that they can serve by this id.
        self.id = f"{program.version[:16]}:{node.number}:{role}"
        # The Flow fills these in: the code, or why this process has none.
        self.function: Function | None = None
        self.missing = "this process was not given the flow's code"
        self.supplied = [name for name in spec.parameters if name in supplied]
        self.facts: list[tuple[str, str, Absent]] = []
        self.constants: list[tuple[str, str]] = []
        for name, absent in spec.parameters.items():
            wanted = spec.keys.get(name, name)
            if name in supplied or (absent == "default" and scope.find(wanted) is None):
                continue
            key = scope.require(
                wanted, "in args" if name in spec.keys else f"among the parameters of {spec.name}()"
            )
            if key in program.params or key in RUN_NAMES:
                self.constants.append((name, key))
            else:
                self.facts.append((name, key, absent))
        self.keys = frozenset(source[1] for source in (*self.facts, *self.constants))
        self.absences = frozenset(key for _, key, absent in self.facts if absent != "wait")

    def gather(self, frame: "Frame", *, patient: bool = True) -> Fields:
        """The frozen arguments. Raises Missing if one is worth waiting for."""
        board = frame.board
        args = {}
        for name, key, absent in self.facts:
            value = board.get(key)
            if value is None and (key not in board or key in frame.run.program.inputs):
                if absent == "default":
                    continue
                if absent == "wait" and patient:
                    raise Missing(key, key)
            args[name] = value
        for name, key in self.constants:
            args[name] = frame.constant(key)
        return args

    def same_args(self, before: Fields, after: Fields) -> bool:
        """Whether a recorded result still answers these arguments. Time passing does not count."""
        clock = {name: None for name, key in self.constants if key == "now"}
        return before | clock == after | clock
