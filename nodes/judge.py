"""Directors: named, accountable agents whose judgements must come before the skills they own.

Judge is a Signal whose result is a Judgement. Skill has its child's status; a flow is refused if it
can reach one without a judgement from each of its directors.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from py_trees.behaviour import Behaviour
from py_trees.decorators import PassThrough

from bt_decision.core import events
from bt_decision.core.frame import Frame
from bt_decision.core.functions import Function
from bt_decision.core.names import Scope
from bt_decision.core.node import Branch, Name, Node, NodeSpec
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields
from bt_decision.errors import FlowError, InvalidInput
from bt_decision.nodes.findings import Judgement
from bt_decision.nodes.signal import Signal


@dataclass(frozen=True)
class Director:
    """An agent with a name, and the person who answers for it."""

    name: str
    accountable: str | None = None


class JudgeFunction(Function):
    def record(self, run: RunState, key: str, value: Any) -> Fields:
        if not isinstance(value, Judgement):
            raise InvalidInput(f"{self.spec.name}() must return a Judgement, not {value!r:.60}")
        grounds = run.freeze(value.model_dump(exclude={"choice"}), key)
        return {"value": run.freeze(value.choice, key), "code": self.digest, "grounds": grounds}


class Judge(Signal):
    """A director's judgement. Its choice is stored, and its grounds are recorded."""

    class Spec(Signal.Spec, tag="Judge", kw_only=True):
        director: Name
        accountable: Name | None = None

    function_type = JudgeFunction

    def __init__(
        self,
        name: str,
        director: Director | str,
        fn: Callable[..., Any],
        version: str | None = None,
        *,
        key: str | None = None,
        args: Mapping[str, str] | None = None,
    ) -> None:
        who = director if isinstance(director, Director) else Director(director)
        function = JudgeFunction(fn, version, args)
        spec = self.Spec(
            name=name,
            fn=function.spec,
            key=key,
            director=who.name,
            accountable=who.accountable,
        )
        Node.__init__(self, spec, fn=function)

    def bind(self, scope: Scope) -> None:
        super().bind(scope)
        if self.spec.on_error is not None or self.spec.finding:
            raise FlowError("a Judge has no on_error or finding. Put it in a Retry.")

    def note(self, frame: Frame, result: Fields) -> None:
        super().note(frame, result)
        if "error" not in result:
            who = {"director": self.spec.director, "accountable": self.spec.accountable}
            grounds = frame.run.unshelve(result.get("grounds", {}))
            judgement = who | {"choice": result["value"]} | grounds
            frame.run.note(events.JUDGEMENT_RECORDED, self.slot + frame.scope, judgement)


class Skill(Node):
    """Work that its directors own."""

    class Spec(NodeSpec, tag="Skill"):
        child: Branch
        directors: list[Name]

    branch_fields = ("child",)
    is_stock = True

    def __init__(
        self, name: str, child: Behaviour, directors: Director | str | Sequence[Director | str]
    ) -> None:
        owners = [directors] if isinstance(directors, Director | str) else directors
        names = [owner.name if isinstance(owner, Director) else owner for owner in owners]
        super().__init__(self.Spec(name=name, child=child, directors=names))

    def bind(self, scope: Scope) -> None:
        if not self.spec.directors:
            raise FlowError("it needs at least one director.")
        for director in self.spec.directors:
            if not self.judges(director):
                raise FlowError(f'its director "{director}" judges nothing. Put a Judge before it.')

    def judges(self, director: str) -> list[Node]:
        nodes = self.program.nodes
        return [n for n in nodes if isinstance(n, Judge) and n.spec.director == director]

    def behaviour(self, children: Sequence[Behaviour]) -> Behaviour:
        return PassThrough(self.name, children[0])
