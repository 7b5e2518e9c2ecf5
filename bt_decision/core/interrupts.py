"""The ways in which a node can leave a tick other than with a status."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bt_decision.core.calls import Call


class Interrupt(Exception):
    """Suspends the tick where it stands, so that it can go on from the same node later."""


class Fault(Interrupt):
    """Something broke. It is never a FAILURE: only Retry, on_error or on_timeout catches it."""

    def __init__(self, message: str, *, timeout: bool = False) -> None:
        super().__init__(message)
        self.timeout = timeout
        self.slot: str | None = None


class NeedsCode(Interrupt):
    """This process lacks the function that the node must call."""

    def __init__(self, call: "Call", slot: str) -> None:
        self.call, self.slot = call, slot


class Ended(Interrupt):
    """A refusal, an expiry or a failed boundary ended the tree at once."""


class Missing(Exception):
    """A fact that the node needs is absent, so the node waits."""

    def __init__(self, key: str, label: str) -> None:
        self.key, self.label = key, label
