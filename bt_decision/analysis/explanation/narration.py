"""Turns a run's events into entries. An event of a type not named here is listed as it is."""

from collections.abc import Callable
from datetime import datetime

from bt_decision.analysis.explanation import provenance, wording
from bt_decision.analysis.explanation.checks import checks, sentence
from bt_decision.analysis.explanation.history import History, Moment, cited, sketched
from bt_decision.analysis.explanation.story import Story, label
from bt_decision.core.values import Fields
from bt_decision.nodes import assignment

# The verdict and the open waits say all that these do.
_SILENT = frozenset(
    {
        *("node.started", "node.resumed", "node.failed", "node.cancelled"),
        *("flow.waiting", "flow.resumed", "flow.completed", "flow.failed", "flow.stopped"),
        *("flow.migrating", "event.consumed"),
    }
)
# Erasure takes the option away. The event's type still says whether it passed.
_ERASED_ANSWERS = {
    "human_gate.approved": "passed",
    "human_gate.rejected": "not passed",
    "human_gate.answered": "answered",
}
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

Teller = Callable[[Story, Moment], None]
_TELLERS: dict[str, Teller] = {}


def _tells(*types: str) -> Callable[[Teller], Teller]:
    def register(teller: Teller) -> Teller:
        _TELLERS.update(dict.fromkeys(types, teller))
        return teller

    return register


def signed(payload: Fields) -> str:
    """Who, and in their words why."""
    reason = payload.get("reason") or payload.get("text")
    return ": ".join(filter(None, [payload.get("by"), reason and wording.quoted(reason)]))


def _joined(*parts: str | None) -> str:
    return "; ".join(filter(None, parts))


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
    story.add(moment, "other", moment.type, _joined(rest, signed(moment.payload)))


@_tells(*_PLAIN)
def _plain(story: Story, moment: Moment) -> None:
    kind, what = _PLAIN[moment.type]
    detail = _joined(moment.payload.get("error"), signed(moment.payload))
    story.add(moment, kind, what, detail, result="error" if kind == "error" else None)
    if moment.type in ("signal.failed", "action.failed"):
        story.in_doubt.pop(moment.place, None)
        story.failures[moment.place] = moment.payload.get("error", "")


# The case


@_tells("flow.started")
def _started(story: Story, moment: Moment) -> None:
    story.inputs = story.history.thaw(moment.payload.get("input", {}))
    given = {name: value for name, value in story.inputs.items() if value is not None}
    by, detail = moment.payload.get("by"), wording.fields(given) if moment.payload else "erased"
    story.add(moment, "input", f"case from {by}" if by else "case", detail)


@_tells("facts.provided")
def _provided(story: Story, moment: Moment) -> None:
    facts, changes, verb = story.history.thaw(moment.payload.get("input", {})), [], "added"
    for name, value in facts.items():
        if story.inputs.get(name) is None:
            changes.append(f"{name} {wording.value(value)}")
        else:
            changes.append(f"{name} {' → '.join(wording.apart(story.inputs[name], value))}")
            verb = "corrected"
    story.inputs |= facts
    detail = _joined(", ".join(changes), signed(moment.payload))
    story.add(moment, "correction", f"facts {verb if facts else 'provided'}", detail)


@_tells("flow.restarted")
def _restarted(story: Story, moment: Moment) -> None:
    story.restart()


@_tells("node.succeeded", "node.waiting")
def _went_on(story: Story, moment: Moment) -> None:
    """After a restart, a node that goes on without a new result has kept its old one."""
    doubted = story.in_doubt.get(moment.place)
    if doubted and (moment.type != "node.waiting" or doubted[0].kind == "answer"):
        for entry in story.in_doubt.pop(moment.place):
            entry.superseded = False
            story.current.append(entry)


@_tells("flow.migrated")
def _migrated(story: Story, moment: Moment) -> None:
    story.migrate(moment.program)
    what = f"moved to version {moment.program.version[:8]}"
    story.add(moment, "operation", what, signed(moment.payload))


@_tells("run.labelled")
def _labelled(story: Story, moment: Moment) -> None:
    given = moment.payload
    what = f"true outcome: {given.get('label') or 'withdrawn'}" if given else "labelled"
    story.add(moment, "label", what, signed(given))


# Signals, rules and decisions


@_tells("signal.generated", "signal.aggregated")
def _signal(story: Story, moment: Moment) -> None:
    assert moment.node
    story.in_doubt.pop(moment.place, None)
    if moment.node.kind == "Judge":  # Its judgement follows, and says more.
        return
    name, payload = label(moment.node, moment.item), story.thawed(moment, without=("args",))
    if "value" in payload:
        text = f"{name} = {wording.value(payload['value'])}"
    else:
        text = f"{name}: {'no value' if payload else 'generated'}"
    source = provenance.source(moment.node, payload)
    entry = story.add(moment, "signal", "", source, text=text, notes=provenance.notes(payload))
    if "value" in payload:
        entry.data["value"] = story.history.state.plain(moment.payload["value"])


@_tells("condition.met", "condition.not_met", "boundary.triggered")
def _tested(story: Story, moment: Moment) -> None:
    node, holds = moment.node, moment.type != "condition.not_met"
    assert node
    if node.kind == "Boundary":
        kind, result = "boundary", "triggered" if holds else "not triggered"
    else:
        kind, result = "check", "yes" if holds else "no"
    expression, state = node.expressions[0], story.history.state
    found = []
    if not state.erased:
        found = checks(expression, moment.program, moment.payload, holds, state)
    detail = sentence(found) or f"when {expression.text}"
    story.add(moment, kind, result, detail, result=result, checks=found)


@_tells("decision.made")
def _decided(story: Story, moment: Moment) -> None:
    node, made = moment.node, moment.payload
    assert node
    story.deciders = []
    if hasattr(node.spec, "quorum"):
        _went_on(story, moment)
        answers = story.answers[moment.place]
        story.decision = answers[-1] if answers else None
        story.deciders = [a for a in answers if a.data.get("by") in made.get("by", ())]
        return
    outcome = made.get("outcome") or getattr(node.spec, "outcome", "an outcome")
    tested = story.latest.get(("check", moment.place))
    if tested and not tested.superseded:
        entry = tested
        entry.text = f"{label(node, moment.item)}: yes, so {outcome}"
    else:
        text = f"{'decide' if node.name == outcome else label(node, moment.item)}: {outcome}"
        entry = story.add(moment, "decision", "", text=text, result=outcome)
    said = [("why", made["reason"])] if made.get("reason") else []
    if getattr(node.spec, "how", None):
        said.append(("how", node.spec.how))
    if made.get("replaces", outcome) != outcome:
        said.append(("overrides", made["replaces"]))
    if entry.kind == "decision" and said and said[0][0] == "why":
        entry.detail = said.pop(0)[1]
    entry.notes, story.decision = said, entry


@_tells("decision.withdrawn")
def _withdrawn(story: Story, moment: Moment) -> None:
    if story.decision and story.decision.kind != "answer":
        story.decision.superseded = True
    story.decision, story.deciders = None, []


@_tells("leaf.ticked")
def _leaf(story: Story, moment: Moment) -> None:
    if "error" not in moment.payload:
        status = moment.payload.get("status", "ticked").lower()
        writes = wording.fields(story.history.thaw(moment.payload.get("writes", {})))
        story.add(moment, "leaf", status, writes, result=status)


@_tells("judgement.recorded")
def _judged(story: Story, moment: Moment) -> None:
    assert moment.node
    said, spec = story.thawed(moment), moment.node.spec
    choice = said.get("choice", "judged")
    choice = choice if isinstance(choice, str) else wording.value(choice)
    director = spec.director + (f", for {spec.accountable}" if spec.accountable else "")
    detail = signed({"by": director, "reason": said.get("reason")})
    story.add(moment, "judgement", choice, detail, result=choice, notes=provenance.notes(said))


@_tells("plan.made")
def _planned(story: Story, moment: Moment) -> None:
    story.in_doubt.pop(moment.place, None)
    plan, detail = moment.payload, ""
    steps = " → ".join(plan.get("steps", ()))
    if plan:
        avoiding = ", ".join(plan["avoiding"])
        cost = f"for {plan['goal']}, at a cost of {wording.value(plan['cost'])}"
        detail = _joined(f"{steps}, {cost}", avoiding and f"without {avoiding}")
    what = "planned again" if plan.get("avoiding") else "planned"
    story.add(moment, "plan", what, detail, result=steps or what)


@_tells("rule.expired")
def _rule_expired(story: Story, moment: Moment) -> None:
    assert moment.node
    spec = moment.node.spec
    detail = _joined(f"valid until {spec.valid_until}", spec.owner and f"owner {spec.owner}")
    said = (("if applied", spec.outcome), ("why", spec.why), ("how", spec.how))
    notes = [(name, words) for name, words in said if words]
    story.add(moment, "expiry", "expired, so a person is asked", detail, notes=notes)


# People


@_tells("human_gate.assigned")
def _assigned(story: Story, moment: Moment) -> None:
    story.in_doubt.pop(moment.place, None)
    story.answers[moment.place] = []


@_tells("human_gate.answered", "human_gate.approved", "human_gate.rejected")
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


@_tells("human_gate.expired")
def _expired(story: Story, moment: Moment) -> None:
    assert moment.node
    what, outcome = (
        "expired" + story.after(moment, moment.payload.get("due")),
        moment.node.spec.on_expiry,
    )
    detail = f"nobody settled it within {moment.node.spec.deadline}"
    detail += "" if outcome == "expired" else f", so {outcome}"
    story.answers[moment.place].append(story.add(moment, "answer", what, detail, result="expired"))


@_tells("human_gate.escalated", "human_gate.reassigned")
def _handed_on(story: Story, moment: Moment) -> None:
    given, what = moment.payload, moment.type.partition(".")[2]
    people = ""
    if given.get("roles") or given.get("reviewers"):
        people = f"to {assignment.describe([given])}"
    elif given:
        what = "reminder"
    what += story.after(moment, given.get("due"))
    story.add(moment, "assignment", what, _joined(people, signed(given)))


@_tells("attempt.refused")
def _refused(story: Story, moment: Moment) -> None:
    given = moment.payload
    what = " ".join(filter(None, [given.get("attempt", "attempt"), "refused"]))
    offered = [f"{given.get('by')} said {given['option']}"] if "option" in given else []
    if "value" in given:
        offered.append(f"result {story.show(moment, 'value')}")
    story.add(moment, "refusal", what, _joined(*offered or [signed(given)], given.get("why")))


# Effects and waits


@_tells("action.dispatched", "notice.dispatched")
def _sent_out(story: Story, moment: Moment) -> None:
    story.dispatched[moment.payload.get("wait", "")] = moment.payload


@_tells("action.executed")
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
    detail = _joined(detail, given.get("unsaved"), signed(given))
    entry = story.add(moment, "action", what, detail, result="done")
    entry.data |= {name: cited(sent[name]) for name in ("args", "key") if name in sent}


@_tells("action.settled")
def _settled(story: Story, moment: Moment) -> None:
    found = {True: ": it took effect", False: ": it did not take effect", None: ""}
    what = "settled" + found[moment.payload.get("happened")]
    story.add(moment, "action", what, signed(moment.payload))


@_tells("action.duplicate")
def _duplicate(story: Story, moment: Moment) -> None:
    other = moment.payload.get("holder", "").partition(" ")[2]
    story.add(moment, "action", "not repeated", other and f"run {other} has the claim")


@_tells("wait.opened")
def _wait_opened(story: Story, moment: Moment) -> None:
    story.opened[moment.place] = moment.at, moment.payload


@_tells("wait.closed")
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


@_tells("event.received")
def _received(story: Story, moment: Moment) -> None:
    given = moment.payload
    name = f"event {wording.quoted(given['event'])}" if given else "event"
    detail = "" if given.get("payload") is None else story.show(moment, "payload")
    story.add(moment, "event", f"{name} received", detail)


# Faults


@_tells("node.faulted")
def _faulted(story: Story, moment: Moment) -> None:
    """A signal's or an action's failure, which was told already, is a fault next."""
    error, told = moment.payload.get("error", ""), story.failures.pop(moment.place, None)
    if told is None or told not in error:
        story.add(moment, "error", "error", error, result="error")


@_tells("node.recovering")
def _recovering(story: Story, moment: Moment) -> None:
    handler = moment.payload.get("with", "its fallback")
    story.add(moment, "recovery", f"goes on with {handler}")


@_tells("retry.scheduled")
def _retrying(story: Story, moment: Moment) -> None:
    given = moment.payload
    due = f"from {wording.instant(datetime.fromisoformat(given['due']))}" if given else ""
    story.add(moment, "recovery", f"attempt {given.get('attempt', 'again')}", due)
