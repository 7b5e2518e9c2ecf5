"""What can happen on the way from one state of a run to the next."""

from enum import Enum, auto
from typing import Any, NamedTuple

from bt_decision.analysis.proof.alternatives import Alternatives
from bt_decision.core.node import Node


class Kind(Enum):
    # `node` is ticked while the outcome so far is `detail`. One that has finished for good is not.
    TICKED = auto()
    # By itself, and not by way of `on_error` or `on_timeout`.
    SUCCEEDED = auto()
    # Its work is forgotten, for a new attempt.
    RENEWED = auto()
    # `detail` is a Verdict.
    TESTED = auto()
    # The keys in `detail` have values that last until they are next written.
    STORED = auto()
    # The keys in `detail` may change at any time from here on.
    UNSETTLED = auto()
    # The keys in `detail` can be supplied without a restart, since `node` still waits on them.
    AWAITED = auto()
    # `node` may not change the outcome, which is `detail`.
    CLASHED = auto()
    # An effect may have begun.
    ACTED = auto()
    # The run rests between two ticks.
    RESTED = auto()
    CORRECTED = auto()
    # `detail` is the run's status and its outcome.
    FINISHED = auto()
    # `detail` is a Remark.
    TOLD = auto()


class Happening(NamedTuple):
    kind: Kind
    node: Node | None = None
    detail: Any = None


class Verdict(NamedTuple):
    text: str
    holds: bool
    alternatives: Alternatives


class Remark(NamedTuple):
    """A line of a counterexample. The search prefers paths on which the oddities add up to less."""

    text: str
    oddity: int = 0
    caveat: str = ""
