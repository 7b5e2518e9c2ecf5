import json
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from bt_decision import Engine
from bt_decision.cli import whole_app
from bt_decision.errors import InvalidInput, NotAllowed, UnknownRun
from tests.support import btd

LARGE = {"amount": 12_579, "months": 51}


def refuse(engine, clock, run_id="A-19", reason="Income unverified"):
    engine.start("credit", LARGE, id=run_id)
    clock.advance(hours=2, minutes=5)
    engine.answer(f"{run_id}:1", "reject", by="chi", roles=["staff", "officer"], reason=reason)


def test_a_refusal_reads_as_an_auditor_would_want_it(engine, clock, credit):
    refuse(engine, clock)
    assert str(engine.explain("A-19")).splitlines() == [
        "A-19  reject, decided by chi (officer) at 2027-01-04 11:05 UTC"
        f"      credit {credit.version[:8]}",
        "  case                             amount 12,579, months 51",
        "  risk = 0.51                      scorecard 2027-01",
        "  too risky: no                    risk 0.51 < reject_at 0.7",
        "  decide: approve",
        "  large loan: triggered            amount 12,579 > 7,500",
        '▸ review: reject after 2h 05m      chi: "Income unverified"',
        "  not reached: pay out",
    ]


def test_a_process_without_the_code_explains_alike(engine, clock, store):
    refuse(engine, clock)
    with Engine(store) as bare:
        assert bare.explain("A-19") == engine.explain("A-19")


def test_a_rule_that_gave_the_outcome_is_decisive(engine):
    engine.start("credit", {"amount": 100, "months": 70}, id="R")
    told = engine.explain("R")
    assert told.summary.startswith('reject, decided by the rule "too risky"')
    assert told.decisive.detail == "risk 0.7 ≥ reject_at 0.7"
    assert told.not_reached == ["approve", "review", "pay out"]
    assert told.decided_by == []


def test_feedback_is_shown_on_its_rule(engine):
    engine.start("credit", {"amount": 100, "months": 70}, id="R")
    engine.feedback("R", by="chi", text="Too strict")
    last = engine.explain("R").entries[-1]
    assert (last.text, last.detail) == ("too risky: feedback", 'chi: "Too strict"')


def test_an_effect_is_shown_with_its_arguments_and_result(engine):
    engine.start("credit", {"amount": 1_000, "months": 7}, id="R")
    paid = engine.explain("R").entries[-1]
    assert (paid.text, paid.detail) == ("pay out: done", 'pay_out(amount 1,000) → "paid 1000"')
    assert len(paid.data["key"]) == 32


def test_a_past_instant_shows_the_run_as_it_stood(engine, clock):
    began = clock.now
    refuse(engine, clock)
    then = engine.explain("A-19", at=began + timedelta(hours=1))
    assert (then.status, then.outcome, then.proposed) == ("waiting", None, "approve")
    assert "chi" not in then.json()
    assert ("due", "2027-01-06 09:00 UTC") in then.decisive.notes
    assert engine.explain("A-19", at="2027-01-04 10:00 UTC") == then
    assert engine.explain("A-19", at="2027-01-04T20:05+09:00").outcome == "reject"


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ("2027-01-04 10:00", "its zone"),
        ("soon", "its zone"),
        ("2026-01-01T00:00Z", "did not exist"),
    ],
)
def test_an_unusable_instant_is_refused(engine, clock, at, message):
    refuse(engine, clock)
    with pytest.raises(InvalidInput, match=message):
        engine.explain("A-19", at=at)


def test_an_unknown_run_is_an_error(engine):
    with pytest.raises(UnknownRun):
        engine.explain("nobody")


def test_a_correction_supersedes_what_it_undid_and_keeps_what_stands(engine):
    engine.start("credit", LARGE, id="R")
    engine.provide("R", {"amount": 500}, by="dee", reason="Typo")
    told = engine.explain("R")
    assert [e.text for e in told.entries if e.superseded] == [
        "too risky: no",
        "decide: approve",
        "large loan: triggered",
    ]
    correction = next(e for e in told.entries if e.kind == "correction")
    assert correction.detail == 'amount 12,579 → 500; dee: "Typo"'
    assert told.inputs["amount"] == 500
    assert told.not_reached == ["review"]


def test_a_signal_that_was_worked_out_again_is_superseded(engine):
    engine.start("credit", LARGE, id="R")
    engine.provide("R", {"months": 90})
    signals = [(e.text, e.superseded) for e in engine.explain("R").entries if e.kind == "signal"]
    assert signals == [("risk = 0.51", True), ("risk = 0.9", False)]


def test_a_refused_attempt_is_shown(engine):
    engine.start("credit", LARGE, id="R")
    with pytest.raises(NotAllowed):
        engine.answer("R:1", "approve", by="eve", roles=["intern"])
    refusal = next(e for e in engine.explain("R").entries if e.kind == "refusal")
    assert refusal.text == "review: answer refused"
    assert "eve" in refusal.detail and "the role officer" in refusal.detail


def test_expiry_is_decisive_and_names_nobody(engine, clock):
    engine.start("credit", LARGE, id="R")
    clock.advance(hours=90)
    engine.sweep()
    told = engine.explain("R")
    assert told.summary.startswith('expired, as "review" expired')
    assert told.decisive.text == "review: expired after 2d"
    assert told.decisive.detail == "nobody settled it within 2d"


def test_a_cancellation_says_who_and_why(engine):
    engine.start("credit", LARGE, id="R")
    engine.cancel("R", by="ops", reason="Withdrawn")
    told = engine.explain("R")
    assert told.summary.startswith("cancelled by ops")
    assert (told.outcome, told.decisive.detail) == (None, 'ops: "Withdrawn"')


def test_an_erased_run_keeps_its_path_and_shows_none_of_its_data(engine, clock):
    refuse(engine, clock)
    engine.erase("A-19", by="dpo", reason="Request 7")
    told = engine.explain("A-19")
    assert told.erased and told.outcome == "reject"
    assert told.decisive.text == "review: not passed after 2h 05m"
    assert told.entries[0].detail == "erased"
    assert "too risky: no" in str(told) and "Request 7" in str(told)
    for form in (str(told), told.json(), told.markdown(), told.html()):
        assert not any(word in form for word in ("12,579", "12579", "chi", "Income", "0.51"))


def test_two_runs_are_compared_field_by_field(engine, clock):
    refuse(engine, clock)
    engine.start("credit", {"amount": 12_579, "months": 81}, id="B")
    compared = engine.compare("A-19", "B")
    assert [(d.section, d.name, d.a, d.b) for d in compared.differences] == [
        ("input", "months", 51, 81),
        ("value", "risk", 0.51, 0.81),
        ("value", "review", "reject", None),
    ]
    assert {"amount", "outcome"} <= set(compared.same)
    assert [entry.detail for entry in compared.parting] == [
        "risk 0.51 < reject_at 0.7",
        "risk 0.81 ≥ reject_at 0.7",
    ]
    assert 'Their paths part at "too risky"' in str(compared)


def test_other_values_on_the_same_path_are_no_parting(engine):
    engine.start("credit", {"amount": 1, "months": 5}, id="A")
    engine.start("credit", {"amount": 2, "months": 6}, id="B")
    assert engine.compare("A", "B").parting is None


def test_erasure_alone_is_no_parting(engine, clock):
    refuse(engine, clock, "A")
    refuse(engine, clock, "B")
    engine.erase("A", by="dpo", reason="Asked")
    compared = engine.compare("A", "B")
    assert (compared.parting, compared.differences) == (None, [])


def test_a_changed_param_is_a_difference(engine, credit):
    engine.start(credit, LARGE, id="A")
    engine.start(credit.with_params(reject_at=0.5), LARGE, id="B")
    differences = {d.name: d.shown for d in engine.compare("A", "B").differences}
    assert differences["reject_at"] == ("0.7", "0.5")
    assert "version" in differences


def test_the_commands_print_each_form(engine, clock, store):
    def printed(*args, code=0):
        result = CliRunner().invoke(whole_app(), [*args, "--store", str(store)])
        assert result.exit_code == code, result.output
        return result.stdout

    refuse(engine, clock)
    engine.start("credit", LARGE, id="B")
    told = engine.explain("A-19")
    assert btd("show", "A-19", "--store", store).stdout == f"{told}\n"
    assert printed("explain", "A-19", "--markdown") == f"{told.markdown()}\n"
    assert printed("show", "A-19", "--commit") == f"{told.commit_message()}\n"
    assert printed("show", "A-19", "--pull-request") == f"{told.pull_request()}\n"
    assert json.loads(printed("show", "A-19", "--json"))["decided_by"] == ["chi"]
    assert "human_gate.rejected" in printed("show", "A-19", "--events")
    early = printed("show", "A-19", "--events", "--json", "--at", "2027-01-04 10:00 UTC")
    assert json.loads(early)[-1]["type"] == "flow.waiting"
    assert 'part at "review"' in printed("compare", "A-19", "B")
    assert (
        json.loads(printed("compare", "A-19", "B", "--json"))["parting"][1]["result"] == "waiting"
    )
    printed("show", "A-19", "--json", "--markdown", code=2)
    printed("show", "nobody", code=3)
