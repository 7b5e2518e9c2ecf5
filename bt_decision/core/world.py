"""Who answers the leaves. Live runs, replay, simulation and proof differ in this alone."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from bt_decision.core.values import Fields

if TYPE_CHECKING:
    from bt_decision.core.calls import Call
    from bt_decision.core.frame import Frame


class Request(NamedTuple):
    """A signal that may be computed at the same time as others."""

    frame: "Frame"
    call: "Call"
    args: Fields


class World(Protocol):
    def has(self, frame: "Frame", call: "Call") -> bool:
        """Whether this process can run the function."""

    def ask(self, frame: "Frame", call: "Call", args: Fields) -> Fields:
        """Run a function without effects. The result, `value` or `error`, goes into the record."""

    def ask_together(self, requests: dict[str, Request]) -> Iterable[tuple[str, Fields]]:
        """Results by slot. In a race, those that came first; the rest are requested again."""

    def claimant(self, frame: "Frame", slot: str, claim: str) -> str | None:
        """Who holds a `once_per` claim: an idempotency key, a space and a run id."""
