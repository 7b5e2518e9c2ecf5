"""Entries for gates: who was asked, and what they answered."""

from bt_decision.analysis.explanation import wording
from bt_decision.analysis.explanation.history import Moment
from bt_decision.analysis.explanation.story import Story, Teller
from bt_decision.analysis.explanation.wording import joined, signed
from bt_decision.nodes import assignment

# Erasure takes the option away. The event's type still says whether it passed.
_ERASED_ANSWERS = {
    "human_gate.approved": "passed",
    "human_gate.rejected": "not passed",
    "human_gate.answered": "answered",
}


def _assigned(story: Story, moment: Moment) -> None:
    story.in_doubt.pop(moment.place, None)
    story.answers[moment.place] = []


def _answered(story: Story, moment: Moment) -> None:
    assert moment.node
    spec, given, answers = moment.node.spec, moment.payload, story.answers[moment.place]
    option = given.get("option") or _ERASED_ANSWERS[moment.type]
    what = option + story.after(moment)
    if spec.quorum > 1 and option in spec.passing:
        what += f" ({1 + sum(a.result == option for a in answers)} of {spec.quorum})"
    notes = []
    if "form" in given:
        notes.append(("form", wording.fields(story.history.thaw(given["form"]))))
    answers.append(story.add(moment, "answer", what, signed(given), result=option, notes=notes))


def _expired(story: Story, moment: Moment) -> None:
    assert moment.node
    spec, what = moment.node.spec, "expired" + story.after(moment, moment.payload.get("due"))
    detail = f"nobody settled it within {spec.deadline}"
    detail += "" if spec.on_expiry == "expired" else f", so {spec.on_expiry}"
    story.answers[moment.place].append(story.add(moment, "answer", what, detail, result="expired"))


def _handed_on(story: Story, moment: Moment) -> None:
    given, what = moment.payload, moment.type.partition(".")[2]
    people = ""
    if given.get("roles") or given.get("reviewers"):
        people = f"to {assignment.describe([given])}"
    elif given:
        what = "reminder"
    what += story.after(moment, given.get("due"))
    story.add(moment, "assignment", what, joined(people, signed(given)))


def _refused(story: Story, moment: Moment) -> None:
    given = moment.payload
    what = " ".join(filter(None, [given.get("attempt", "attempt"), "refused"]))
    offered = [f"{given.get('by')} said {given['option']}"] if "option" in given else []
    if "value" in given:
        offered.append(f"result {story.show(moment, 'value')}")
    story.add(moment, "refusal", what, joined(*offered or [signed(given)], given.get("why")))


TELLERS: dict[str, Teller] = {
    "human_gate.assigned": _assigned,
    "human_gate.answered": _answered,
    "human_gate.approved": _answered,
    "human_gate.rejected": _answered,
    "human_gate.expired": _expired,
    "human_gate.escalated": _handed_on,
    "human_gate.reassigned": _handed_on,
    "attempt.refused": _refused,
}
