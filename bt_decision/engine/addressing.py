"""Sending a cause to one wait: repeats, waits that are over, and attempts that are refused."""

from collections.abc import Callable, Iterator

from bt_decision.core import events, record
from bt_decision.core.node import Node
from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.values import Fields, encode
from bt_decision.engine.arguments import run_of, unknown_wait
from bt_decision.engine.runner import Cause, Runner
from bt_decision.errors import (
    BTError,
    Conflict,
    InvalidInput,
    NotAllowed,
    UnknownRun,
    WaitAnswered,
    WaitCancelled,
    WaitClosed,
    WaitExpired,
)
from bt_decision.journal.commit import WaitKey
from bt_decision.nodes.assignment import person

_ADVICE = {
    "human": "A person answers it, with answer",
    "task": "A worker completes or fails it",
    "effect": "Find out whether it took effect, and settle it",
    "fact": "It ends when the fact is provided",
    "event": "It ends when the event is sent",
}


def address(
    runner: Runner,
    wait_id: str,
    cause: str,
    kinds: tuple[str, ...],
    given: Fields,
    complete: Callable[[RunState, OpenWait | None], Fields] | None = None,
) -> RunState:
    """Apply a cause to an open wait of one of these kinds.

    `complete` adds what needs the run in order to be frozen. A refusal is recorded and raised.
    """
    run_id, given = run_of(wait_id), {"wait": wait_id, **given}
    attempt = given.copy()

    def prepare(run: RunState) -> Cause | None:
        found = run.find_wait(wait_id)
        wait = found[1] if found else None
        if wait is not None:
            attempt["slot"] = wait.slot
            if wait.kind not in kinds:
                advice = _ADVICE.get(wait.kind, "The engine ends it by itself")
                raise InvalidInput(f'Wait "{wait_id}" is of kind {wait.kind}. {advice}.')
        full = given | complete(run, wait) if complete else given
        if wait is None or (cause == "answer" and "votes" in wait.detail):
            history = list(_history(runner, run_id, wait_id))
            if any(_is_repeat(run, cause, full, *earlier) for earlier in history):
                return None
            if wait is None:
                raise _closed(run, wait_id, history)
        return cause, full

    try:
        return runner.apply(run_id, prepare)
    except UnknownRun:
        raise unknown_wait(wait_id) from None
    except (NotAllowed, InvalidInput, WaitClosed, Conflict) as error:
        # Workers lose races for a task all day, and that is nothing to record.
        if not (cause == "claim" and isinstance(error, Conflict | WaitClosed)):
            _record_refusal(runner, run_id, attempt | {"attempt": cause}, error, complete)
        raise


def claim_offered(runner: Runner, key: WaitKey, given: Fields) -> tuple[RunState, OpenWait] | None:
    """Claim a task that a queue has offered. None if another worker was quicker."""
    wait_id, is_free = f"{key[0]}:{key[1]}", False

    def prepare(run: RunState) -> Cause | None:
        nonlocal is_free
        found = run.find_wait(wait_id)
        is_free = found is not None and found[1].kind == "task" and not found[1].leased
        return ("claim", {"wait": wait_id, **given}) if is_free else None

    run = runner.apply(key[0], prepare)
    found = run.find_wait(wait_id)
    return (run, found[1]) if is_free and found else None


def _record_refusal(
    runner: Runner,
    run_id: str,
    attempt: Fields,
    error: BTError,
    complete: Callable[[RunState, OpenWait | None], Fields] | None,
) -> None:
    def prepare(run: RunState) -> Cause | None:
        if run.erased:  # Nothing personal may be added to it again.
            return None
        given = attempt | {"why": str(error), "code": error.code}
        if complete and attempt["attempt"] == "result" and isinstance(error, WaitClosed):
            given |= complete(run, None)  # The work was done, even though it came too late.
        return "refusal", given

    runner.apply(run_id, prepare)


def _history(runner: Runner, run_id: str, wait_id: str) -> Iterator[tuple[str, Fields]]:
    """What was given to a wait, by cause, and how it closed, under "closed"."""
    mention = encode(wait_id)
    for step in runner.journal.steps(run_id):
        if step.payload is None or mention not in step.payload:
            continue
        head, payloads = record.read_head(step.head), record.read_payload(step.payload).events
        if payloads[0].get("wait") == wait_id and head.cause != "refusal":
            yield head.cause, payloads[0]
        codes = (code for _, code, _ in events.tokens(head.trail) if code.isupper())
        for code, payload in zip(codes, payloads, strict=True):
            if code == events.WAIT_CLOSED and payload["wait"] == wait_id:
                yield "closed", payload


def gate_of(runner: Runner, run: RunState, wait_id: str) -> Node | None:
    """The gate at which a wait that is now closed was answered."""
    for step in runner.journal.steps(run.id):
        head = record.read_head(step.head)
        given = record.read_payload(step.payload).events[0] if step.payload else {}
        if head.cause == "answer" and given.get("wait") == wait_id:
            _, _, slot = next(events.tokens(head.trail))
            return runner.catalog.version(head.version).program.at(slot)
    return None


def _is_repeat(
    run: RunState, cause: str, given: Fields, earlier_cause: str, earlier: Fields
) -> bool:
    if cause != earlier_cause or cause not in ("answer", "result", "failure", "settle"):
        return False
    if cause == "answer" and person(given["by"]) != person(earlier["by"]):
        return False
    content = {*given, *earlier} - {"by", "roles", "code"}
    return all(run.plain(given.get(name)) == run.plain(earlier.get(name)) for name in content)


def closed_error(runner: Runner, run: RunState, wait_id: str) -> BTError:
    """The error for a wait that is not open."""
    return _closed(run, wait_id, list(_history(runner, run.id, wait_id)))


def _closed(run: RunState, wait_id: str, history: list[tuple[str, Fields]]) -> BTError:
    number = wait_id.rpartition(":")[2]
    if run.erased:
        return WaitClosed(f'Run "{run.id}" is over, and its data was erased.')
    if len(number) > 20 or number != str(int(number)) or not 1 <= int(number) <= run.wait_count:
        return unknown_wait(wait_id)
    hows = [payload["how"] for cause, payload in history if cause == "closed"]
    how = hows[-1] if hows else "answered" if history else "cancelled"
    if how == "expired":
        return WaitExpired(f'Wait "{wait_id}" expired before this came.')
    if how == "cancelled":
        successors = [run.wait_id(w) for w in run.waits.values() if w.kind in ("human", "task")]
        now = f" The run now waits at {', '.join(successors[:5])}." if successors else ""
        return WaitCancelled(
            f'Wait "{wait_id}" was cancelled: its facts changed, or the run went another way.{now}'
        )
    return WaitAnswered(f'Wait "{wait_id}" has been answered already, and differently.')
