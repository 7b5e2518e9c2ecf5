"""`draw`, and the Diagram that it returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

from bt_decision.core.program import Program
from bt_decision.errors import InvalidInput
from bt_decision.flow import Flow
from bt_decision.run import Run
from bt_decision.visualize import notations, page
from bt_decision.visualize.changes import Comparison
from bt_decision.visualize.folding import fold_named, fold_to_fit
from bt_decision.visualize.layout import lay_out
from bt_decision.visualize.legend import marks_in
from bt_decision.visualize.outline import Box, Outline, outline_of, walk
from bt_decision.visualize.picture import Picture
from bt_decision.visualize.saving import write_file
from bt_decision.visualize.standing import (
    PLAIN,
    Situation,
    Standing,
    Visits,
    standing_of,
    turning_points,
)
from bt_decision.visualize.traffic import Traffic, busiest, check_traffic, traffic_standing
from bt_decision.words import counted

Names = str | Iterable[str]
_MOST_NOTES = 6


class Diagram:
    """A flow, drawn. It prints as a tree, and shows as a picture in a notebook."""

    def __init__(
        self,
        outline: Outline,
        standing: Callable[[Box], Standing],
        heading: Sequence[str],
        legend: bool = True,
        by_tick: bool = False,
    ) -> None:
        self._outline, self._heading = outline, heading
        self._standings = {box: standing(box) for _, box in walk(outline)}
        self._marks = marks_in(self._standings.items(), by_tick) if legend else None

    @cached_property
    def _picture(self) -> Picture:
        return Picture(lay_out(self._outline, self._standings.items()), self._heading, self._marks)

    def svg(self) -> str:
        """One <svg> element, fit for a file or for a page with a strict security policy."""
        return self._picture.svg(list(self._standings.values()), ". ".join(self._heading))

    def png(self) -> bytes:
        return self._picture.printed(list(self._standings.values()), "png")

    def pdf(self) -> bytes:
        return self._picture.printed(list(self._standings.values()), "pdf")

    def dot(self) -> str:
        return notations.dot(self._outline, self._standings, self._heading)

    def mermaid(self) -> str:
        return notations.mermaid(self._outline, self._standings, self._heading)

    def text(self) -> str:
        return notations.tree(self._outline, self._standings, self._heading)

    def html(self) -> str:
        return page.document(self._heading[0], page.figure(self.svg()))

    def save(self, path: str | PathLike[str]) -> Path:
        """Write it in the format that the file's ending names."""
        method = _FORMATS.get(Path(path).suffix.lower())
        if method is None:
            raise InvalidInput(f'"{path}" names no format. End it in one of {", ".join(_FORMATS)}.')
        return write_file(path, method(self))

    def __str__(self) -> str:
        return self.text().rstrip("\n")

    __repr__ = __str__

    def _repr_svg_(self) -> str:
        return self.svg()


_FORMATS: dict[str, Callable[[Diagram], str | bytes]] = {
    ".svg": Diagram.svg,
    ".png": Diagram.png,
    ".pdf": Diagram.pdf,
    ".html": Diagram.html,
    ".dot": Diagram.dot,
    ".gv": Diagram.dot,
    ".mmd": Diagram.mermaid,
    ".txt": Diagram.text,
}


@dataclass(frozen=True)
class View:
    """Which part of a flow to show; `draw` describes the fields."""

    fold: bool | Names = True
    unfold: Names = ()
    subtree: str | None = None

    def of(
        self,
        program: Program,
        outline: Outline,
        wanted: Iterable[str] = (),
        visited: Iterable[str] = (),
    ) -> Outline:
        if self.subtree is not None:
            path = program.find(self.subtree).path
            found = (box for _, box in walk(outline) if box.path == path)
            outline = (replace(next(b for b in found if b.change != "removed"), label=""),)
        opened = {n.path for name in _each(self.unfold) for n in program.find(name).subtree()}
        if not isinstance(self.fold, bool):
            return fold_named(outline, {program.find(name).path for name in _each(self.fold)})
        if self.fold:
            return fold_to_fit(outline, frozenset({*wanted, *opened}), frozenset(visited))
        return outline


def _each(names: Names) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def draw(
    flow: Flow | Run,
    run: Run | None = None,
    *,
    traffic: Traffic | None = None,
    before: Flow | None = None,
    fold: bool | Names = True,
    unfold: Names = (),
    subtree: str | None = None,
    legend: bool = True,
) -> Diagram:
    """A flow's diagram, with at most one of these marked on it:

    - `run`: the path that it took and where it waits. A run is drawn on its own version, and
      needs no flow: `draw(run)`.
    - `traffic`: counts of runs, from `ledger_traffic` or a simulation.
    - `before`: the differences from an earlier version.

    A large flow is folded to fit, except for the subtrees named in `unfold`. `fold=False` draws
    every node, and `fold=names` folds just those. `subtree` draws one node and what is beneath it.
    """
    if isinstance(flow, Run) and run is None:
        run = flow
    _check(flow, run, traffic, before)
    view = View(fold, unfold, subtree)
    if run is not None:
        state = run.state
        standings = Visits.of(state).standings(state.program, Situation.of(state))
        return run_diagram(state.program, standings, run_heading(run), view, legend)
    assert isinstance(flow, Flow)
    program, version = flow.program, f"version {flow.version[:8]}"
    if before is not None:
        comparison = Comparison(before, flow)
        versions = f"from version {before.version[:8]} to {flow.version[:8]}"
        same = ": no changes" * (before.version == flow.version)
        heading = [flow.name, versions + same, *_few(comparison.notes)]
        return Diagram(view.of(program, comparison.outline), lambda _: PLAIN, heading, legend)
    if traffic is not None:
        check_traffic(program, traffic)
        most = busiest(traffic)
        outline = view.of(program, outline_of(program), visited=traffic)
        heading = [flow.name, f"{version} · {counted(most, 'run')}"]
        return Diagram(outline, lambda box: traffic_standing(box, traffic, most), heading, legend)
    outline = view.of(program, outline_of(program))
    return Diagram(outline, lambda _: PLAIN, [flow.name, version], legend)


def _check(flow: object, run: object, traffic: object, before: object) -> None:
    if not isinstance(flow, Flow | Run):
        raise InvalidInput(f"draw takes a Flow or a Run, not {flow!r:.80}.")
    for name, given, kind, example in (
        ("run", run, Run, "a Run, such as engine.get(id)"),
        ("traffic", traffic, Mapping, "a mapping, such as report.traffic"),
        ("before", before, Flow, "a Flow, such as engine.flow(version)"),
    ):
        if given is not None and not isinstance(given, kind):
            raise InvalidInput(f"{name} must be {example}, not {given!r:.80}.")
    if sum(given is not None for given in (run, traffic, before)) > 1:
        raise InvalidInput("A diagram shows one of a run, traffic or changes. Draw one for each.")
    if isinstance(flow, Flow) and isinstance(run, Run) and run.flow != flow.name:
        raise InvalidInput(f'Run "{run.id}" is of the flow "{run.flow}", not "{flow.name}".')


def run_diagram(
    program: Program,
    standings: Mapping[str, Standing],
    heading: Sequence[str],
    view: View,
    legend: bool,
    by_tick: bool = False,
) -> Diagram:
    wanted = turning_points(program, [standings])
    outline = view.of(program, outline_of(program), wanted, standings)
    return Diagram(outline, lambda box: standing_of(box, standings), heading, legend, by_tick)


def run_heading(run: Run) -> list[str]:
    title = f"{run.id}: {run.status}" + (f", {run.outcome}" if run.outcome else "")
    facts = [run.flow, f"version {run.version[:8]}"]
    facts += [f"proposed: {run.proposed}"] if run.proposed and not run.outcome else []
    notes = [run.error] if run.error else [f"Waits for {wait.what}" for wait in run.waits]
    return [title, " · ".join(facts), *_few(list(dict.fromkeys(notes)))]


def _few(notes: Sequence[str]) -> Sequence[str]:
    if len(notes) <= _MOST_NOTES:
        return notes
    return [*notes[: _MOST_NOTES - 1], f"and {len(notes) - _MOST_NOTES + 1:,} more"]
