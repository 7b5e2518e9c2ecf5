"""Why not: the smallest change to one input or signal that gives a run another outcome."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache, partial
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel

from bt_decision.analysis.simulation.divergence import first_difference
from bt_decision.analysis.simulation.history import RecordedRun
from bt_decision.analysis.simulation.playing import Stage
from bt_decision.analysis.simulation.rerun import Rerun
from bt_decision.analysis.simulation.thresholds import (
    Address,
    Scale,
    first_flip,
    hints_of,
    replaced,
    scale_of,
    thresholds,
)
from bt_decision.analysis.simulation.what_if import fate, needs
from bt_decision.analysis.simulation.wording import line, table
from bt_decision.core.values import Fields, Record
from bt_decision.errors import Conflict, InvalidInput, did_you_mean
from bt_decision.flow import Flow

_EVEN_STEPS = 16
_FARTHEST = 10_000  # times the value
_MOST_PARTS = 200
_SHARE: Fields = {"minimum": 0, "maximum": 1}


@dataclass(frozen=True)
class Alternative:
    """One change, and what ticking the run again with it gave: an `outcome`, or a wait it `needs`.

    `size` is the change as a share of the larger value; a change of category has the size 1.
    """

    key: str
    kind: Literal["input", "signal"]
    value: Any
    to: Any
    outcome: str | None
    needs: str | None
    node: str | None
    size: float


@dataclass(frozen=True)
class WhyNot:
    """`changes` give another outcome, smallest first. `referrals` would put the case to a person.

    `untried` lists the keys that feed a signal whose code this process lacks.
    """

    run_id: str
    outcome: str
    wanted: str | None
    changes: list[Alternative]
    referrals: list[Alternative]
    untried: list[str]

    @property
    def smallest(self) -> Alternative | None:
        return self.changes[0] if self.changes else None

    def to_dict(self) -> Fields:
        return asdict(self)

    def __str__(self) -> str:
        goal = line(self.wanted or "another outcome")
        lines = [f"{line(self.run_id)}: {line(self.outcome)}"]
        if not self.changes:
            lines += ["", f"No change to one input or signal was found that gives {goal}."]
        sections = {f"It would have had {goal} with": self.changes}
        sections["It would have gone to a person with"] = self.referrals
        for title, found in sections.items():
            rows = [
                (one.key, one.kind, _shown(one.value), _shown(one.to), one.outcome or "", one.node)
                for one in found
            ]
            outcome = "outcome" if found is self.changes else ""
            header = ("key", "", "was", "if it were", outcome, "through")
            lines += ["", f"{title}:", *table(header, rows, 6)] if rows else []
        if self.untried:
            lines += [
                "",
                f"Not tried, for want of the flow's code: {line(', '.join(self.untried))}",
            ]
        return "\n".join(lines)


def _shown(value: Any) -> str:
    return f"{value:,}" if type(value) is int else f"{value!s:.60}"


class _Target(NamedTuple):
    kind: Literal["input", "signal"]
    address: Address
    value: Any
    schema: Fields

    @property
    def label(self) -> str:
        key, *path = self.address
        return str(key) + "".join(f"[{p}]" if type(p) is int else f".{p}" for p in path)


def why_not(
    flow: Flow, history: RecordedRun, wanted: str | None, keys: Iterable[str] | None
) -> WhyNot:
    run = history.run
    if history.is_erased:
        raise Conflict(f'Run "{run.id}" cannot be tried again: its data was erased.')
    if wanted is not None and wanted not in flow.outcomes:
        hint = did_you_mean(wanted, flow.outcomes)
        raise InvalidInput(f'Flow "{flow.name}" never gives the outcome "{wanted}".{hint}')
    if wanted == fate(run):
        raise InvalidInput(f'Run "{run.id}" has the outcome "{wanted}" already.')
    search = _Search(flow, history, wanted)
    changes, referrals = [], []
    # Any change voids an answer that a person gave, so that much would be no news.
    was_asked = any(asked.wait.kind == "human" for asked in history.asked.values())
    for target in _chosen(list(search.targets()), keys):
        attempt = cache(partial(search.attempt, target))
        if change := search.nearest(target, attempt, search.is_wanted):
            changes.append(change)
        referral = None if was_asked else search.nearest(target, attempt, _is_referred, change)
        if referral and (change is None or referral.size <= change.size):
            referrals.append(referral)
    changes, referrals = (sorted(found, key=lambda one: one.size) for found in (changes, referrals))
    return WhyNot(run.id, fate(run), wanted, changes, referrals, list(search.untried))


def _chosen(targets: list[_Target], keys: Iterable[str] | None) -> list[_Target]:
    if keys is None:
        return targets
    names = [keys] if isinstance(keys, str) else list(keys)
    known = {name for target in targets for name in (target.label, str(target.address[0]))}
    for name in set(names) - known:
        raise InvalidInput(f'The run\'s path reads no "{name}".{did_you_mean(name, known)}')
    return [target for target in targets if target.label in names or target.address[0] in names]


def _is_referred(rerun: Rerun) -> bool:
    return any(wait.kind == "human" for wait in rerun.run.waits.values())


class _Search:
    def __init__(self, flow: Flow, history: RecordedRun, wanted: str | None) -> None:
        self.stage, self.history, self.wanted = Stage(flow, None, 0, 0), history, wanted
        self.hints = hints_of(thresholds(flow.program))
        self.untried: dict[str, None] = {}

    def targets(self) -> Iterator[_Target]:
        """The inputs and signals, and their parts, that something on the run's path has read."""
        run = self.history.run
        program = run.program
        visited = {program.at(slot) for slot in run.marks()}
        read = {key for node in visited for key in self.stage.steering_reads(node)}
        for key in program.inputs:
            for path, value in _parts(self._data(key)) if key in read else ():
                choices = program.shape(key).inside(path).choices or [{}]
                yield _Target("input", (key, *path), value, choices[0])
        for node in sorted(visited, key=lambda node: node.number):
            for part, key in getattr(node, "parts", {}).items():
                if key in read and key in run.board and part != "candidates":
                    declared = getattr(node.calls["fn"].function, "value_type", None)
                    schema = _schema_of(declared) if part == "value" else _SHARE
                    for path, value in _parts(self._data(key)):
                        yield _Target("signal", (key, *path), value, {} if path else schema)

    def _data(self, key: str) -> Any:
        return _unpacked(self.history.run.thaw(self.history.run.board[key]))

    def attempt(self, target: _Target, value: Any) -> Rerun:
        key = str(target.address[0])
        change = {key: replaced(self._data(key), target.address[1:], value)}
        inputs, signals = (change, None) if target.kind == "input" else (None, change)
        rerun = Rerun(self.stage, self.history, inputs=inputs, signals=signals)
        rerun.rerun()
        if any(wait.kind == "code" for wait in rerun.run.waits.values()):
            self.untried[target.label] = None
        return rerun

    def is_wanted(self, rerun: Rerun) -> bool:
        run = rerun.run
        if rerun.obstacle or run.status != "completed" or run.outcome is None:
            return False
        return run.outcome == self.wanted if self.wanted else fate(run) != fate(self.history.run)

    def nearest(
        self,
        target: _Target,
        attempt: Callable[[Any], Rerun],
        is_goal: Callable[[Rerun], bool],
        within: Alternative | None = None,
    ) -> Alternative | None:
        hints, value = self.hints.get(target.address, []), target.value
        if scale := scale_of(value, target.schema, hints):
            far = None if within is None else abs(scale.step_of(within.to) - scale.step_of(value))
            found = _along(scale, value, hints, lambda to: is_goal(attempt(to)), far)
        else:
            options = [not value] if type(value) is bool else target.schema.get("enum", hints)
            plain = (to for to in options if to != value and not isinstance(to, list | dict))
            found = next((to for to in plain if is_goal(attempt(to))), None)
        if found is None:
            return None
        rerun = attempt(found)
        node, lacking = first_difference(rerun, values=False)[0], needs(rerun)
        outcome = rerun.run.outcome if rerun.run.status == "completed" else None
        size, name = _size(value, found) if scale else 1.0, node.name if node else None
        return Alternative(target.label, target.kind, value, found, outcome, lacking, name, size)


def _schema_of(declared: Any) -> Fields:
    if declared is float:
        return {"type": "number"}
    if get_origin(declared) is Literal:
        return {"enum": list(get_args(declared))}
    is_enum = isinstance(declared, type) and issubclass(declared, Enum)
    return {"enum": list(declared)} if is_enum else {}


def _along(
    scale: Scale, value: Any, hints: list[Any], is_goal: Callable[[Any], bool], far: int | None
) -> Any:
    """Outwards in both directions, at thresholds and at growing distances, then back by halves."""
    here = scale.step_of(value)
    size = max(abs(here), 100) if not isinstance(value, date) else 2**25
    is_bounded = scale.low is not None and scale.high is not None and not isinstance(value, date)
    width = scale.high - scale.low if is_bounded else 2 * size  # type: ignore[operator]
    distances = {2**power for power in range((size * _FARTHEST).bit_length())}
    distances |= {width * n // _EVEN_STEPS for n in range(_EVEN_STEPS)}
    steps = {here + sign * distance for distance in distances for sign in (-1, 1)}
    steps |= {*scale.around(hints), *(end for end in (scale.low, scale.high) if end is not None)}

    def is_past(step: int) -> bool:
        try:
            return bool(scale.value_at(step) != value and is_goal(scale.value_at(step)))
        except OverflowError:
            return False

    nearest, found = {-1: here, 1: here}, []
    for step in sorted(filter(scale.allows, steps), key=lambda step: (abs(step - here), step)):
        side = 1 if step > here else -1
        # This side may still hold a nearer change if its last step was nearer than the best.
        if side in nearest and (far is None or abs(nearest[side] - here) < far):
            if is_past(step):
                found.append(first_flip(is_past, nearest.pop(side), step)[1])
                far = min(abs(one - here) for one in found)
            else:
                nearest[side] = step
    return scale.value_at(min(found, key=lambda step: abs(step - here))) if found else None


def _size(value: Any, to: Any) -> float:
    if isinstance(value, date):
        return min(1.0, float(abs(to - value) / timedelta(days=365)))
    if isinstance(to, Decimal):  # A default may be a float, whatever its field's type.
        value = Decimal(str(value))
    return float(abs(to - value) / max(abs(value), abs(to)))


def _unpacked(value: Any) -> Any:
    """Models as dicts, so that one part can be replaced."""
    if isinstance(value, BaseModel | Record) or type(value) is dict:
        return {name: _unpacked(part) for name, part in dict(value).items()}
    return [_unpacked(item) for item in value] if type(value) is list else value


def _parts(value: Any) -> list[tuple[Address, Any]]:
    if isinstance(value, dict | list):
        inner = value.items() if isinstance(value, dict) else enumerate(value)
        parts = [((name, *path), leaf) for name, part in inner for path, leaf in _parts(part)]
        return parts[:_MOST_PARTS]
    return [((), value.value if isinstance(value, Enum) else value)]
