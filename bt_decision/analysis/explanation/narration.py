"""Turns a run's events into entries. An event of a type with no teller is listed as it is."""

from bt_decision.analysis.explanation import (
    tell_case,
    tell_decisions,
    tell_people,
    tell_work,
    wording,
)
from bt_decision.analysis.explanation.history import History, Moment
from bt_decision.analysis.explanation.story import Story, Teller
from bt_decision.analysis.explanation.wording import joined, signed

# The verdict and the open waits say all that these do.
_SILENT = frozenset(
    {
        *("node.started", "node.resumed", "node.failed", "node.cancelled"),
        *("flow.waiting", "flow.resumed", "flow.completed", "flow.failed", "flow.stopped"),
        *("flow.migrating", "event.consumed"),
    }
)
# Events that need no more than a kind and a few words.
_PLAIN = {
    "boundary.failed": ("error", "failed, which ends the run"),
    "human_gate.claimed": ("assignment", "claimed"),
    "human_gate.released": ("assignment", "released"),
    "action.claimed": ("assignment", "claimed"),
    "action.released": ("assignment", "given back"),
    "action.abandoned": ("error", "abandoned"),
    "action.failed": ("error", "failed"),
    "signal.failed": ("error", "failed"),
    "action.skipped": ("action", "skipped, in a dry run"),
    "notice.sent": ("notice", "notice sent"),
    "notice.failed": ("notice", "notice failed"),
    "flow.retried": ("operation", "retried"),
    "flow.cancelled": ("cancellation", "cancelled"),
    "rule.feedback": ("feedback", "feedback"),
    "run.erased": ("erasure", "erased"),
}


def narrate(history: History) -> Story:
    story = Story(history)
    for moment in history.moments():
        if moment.type == "node.started" and moment.node:
            story.reached.add(moment.node.path)
        if moment.type not in _SILENT:
            _TELLERS.get(moment.type, _other)(story, moment)
    return story


def _other(story: Story, moment: Moment) -> None:
    rest = wording.fields(story.thawed(moment, without=("by", "reason", "slot", "wait")))
    story.add(moment, "other", moment.type, joined(rest, signed(moment.payload)))


def _plain(story: Story, moment: Moment) -> None:
    kind, what = _PLAIN[moment.type]
    detail = joined(moment.payload.get("error"), signed(moment.payload))
    story.add(moment, kind, what, detail, result="error" if kind == "error" else None)
    if moment.type in ("signal.failed", "action.failed"):
        story.in_doubt.pop(moment.place, None)
        story.failures[moment.place] = moment.payload.get("error", "")


_TELLERS: dict[str, Teller] = {
    **dict.fromkeys(_PLAIN, _plain),
    **tell_case.TELLERS,
    **tell_decisions.TELLERS,
    **tell_people.TELLERS,
    **tell_work.TELLERS,
}
