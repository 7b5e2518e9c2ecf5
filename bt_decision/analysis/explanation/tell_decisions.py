"""Entries for signals, tests, judgements, plans and decisions."""

from bt_decision.analysis.explanation import provenance, wording
from bt_decision.analysis.explanation.checks import checks, sentence
from bt_decision.analysis.explanation.history import Moment
from bt_decision.analysis.explanation.story import Story, Teller, label
from bt_decision.analysis.explanation.wording import joined, signed
from bt_decision.nodes import HumanGate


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


def _decided(story: Story, moment: Moment) -> None:
    node, made = moment.node, moment.payload
    assert node
    story.deciders = []
    if isinstance(node, HumanGate):
        story.reinstate(moment)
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


def _withdrawn(story: Story, moment: Moment) -> None:
    if story.decision and story.decision.kind != "answer":
        story.decision.superseded = True
    story.decision, story.deciders = None, []


def _leaf(story: Story, moment: Moment) -> None:
    if "error" not in moment.payload:
        status = moment.payload.get("status", "ticked").lower()
        writes = wording.fields(story.history.thaw(moment.payload.get("writes", {})))
        story.add(moment, "leaf", status, writes, result=status)


def _judged(story: Story, moment: Moment) -> None:
    assert moment.node
    said, spec = story.thawed(moment), moment.node.spec
    choice = said.get("choice", "judged")
    choice = choice if isinstance(choice, str) else wording.value(choice)
    director = spec.director + (f", for {spec.accountable}" if spec.accountable else "")
    detail = signed({"by": director, "reason": said.get("reason")})
    story.add(moment, "judgement", choice, detail, result=choice, notes=provenance.notes(said))


def _planned(story: Story, moment: Moment) -> None:
    story.in_doubt.pop(moment.place, None)
    plan, detail = moment.payload, ""
    steps = " → ".join(plan.get("steps", ()))
    if plan:
        avoiding = ", ".join(plan["avoiding"])
        cost = f"for {plan['goal']}, at a cost of {wording.value(plan['cost'])}"
        detail = joined(f"{steps}, {cost}", avoiding and f"without {avoiding}")
    what = "planned again" if plan.get("avoiding") else "planned"
    story.add(moment, "plan", what, detail, result=steps or what)


def _rule_expired(story: Story, moment: Moment) -> None:
    assert moment.node
    spec = moment.node.spec
    detail = joined(f"valid until {spec.valid_until}", spec.owner and f"owner {spec.owner}")
    said = (("if applied", spec.outcome), ("why", spec.why), ("how", spec.how))
    notes = [(name, words) for name, words in said if words]
    story.add(moment, "expiry", "expired, so a person is asked", detail, notes=notes)


TELLERS: dict[str, Teller] = {
    "signal.generated": _signal,
    "signal.aggregated": _signal,
    "condition.met": _tested,
    "condition.not_met": _tested,
    "boundary.triggered": _tested,
    "decision.made": _decided,
    "decision.withdrawn": _withdrawn,
    "leaf.ticked": _leaf,
    "judgement.recorded": _judged,
    "plan.made": _planned,
    "rule.expired": _rule_expired,
}
