"""Entries for effects, waits, events and faults."""

from datetime import datetime

from bt_decision.analysis.explanation import wording
from bt_decision.analysis.explanation.history import Moment, cited, sketched
from bt_decision.analysis.explanation.story import Story, Teller
from bt_decision.analysis.explanation.wording import joined, signed


def _sent_out(story: Story, moment: Moment) -> None:
    story.dispatched[moment.payload.get("wait", "")] = moment.payload


def _executed(story: Story, moment: Moment) -> None:
    node, given = moment.node, moment.payload
    assert node
    sent = story.dispatched.get(given.get("wait", ""), {})
    call = node.calls.get(sent.get("role", "worker"))
    arguments = wording.fields(sketched(sent.get("args", {})))
    detail = f"{call.spec.name}({arguments})" if call and given else arguments
    if given.get("value") is not None:
        detail = f"{detail} → {story.show(moment, 'value')}".lstrip()
    what = "done" + (story.after(moment) if node.kind == "AsyncAction" else "")
    detail = joined(detail, given.get("unsaved"), signed(given))
    entry = story.add(moment, "action", what, detail, result="done")
    entry.data |= {name: cited(sent[name]) for name in ("args", "key") if name in sent}


def _settled(story: Story, moment: Moment) -> None:
    found = {True: ": it took effect", False: ": it did not take effect", None: ""}
    what = "settled" + found[moment.payload.get("happened")]
    story.add(moment, "action", what, signed(moment.payload))


def _duplicate(story: Story, moment: Moment) -> None:
    other = moment.payload.get("holder", "").partition(" ")[2]
    story.add(moment, "action", "not repeated", other and f"run {other} has the claim")


def _wait_opened(story: Story, moment: Moment) -> None:
    story.opened[moment.place] = moment.at, moment.payload


def _wait_closed(story: Story, moment: Moment) -> None:
    opened = story.opened.get(moment.place, (None, {}))[1]
    kind, how, after = opened.get("kind"), moment.payload.get("how"), story.after(moment)
    if opened.get("wait") != moment.payload.get("wait"):
        return
    if how == "cancelled" and kind in ("human", "task", "event"):
        story.add(moment, "wait", f"withdrawn{after}")
    elif how == "expired" and kind == "timer":
        story.add(moment, "wait", f"time up{story.after(moment, opened['due'])}")
    elif how == "answered" and kind == "event":
        story.add(moment, "wait", f"arrived{after}", result="arrived")


def _received(story: Story, moment: Moment) -> None:
    given = moment.payload
    name = f"event {wording.quoted(given['event'])}" if given else "event"
    detail = "" if given.get("payload") is None else story.show(moment, "payload")
    story.add(moment, "event", f"{name} received", detail)


def _faulted(story: Story, moment: Moment) -> None:
    """A signal's or an action's failure, which was told already, is a fault next."""
    error, told = moment.payload.get("error", ""), story.failures.pop(moment.place, None)
    if told is None or told not in error:
        story.add(moment, "error", "error", error, result="error")


def _recovering(story: Story, moment: Moment) -> None:
    handler = moment.payload.get("with", "its fallback")
    story.add(moment, "recovery", f"goes on with {handler}")


def _retrying(story: Story, moment: Moment) -> None:
    given = moment.payload
    due = f"from {wording.instant(datetime.fromisoformat(given['due']))}" if given else ""
    story.add(moment, "recovery", f"attempt {given.get('attempt', 'again')}", due)


TELLERS: dict[str, Teller] = {
    "action.dispatched": _sent_out,
    "notice.dispatched": _sent_out,
    "action.executed": _executed,
    "action.settled": _settled,
    "action.duplicate": _duplicate,
    "wait.opened": _wait_opened,
    "wait.closed": _wait_closed,
    "event.received": _received,
    "node.faulted": _faulted,
    "node.recovering": _recovering,
    "retry.scheduled": _retrying,
}
