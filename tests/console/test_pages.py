import re
import tracemalloc
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from bt_decision import Flow
from bt_decision.ledger import reports
from bt_decision.nodes import Action, ForEach, HumanGate, sequence
from tests.console.lending import LARGE, OUTAGES, credit, lending
from tests.random_flows import Crash


def linked(page, section):
    return re.findall(rf'<td class="lead"><a href="/{section}/([^"]*)"', page.text)


def test_the_inbox_lists_what_one_can_answer_by_deadline(engine, person, clock):
    engine.start("terms", LARGE, id="no deadline")
    for run_id in ("sooner", "later", "voted", "own"):
        engine.start("credit", LARGE, id=run_id, by="ana" if run_id == "own" else None)
        clock.advance(hours=1)
    engine.answer("voted:1", "approve", by="ana", roles=["officer"])
    ana = person("ana")
    assert linked(ana.get("/"), "review") == ["sooner:1", "later:1", "no%20deadline:1"]
    assert len(linked(ana.get("/?all=1"), "review")) == 5
    assert "Nothing is waiting for you" in person("eve", roles=[]).get("/").text


def test_a_review_page_says_why_and_shows_values_limits_and_sources(engine, person):
    engine.start("credit", LARGE, id="A")
    page = person("ana").get("/review/A:1").text
    for words in ("amount 12,579 &gt; 7,500", "risk 0.51 &lt; reject_at 0.7", "scorecard 2027-01"):
        assert words in page


def test_a_gate_that_names_its_facts_shows_no_others(engine, person):
    engine.start("identity", LARGE | {"applicant": "Mori"}, id="A")
    ana = person("ana", rights=["answer"])
    for path in ("/", "/review/A:1", "/api/waits", "/api/waits/A:1"):
        shown = re.sub(r'value="[^"]*"|"seen":"\w+"', "", ana.get(path).text)
        assert "Mori" in shown and not re.search(r"12,?579|0\.51|months", shown), path
    assert "large loan: triggered" in ana.get("/review/A:1").text
    assert ana.get("/runs/A").status_code == ana.get("/?all=1").status_code == 403


def test_a_second_reviewer_sees_no_trace_of_the_first_vote(engine, person, clock):
    engine.start("credit", LARGE, id="A")
    ana, ben = person("ana"), person("ben")
    paths = [
        *("/", "/?all=1", "/review/A:1", "/runs", "/runs/A", "/runs/A/timeline", "/flows"),
        *("/runs/A/timeline?step=2", f"/flows/{credit.version}", "/api/waits", "/api/waits/A:1"),
        *("/api/runs/A", "/api/runs/A/events", "/api/runs/A/explanation"),
        *("/api/runs/A/explanation?at=2030-01-01T00:00Z", "/api/runs?q=Payslips"),
        *(f"/reports/{name}" for name in reports.names()),
    ]
    clock.advance(hours=1)
    before = {path: ben.get(path).text for path in paths}
    review = ana.get("/review/A:1")
    ana.submit(review, "/review/A:1/claim")
    assert "Payslips" in ana.submit(review, option="approve", reason="Payslips").text
    assert ana.submit(review, option="reject").status_code == 403
    for path in paths:
        assert ben.get(path).text == before[path], path
    assert "Payslips" in person("auditor", rights=["read"]).get("/runs/A").text
    assert "Payslips" in ben.submit(ben.get("/review/A:1"), option="reject").text


def test_a_vote_stays_sealed_when_a_correction_reopens_the_gate(engine, person):
    engine.start("credit", LARGE, id="A")
    engine.answer("A:1", "approve", by="ana", roles=["officer"], reason="Payslips")
    engine.provide("A", {"amount": 20_000})
    ben = person("ben")
    for path in ("/runs/A", "/runs/A/timeline?step=2", "/review/A:2", "/reports/reviewers"):
        assert not re.search(r"\bana\b|Payslips|given\)", ben.get(path).text), path


def test_a_page_whose_facts_were_added_to_is_refused_and_keeps_the_reason(engine, person):
    engine.start("credit", LARGE, id="A")
    ana = person("ana")
    stale = ana.get("/review/A:1")
    engine.provide("A", {"applicant": "Mori"})
    again = ana.submit(stale, option="reject", reason="Too thin")
    assert again.status_code == 409 and engine.get("A").status == "waiting"
    assert "Mori" in again.text and "Too thin" in again.text and " checked" not in again.text
    assert ana.submit(again, option="reject").status_code == 200


def test_an_answer_after_the_deadline_is_refused(engine, person, clock):
    engine.start("credit", LARGE, id="A")
    clock.advance(hours=47)
    ana = person("ana")
    page = ana.get("/review/A:1")
    clock.advance(hours=2)
    assert "Its deadline has passed" in ana.submit(page, option="approve").text
    assert engine.get("A").outcome == "expired"


def test_a_form_gives_typed_values_and_a_mistake_loses_nothing(engine, person):
    engine.start("terms", LARGE, id="T")
    ana = person("ana")
    fields = {"option": "approve", "reason": "Fine", "form.security": '"guarantor"'}
    fields |= {"form.first_payment": "2027-03-01", "form.conditions": "Deed\r\nPayslip\r\n"}
    wrong = ana.submit(ana.get("/review/T:1"), **fields, **{"form.rate": "25"})
    assert wrong.status_code == 422
    assert all(kept in wrong.text for kept in ('value="25"', "Fine", "Deed", " selected"))
    ana.submit(wrong, **fields, **{"form.rate": "4.10"})
    terms = engine.get("T").blackboard["offer"]
    assert (terms.rate, terms.first_payment) == (Decimal("4.10"), date(2027, 3, 1))
    assert (terms.insured, terms.conditions) == (False, ["Deed", "Payslip"])


def test_a_refusal_needs_no_form(engine, person):
    engine.start("terms", LARGE, id="T")
    ana = person("ana")
    page = ana.get("/review/T:1")
    assert "needs a reason" in ana.submit(page, option="reject").text
    assert "Choose an answer" in ana.submit(page, reason="No").text
    ana.submit(page, option="reject", reason="No", **{"form.rate": ""})
    assert engine.get("T").outcome == "reject"


def test_a_refusal_with_half_a_form_is_told_to_clear_or_finish_it(engine, person):
    engine.start("terms", LARGE, id="T")
    ana, half = person("ana"), {"option": "reject", "reason": "No", "form.rate": "4"}
    refused = ana.submit(ana.get("/review/T:1"), **half)
    assert "either clear the form or fill in security too" in refused.text
    ana.submit(refused, **half, **{"form.security": '"none"'})
    assert engine.get("T").outcome == "reject"


def test_a_claimed_gate_is_nobody_elses_until_it_is_given_back(engine, person):
    engine.start("credit", LARGE, id="A")
    ana, ben = person("ana"), person("ben")
    claimed = ana.submit(ana.get("/review/A:1"), "/review/A:1/claim")
    assert "ana has claimed it" in ben.get("/review/A:1").text
    ana.submit(claimed, "/review/A:1/claim", release="1")
    assert linked(ben.get("/"), "review") == ["A:1"]


def test_runs_are_searched_filtered_and_paged(engine, person):
    cases = [{"id": f"R{n:02}", "amount": 1, "months": 20 + n} for n in range(60)]
    cases[7]["applicant"] = '山田 "100%" Shop'
    engine.start_many("credit", cases, "id")
    ana = person("ana")
    first = ana.get("/runs")
    second = ana.get(re.search(r'rel="next" href="([^"]*)"', first.text)[1])
    assert linked(first, "runs") + linked(second, "runs") == [c["id"] for c in reversed(cases)]
    for words in ("山田", "100%", "shop", "r07", '"100%"'):
        assert linked(ana.get("/runs", params={"q": words}), "runs") == ["R07"], words
    assert len(linked(ana.get("/runs?outcome=reject&flow=credit"), "runs")) == 10


def test_an_operator_retries_a_run_in_error(engine, person):
    OUTAGES.add(51)
    engine.start("credit", LARGE, id="A")
    assert "Retry</button>" not in person("ana").get("/errors").text
    ops = person("ops", rights=["read", "operate"])
    page = ops.get("/errors")
    assert "the bureau did not answer" in page.text
    assert "stopped again" in ops.submit(page, "/runs/A/retry").text
    OUTAGES.clear()
    assert "went on" in ops.submit(page, "/runs/A/retry").text
    assert "No run is in error" in ops.get("/errors").text
    assert "cancelled by ops" in ops.submit(page, "/runs/A/cancel", reason="Twice").text


def test_an_operator_settles_an_effect_that_a_crash_left_unknown(engine, person, clock):
    def pay():
        raise Crash

    with pytest.raises(Crash):
        engine.start(Flow("paying", root=Action("pay", pay)), {}, id="P")
    clock.advance(minutes=5)
    engine.sweep()
    ops = person("ops", rights=["read", "operate"])
    page = ops.get("/errors")
    ops.submit(page, re.search(r'action="(/effects/[^"]*)"', page.text)[1], happened="yes")
    assert engine.get("P").status == "completed"


def test_flows_and_reports_count_the_runs(engine, person):
    engine.start_many("credit", [LARGE] * 3)
    ana = person("ana")
    assert 'status=waiting">3</a>' in ana.get("/flows").text
    assert "3 runs" in ana.get(f"/flows/{credit.version}").text
    report = ana.get("/reports/boundaries").text
    assert "100.0%" in report and "<svg" in report
    assert "no input field" in ana.get("/reports/by-field?field=amout").text


def test_an_erased_run_has_its_pages(engine, person):
    engine.start("credit", {"amount": 4_321, "months": 5}, id="A")
    engine.erase("A", by="dpo", reason="Asked")
    ana = person("ana")
    for path in ("/runs/A", "/runs/A/timeline?step=1", "/api/runs/A", "/api/runs/A/events"):
        page = ana.get(path)
        assert page.status_code == 200 and "4,321" not in page.text


@pytest.mark.parametrize(
    "path", ["/runs/x", "/review/x:1", "/review/x", "/flows/x", "/reports/x", "/x"]
)
def test_what_does_not_exist_says_so(person, path):
    page = person("ana").get(path)
    assert page.status_code == 404 and "<h1>Not Found" in page.text


def test_a_vote_stays_sealed_and_still_counts_when_its_gate_moves(engine, person):
    engine.start("credit", LARGE, id="A")
    engine.answer("A:1", "approve", by="ana", roles=["officer"], reason="Payslips")
    gate = HumanGate("review", role="officer", quorum=2, deadline="48h")
    engine.migrate(lending("credit", sequence("two pairs of eyes", gate)))
    ben = person("ben")
    for path in ("/runs/A", "/runs/A/timeline?step=2", "/review/A:1", "/api/runs/A/events"):
        assert not re.search(r"\bana\b|Payslips|given\)", ben.get(path).text), path
    decided = ben.submit(ben.get("/review/A:1"), option="approve").text
    assert "decided by ana (officer) and ben (officer)" in decided


def test_the_timeline_of_a_long_run_holds_one_of_its_states_at_a_time(engine, person):
    class Order(BaseModel):
        lines: list[int]

    def pack(item: int) -> str:
        return "x" * 4_000

    each = ForEach("each", "lines", Action("pack", pack), one_at_a_time=True)
    engine.start(Flow("orders", input=Order, root=each), {"lines": [0] * 300}, id="A")
    ana = person("ana")
    ana.get("/runs/A")  # What a first page loads is not counted.
    tracemalloc.start()
    try:
        page = ana.get("/runs/A/timeline?step=3").text
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "1 waiting, 2 done" in page
    assert peak < 40 << 20


def test_a_control_character_in_a_reports_param_is_bad_input(person):
    page = person("ana").get("/reports/just-under?fact=a%00")
    assert page.status_code == 422 and "cannot hold control characters" in page.text


def test_a_chart_writes_a_limit_as_its_table_does(engine, person):
    engine.start("credit", LARGE | {"amount": 7_490})
    page = person("ana").get("/reports/just-under").text
    assert ">amount &gt; 7,500</text>" in page and ">7,500</td>" in page
