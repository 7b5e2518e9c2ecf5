import asyncio
import json
import os
import subprocess
import sys
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel, field_validator

from bt_decision import Engine, Flow, simulate
from bt_decision.analysis.simulation import Answer, Person, Service, exponential, lognormal, scan
from bt_decision.errors import InvalidInput, StoreError
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Condition,
    Deadline,
    Decide,
    Escalation,
    HumanGate,
    Retry,
    Rule,
    Signal,
    Sleep,
    WaitEvent,
    selector,
)
from tests.simulation.flows import amounts, lending, of
from tests.support import CHECKOUT

LARGE = amounts(*range(6_000, 6_400))
COSTS = {("approve", "reject"): 5, ("reject", "approve"): 1}


def either(when):
    return selector("policy", Rule("rule", when, "yes"), Decide("no"))


def test_a_wait_with_no_model_is_reported_as_waiting_and_nothing_real_is_done():
    calls = Counter()
    report = simulate(lending(calls), amounts(1_000, 8_000, 30_000))
    assert report.outcomes == ["approve", None, "reject"]
    assert report.statuses == ["completed", "waiting", "completed"]
    assert (report.automation_rate, report.reviews, report.waits[0].still_open) == (2 / 3, 1, 1)
    assert calls == {"score": 3}


def test_a_thirty_day_ladder_escalates_and_expires_on_the_virtual_clock():
    ladder = [Escalation("10d", role="manager"), Escalation("20d", role="director")]
    flow = lending(deadline="30d", escalate=ladder)
    assert simulate(flow, amounts(8_000)).statuses == ["waiting"]
    assert simulate(flow, amounts(8_000), assume_silence=True).outcomes == ["expired"]
    report = simulate(flow, amounts(8_000), {"review": None})
    (wait,) = report.waits
    assert (report.outcomes, wait.missed, wait.escalations) == (["expired"], 1, 2)
    assert wait.times.longest == report.duration.median == timedelta(days=30)

    def director_only(wait):
        return Answer("approve", after="1d") if "director" in wait.roles else None

    report = simulate(flow, amounts(8_000), {"review": director_only})
    assert (report.outcomes, report.duration.longest) == (["approve"], timedelta(days=21))


@pytest.mark.parametrize(("delay", "outcome"), [("47h 59m", "approve"), ("48h", "expired")])
def test_an_answer_at_the_deadline_loses(delay, outcome):
    report = simulate(lending(deadline="48h"), LARGE, {"review": Person("approve", delay=delay)})
    assert report.counts == {outcome: 400}
    assert report.missed_deadlines == 400 * (outcome == "expired")


def test_one_seed_gives_one_result_near_the_stated_rates():
    officer = Person({"approve": 3, "reject": 1}, delay=exponential("4h"), silent=0.2)
    first, again, other = (simulate(lending(), LARGE, {"review": officer}, s) for s in (1, 1, 2))
    assert (first.outcomes, first.to_dict()) == (again.outcomes, again.to_dict())
    assert first.outcomes != other.outcomes
    assert first.outcomes.count(None) == pytest.approx(80, abs=25)
    assert first.counts["reject"] == pytest.approx(80, abs=25)
    assert first.waits[0].times.mean / timedelta(hours=4) == pytest.approx(1, abs=0.2)


def test_lognormal_delays_have_the_stated_median_and_tail():
    officer = Person("approve", delay=lognormal("2h", "1d"))
    times = simulate(lending(), LARGE * 2, {"review": officer}).waits[0].times
    assert times.median / timedelta(hours=2) == pytest.approx(1, abs=0.25)
    assert times.p90 / timedelta(days=1) == pytest.approx(1, abs=0.3)


def test_a_changed_threshold_or_order_shifts_no_other_cases_draws():
    flow, respond = lending(), {"review": {"approve": 1, "reject": 1}}
    cases = [{"amount": 100 * n, "ref": f"L{n}"} for n in range(1, 200)]
    before = simulate(flow, cases, respond, id_field="ref").outcomes
    after = simulate(flow.with_params(review_over=3_000), cases, respond, id_field="ref").outcomes
    moved = {case["amount"] for case, a, b in zip(cases, before, after, strict=True) if a != b}
    assert moved and all(3_000 < amount <= 5_000 for amount in moved)
    assert simulate(flow, cases[::-1], respond, id_field="ref").outcomes == before[::-1]


def test_quorums_named_reviewers_forms_and_second_rounds_are_played():
    class Terms(BaseModel):
        rate: float

    more = {"more": WaitEvent("payslips", "sent")}
    flow = lending(
        quorum=2, reviewers=["ana", "ben"], form=Terms, require_reason=True, ask_again=more
    )
    officer = Person(["more", "more", "approve"], delay="1h", form={"rate": 0.1})
    report = simulate(flow, amounts(8_000), {"review": officer, "payslips": Service(delay="2d")})
    assert (report.outcomes, report.reviews) == (["approve"], 2)
    assert report.duration.longest == timedelta(days=2, hours=2)
    with pytest.raises(InvalidInput, match="form"):
        simulate(flow, amounts(8_000), {"review": "approve"})


def test_services_fail_time_out_and_are_retried():
    def worker(amount: int) -> int:
        raise AssertionError("a real worker was called")

    flow = of(Retry("try", AsyncAction("bureau", worker, "1h"), 2, "10m"), either("bureau > 600"))
    report = simulate(flow, LARGE, {"bureau": Service(700, fails=0.25, silent=0.25)})
    assert report.status_counts["error"] == pytest.approx(100, abs=30)
    assert report.counts.keys() == {"yes"} and report.missed_deadlines > 100
    assert sum(report.errors.values()) == report.status_counts["error"]


def test_an_action_whose_result_is_read_is_never_guessed():
    def fetch() -> int:
        raise AssertionError("a real action was called")

    flow = of(Action("fetch", fetch), either("fetch > 1"))
    assert simulate(flow, amounts(1)).statuses == ["waiting"]
    assert simulate(flow, amounts(1, 2), {"fetch": lambda amount: amount}).outcomes == ["no", "yes"]


def test_once_per_holds_across_the_cases():
    flow = of(Decide("pay"), Action("pay out", lambda: None, once_per="amount"))
    statuses = simulate(flow, amounts(*range(1, 100), 7), workers=2).statuses
    assert statuses == ["completed"] * 99 + ["error"]


def test_missing_facts_and_signals_can_have_stand_ins():
    class Claim(BaseModel):
        income: int | None = None

    calls = Counter()
    report = simulate(lending(calls), LARGE, {"risk": 0.9})
    assert (report.counts, calls) == ({"reject": 400}, {})
    flow = of(either("income > 10"), input=Claim)
    assert simulate(flow, [{}]).statuses == ["waiting"]
    assert simulate(flow, [{}], {"rule": Service({"income": 20}, delay="1d")}).outcomes == ["yes"]


def test_an_absent_argument_waits_on_a_known_path_too():
    class Claim(BaseModel):
        income: int | None = None

    flow = of(Action("file", lambda income: None), Decide("filed"), input=Claim)
    report = simulate(flow, [{"income": 1}] * 100 + [{}, {"income": 1}] * 100)
    assert report.outcomes == ["filed"] * 100 + [None, "filed"] * 100 and report.stepped < 120


def test_a_wait_for_a_date_is_swept_and_until_stops_the_clock():
    start = datetime(2027, 3, 1, tzinfo=UTC)
    flow = of(
        Boundary("early", "date(now) < date('2027-03-04')"), Sleep("rest", "1d"), Decide("go")
    )
    assert simulate(flow, amounts(1), start=start).duration.longest == timedelta(days=4)
    assert simulate(flow, amounts(1), start=start, until="3d").statuses == ["waiting"]
    never = of(Boundary("always", "date(now) > date('2000-01-01')"))
    assert simulate(never, amounts(1)).statuses == ["waiting"]


def test_cost_counts_labels_and_reviews_and_bounds_what_is_undecided():
    cases, labels = amounts(1_000, 2_000, 30_000, 8_000), ["reject", None, "approve", "reject"]
    report = simulate(lending(), cases, labels=labels, costs=COSTS, review_cost=0.5)
    assert (report.labelled, report.cost, report.worst_cost) == (3, 6.5, 11.5)
    assert simulate(lending(), cases, {"review": lambda label: label}, labels=labels).cost == 2


def test_the_report_names_branches_never_reached_and_rules_never_true():
    report = simulate(lending(), amounts(1_000, 2_000))
    assert report.unreached == ["assess/large/review"]
    assert report.never_held == ["assess/policy/too risky", "assess/large"]
    expected = {"reached": 2, "succeeded": 0, "failed": 2, "waiting": 0}
    assert report.traffic["assess/policy/too risky"] == expected
    assert json.loads(json.dumps(report.to_dict()))["counts"] == {"approve": 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"respond": {"reveiw": "approve"}}, 'Did you mean "review"'),
        ({"respond": {"review": "aprove"}}, 'Did you mean "approve"'),
        ({"respond": {"review": lambda amout: "approve"}}, 'Did you mean "amount"'),
        ({"respond": {"review": lambda: 1 / 0}}, "ZeroDivisionError"),
        ({"respond": {"review": Service("approve")}}, "takes a Person"),
        ({"respond": {"large": "approve"}}, "waits for nobody"),
        ({"labels": ["approve"]}, "more cases than"),
        ({"labels": [1, 2]}, "not outcomes of the flow"),
        ({"labels": ["reject", "bad"]}, "not outcomes of the flow"),
        ({"labels": "truth"}, 'Case 0 has no "truth"'),
        ({"costs": {("aprove", "reject"): 5}}, 'Did you mean "approve"'),
        ({"labels": ["reject"] * 2, "costs": {("approve", "rejct"): 5}}, 'Did you mean "reject"'),
        ({"workers": 0}, "workers must be"),
    ],
)
def test_bad_settings_are_refused_by_name(options, message):
    with pytest.raises(InvalidInput, match=message):
        simulate(lending(), amounts(1_000, 8_000), **options)


@pytest.mark.parametrize(
    "bad", [{"amount": -1}, {"amount": 5, "monts": 3}, {"amount": 10**2000}, 7]
)
def test_an_invalid_case_is_refused_on_a_known_path_too(bad):
    with pytest.raises(InvalidInput, match="Case 400"):
        simulate(lending(), [*LARGE, bad])


def test_each_signal_and_responder_is_called_once_for_a_case():
    calls = Counter()

    def officer(amount):
        calls["officer"] += 1
        return "approve" if amount < 20_000 else "reject"

    report = simulate(lending(calls), amounts(*range(10, 40_000, 10)), {"review": officer})
    assert calls == {"score": 3999, "officer": report.reviews}
    assert 0 < report.stepped < 2500


@pytest.mark.parametrize("value", [float("nan"), "0.9", None, ValueError("down")])
def test_a_bad_signal_on_a_known_path_is_a_fault(value):
    def score(amount: int) -> float:
        if amount == 1 and isinstance(value, Exception):
            raise value
        return value if amount == 1 else 0.1

    report = simulate(of(Signal("risk", score), either("risk > 0.5")), [*LARGE, {"amount": 1}])
    assert report.statuses == ["completed"] * 400 + ["error"]


def test_rich_values_and_async_signals_take_known_paths_unharmed():
    class Tier(Enum):
        GOLD = "gold"
        PLAIN = "plain"

    class Address(BaseModel):
        city: str

    class Order(BaseModel):
        total: Decimal
        placed: date
        tier: Tier
        address: Address
        tags: list[str]
        note: str

        @field_validator("total")
        @classmethod
        def with_tax(cls, total):
            return total * 2

    async def weigh(tags: list[str], tier: Tier, note: str) -> Decimal:
        await asyncio.sleep(0)
        tags.clear()
        return Decimal(len(note) % 2 + (tier is Tier.GOLD)) / 10

    when = "total + weight >= 0.8 and placed.day > 2 and address.city == '京都' and 'a' in tags"
    flow = of(Signal("weight", weigh), either(when), input=Order)
    cases = [
        {
            "total": f"0.{n % 9}",
            "placed": date(2027, 1, 1 + n % 5),
            "tier": ("gold", "plain")[n % 2],
        }
        | {
            "address": {"city": ("京都", "Oslo")[n % 7 == 0]},
            "tags": ["a"],
            "note": "語" * (n if n % 50 else 5_000),
        }
        for n in range(250)
    ]
    report = simulate(flow, cases)
    with Engine(":memory:") as engine:
        assert report.outcomes == [run.outcome for run in engine.start_many(flow, cases)]
    assert len(report.counts) == 2 and report.stepped < 60


def test_two_hundred_rules_and_forty_independent_conditions_are_simulated():
    rules = (Rule(f"r{n}", f"amount <= {n}", f"o{n}") for n in range(1, 201))
    report = simulate(of(selector("rules", *rules)), amounts(*range(1, 201)) * 4)
    assert report.outcomes == [f"o{n}" for n in range(1, 201)] * 4 and report.stepped < 700
    bits = (
        selector("bit", Condition("set", f"amount // {2**n} % 2 == 1"), Decide("x"))
        for n in range(40)
    )
    values = [n * 7_919_317_777 % 2**40 for n in range(1, 100)] + [2**40 - 1]
    assert simulate(of(*bits), amounts(*values)).outcomes == ["x"] * 99 + [None]


def test_processes_give_the_result_that_one_gives():
    program = """
import os
from bt_decision import simulate
from bt_decision.analysis.simulation import Person, workers
from tests.simulation.flows import amounts, lending
workers._WORTH_FORKING = workers._WORTH_SENDING = workers._COPYING = 0
cases = amounts(*range(50, 40_000, 50))
officer = Person({"approve": 1, "reject": 1}, delay=("1h", "3d"))
one = simulate(lending(), cases, {"review": officer})
for source in (cases, iter(cases)):
    two = simulate(lending(), source, {"review": officer}, workers=2)
    assert (one.outcomes, one.to_dict()) == (two.outcomes, two.to_dict())
here = os.getpid()
whose = {"review": lambda: "approve" if os.getpid() == here else "reject"}
assert simulate(lending(), amounts(6_000) * 200, whose, workers=2).outcomes[-1] == "reject"
"""
    if not hasattr(os, "fork"):
        pytest.skip("this system cannot fork")
    subprocess.run([sys.executable, "-c", program], cwd=CHECKOUT, check=True, timeout=100)


def test_a_simulation_keeps_its_own_ledger_that_no_engine_can_act_on(store):
    calls = Counter()
    flow, cases = lending(calls), amounts(1_000, 8_000)
    simulate(flow, cases, store=store)
    simulate(flow, cases, {"review": "reject"}, store=store, labels=["approve", "approve"])
    with Engine(store, flow) as engine:
        rows = engine.sql("select run_id, outcome, label from runs order by 1").fetchall()
        assert rows == [
            ("0", "approve", None),
            ("1", None, None),
            ("2/0", "approve", "approve"),
            ("2/1", "reject", "approve"),
        ]
        assert engine.verify().ok and engine.replay("2/1").ok
        with pytest.raises(StoreError, match="simulation"):
            engine.answer(engine.get("1").waits[0].id, "approve", "ana", ["officer"])
    assert calls.keys() == {"score"}


def test_a_stored_simulation_with_claims_and_unfinished_actions_verifies(store):
    flow = of(Action("pay", lambda: None, once_per="amount"), Action("post", lambda: None))
    simulate(flow, amounts(1, 2, 2), {"post": Service(silent=1)}, store=store)
    with Engine(store) as engine:
        assert engine.verify().ok
    with pytest.raises(StoreError, match="new folder"):
        simulate(flow, amounts(1), store=store)


def test_faults_in_the_first_cases_do_not_keep_the_rest_from_known_paths():
    flow = of(Signal("share", lambda amount: 1 / (amount - 1)), either("share > 0"))
    report = simulate(flow, [*amounts(1) * 100, *LARGE * 5])
    assert report.counts == {"yes": 2000} and report.stepped < 300


def test_a_live_store_is_never_written_to(store):
    with Engine(store) as engine:
        engine.start(lending(), {"amount": 1})
    before = {path.name: path.read_bytes() for path in store.iterdir()}
    with pytest.raises(StoreError, match="never mixed"):
        simulate(lending(), amounts(1), store=store)
    assert {path.name: path.read_bytes() for path in store.iterdir()} == before


def test_a_scan_suggests_the_cheapest_value_within_the_limit_on_reviews():
    cases = [
        {"amount": n, "truth": "reject" if n > 4_000 else "approve"} for n in range(1, 9_000, 50)
    ]
    options = {"respond": {"review": lambda label: label}, "labels": "truth", "costs": COSTS}

    def scanned(limit):
        values = range(2_000, 8_001, 1_000)
        return scan(lending(), iter(cases), "review_over", values, max_reviews=limit, **options)

    assert [row.reviews for row in scanned(None).rows] == [140, 120, 100, 80, 60, 40, 20]
    assert [scanned(limit).suggestion for limit in (None, 70, 0.25, 5)] == [
        4_000,
        6_000,
        7_000,
        None,
    ]


def test_a_deadline_and_a_flow_without_code_are_simulated():
    flow = of(Deadline("in time", "2h", HumanGate("review"), on_timeout=Decide("late")))
    report = simulate(flow, amounts(1), {"review": Person("approve", delay="3h")})
    assert (report.outcomes, report.missed_deadlines) == (["late"], 1)
    bare = Flow.from_json(lending().to_json())
    assert simulate(bare, LARGE).counts == {}
    assert simulate(bare, LARGE, {"risk": 0.1, "review": "approve"}).counts == {"approve": 400}


@pytest.mark.parametrize("reply", [["a line"] * 2_000, lambda: "x" * 2_000 * 50])
def test_a_large_reply_reaches_a_signal_on_a_known_path(reply):
    size = Signal("size", lambda report: len(report))
    flow = of(AsyncAction("report", "bureau"), size, either("size >= 2_000"))
    report = simulate(flow, LARGE, {"report": reply})
    assert (report.errors, report.counts) == ({}, {"yes": len(LARGE)})
    assert report.stepped < 100


def test_percentiles_keep_their_digits_below_a_minute():
    flow = of(AsyncAction("lookup", "bureau"), Decide("done"))
    for delay, millis in (("250ms", 250), ("1.5s", 1_500)):
        times = simulate(flow, amounts(1), {"lookup": Service(delay=delay)}).duration
        assert times.median == times.p90 == timedelta(milliseconds=millis)


def test_costs_name_labels_as_the_cases_do():
    Truth = Enum("Truth", {"GOOD": "approve", "BAD": "reject"})
    costs = {("approve", Truth.BAD): 5}
    assert simulate(lending(), amounts(1, 2), labels=list(Truth), costs=costs).cost == 5


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"flow": "lending"}, "is not a Flow"),
        ({"values": 0.5}, "takes a list"),
        ({"labels": 3}, "labels must be"),
        ({"costs": [5]}, "costs maps"),
        ({"costs": {("approve", "reject"): float("nan")}}, "costs maps"),
    ],
)
def test_a_scan_says_which_argument_is_wrong(wrong, said):
    given = {"flow": lending(), "cases": amounts(1), "param": "reject_at", "values": [0.5]}
    with pytest.raises(InvalidInput, match=said):
        scan(**given | wrong)


def test_a_scan_of_no_cases_suggests_nothing():
    report = scan(lending(), [], "reject_at", [0.5], max_reviews=10)
    assert report.suggestion is None and "there are no cases" in str(report)
