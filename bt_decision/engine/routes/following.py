"""Known routes as trees: following one, and growing them."""

from collections import Counter
from collections.abc import Hashable, Iterator
from threading import Lock
from typing import Any, NamedTuple

from bt_decision.core import ticking
from bt_decision.core.calls import Call
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Fault, Missing
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields
from bt_decision.core.world import World
from bt_decision.engine.routes.lessons import Act, Lesson, lessons_of

# Learning a route costs several ticks, so one that is seldom taken is not worth it.
LEARNT_AFTER = 3
MOST_TURNS = 20_000
# Later in a run, histories are long and seldom shared.
_LAST_STEP = 8


class Ending(NamedTuple):
    """What the tick left that is the same for every case on the route."""

    trail: list[str]
    status: str
    written: dict[str, None]
    # Where a value is the case's own, this only keeps its place in the order.
    remembered: Fields
    forgotten: list[str]


class Turn:
    """One event of a route. Without an act, it is an ending, or a branch not yet learnt."""

    __slots__ = ("act", "before", "ending", "no", "signal", "yes")

    def __init__(self, before: "Turn | None" = None) -> None:
        self.before = before
        self.act: Act | None = None
        self.signal: Call | None = None
        self.ending: Ending | None = None

    def teach(self, lesson: Lesson) -> "Turn":
        if self.act is None:  # The act comes last, since other threads follow without the lock.
            self.yes, self.no, self.signal = Turn(self), Turn(self), lesson.signal
            self.act = lesson.act
        return self.yes if lesson.answer else self.no

    def signals_before(self) -> Iterator[Call | None]:
        """For each earlier event, latest first."""
        turn = self
        while turn.before:
            yield (turn := turn.before).signal


class Routes:
    def __init__(self) -> None:
        self._starts: dict[Hashable, Turn] = {}
        self._sightings: Counter[int] = Counter()
        self._size = 0
        self._lock = Lock()

    def proceed(self, frame: Frame) -> None:
        """As `ticking.proceed`."""
        run = frame.run
        if run.waits or run.ending or run.seq > _LAST_STEP or "dry_run" in run.memory:
            return ticking.proceed(frame)
        start = run.program, run.outcome, *run.trails, *run.trail, *run.remembered
        turn = self._starts.get(start)
        if turn is None:
            return self._tick(frame, start)
        notes, noted, tokens = run.notes, len(run.notes), len(run.trail)
        before = run.board.copy(), run.memory.copy(), run.remembered.copy(), run.outcome
        try:
            while act := turn.act:
                answer, note = act(frame)
                notes.append(note)
                turn = turn.yes if answer else turn.no
        except (Missing, Fault):
            pass
        if ending := turn.ending:
            run.trail[tokens:], run.status, written, shared, forgotten = ending
            run.ticks += 1
            run.written |= written
            run.remembered = shared | run.remembered
            run.memory |= run.remembered
            for key in forgotten:
                del run.memory[key]
            return None
        # Nothing of the route stays, but a signal that it has called is not called again.
        world = run.world
        run.world = _Told(world, dict(zip(turn.signals_before(), reversed(notes), strict=False)))
        del notes[noted:], run.trail[tokens:]
        run.board, run.memory, run.remembered, run.outcome = before
        try:
            return self._tick(Frame(run), start)
        finally:
            run.world = world

    def _tick(self, frame: Frame, start: Hashable) -> None:
        run = frame.run
        noted, tokens, given = len(run.notes), len(run.trail), [*run.remembered]
        ticking.proceed(frame)
        trail = "".join(run.trail[tokens:])
        with self._lock:
            if self._size + len(self._sightings) > MOST_TURNS:
                self._starts, self._sightings, self._size = {}, Counter(), 0
            self._sightings[route := hash((start, trail))] += 1
            if self._sightings[route] != LEARNT_AFTER:
                return
            if lessons := lessons_of(run, trail, run.notes[noted:]):
                turn = self._starts.setdefault(start, Turn())
                for lesson in lessons:
                    turn = turn.teach(lesson)
                turn.ending = _ending(run, trail, given, lessons)
                self._size += len(lessons)


def _ending(run: RunState, trail: str, given: list[str], lessons: list[Lesson]) -> Ending:
    own = dict.fromkeys([*given, *(key for lesson in lessons for key in lesson.remembers)])
    written = dict.fromkeys(str(lesson.signal.node.key) for lesson in lessons if lesson.signal)
    forgotten = [key for key, value in run.remembered.items() if value is None]
    return Ending([trail], run.status, written, run.remembered | own, forgotten)


class _Told:
    """A world in which some signals have their results already."""

    def __init__(self, world: World, results: dict[Call | None, Fields]) -> None:
        self._world, self._results = world, results

    def ask(self, frame: Frame, call: Call, args: Fields) -> Fields:
        return self._results.pop(call, None) or self._world.ask(frame, call, args)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world, name)
