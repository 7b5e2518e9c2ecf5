"""Stand-ins for people and outside services, and the seeded draws that they make."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from math import log
from random import Random
from statistics import NormalDist
from typing import Any, TypeAlias

from blake3 import blake3

from bt_decision.core.times import LONGEST, MICROSECOND, Duration, duration_micros
from bt_decision.errors import InvalidInput

# A duration; two, for any time between them; or a function of a Random that returns one.
Delay: TypeAlias = Duration | tuple[Duration, Duration] | Callable[[Random], Duration]


@dataclass(frozen=True)
class Answer:
    """One response in full: an option or a result, or else the `error` of a failure."""

    value: Any = None
    _: KW_ONLY
    after: Duration | None = None
    error: str | None = None
    form: Any = None


@dataclass(frozen=True)
class Person:
    """Whoever answers a gate.

    `answers` is an option, a list of options to give in turn, a mapping of options to their
    weights, or a function. `silent` is the share of requests that get no answer.
    """

    answers: Any
    _: KW_ONLY
    delay: Delay = "0s"
    silent: float = 0.0
    form: Any = None

    def __post_init__(self) -> None:
        _require_share("silent", self.silent)
        delay_drawer(self.delay)
        if isinstance(self.answers, Mapping):
            weights = self.answers.values()
            if not all(is_amount(weight) for weight in weights) or not sum(weights):
                raise InvalidInput(
                    f"The weights of answers must be numbers from 0 up, not {self.answers!r:.80}."
                )


@dataclass(frozen=True)
class Service:
    """Whatever performs an action or a task, sends an event, supplies facts or gives a signal.

    `result` is a value or a function. `fails` and `silent` are shares of the requests.
    """

    result: Any = None
    _: KW_ONLY
    delay: Delay = "0s"
    fails: float = 0.0
    silent: float = 0.0

    def __post_init__(self) -> None:
        _require_share("fails", self.fails)
        _require_share("silent", self.silent)
        _require_share("fails and silent together", round(self.fails + self.silent, 12))
        delay_drawer(self.delay)


def is_amount(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < float("inf")


def _require_share(name: str, value: float) -> None:
    if not is_amount(value) or value > 1:
        raise InvalidInput(f"{name} must lie between 0 and 1, not {value!r:.40}.")


def exponential(mean: Duration) -> Callable[[Random], timedelta]:
    """Delays with this mean, as when a response is equally likely at any moment."""
    micros = duration_micros(mean)
    return lambda random: _capped(micros * random.expovariate(1))


def lognormal(median: Duration, p90: Duration) -> Callable[[Random], timedelta]:
    """Delays with a long tail: half are within `median`, and nine in ten within `p90`."""
    middle, high = duration_micros(median), duration_micros(p90)
    if not 0 < middle <= high:
        raise InvalidInput(f"The median, {median}, must be above 0 and at most p90, {p90}.")
    spread = log(high / middle) / NormalDist().inv_cdf(0.9)
    return lambda random: _capped(random.lognormvariate(log(middle), spread))


def _capped(micros: float) -> timedelta:
    return MICROSECOND * round(min(micros, LONGEST))


def delay_drawer(delay: Delay) -> int | Callable[[Random], int]:
    """A fixed delay in microseconds, or a function that draws one."""
    if callable(delay):
        return lambda random: duration_micros(delay(random))
    if isinstance(delay, tuple | list) and len(delay) == 2:
        low, high = sorted(map(duration_micros, delay))
        return lambda random: round(random.uniform(low, high))
    return duration_micros(delay)


class Draws(Random):
    """Random numbers that follow from a key alone, so that no draw shifts any other key's.

    Seeding Python's own generator would cost more than the rest of a simulated case.
    """

    def __init__(self, key: str) -> None:
        self._key, self._drawn, self.gauss_next = key, 0, None

    def getrandbits(self, bits: int, /) -> int:
        self._drawn += 1
        text = f"{self._drawn}\n{self._key}".encode(errors="replace")
        return int.from_bytes(blake3(text).digest(-(-bits // 8))) >> (-bits % 8)

    def random(self) -> float:
        return self.getrandbits(53) / 2**53
