"""The rows by which open waits are found. They follow from a run's state and hold no case data."""

from typing import NamedTuple

from bt_decision.core.state import OpenWait, RunState
from bt_decision.nodes.assignment import person

# Sorts after every real deadline.
NEVER = 2**62
ANYONE = "anyone"


class WaitRow(NamedTuple):
    """A wait has a row for each audience. The first, marked `lead`, is for its kind."""

    run_id: str
    number: int
    audience: str
    lead: int
    kind: str
    version: str
    due: int
    opened: int
    wake: int | None


def rows_of(run: RunState, wait: OpenWait) -> list[WaitRow]:
    """An action under way has none: its lease is all that is needed to find it."""
    if wait.kind == "action":
        return []
    due, version = NEVER if wait.due is None else wait.due, run.program.version
    return [
        WaitRow(
            run.id,
            wait.number,
            audience,
            int(not position),
            wait.kind,
            version,
            due,
            wait.opened,
            None if position else wait.wake,
        )
        for position, audience in enumerate([f"kind:{wait.kind}", *_audiences(run, wait)])
    ]


def error_row(run: RunState) -> WaitRow:
    """A run in error is listed under the number 0, which no wait has."""
    return WaitRow(
        run.id, 0, "kind:error", 1, "error", run.program.version, NEVER, run.started, None
    )


def all_rows(run: RunState) -> list[WaitRow]:
    rows = [row for wait in run.waits.values() for row in rows_of(run, wait)]
    return [*rows, error_row(run)] if run.status == "error" else rows


def _audiences(run: RunState, wait: OpenWait) -> list[str]:
    node = run.program.at(wait.slot)
    if wait.kind == "human":
        audiences: list[str] = []
        for group in wait.detail["groups"]:
            named = [f"person:{person(name)}" for name in group["reviewers"]]
            audiences += [*named, *(f"role:{role}" for role in group["roles"])] or [ANYONE]
        return list(dict.fromkeys(audiences))
    if wait.kind == "code":
        return [f"code:{node.calls[wait.detail['role']].id}"]
    if wait.kind == "task" and not wait.leased:
        worker = node.calls.get("worker")
        return [f"task:{worker.id}" if worker else f"queue:{node.spec.queue or node.name}"]
    return []
