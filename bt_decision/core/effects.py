"""Effects are announced before they happen.

A node requests one as a wait of kind `code`. When the tick is over, each request that is still
wanted, and whose function this process has, becomes a leased wait of kind `action`. The engine
commits that, and only then calls the function.
"""

from blake3 import blake3
from msgspec.structs import replace

from bt_decision.core import events
from bt_decision.core.calls import Call
from bt_decision.core.frame import Frame
from bt_decision.core.state import OpenWait, RunState
from bt_decision.core.values import Fields

# A notice tells someone about a wait. Its failure is recorded, and does not stop the run.
NOTICES = ("on_cancel", "notify")


def idempotency_key(run: RunState, place: str, occurrence: int) -> str:
    text = f"{run.program.name}\n{run.id}\n{run.started}\n{place}\n{occurrence}"
    return blake3(text.encode()).hexdigest(16)


def request(frame: Frame, key: str, slot: str, detail: Fields) -> None:
    """`detail` holds the call's `role`, its frozen `args` and the idempotency `key`."""
    run = frame.run
    run.wait_count += 1
    run.put_wait(key, OpenWait(run.wait_count, "code", slot, run.now, detail))


def request_notice(frame: Frame, call: Call, about: OpenWait, supplied: Fields) -> None:
    run = frame.run
    key = idempotency_key(run, call.role, run.wait_count + 1)
    args = call.gather(frame, patient=False)
    args |= {name: supplied[name] for name in call.supplied if name in supplied}
    if "dry_run" in run.memory:
        run.note(events.ACTION_SKIPPED, about.slot, {"role": call.role, "args": args})
        return
    detail = {"role": call.role, "args": args, "key": key, "about": about.number}
    request(frame, f"{about.slot}+{run.wait_count + 1}", about.slot, detail)


def retract(frame: Frame, key: str, how: str = "cancelled") -> None:
    """Close a request. One made in this same step was never visible, so it leaves no event."""
    if frame.run.was_visible(key, frame.run.waits[key]):
        frame.close_wait(key, how)
    else:
        frame.run.drop_wait(key)


def is_request(wait: OpenWait) -> bool:
    return wait.kind == "code" and "key" in wait.detail


def is_notice(wait: OpenWait) -> bool:
    return "about" in wait.detail


def urgency(effect: OpenWait) -> tuple[bool, int]:
    """Cancellations come first, and the rest in the order of their requests."""
    return effect.detail["role"] != "on_cancel", effect.number


def dispatch(top: Frame, *, stopped: bool) -> None:
    """Announce the requested effects, cancellations first. A stopped run sends notices only."""
    run = top.run
    requested = [item for item in run.pressing_waits().items() if is_request(item[1])]
    if len(requested) > 1:
        requested.sort(key=lambda item: urgency(item[1]))
    announced, claims = [], run.claims.copy()
    for key, wait in requested:
        frame, node = top.locate(wait.slot)
        if stopped and not is_notice(wait):
            retract(frame, key)
        elif not run.world.has(frame, node.calls[wait.detail["role"]]):
            announced.append((key, wait, False))
        elif is_notice(wait) or node.may_dispatch(frame, wait):
            announced.append((key, wait, True))
        else:
            # The refusal is a fault, which may change what else is wanted. Tick first.
            retract(frame, key)
            run.again = True
            run.claims = claims
            return
    for key, wait, has_code in announced:
        if has_code:
            announce(top, key, wait)
        elif run.wait_before(key) is not wait:
            top.announce_wait(wait)


def announce(frame: Frame, key: str, wait: OpenWait) -> None:
    run = frame.run
    if run.wait_before(key):
        retract(frame, key, "answered")
    number, slot, detail = wait.number, wait.slot, wait.detail
    run.put_wait(key, OpenWait(number, "action", slot, wait.opened, detail, None, None, True))
    code = events.NOTICE_DISPATCHED if "about" in detail else events.ACTION_DISPATCHED
    run.note(code, slot, {"wait": f"{run.id}:{number}", **detail})


def receive_notice(frame: Frame, key: str, wait: OpenWait, cause: str, given: Fields) -> None:
    """A notice is sent at most once: one that a crash cut short is not sent again."""
    if cause == "release":
        return release(frame, key, wait, given)
    frame.run.note(
        events.NOTICE_SENT if cause == "result" else events.NOTICE_FAILED, wait.slot, given
    )
    frame.run.drop_wait(key)
    return None


def release(frame: Frame, key: str, wait: OpenWait, given: Fields) -> None:
    """An announced effect was never begun, so any process may announce it again."""
    frame.run.note(events.ACTION_RELEASED, wait.slot, given)
    reopened = replace(wait, kind="code", leased=False)
    frame.run.put_wait(key, reopened)
    frame.announce_wait(reopened)
