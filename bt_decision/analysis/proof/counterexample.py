"""A path, told so that a person can follow it."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from bt_decision.analysis.proof.happenings import Happening, Kind
from bt_decision.analysis.proof.lifetimes import requirements_of
from bt_decision.analysis.proof.search import Path
from bt_decision.analysis.proof.variables import ABSENT, PRESENT
from bt_decision.core.node import Node
from bt_decision.words import visible

_CORRECTION = "The engine refuses a correction once an action has relied on the fact."
_ARRIVAL = "A late fact does not restart a run if an action has relied on its absence."
_MOST_ALIKE = 6


class Line(NamedTuple):
    """`node` is a path, and is empty for what happens to the run as a whole."""

    node: str
    name: str
    text: str


@dataclass(frozen=True)
class Counterexample:
    """`facts` gives values that lead this way, and `caveats` says what was taken on trust."""

    steps: tuple[Line, ...]
    facts: tuple[str, ...]
    caveats: tuple[str, ...]

    def __str__(self) -> str:
        shown = _shortened(self.steps)
        width = min(max(len(one_line(line.name)) for line in shown), 32)
        lines = [
            f"  {one_line(line.name):<{width}}  {one_line(line.text)}"
            if line.name
            else f"  {one_line(line.text)}"
            for line in shown
        ]
        if self.facts:
            lines.append(f"For example: {one_line(', '.join(self.facts))}.")
        lines += [f"Note: {one_line(caveat)}" for caveat in self.caveats]
        return "\n".join(lines)


def one_line(text: str) -> str:
    """An expression may have been written over several lines."""
    return visible(" ".join(text.split()))


def quoted(node: Node) -> str:
    return f'"{node.name if len(node.program.named[node.name]) == 1 else node.path}"'


def _shortened(steps: tuple[Line, ...]) -> list[Line]:
    shown = []
    for is_miss, group in groupby(steps, lambda line: line.text.startswith("no: ")):
        lines = list(group)
        if is_miss and len(lines) > _MOST_ALIKE:
            lines[2:-2] = [Line("", "", f"... and {len(lines) - 4} more that do not hold ...")]
        shown += lines
    return shown


def tell(path: Path, last: Node | None, ending: str) -> Counterexample:
    lines, caveats = [], {}
    has_acted = False
    arrivals = _arrivals(path)
    for position, happening in enumerate(path.happenings):
        for label in arrivals.get(position, ()):
            lines.append(_line(None, f"{label} is supplied, and the run goes on where it is"))
            caveats[_ARRIVAL] = True
        if text := _text_of(happening):
            lines.append(_line(happening.node, text))
        has_acted = has_acted or happening.kind is Kind.ACTED
        if happening.kind is Kind.CORRECTED and has_acted:
            caveats[_CORRECTION] = True
        elif happening.kind is Kind.TOLD and happening.detail.caveat:
            caveats[happening.detail.caveat] = True
    lines.append(_line(last, ending))
    examples: dict[str, list[str]] = {}
    in_order = sorted(path.values.items(), key=lambda item: (item[0][0].label, item[0][1]))
    for (variable, _), mask in in_order:
        told = examples.setdefault(variable.label, [])
        if (example := variable.example(mask & variable.full)) and example not in told[-1:]:
            told.append(example)
        if not variable.is_exact:
            caveats[f"{variable.label} is not worked out, and is taken to go either way."] = True
    facts = tuple(" and later ".join(told) for told in examples.values() if told)
    return Counterexample(tuple(lines), facts, tuple(caveats))


def _arrivals(path: Path) -> dict[int, list[str]]:
    """The facts that go from absent to present at each position."""
    found: dict[int, list[str]] = {}
    for position, ways in zip(*requirements_of(path.happenings), strict=True):
        if path.happenings[position].kind is not Kind.TESTED:
            old, new = ways[0]
            if (path.values.get(old), path.values.get(new)) == (ABSENT, PRESENT):
                found.setdefault(position, []).append(old[0].label)
    return found


def _line(node: Node | None, text: str) -> Line:
    return Line("", "", text) if node is None else Line(node.path, node.name, text)


def _text_of(happening: Happening) -> str:
    kind, node, detail = happening
    if kind is Kind.TOLD:
        return str(detail.text)
    if node is None:
        return ""
    if kind is Kind.TESTED:
        words = ("not triggered", "triggered") if node.kind == "Boundary" else ("no", "yes")
        return f"{words[detail.holds]}: {detail.text}"
    if kind is Kind.SUCCEEDED and node.kind in ("Decide", "Rule"):
        return f'decides "{node.spec.outcome}"'
    return ""
