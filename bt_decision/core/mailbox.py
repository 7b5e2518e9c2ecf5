"""Outside events that a run has received and no WaitEvent has taken yet, oldest first."""

from bt_decision.core import events, limits
from bt_decision.core.frame import Frame
from bt_decision.core.state import RunState
from bt_decision.core.values import Fields, snapshot_id
from bt_decision.errors import Conflict, InvalidInput, did_you_mean


def is_repeat(run: RunState, given: Fields) -> bool:
    """Whether this delivery's key was seen before. With other content, that is a conflict."""
    first = run.memory.get(f"sent:{given['key']}") if "key" in given else None
    if first is not None and first != _content(run, given):
        raise Conflict(f'Run "{run.id}" already got key "{given["key"]}" with other content.')
    return first is not None


def deliver(frame: Frame, given: Fields) -> None:
    run, name = frame.run, given["event"]
    expected = {node.spec.event for node in run.program.nodes if node.kind == "WaitEvent"}
    if name not in expected:
        raise InvalidInput(
            f'Flow "{run.program.name}" never waits for "{name}".{did_you_mean(name, expected)}'
        )
    first, end = run.memory.get(f"queue:{name}", (0, 0))
    if end - first >= limits.QUEUED_EVENTS:
        raise InvalidInput(f'Run "{run.id}" has {limits.QUEUED_EVENTS:,} unread "{name}" events.')
    run.note(events.EVENT_RECEIVED, "", given)
    run.remember(f"mail{end}:{name}", [given["payload"]])
    run.remember(f"queue:{name}", [first, end + 1])
    if "key" in given:
        run.remember(f"sent:{given['key']}", _content(run, given))


def take(run: RunState, name: str) -> Fields | None:
    first, end = run.memory.get(f"queue:{name}", (0, 0))
    if first == end:
        return None
    (payload,) = run.memory[f"mail{first}:{name}"]
    run.forget(f"mail{first}:{name}")
    run.remember(f"queue:{name}", [first + 1, end])
    return {"event": name, "payload": payload}


def _content(run: RunState, given: Fields) -> str:
    return snapshot_id([given["event"], run.unshelve(given["payload"])])[:32]
