"""The step: a run's state and one cause in; its next state, its events and its effects out.

The same function serves live runs, replay, what-if, simulation and proof. The first event of every
step is exactly what the step was given, so a step's record is enough to take it again. A cause that
is refused raises a BTError before anything has changed.

    start, time, facts, event, retry, stop, cancel,
    leave, arrive                                              address the run
    answer, claim, release, reassign, result, failure,
    abandoned, settle                                          address one wait, `given["wait"]`
    refusal, label, erasure, feedback                          add to the record and nothing else
"""

from collections.abc import Callable
from functools import partial

from bt_decision.core import corrections, effects, events, mailbox, migration, ticking
from bt_decision.core.frame import Frame
from bt_decision.core.state import FINISHED, RunState
from bt_decision.core.values import Fields
from bt_decision.errors import Conflict, UnknownWait

ANNOTATIONS = {
    "refusal": events.ATTEMPT_REFUSED,
    "label": events.RUN_LABELLED,
    "erasure": events.RUN_ERASED,
    "feedback": events.RULE_FEEDBACK,
}
# These change who holds a wait, or only the record. No node could reply differently after them.
_WITHOUT_TICK = frozenset({"claim", "release", "reassign", "leave", *ANNOTATIONS})
_RESUMING = frozenset({"answer", "facts", "event", "settle"})


def step(
    run: RunState,
    cause: str,
    given: Fields,
    now: int,
    proceed: Callable[[Frame], None] = ticking.proceed,
) -> bool:
    """Apply one cause at the instant `now`. False if it changed nothing, and left no record.

    Timers that are due must have had their own `time` step first.
    """
    run.now = now
    frame = Frame(run)
    edits, ticks, status = run.edits, run.ticks, run.status
    if handler := _HANDLERS.get(cause):
        handler(frame, given)
        resumes = cause in _RESUMING
    else:
        resumes = _address_wait(frame, cause, given)
    if resumes and status == "waiting":
        run.note(events.FLOW_RESUMED, "", {"cause": cause})
    if cause not in _WITHOUT_TICK:
        proceed(frame)
    elif cause == "reassign":
        effects.dispatch(frame, stopped=run.status != "waiting")
    if cause == "time" and run.edits == edits and run.status == status:
        run.ticks = ticks
        run.begin_step()
        return False
    return True


def _address_wait(frame: Frame, cause: str, given: Fields) -> bool:
    found = frame.run.find_wait(given["wait"])
    if found is None:
        raise UnknownWait(f'No open wait has the id "{given["wait"]}".')
    key, wait = found
    if effects.is_notice(wait):
        effects.receive_notice(frame, key, wait, cause, given)
        return False
    inner, node = frame.locate(wait.slot)
    node.receive(inner, key, wait, cause, given)
    return cause in _RESUMING or (wait.kind == "task" and cause in ("result", "failure"))


def _start(frame: Frame, given: Fields) -> None:
    run = frame.run
    run.note(events.FLOW_STARTED, "", given)
    run.board.update(given["input"])
    if "dry_run" in given:
        run.remember("dry_run", True)
    if "by" in given:
        run.remember("starter", given["by"])


def _time(frame: Frame, given: Fields) -> None:
    frame.run.note(events.FLOW_RESUMED, "", given)


def _annotate(code: str, frame: Frame, given: Fields) -> None:
    frame.run.note(code, given.get("slot", ""), given)


def _retry(frame: Frame, given: Fields) -> None:
    run = frame.run
    if run.status != "error":
        raise Conflict(f'Run "{run.id}" is {run.status}. Only a run in error can be retried.')
    for wait in run.waits.values():
        if wait.kind == "effect":
            raise Conflict(
                f'Run "{run.id}": it is unknown whether {run.program.at(wait.slot).title} took '
                f'effect. Find out, then settle the wait "{run.wait_id(wait)}".'
            )
    run.note(events.FLOW_RETRIED, "", given)
    run.forget("error")


def _stop(frame: Frame, given: Fields) -> None:
    frame.run.note(events.NODE_FAULTED, given["slot"], given)
    ticking.stop(frame.run, given["slot"], given["error"])


def _cancel(frame: Frame, given: Fields) -> None:
    frame.run.note(events.FLOW_CANCELLED, "", given)
    ticking.cancel(frame)


def _unfinished(handler: Callable[[Frame, Fields], None]) -> Callable[[Frame, Fields], None]:
    def guarded(frame: Frame, given: Fields) -> None:
        if frame.run.status in FINISHED:
            raise Conflict(f'Run "{frame.run.id}" has ended as {frame.run.status}.')
        handler(frame, given)

    return guarded


_HANDLERS: dict[str, Callable[[Frame, Fields], None]] = {
    "start": _start,
    "time": _time,
    **{cause: partial(_annotate, code) for cause, code in ANNOTATIONS.items()},
    "retry": _retry,
    "stop": _unfinished(_stop),
    "cancel": _unfinished(_cancel),
    "facts": _unfinished(corrections.provide),
    "event": _unfinished(mailbox.deliver),
    "leave": _unfinished(migration.leave),
    "arrive": migration.arrive,
}
