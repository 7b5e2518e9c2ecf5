"""Each kind of node has its say."""

from decimal import Decimal

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test
from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.core import events
from bt_decision.nodes import (
    Action,
    Aggregate,
    Alternative,
    AsyncAction,
    Candidate,
    Condition,
    Decide,
    Director,
    Escalation,
    Finding,
    ForEach,
    HumanGate,
    Judge,
    Judgement,
    Plan,
    Retry,
    Rule,
    Signal,
    SignOff,
    Sleep,
    Step,
    Subtree,
    WaitEvent,
    parallel,
    selector,
    sequence,
)
from tests.promises.machine import Calls


class Order(BaseModel):
    lines: list[int] = []
    memo: str = ""


@pytest.fixture
def started(clock):
    engines = []

    def start(*nodes, dry_run=False, **case):
        flow = Flow("order", input=Order, root=sequence("root", *nodes))
        engines.append(Engine(":memory:", flow, clock=clock, dry_run=dry_run))
        engines[-1].start(flow, case, id="R")
        return engines[-1]

    yield start
    for engine in engines:
        engine.close()


def lines(engine):
    return [(entry.text, entry.detail) for entry in engine.explain("R").entries[1:]]


def broken() -> int:
    raise RuntimeError("no line")


def test_each_item_of_a_list_is_told_apart(started):
    engine = started(ForEach("each", "lines", Condition("small", "item < 10")), lines=[3, 30])
    assert lines(engine) == [("small[0]: yes", "item 3 < 10"), ("small[1]: no", "item 30 ≥ 10")]
    told = engine.explain("R")
    assert (told.status, told.decisive.item) == ("failed", (1,))


def test_a_fault_is_told_once_for_each_attempt(started):
    engine = started(Retry("try", Signal("price", broken), attempts=2, backoff="0s"))
    told = engine.explain("R")
    assert [text for text, _ in lines(engine)] == [
        "price: failed",
        "try: attempt 2",
        "price: failed",
        "try: error",
    ]
    assert told.summary.startswith("error at") and "RuntimeError: no line" in told.decisive.detail


def test_a_quorum_names_everyone_who_decided(started):
    engine = started(HumanGate("review", role="officer", quorum=2))
    for name in ("ana", "ben"):
        engine.answer("R:1", "approve", by=name, roles=["officer"])
    told = engine.explain("R")
    assert told.decided_by == ["ana", "ben"]
    assert "decided by ana (officer) and ben (officer)" in told.summary
    assert told.decisive.text == "review: approve after 0s (2 of 2)"


def test_a_vote_on_facts_that_changed_is_superseded(started):
    engine = started(HumanGate("all", quorum=2), memo="a")
    engine.answer("R:1", "approve", by="ana")
    engine.provide("R", {"memo": "b"})
    assert [e.superseded for e in engine.explain("R").entries if e.kind == "answer"] == [True]


def test_an_answer_about_other_facts_stands_after_a_correction(started):
    engine = started(
        Condition("has memo", "memo != ''"),
        HumanGate("review", show=["lines"]),
        WaitEvent("paid", "paid"),
        memo="a",
    )
    engine.answer("R:1", "approve", by="ana")
    engine.provide("R", {"memo": "b"})
    engine.send("R", "paid", {"amount": 5})
    told = engine.explain("R")
    assert told.decided_by == ["ana"] and not told.decisive.superseded
    assert ('event "paid" received', "{amount: 5}") in lines(engine)


def test_a_task_says_who_did_it_and_how_long_it_took(started, clock):
    engine = started(AsyncAction("check"))
    clock.advance(minutes=3)
    engine.complete("R:1", "clear", by="bureau")
    assert lines(engine) == [("check: done after 3m", '→ "clear"; bureau')]


def test_a_finding_shows_its_provenance(started):
    def intent(memo: str) -> Finding[str]:
        candidates = [Candidate("refund", 0.8), Candidate("other", 0.2)]
        said = {"prompt": "Classify", "response": "refund", "reasoning": ["Asks for money"]}
        return Finding(candidates=candidates, model="small-1", tokens={"input": 12}, **said)

    signal = started(Signal("intent", intent)).explain("R").entries[1]
    assert signal.text == 'intent = "refund"'
    assert signal.detail == "intent, model small-1, confidence 0.8"
    assert signal.notes == [
        ("reasoning", "Asks for money"),
        ("candidate", '"refund", confidence 0.8'),
        ("candidate", '"other", confidence 0.2'),
        ("prompt", "Classify"),
        ("response", "refund"),
        ("tokens", "input 12"),
    ]


def test_combined_signals_show_their_disagreement(started):
    engine = started(
        Aggregate("risk", Signal("a", lambda: 0.2), Signal("b", lambda: 0.6), by="mean")
    )
    assert lines(engine)[-1] == ("risk = 0.4", "mean of [0.2, 0.6], disagreement 0.4")


def test_a_judgement_becomes_the_rationale_of_a_commit_and_a_pull_request(started):
    def judge() -> Judgement:
        other = Alternative(option="hold", pros=["more time"], cons=["misses the launch"])
        return Judgement(choice="ship", reason="Ready", criteria=["Sourced"], alternatives=[other])

    director = Director("editor", accountable="mei")
    engine = started(Judge("quality", director, judge), Decide("publish"), memo="private")
    told = engine.explain("R")
    assert lines(engine)[0] == ("quality: ship", 'editor, for mei: "Ready"')
    message, rationale = told.commit_message(), told.pull_request()
    assert message.startswith("order: publish R\n\n")
    assert told.commit_message("Publish the guide").startswith("Publish the guide\n\n")
    assert "Alternatives:\n- quality: hold (for: more time; against: misses the launch)" in message
    assert "## Criteria\n\n- quality: Sourced" in rationale
    assert "private" not in message + rationale


def test_a_plan_and_its_second_try_are_shown(started):
    plan = Plan(
        "quote", "price", Step(broken, key="price"), Step(lambda: 5, 2, name="list", key="price")
    )
    assert [line for line in lines(started(plan)) if line[0].startswith("quote")] == [
        ("quote: planned", "broken, for price, at a cost of 1"),
        ("quote: planned again", "list, for price, at a cost of 2; without broken"),
    ]


def test_an_expired_rule_shows_who_applied_it(started):
    rule = Rule("old", "memo == ''", "reject", "No memo", "2026-08-31", owner="mei")
    engine = started(selector("policy", rule, Decide("approve")))
    engine.answer("R:1", "apply", by="ana")
    assert lines(engine) == [
        ("old: yes, so reject", 'memo "" = ""'),
        ("old: expired, so a person is asked", "valid until 2026-08-31; owner mei"),
        ("old has expired: apply after 0s", "ana"),
    ]
    assert engine.explain("R").entries[2].notes == [("if applied", "reject"), ("why", "No memo")]


def test_the_verdict_names_who_signed_off_or_settled_an_expired_rule(started):
    rule = Rule("old", "memo == ''", "reject", valid_until="2026-08-31")
    engine = started(selector("policy", rule, Decide("approve")), SignOff("check", role="manager"))
    engine.answer("R:1", "skip", by="mika")
    engine.answer("R:2", "approve", by="ana", roles=["manager"])
    assert engine.explain("R").summary.endswith(
        '; the expired rule "old" skipped by mika; signed off by ana (manager)'
    )


def test_timers_are_told_by_when_they_were_due_however_late_the_sweep(started, clock):
    gate = HumanGate("review", escalate=Escalation("1d", role="manager"))
    engine = started(parallel("both", Sleep("pause", "2h"), gate))
    clock.advance(days=3)
    engine.sweep()
    told = [text for text, _ in lines(engine)]
    assert told[:2] == ["pause: time up after 2h", "review: escalated after 1d"]


def test_nodes_of_a_subtree_are_told_apart_by_its_name(started):
    def side(name):
        return Subtree(
            name, sequence("rate", Signal("risk", lambda: 1), Condition("ok", "risk < 1"))
        )

    engine = started(
        side("buyer"), side("seller"), Plan("quote", "list", Step(lambda: 5, name="list"))
    )
    assert [text for text, _ in lines(engine)] == ["buyer.risk = 1", "buyer.ok: no"]
    assert engine.explain("R").not_reached == ["seller.risk", "seller.ok", "quote", "list"]


def test_an_actions_arguments_are_worded_as_any_other_value(started):
    def pay(price: Decimal) -> None: ...

    engine = started(Signal("price", lambda: Decimal("330000.00")), Action("pay", pay))
    assert lines(engine)[-1] == ("pay: done", "pay(price 330,000.00)")


def test_a_dry_run_shows_its_effects_as_skipped(started):
    assert lines(started(Action("pay", broken), dry_run=True))[0][0] == "pay: skipped, in a dry run"


def test_an_event_without_wording_of_its_own_is_listed_as_it_is(started, monkeypatch):
    engine = started(Decide("approve"))
    engine.label("R", "approve", by="ana")
    assert lines(engine)[-1] == ("true outcome: approve", "ana")
    monkeypatch.setitem(events.TYPES, events.RUN_LABELLED, "run.graded")
    assert lines(engine)[-1] == ("run.graded", 'label "approve"; ana')


class Explained(Calls):
    reopenings = 0

    def check_evidence(self):
        for run_id in self.runs:
            run, told = self.engine.get(run_id), self.engine.explain(run_id)
            assert (told.status, told.outcome) == (run.status, run.outcome)
            assert sum(entry.decisive for entry in told.entries) <= 1
            if run.outcome is not None or run.status in ("error", "cancelled"):
                assert told.decisive and not told.decisive.superseded, told
            for entry in told.entries:
                assert entry.kind != "other", entry
                if entry.kind in ("check", "boundary"):
                    assert any(check.counts for check in entry.checks), entry
            assert all(run_id in form for form in (str(told), told.markdown(), told.html()))
            assert self.engine.compare(run_id, run_id).parting is None
            if run.status in ("completed", "failed", "cancelled") and not run.waits:
                self.engine.erase(run_id, by="dpo", reason="asked")
                assert self.engine.explain(run_id).not_reached == told.not_reached


def test_any_run_of_any_flow_can_be_explained():
    few = settings(max_examples=30, stateful_step_count=12, phases=[Phase.generate])
    run_state_machine_as_test(Explained, settings=few)
