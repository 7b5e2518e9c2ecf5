"""The paths that cases have taken through a flow: a tree of probes, with endings as leaves."""

from typing import Any

from bt_decision.analysis.simulation.tracing import Probe, Shift
from bt_decision.analysis.simulation.virtual import Ending, Waited

MOST_FORKS = 20_000
_MOST_BRANCHES = 12


class Fork:
    """A probe and where each result leads; or an ending; or, with neither, the full step."""

    __slots__ = ("branches", "ending", "probe", "shifts", "size")

    def __init__(self) -> None:
        self.probe: Probe | None = None
        self.ending: Ending | None = None
        self.shifts: list[Shift] = []
        self.branches: list[tuple[Any, Fork]] = []
        self.size = 1

    @property
    def is_full(self) -> bool:
        return len(self.branches) >= _MOST_BRANCHES

    def learn(
        self, probes: list[tuple[Probe, Any]], ending: Ending | None, shifts: list[Shift]
    ) -> None:
        """Add a path. It has no ending if the trace gave up after these probes."""
        fork, passed, added = self, [], []
        for probe, result in probes:
            passed.append(fork)
            fork.probe = probe
            following = next((f for known, f in fork.branches if is_same(known, result)), None)
            if following is None:
                if fork.is_full:
                    return
                following = Fork()
                fork.branches.append((result, following))
                added.append(following)
            fork = following
        fork.ending, fork.shifts = ending if fork.probe is None else None, shifts
        for depth, earlier in enumerate(passed):
            earlier.size += min(len(added), len(passed) - depth)


def shifted(end: Ending, shifts: list[Shift], delays: tuple[int, ...]) -> Ending:
    """A path's ending, for a case with other random delays."""
    micros, waits = end.micros, list(end.waits)
    for (_, after, position), delay in zip(shifts, delays, strict=True):
        micros += delay - after
        if position is not None:
            node, kind, waited, missed = waits[position]
            waits[position] = Waited(node, kind, (waited or 0) + delay - after, missed)
    fate = end.status, end.outcome, end.proposed, end.error
    return Ending(*fate, end.reviews, end.waiting_at, micros, tuple(waits), end.trail)


def is_same(known: Any, result: Any) -> bool:
    """Replies of 1 and True are equal, but a flow can tell them apart."""
    if isinstance(known, tuple) and isinstance(result, tuple):
        return known == result and type(known[1]) is type(result[1])
    return bool(known == result)
