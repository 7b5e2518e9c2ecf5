"""Cases made from a flow's input model, with values on both sides of each threshold."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import chain, islice
from random import Random
from typing import Any, NamedTuple

from bt_decision.analysis.simulation.playing import ModelRun, Stage, start_micros
from bt_decision.analysis.simulation.sampling import Sampler
from bt_decision.analysis.simulation.thresholds import (
    Threshold,
    evaluated,
    first_flip,
    hints_of,
    replaced,
    scale_of,
    thresholds,
)
from bt_decision.core.frame import Frame
from bt_decision.core.state import RunState
from bt_decision.core.times import to_datetime
from bt_decision.core.values import Fields
from bt_decision.errors import InvalidInput, did_you_mean
from bt_decision.flow import Flow
from bt_decision.flow.validation import freeze_fields, validate

_POOL = 200
_TRIES = 500
_BASES = 30


class Tried(NamedTuple):
    case: Fields
    run: RunState
    reached: set[str]


def generate_cases(
    flow: Flow,
    count: int | None = None,
    seed: int | str = 0,
    *,
    fixed: Mapping[str, Any] | None = None,
    respond: Mapping[str, Any] | None = None,
    start: datetime | None = None,
) -> list[Fields]:
    """Valid cases: first those at and beside each threshold, then random ones, `count` in all.

    By default there are 200 random ones. `fixed` gives fields that every case has. Trial runs find
    where a threshold lies, so signals are called, unless `respond` stands in for them.
    """
    return list(generated(Stage(flow, respond, seed, start_micros(start)), count, fixed))


def generated(stage: Stage, count: int | None, fixed: Mapping[str, Any] | None) -> Iterator[Fields]:
    if count is not None and (type(count) is not int or count < 0):
        raise InvalidInput(f"The number of cases must be a whole number, not {count!r:.40}.")
    generator = _Generator(stage, dict(fixed or {}))
    pool = [generator.tried(generator.random_case()) for _ in range(_POOL)]
    edges = {
        repr(case): case for one in generator.thresholds for case in generator.edges(one, pool)
    }
    cases = chain(edges.values(), (one.case for one in pool), iter(generator.random_case, None))
    return islice(cases, len(edges) + _POOL if count is None else count)


class _Generator:
    def __init__(self, stage: Stage, fixed: Fields) -> None:
        self.stage, self.fixed, program = stage, fixed, stage.flow.program
        for name in fixed.keys() - program.inputs.keys():
            hint = did_you_mean(name, program.inputs)
            raise InvalidInput(f'"{name}" is not an input field of flow "{program.name}".{hint}')
        self.thresholds = thresholds(program)
        self.hints = hints_of(self.thresholds)
        self.sampler = Sampler(program, self.hints, Random(stage.seed), to_datetime(stage.start))

    def random_case(self) -> Fields:
        for _ in range(_TRIES):
            case = self.sampler.case() | self.fixed
            try:
                validate(self.stage.flow.input, case, "The last one")
            except InvalidInput as error:
                problem = error
            else:
                return case
        raise InvalidInput(
            f"No valid case came of {_TRIES} tries. {problem} Give such a field examples=[...] in "
            "the model, or one value for all cases (fixed=, or --fix)."
        )

    def _fields(self, run: RunState, case: Fields) -> Fields:
        return freeze_fields(run, validate(self.stage.flow.input, case, ""))

    def tried(self, case: Fields) -> Tried:
        virtual = ModelRun(self.stage, "")
        virtual.claims = {}
        virtual.decide(self._fields(virtual.run, case))
        return Tried(case, virtual.run, {slot.partition("/")[0] for slot in virtual.run.marks()})

    def edges(self, threshold: Threshold, pool: list[Tried]) -> list[Fields]:
        """Made from cases that get as far as the comparison, if any does."""
        pool = [one for one in pool if threshold.node.slot in one.reached] or pool
        fact = threshold.fact
        if fact and fact.key == "outcome":
            return []
        if fact is None or fact.key not in self.stage.flow.program.inputs:
            return self._search(threshold, pool)
        best: list[Fields] = []
        values = self._values(threshold)
        for base in pool[:_BASES] if fact.key not in self.fixed else ():
            cases, results = self._beside(threshold, values, base)
            if len(results) > 1:  # Here the comparison decides the whole expression.
                return cases
            best = max(best, cases, key=len)
        return best

    def _beside(
        self, threshold: Threshold, values: list[Any], base: Tried
    ) -> tuple[list[Fields], set[bool]]:
        fact = threshold.fact
        assert fact is not None
        address, cases, results = (fact.key, *fact.path), [], set()
        for value in values:
            with suppress(LookupError, InvalidInput):
                case = replaced(base.case, address, value)
                frame = Frame(base.run, base.run.board | self._fields(base.run, case))
                results.add(bool(evaluated(threshold.whole, frame)))
                cases.append(case)
        return cases, results

    def _values(self, threshold: Threshold) -> list[Any]:
        fact = threshold.fact
        assert fact is not None
        address = (fact.key, *fact.path)
        choices = self.stage.flow.program.shape(fact.key).inside(fact.path).choices or [{}]
        others = [self.sampler.value(choices[0], address) for _ in range(20)]
        scale = scale_of(self.sampler.example(choices[0]), choices[0], self.hints.get(address, ()))
        if scale and (steps := scale.around(threshold.values)):
            return [scale.value_at(step) for step in steps]
        if isinstance(others[0], list):
            return [threshold.values, []]
        return [*threshold.values, *[v for v in others if v not in threshold.values][:1]]

    def _search(self, threshold: Threshold, pool: list[Tried]) -> list[Fields]:
        """From a case on one side to a case on the other, a field at a time, then by halves."""

        def holds(case: Fields) -> Any:
            with suppress(InvalidInput):
                return evaluated(threshold.comparison, Frame(self.tried(case).run))
            return None

        sides = {evaluated(threshold.comparison, Frame(one.run)): one.case for one in pool}
        if True not in sides or False not in sides:
            return []
        near = sides[False]
        for name, value in sides[True].items():
            far = near | {name: value}
            side = holds(far) if far != near else False
            if side is True:
                return self._narrow(near, far, name, lambda case: holds(case) is True)
            near = far if side is False else near
        return [sides[False], sides[True]]

    def _narrow(
        self, near: Fields, far: Fields, name: str, holds: Callable[[Fields], bool]
    ) -> list[Fields]:
        choices = self.stage.flow.program.shape(name).choices or [{}]
        scale = scale_of(near[name], choices[0], [far[name]])
        if scale is None or type(near[name]) is not type(far[name]):
            return [near, far]

        def case_at(step: int) -> Fields:
            return near | {name: scale.value_at(step)}

        ends = scale.step_of(near[name]), scale.step_of(far[name])
        cases = [case_at(step) for step in first_flip(lambda step: holds(case_at(step)), *ends)]
        try:
            for case in cases:
                validate(self.stage.flow.input, case, "")
        except InvalidInput:
            return [near, far]
        return cases
