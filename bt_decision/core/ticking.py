"""Ticks a run until nothing more can happen without the outside world.

A run goes through three phases, each one subtree: `root`, its outcome's subtree in `on`, `always`.
"""

from bt_decision.core import effects, events, limits
from bt_decision.core.frame import Frame
from bt_decision.core.interrupts import Ended, Fault, NeedsCode
from bt_decision.core.node import FAILURE, RUNNING, Node
from bt_decision.core.state import FINISHED, OpenWait, RunState

ROOT, ON, ALWAYS, DONE = range(4)


def proceed(frame: Frame) -> None:
    run = frame.run
    last_tick = run.ticks + limits.TICKS_PER_STEP
    timers = bool(run.waits)
    while True:
        # One timer at a time, oldest first, so that a late sweep decides as a punctual one would.
        if timers and (timer := due_timer(run, run.now)):
            inner, node = frame.locate(timer.slot)
            node.wake(inner, timer)
        if run.ending:
            _end_subtree(frame, *run.ending)
        stopped = run.status in FINISHED or _is_stopped(run)
        if not stopped:
            stopped = not _tick_until_still(frame, last_tick) or _is_stopped(run)
        if run.ending:
            continue
        if not run.waits:
            break
        timers = True
        if due_timer(run, run.now) is None:
            run.again = False
            effects.dispatch(frame, stopped=stopped)
            if not run.again:
                break
    if run.status not in FINISHED:
        _conclude(run, stopped)


def due_timer(run: RunState, now: int) -> OpenWait | None:
    first = run.first_timer()
    return first if first and first.wake is not None and first.wake <= now else None


def cancel(frame: Frame) -> None:
    run = frame.run
    run.status = "cancelled"
    for top in run.program.tops():
        frame.halt(top)
        for inner, node in frame.walk(top):
            node.abandon(inner)
    run.lacking.clear()
    _update_waits(frame)
    run.forget("error")


def stop(run: RunState, slot: str, message: str) -> None:
    run.remember("error", {"slot": slot, "message": message})


def _is_stopped(run: RunState) -> bool:
    if "error" in run.memory:
        return True
    for wait in run.pressing_waits().values():  # noqa: SIM110 (twice as fast, on every step)
        if wait.kind == "effect":
            return True
    return False


def is_in_phase(run: RunState, node: Node) -> bool:
    """False for a node that a correction has left behind in another of the flow's subtrees."""
    phase = run.memory.get("phase", ROOT)
    subtree = _subtree(run, phase) if phase < DONE else None
    return subtree is not None and subtree.contains(node)


def _subtree(run: RunState, phase: int) -> Node | None:
    if phase == ROOT:
        return run.program.root
    return run.program.on.get(run.outcome or "") if phase == ON else run.program.always


def _finish_phase(run: RunState, phase: int, failed: bool) -> int:
    if failed:
        run.remember("failed", True)
    # A root that failed has no outcome, so there is nothing for `on` or `always` to follow.
    phase = DONE if failed and phase == ROOT else phase + 1
    while phase < DONE and _subtree(run, phase) is None:
        phase += 1
    run.remember("phase", phase)
    return phase


def _end_subtree(frame: Frame, culprit: str, failed: bool) -> None:
    run = frame.run
    phase = run.memory.get("phase", ROOT)
    subtree = _subtree(run, phase)
    assert subtree is not None
    run.ending = None
    frame.abort(subtree, culprit)
    run.lacking.clear()
    _update_waits(frame)
    run.forget("error")
    _finish_phase(run, phase, failed)


def _tick_until_still(frame: Frame, last_tick: int) -> bool:
    """False if a fault stopped the run."""
    run = frame.run
    run.starved = False
    try:
        while _tick(frame):
            if run.ticks >= last_tick or len(run.trail) > limits.VISITS_PER_STEP:
                raise Fault("the tree keeps ticking without ever waiting. Does a loop lack an end?")
        if run.ticks > last_tick:
            raise Fault("the tree keeps waking at once. Does a loop lack an end?")
    except Ended:
        return True
    except NeedsCode as need:
        _close_code_waits(frame, need.slot)
        _hold(frame, need.slot, "code", {"role": need.call.role})
        return True
    except Fault as fault:
        _close_code_waits(frame)
        stop(run, fault.slot or "0", str(fault))
        return False
    finally:
        run.requests.clear()
    if run.lacking or run.waits or "restarted" in run.memory:
        _update_waits(frame)
    return True


def _tick(frame: Frame) -> bool:
    """One tick. True if another could get further."""
    run = frame.run
    phase = run.memory.get("phase", ROOT)
    if phase == DONE:
        return False
    run.again = False
    run.lacking.clear()
    edits, witnessed, writes = run.edits, run.witnessed, run.writes
    trail_length, notes_length = len(run.trail), len(run.notes)
    run.ticks += 1
    run.trail.append(events.TICK)
    while phase < DONE:
        subtree: Node = _subtree(run, phase)  # type: ignore[assignment]
        status = frame.tick(subtree)
        if status is RUNNING:
            break
        if "restarted" in run.memory:
            _cancel_orphans(frame, subtree)
        phase, writes = _finish_phase(run, phase, status is FAILURE), run.writes
    else:
        return False

    if run.requests:
        requests, run.requests = run.requests, {}
        for slot, result in run.world.ask_together(requests):
            requests[slot].call.node.keep(requests[slot].frame, result)
        return True
    if run.edits == edits and run.witnessed == witnessed:
        run.ticks -= 1
        del run.trail[trail_length:], run.notes[notes_length:]
    if run.again:
        return True
    if run.writes != writes and (
        run.program.is_reactive or any(kind == "fact" for kind, _ in run.lacking.values())
    ):
        return True
    if run.lacking and not run.starved and _is_starved(run):
        run.starved = True
        return True
    return False


def _is_starved(run: RunState) -> bool:
    """Whether all that the run waits for is stored values, which only the run itself can give."""
    if any(not key.endswith("?") and key == wait.slot for key, wait in run.waits.items()):
        return False
    inputs = run.program.inputs
    return all(
        "key" in detail and detail["key"] not in inputs for _, detail in run.lacking.values()
    )


def _close_code_waits(frame: Frame, but: str | None = None) -> None:
    """The tick was suspended again further on, so the code that it last stopped for has run."""
    for key, wait in list(frame.run.pressing_waits().items()):
        if wait.kind == "code" and key.endswith("?") and wait.slot != but:
            frame.close_wait(key, "answered")


def _hold(frame: Frame, slot: str, kind: str, detail: dict[str, object]) -> None:
    run, key = frame.run, f"{slot}?"
    held = run.waits.get(key)
    if held is None or (held.kind, held.detail) != (kind, detail):
        frame.close_wait(key, "answered")
        run.wait_count += 1
        wake = run.now if kind == "poll" else None
        run.put_wait(key, OpenWait(run.wait_count, kind, slot, run.now, detail, wake=wake))
        frame.announce_wait(run.waits[key])


def _update_waits(frame: Frame) -> None:
    """Waits for facts are whatever the last whole tick lacked. Their keys end in `?`."""
    run = frame.run
    for key, wait in list(run.pressing_waits().items()):
        if key.endswith("?") and wait.slot not in run.lacking:
            cancelled = f"{events.NODE_CANCELLED}{wait.slot} " in "".join(run.trail)
            frame.close_wait(key, "cancelled" if cancelled else "answered")
    for slot, (kind, detail) in run.lacking.items():
        _hold(frame, slot, kind, detail)
    if "restarted" in run.memory:
        run.forget("restarted")
        _cancel_orphans(frame)


def _cancel_orphans(frame: Frame, within: Node | None = None) -> None:
    """After a restart, cancel the nodes that were running and that the new path does not reach."""
    run = frame.run
    active: dict[str, set[Node]] = {}
    for slot, code in run.marks().items():
        if code not in (events.NODE_WAITING, events.NODE_STARTED, events.NODE_RESUMED):
            continue
        inner, node = frame.locate(slot)
        control_slot = node.graph.root.control_slot + inner.scope
        if control_slot not in active:
            active[control_slot] = set(node.graph.active(run.memory.get(control_slot, "")))
        if node not in active[control_slot] and (within is None or within.contains(node)):
            if not node.is_stock:
                node.cancel(inner)
            run.trail.append(f"{events.NODE_CANCELLED}{slot} ")


def _conclude(run: RunState, stopped: bool) -> None:
    if stopped:
        if run.status != "error" or "error" in run.remembered:
            run.note(events.FLOW_STOPPED, "", {"error": describe_error(run)})
        run.status = "error"
        return
    acting = False
    for key, wait in run.pressing_waits().items():
        acting = acting or (wait.kind == "action" and key == wait.slot)
    if run.memory.get("phase") == DONE and not acting:
        failed = "failed" in run.memory
        run.status = "failed" if failed else "completed"
        if failed:
            run.note(events.FLOW_FAILED, "", {})
        else:
            run.note(events.FLOW_COMPLETED, "", {"outcome": run.outcome})
        return
    run.status = "waiting"
    if not acting:
        run.note(events.FLOW_WAITING, "", {})


def describe_error(run: RunState) -> str | None:
    if unknown := [wait for wait in run.pressing_waits().values() if wait.kind == "effect"]:
        oldest = min(unknown, key=lambda wait: wait.number)
        return f"{_place(run, oldest.slot)}: it was cut off part-way, so its effect is unknown"
    if error := run.memory.get("error"):
        return f"{_place(run, error['slot'])}: {error['message']}"
    return None


def _place(run: RunState, slot: str) -> str:
    items = "".join(f"[{index}]" for index in events.item_of(slot))
    return run.program.at(slot).title + (items and f", item {items}")
