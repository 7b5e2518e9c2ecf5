"""Aggregate: several agents' signals, side by side, combined into one value.

RUNNING until every child has stored its value, then SUCCESS. It also stores `<key>.disagreement`.
"""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal

from msgspec import Meta
from py_trees.behaviour import Behaviour

from bt_decision.core import events
from bt_decision.core.calls import FunctionSpec
from bt_decision.core.frame import Frame
from bt_decision.core.functions import function_of, spec_of
from bt_decision.core.interrupts import Fault, NeedsCode
from bt_decision.core.names import Scope
from bt_decision.core.node import RUNNING, SUCCESS, Branch, Claim, Name, Node, NodeSpec, Reply
from bt_decision.core.values import Fields, Frozen, snapshot_id
from bt_decision.errors import FlowError, InvalidInput

Weight = Annotated[float, Meta(gt=0, le=1e12)]


class Aggregate(Node):
    """Combines its children's values `by` "vote", by "mean", or by a function of `values`, a list.

    For a vote, disagreement is the share of the weight that the winner did not get; a tie stores no
    value. For a mean, or a function of numbers, it is the highest value less the lowest.
    """

    class Spec(NodeSpec, tag="Aggregate"):
        children: list[Branch]
        method: Literal["vote", "mean"] | None = None
        fn: FunctionSpec | None = None
        weights: list[Weight] | None = None
        key: Name | None = None

    branch_fields = ("children",)
    is_concurrent = True
    key: str

    def __init__(
        self,
        name: str,
        *children: Behaviour,
        by: Literal["vote", "mean"] | Callable[..., Any] = "vote",
        weights: Sequence[float] | Mapping[str, float] | None = None,
        version: str | None = None,
        key: str | None = None,
    ) -> None:
        function = function_of(None if isinstance(by, str) else by, version)
        if isinstance(weights, Mapping):
            if unknown := set(weights) - {child.name for child in children}:
                raise FlowError(f'Aggregate "{name}" has a weight but no child "{min(unknown)}".')
            weights = [weights.get(child.name, 1) for child in children]
        spec = self.Spec(
            name=name,
            children=list(children),
            method=by if isinstance(by, str) else None,
            fn=spec_of(function),
            weights=None if weights is None else list(weights),
            key=key,
        )
        super().__init__(spec, fn=function)

    def stores(self) -> dict[str, Claim]:
        name = self.spec.key or self.name
        return {name: Claim.SOLE, f"{name}.disagreement": Claim.SOLE}

    def bind(self, scope: Scope) -> None:
        spec = self.spec
        if not self.branches or (spec.weights and len(spec.weights) != len(self.branches)):
            raise FlowError("it needs at least one child, and one weight for each if any is given.")
        if (spec.method is None) == (spec.fn is None):
            raise FlowError("it needs either a method or a function.")
        self.sources = [self._source(child) for child in self.branches]
        self.reads |= set(self.sources)
        self.weights = [Fraction(repr(w)) for w in spec.weights or [1] * len(self.branches)]
        if spec.fn:
            self.bind_call("fn", spec.fn, scope, "values")

    def _source(self, child: Node) -> str:
        while child.key is None and child.branches:
            child = child.branches[-1 if child.is_stock else 0]
        if child.key is None:
            raise FlowError(f"{child.title} stores no value to combine.")
        return child.key

    def advance(self, frame: Frame) -> Reply:
        run, slot = frame.run, self.slot + frame.scope
        if frame.memory.get(slot) is True:
            return SUCCESS
        waiting = False
        for child in self.branches:
            if f"#{child.slot}{frame.scope}" not in frame.memory:
                if frame.tick(child) is RUNNING:
                    waiting = True
                else:
                    run.remember(f"#{child.slot}{frame.scope}", True)
        if waiting:
            return RUNNING
        if absent := [key for key in self.sources if key not in frame.board]:
            raise Fault(f'"{absent[0]}" gave no value to combine')
        result = self._combine(frame, [frame.board[key] for key in self.sources])
        run.note(events.SIGNAL_AGGREGATED, slot, result)
        run.remember(slot, True)
        if "value" in result:
            frame.write(self.key, result["value"])
        frame.write(list(self.writes.values())[1], result["disagreement"])
        return SUCCESS

    def _combine(self, frame: Frame, frozen: list[Frozen]) -> Fields:
        run = frame.run
        values = [run.thaw(value) for value in frozen]
        numeric = all(type(value) in (int, float, Decimal) for value in values)
        if self.spec.method == "mean" and not numeric:
            raise Fault(f"a mean needs numbers, and the values are {values!r:.200}")
        try:
            result = self._mean(frame, values) if numeric and self.spec.method != "vote" else None
        except (InvalidInput, OverflowError):
            raise Fault("the values are too large to combine") from None
        result = {"values": frozen} | (result or self._vote(frozen))
        if call := self.calls.get("fn"):
            if not run.world.has(frame, call):
                raise NeedsCode(call, self.slot + frame.scope)
            asked = run.world.ask(frame, call, call.gather(frame) | {"values": frozen})
            code = events.SIGNAL_FAILED if "error" in asked else events.SIGNAL_GENERATED
            run.note(code, self.slot + frame.scope, asked)
            if "error" in asked:
                raise Fault(asked["error"])
            result["value"] = asked["value"]
        return result

    def _mean(self, frame: Frame, values: list[Any]) -> Fields:
        # Exact arithmetic on each number's shortest text, so that 0.8 - 0.5 is 0.3.
        exact = [Fraction(str(value)) for value in values]
        mean = sum(w * v for w, v in zip(self.weights, exact, strict=True)) / sum(self.weights)
        is_money = any(type(value) is Decimal for value in values)
        return {
            name: frame.run.freeze(
                Decimal(x.numerator) / x.denominator if is_money else float(x), name
            )
            for name, x in (("value", Fraction(mean)), ("disagreement", max(exact) - min(exact)))
        }

    def _vote(self, frozen: list[Frozen]) -> Fields:
        tally: dict[str, tuple[Fraction, Frozen]] = {}
        for weight, value in zip(self.weights, frozen, strict=True):
            number = value.get("$decimal") if type(value) is dict else value
            is_number = type(value) in (int, float) or (type(value) is dict and number is not None)
            ballot = str(Fraction(str(number))) if is_number else snapshot_id(value)
            tally[ballot] = tally.get(ballot, (Fraction(), None))[0] + weight, value
        most = max(weight for weight, _ in tally.values())
        leaders = [value for weight, value in tally.values() if weight == most]
        result = {"disagreement": float(1 - most / sum(self.weights))}
        return result | {"value": leaders[0]} if len(leaders) == 1 else result

    def reset(self, frame: Frame, why: Any) -> None:
        super().reset(frame, why)
        for child in self.branches:
            frame.run.forget(f"#{child.slot}{frame.scope}")

    def revise(self, frame: Frame, changed: set[str]) -> None:
        self.reset(frame, None)
