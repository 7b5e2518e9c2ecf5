"""Counts over any number of endings, in memory that does not grow with that number."""

from collections import Counter
from collections.abc import Iterator

from bt_decision.analysis.simulation.virtual import Ending
from bt_decision.core import events

_TRAILS_HELD = 2_000_000  # characters
_ERRORS_HELD = 100
_STANDINGS = {
    events.NODE_SUCCEEDED: "succeeded",
    events.NODE_FAILED: "failed",
    events.NODE_WAITING: "waiting",
}
TESTING = ("Condition", "Rule", "Boundary")
_HELD = (events.CONDITION_MET, events.BOUNDARY_TRIGGERED)


class Spread:
    """Durations. Their mean and maximum are exact; percentiles have three significant digits."""

    def __init__(self) -> None:
        self.buckets: Counter[int] = Counter()
        self.total = self.longest = 0

    def add(self, micros: int, count: int) -> None:
        seconds = micros // 1_000_000
        unit = 10 ** max(0, len(str(micros)) - 3)
        # Whole minutes stay as they are up to a week, so that a fixed delay is reported exactly.
        is_round = micros % 60_000_000 == 0 and (seconds < 604_800 or seconds % 3600 == 0)
        self.buckets[micros if is_round else micros // unit * unit] += count
        self.total += micros * count
        self.longest = max(self.longest, micros)

    def merge(self, other: "Spread") -> None:
        self.buckets.update(other.buckets)
        self.total += other.total
        self.longest = max(self.longest, other.longest)

    def percentile(self, share: float) -> int:
        left = share * self.buckets.total()
        for micros in sorted(self.buckets):
            left -= self.buckets[micros]
            if left <= 0:
                return micros
        return 0


class Tally:
    def __init__(self) -> None:
        # By status, outcome, label and whether anyone was asked.
        self.fates: Counter[tuple[str, str | None, str | None, bool]] = Counter()
        self.errors: Counter[str] = Counter()
        # By node, kind of wait, and "opened", "open" or "missed".
        self.waits: Counter[tuple[int, str, str]] = Counter()
        self.times: dict[tuple[int, str], Spread] = {}
        self.durations = Spread()
        # By node, and "reached", a standing, "held" or "escalated".
        self._visits: Counter[tuple[int, str]] = Counter()
        self._trails: Counter[str] = Counter()
        self._held = 0

    def add(self, ending: Ending, label: str | None, count: int = 1) -> None:
        self.fates[ending.status, ending.outcome, label, ending.reviews > 0] += count
        if ending.status == "completed":
            self.durations.add(ending.micros, count)
        elif ending.error:
            self._add_error(ending.error, count)
        for node, kind, micros, missed in ending.waits:
            self.waits[node, kind, "opened"] += count
            if micros is None or missed:
                self.waits[node, kind, "missed" if missed else "open"] += count
            if micros is not None:
                self._spread((node, kind)).add(micros, count)
        self._add_trail(ending.trail, count)

    def _add_trail(self, trail: str, count: int) -> None:
        """Most cases share a few trails, so each is taken apart as late as memory allows."""
        if trail not in self._trails:
            self._held += len(trail)
        self._trails[trail] += count
        if self._held > _TRAILS_HELD:
            self.visits()

    def labels(self) -> set[str]:
        return {label for _, _, label, _ in self.fates if label is not None}

    def _spread(self, key: tuple[int, str]) -> Spread:
        return self.times.get(key) or self.times.setdefault(key, Spread())

    def _add_error(self, error: str, count: int) -> None:
        is_listed = error in self.errors or len(self.errors) < _ERRORS_HELD
        self.errors[error if is_listed else "other errors"] += count

    def visits(self) -> Counter[tuple[int, str]]:
        for trail, count in self._trails.items():
            for visit in _visits_of(trail):
                self._visits[visit] += count
        self._trails.clear()
        self._held = 0
        return self._visits

    def merge(self, other: "Tally") -> None:
        self.fates.update(other.fates)
        self.waits.update(other.waits)
        self._visits.update(other._visits)
        for trail, count in other._trails.items():
            self._add_trail(trail, count)
        self.durations.merge(other.durations)
        for error, count in other.errors.items():
            self._add_error(error, count)
        for key, spread in other.times.items():
            self._spread(key).merge(spread)


def _visits_of(trail: str) -> Iterator[tuple[int, str]]:
    last: dict[int, str] = {}
    held = set()
    for _, code, slot in events.tokens(trail):
        if code.islower():
            last[events.node_number(slot)] = code
        elif code in _HELD:
            held.add(events.node_number(slot))
        elif code == events.GATE_ESCALATED:
            yield events.node_number(slot), "escalated"
    yield from ((node, "held") for node in held)
    for node, code in last.items():
        yield node, "reached"
        if code in _STANDINGS:
            yield node, _STANDINGS[code]
