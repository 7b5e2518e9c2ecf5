"""A run on a virtual clock: the real step, and an agenda of what the outside world will do."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from heapq import heappop, heappush
from typing import NamedTuple

from bt_decision.core import events, limits
from bt_decision.core.effects import is_notice
from bt_decision.core.node import Node
from bt_decision.core.state import FINISHED, OpenWait, RunState
from bt_decision.core.step import step
from bt_decision.core.ticking import describe_error, due_timer
from bt_decision.core.times import LONGEST, MICROSECOND
from bt_decision.core.values import Fields
from bt_decision.journal import Commit

TIME: Fields = {"cause": "time"}
HOUR = 3_600_000_000
# After this many sweeps in a row that change nothing, each comes twice as late as the last.
_PATIENT_SWEEPS = 1000
_EXPIRING = ("human", "task")


class Waited(NamedTuple):
    """One wait of a run. `micros` is None if it never ended."""

    node: int
    kind: str
    micros: int | None
    missed: bool = False


@dataclass(eq=False, slots=True)
class Ending:
    """How a simulated run stood when nothing more could happen. Cases on one path share one."""

    status: str
    outcome: str | None
    proposed: str | None
    error: str | None
    # How often people were asked, and the paths of the nodes that still wait.
    reviews: int
    waiting_at: tuple[str, ...]
    micros: int
    waits: tuple[Waited, ...]
    trail: str

    @property
    def took(self) -> timedelta:
        return MICROSECOND * self.micros


class VirtualRun:
    """A subclass plays the outside world: it sees each wait in `notice`, and plans what follows."""

    sweep = HOUR
    # Where the steps go, if they are to be stored.
    commit: Commit | None = None
    # The rank of the planned thing that is being done. None while a timer fires by itself.
    rank: int | None = None

    def __init__(self, run: RunState, claims: dict[str, str]) -> None:
        self.run, self.claims, self.now = run, claims, run.now
        self.agenda: list[tuple[int, int, int, int, Callable[[], object] | None]] = []
        self.waited: list[Waited] = []
        self.trails: list[str] = []
        self._planned = self._idle = 0
        self._swept = run.now

    def notice(self, wait: OpenWait) -> None:
        """This wait has just opened or changed."""

    def observe(self, trail: str) -> None:
        """A step has been taken, and the run still holds its notes."""

    def plan(self, at: int, rank: int, wait: int, act: Callable[[], object] | None) -> None:
        """Act, or else sweep, at an instant, if the wait with that number (or 0) is still open."""
        self._planned += 1
        heappush(self.agenda, (at, rank, self._planned, wait, act))

    def open_wait(self, number: int) -> OpenWait | None:
        found = self.run.find_wait(f"{self.run.id}:{number}")
        return found[1] if found else None

    def take(self, cause: str, given: Fields) -> bool:
        """One step, now. False if it changed nothing."""
        run = self.run
        was_error = run.status == "error"
        last = run.now
        if not step(run, cause, given, self.now):
            run.now = last
            return False
        trail = "".join(run.trail)
        self.trails.append(trail)
        self.observe(trail)
        self._idle, self._swept = 0, self.now
        for claim, holder in run.claims.items():
            if holder is None:
                self.claims.pop(claim, None)
            else:
                self.claims[claim] = holder
        changed = []
        for key, earlier in run.waits_before.items():
            wait = run.waits.get(key)
            if earlier and not (wait and wait.number == earlier.number):
                self.note_closed(run.program.at(earlier.slot), earlier)
            if wait and wait is not earlier:
                changed.append(wait)
        if self.commit is None:
            run.trails.append(trail)
            run.begin_step()
        else:
            self.commit.add(run, cause, was_error)
        if len(changed) > 1:
            changed.sort(key=lambda wait: (wait.detail.get("role") != "on_cancel", wait.number))
        for wait in changed:
            self.notice(wait)
        return True

    def note_closed(self, node: Node, wait: OpenWait) -> None:
        micros = self.now - wait.opened
        if not is_notice(wait) and (micros or wait.kind != "action"):
            is_deadline = wait.kind in _EXPIRING or node.kind == "Deadline"
            missed = is_deadline and wait.due is not None and self.now >= wait.due
            self.waited.append(Waited(node.number, wait.kind, micros, missed))

    def wake_of(self, wait: OpenWait) -> int | None:
        """When a sweep comes for this wait."""
        if wait.kind != "poll":
            return wait.wake
        pause = self.sweep << max(0, self._idle - _PATIENT_SWEEPS)
        return None if self._swept + pause > self.run.started + LONGEST else self._swept + pause

    def next_wake(self) -> int | None:
        run, first = self.run, self.run.first_timer()
        if first is None or self.wake_of(first) is not None:  # Then no later timer matters.
            waits = [first, *run.pressing_waits().values()]
        else:
            waits = [*run.waits.values()]
        wakes = [self.wake_of(wait) for wait in waits if wait and wait.wake is not None]
        return min((wake for wake in wakes if wake is not None), default=None)

    def may_reach(self, instant: int) -> bool:
        return True

    def play(self, until: int | None = None) -> None:
        """Jump from one happening to the next. A timer beats an answer of the same instant."""
        run, agenda = self.run, self.agenda
        while run.waits or agenda:
            while agenda and agenda[0][3] and self.open_wait(agenda[0][3]) is None:
                heappop(agenda)
            wake = self.next_wake()
            is_timer = wake is not None and (not agenda or wake <= agenda[0][0])
            at = wake if is_timer or not agenda else agenda[0][0]
            if at is None or (until is not None and at > until) or not self.may_reach(at):
                return
            if len(self.trails) > limits.STEPS_PER_CALL:
                self._stop_runaway()
                return
            self.now = max(self.now, at)
            act, self.rank = None, None
            if not is_timer and not (agenda[0][-1] and due_timer(run, self.now)):
                _, self.rank, _, _, act = heappop(agenda)
            if act is not None:
                act()
            elif not self.take("time", TIME):
                self._idle, self._swept = self._idle + 1, self.now

    def _stop_runaway(self) -> None:
        if self.run.status not in FINISHED:
            error = f"it took {limits.STEPS_PER_CALL:,} steps. Does a loop lack an end? Set until="
            slot = next((wait.slot for wait in self.run.waits.values()), "0")
            self.take("stop", {"slot": slot, "error": error})

    def ending(self) -> Ending:
        run, waited, waiting_at = self.run, self.waited, []
        if run.waits:
            still = [wait for wait in run.waits.values() if not is_notice(wait)]
            waited = waited + [Waited(events.node_number(w.slot), w.kind, None) for w in still]
            waiting_at = [run.program.at(wait.slot).path for wait in still]
        return Ending(
            run.status,
            run.outcome if run.status == "completed" else None,
            run.outcome,
            describe_error(run) if run.status == "error" else None,
            sum(wait.kind == "human" for wait in waited),
            tuple(dict.fromkeys(waiting_at)),
            run.now - run.started,
            tuple(waited),
            "".join(self.trails),
        )
