"""A run tick by tick, from its record. No code of the flow is needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape
from itertools import groupby
from typing import TYPE_CHECKING, Any

from bt_decision.analysis.explanation.wording import instant
from bt_decision.core import events
from bt_decision.core.program import Program
from bt_decision.core.state import RunState
from bt_decision.errors import InvalidInput
from bt_decision.run import Event
from bt_decision.visualize.diagram import Diagram, Names, View, run_diagram
from bt_decision.visualize.standing import Situation, Standing, Visits

if TYPE_CHECKING:
    from bt_decision.engine import Engine

MOST_STEPS = 2_000
_CODES = {name: code for code, name in events.TYPES.items()}


@dataclass(frozen=True)
class Moment:
    """One tick with the input that caused it, or a step without a tick, such as one vote of two.

    `written` and `removed` are its changes to the blackboard. Only a step's last moment has a
    `situation`.
    """

    tick: int
    is_tick: bool
    at: datetime
    events: Sequence[Event]
    written: dict[str, Any]
    removed: list[str]
    situation: Situation | None
    program: Program


class Timeline:
    """`ticks` are numbered from 1, as in the ledger's `events` view."""

    def __init__(self, engine: "Engine", run_id: str) -> None:
        self._engine = engine
        if engine.get(run_id).state.seq >= MOST_STEPS:
            raise InvalidInput(
                f'Run "{run_id}" has more than {MOST_STEPS:,} steps, too many to go through tick '
                "by tick. Draw it as it stands, or query its events."
            )
        history = engine.history(run_id)
        self.run = history[-1]
        self.moments: list[Moment] = []
        steps = {n: list(e) for n, e in groupby(engine.events(run_id), lambda event: event.step)}
        before = None
        # A step that was committed between the two readings is left out.
        history.reverse()
        while history:  # Each state is dropped once read: together they can be large.
            state = history.pop().state
            ticked = self.moments[-1].tick if self.moments else 0
            self.moments += _moments(steps.get(state.seq, []), ticked, before, state)
            before = state
        self.ticks = [moment.tick for moment in self.moments if moment.is_tick]

    def draw(
        self,
        tick: int | None = None,
        *,
        fold: bool | Names = True,
        unfold: Names = (),
        subtree: str | None = None,
        legend: bool = True,
    ) -> Diagram:
        """The run as a tick left it, on the version that it had then; by default, as it is now."""
        if tick is not None and tick not in self.ticks:
            known = f"Its ticks are 1 to {self.ticks[-1]}." if self.ticks else "It has none yet."
            raise InvalidInput(f'Run "{self.run.id}" has no tick {tick!r}. {known}')
        moment, visits = next(
            (moment, visits)
            for moment, visits in self.replayed()
            if moment.tick == tick or moment is self.moments[-1]
        )
        program = moment.program
        heading = [
            f"{self.run.id}: tick {moment.tick:,} of {len(self.ticks):,}",
            f"{program.name} · version {program.version[:8]} · {instant(moment.at)}",
        ]
        view = View(fold, unfold, subtree)
        return run_diagram(program, standings_at(moment, visits), heading, view, legend, True)

    def html(
        self,
        *,
        fold: bool | Names = True,
        unfold: Names = (),
        subtree: str | None = None,
        legend: bool = True,
    ) -> str:
        """One offline page, which steps through the ticks. The engine must still be open."""
        from bt_decision.visualize.run_page import run_page

        why = self._engine.explain(self.run.id).html()
        return run_page(self, why, View(fold, unfold, subtree), legend)

    def replayed(self) -> Iterator[tuple[Moment, Visits]]:
        """Each moment, with the visits up to its end."""
        visits = Visits()
        for moment in self.moments:
            for event in moment.events:
                if event.path is not None:
                    visits.add(_CODES[event.type], event.path, event.item, moment.tick)
            yield moment, visits

    def __repr__(self) -> str:
        return f"<Timeline {self.run.id}: {len(self.ticks):,} ticks>"

    def _repr_html_(self) -> str:
        source = escape(self.html())
        return (
            f'<iframe sandbox="allow-scripts" width="100%" height="760" srcdoc="{source}"></iframe>'
        )


def standings_at(moment: Moment, visits: Visits) -> dict[str, Standing]:
    return visits.standings(moment.program, moment.situation, moment.tick)


def _moments(
    step: list[Event], ticked: int, before: RunState | None, after: RunState
) -> Iterator[Moment]:
    if not step:
        return
    # What comes before the step's first tick is that tick's cause.
    first = min(ticked + 1, step[-1].tick)
    ticks = {t: list(found) for t, found in groupby(step, lambda event: max(event.tick, first))}
    board = before.board if before else {}
    # A step stores only its last values, so each goes to the last tick that visited its writer.
    visited = {event.path: max(event.tick, first) for event in step}
    changed: dict[int, list[str]] = {}
    for key in after.board | board:
        if key not in board or key not in after.board or board[key] != after.board[key]:
            writers = after.program.writers.get(key, ())
            tick = max((visited[w.path] for w in writers if w.path in visited), default=first)
            changed.setdefault(tick, []).append(key)
    for tick, found in ticks.items():
        keys = changed.get(tick, [])
        yield Moment(
            tick=tick,
            is_tick=tick > ticked,
            at=found[0].ts,
            events=found,
            written={key: after.thaw(after.board[key]) for key in keys if key in after.board},
            removed=[key for key in keys if key not in after.board],
            situation=Situation.of(after) if tick == step[-1].tick else None,
            program=after.program,
        )
