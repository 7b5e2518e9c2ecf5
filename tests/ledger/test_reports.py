"""Each report against figures worked out in plain Python from the German Credit data."""

import csv
from collections import Counter, defaultdict
from datetime import timedelta
from statistics import mean, quantiles
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.errors import InvalidInput
from bt_decision.ledger import reports
from bt_decision.nodes import Boundary, Decide, HumanGate, Rule, Signal, selector, sequence
from tests.ledger.support import in_file
from tests.support import SHARED_DATA, Clock

REVIEWERS = ("ana", "ben", "chi")


class Loan(BaseModel):
    amount: int
    months: int
    checking: str


def risk(months: int, checking: str) -> float:
    return (months + 30 * (checking == "< 0 DM")) / 100


def hunch(checking: str) -> str:
    return "approve" if checking == "unknown" else "reject"


first = Flow(
    "credit",
    input=Loan,
    params={"reject_at": 0.6},
    root=sequence(
        "assess",
        Signal("risk", risk),
        Signal("hunch", hunch),
        selector(
            "policy",
            Rule("absurd", "months > 600", "reject"),
            Rule("risky", "risk >= reject_at", "reject"),
            Decide("approve"),
        ),
        Boundary(
            "large",
            "5_000 < amount",
            then=HumanGate("review", role="officer", deadline="30d"),
        ),
    ),
)
second = first.with_params(reject_at=0.7)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Half of the loans in one week, half under another version in the next; then most reviews."""
    path = SHARED_DATA / "german_credit.csv"
    if not path.exists():
        pytest.skip("the German Credit data is not beside this checkout")
    clock, store, loans = Clock(), tmp_path_factory.mktemp("credit"), []
    for n, row in enumerate(csv.DictReader(path.read_text().splitlines())):
        months, checking = int(row["months_loan_duration"]), row["checking_balance"]
        loan = SimpleNamespace(id=f"L{n:03}", amount=int(row["amount"]), months=months)
        loan.checking, loan.bad, loan.risk = checking, row["default"] == "2", risk(months, checking)
        loan.flow, loan.started = (first, second)[n // 500], clock.now + timedelta(weeks=n // 500)
        loan.limit, loan.referred = loan.flow.params["reject_at"], loan.amount > 5000
        loan.proposed = "reject" if loan.risk >= loan.limit else "approve"
        loan.outcome, loan.by = None if loan.referred else loan.proposed, None
        loan.truth = "reject" if loan.bad else "approve"
        loans.append(loan)
    with Engine(store, clock=clock) as engine:
        for flow in (first, second):
            cases = [vars(loan) for loan in loans if loan.flow is flow]
            engine.start_many(flow, cases, id_field="id")
            clock.advance(weeks=1)
        for n, loan in enumerate(loan for loan in loans if loan.referred):
            if n % 5:
                loan.by = REVIEWERS[n // 5 % 3]
                loan.outcome = "approve" if loan.by == "chi" or loan.months < 36 else "reject"
                clock.advance(seconds=2 if loan.by == "chi" else 600)
                loan.answered, loan.hours = (
                    clock.now,
                    (clock.now - loan.started) / timedelta(hours=1),
                )
                engine.answer(f"{loan.id}:1", loan.outcome, by=loan.by, roles=["officer"])
        waiting = [loan for loan in loans if loan.outcome is None]
        engine.claim(f"{waiting[0].id}:1", by="dan", roles=["officer"])
        assert engine.label_many({loan.id: loan.truth for loan in loans}).changed == 1000
    with Engine(store, clock=clock) as engine:  # One that streams nothing, so the file is free.
        yield SimpleNamespace(engine=engine, loans=loans, waiting=waiting, clock=clock, store=store)


def rate(flags):
    return pytest.approx(mean(flags), abs=6e-5)


def test_outcomes_by_week_and_version(world):
    counts = Counter((x.started.date(), x.flow.version[:8], x.outcome) for x in world.loans)
    found = {
        (row["week"], row["version"], row["outcome"]): (row["runs"], row["share"])
        for row in world.engine.report("outcomes").dicts()
    }
    assert found == {key: (count, count / 500) for key, count in counts.items()}


def test_what_waits_on_whom_and_what_is_due(world):
    start = world.loans[0].started
    early = sum(loan.flow is first for loan in world.waiting[1:])
    late = len(world.waiting) - 1 - early

    def report(days, **params):
        rows = world.engine.report("waiting", now=start + timedelta(days), **params).dicts()
        return {
            r["waits_for"]: (r["waits"], r["overdue"], r["due_soon"], r["oldest_hours"])
            for r in rows
        }

    assert report(29) == {"role officer": (early + late, 0, early, 696), "dan": (1, 0, 1, 696)}
    assert report(30, soon=7 * 24)["role officer"] == (early + late, early, late, 720)
    by_the_clock = world.engine.report("waiting").dicts()[0]
    assert by_the_clock["first_due"] == start + timedelta(30)
    assert by_the_clock["oldest_hours"] == round((world.clock.now - start) / timedelta(hours=1), 2)


def test_boundaries(world):
    referred = [loan for loan in world.loans if loan.referred]
    answered = [loan for loan in referred if loan.by]
    assert world.engine.report("boundaries").dicts() == [
        {
            "flow": "credit",
            "path": "assess/large",
            "reached": 1000,
            "referrals": len(referred),
            "referral_rate": len(referred) / 1000,
            "answered": len(answered),
            "approval_rate": rate(x.outcome == "approve" for x in answered),
            "labelled": len(referred),
            "bad_rate": rate(x.bad for x in referred),
            "bad_rate_approved": rate(x.bad for x in answered if x.outcome == "approve"),
            "bad_rate_not_referred": rate(x.bad for x in world.loans if not x.referred),
            "review_hours": round(sum(x.hours for x in answered), 2),
        }
    ]


def test_reviewers(world):
    rows = {row.pop("reviewer"): row for row in world.engine.report("reviewers").dicts()}
    assert rows.keys() == {*REVIEWERS, "dan"}
    assert (rows["dan"]["backlog"], rows["dan"]["answers"]) == (1, 0)
    for name in REVIEWERS:
        own = [loan for loan in world.loans if loan.by == name]
        cuts = quantiles([x.hours for x in own], n=20, method="inclusive")
        gaps = [b.answered - a.answered for a, b in zip(own, own[1:], strict=False)]  # noqa: RUF007
        assert rows[name] == {
            "backlog": len(world.waiting) - 1,
            "answers": len(own),
            "p50_hours": pytest.approx(cuts[9], abs=0.006),
            "p95_hours": pytest.approx(cuts[18], abs=0.006),
            "pass_rate": rate(x.outcome == "approve" for x in own),
            "follow_rate": rate(x.outcome == x.proposed for x in own),
            "hasty_rate": rate([False, *(gap < timedelta(seconds=10) for gap in gaps)]),
            "rubber_stamp": name == "chi",
        }


def test_overrides_and_who_was_right(world):
    groups = defaultdict(list)
    for loan in world.loans:
        if loan.by and loan.outcome != loan.proposed:
            groups[loan.by, loan.proposed, loan.outcome].append(loan.outcome == loan.truth)
    assert len(groups) > 2
    assert {row[2:5]: row[5:] for row in world.engine.report("overrides")} == {
        key: (len(right), len(right), sum(right), len(right) - sum(right))
        for key, right in groups.items()
    }


def test_signals_against_the_truth(world):
    bad, good = ([x.risk for x in world.loans if x.bad is side] for side in (True, False))
    auc = sum((b > g) + (b == g) / 2 for b in bad for g in good) / (len(bad) * len(good))
    assert [row[1:] for row in world.engine.report("signals")] == [
        ("assess/hunch", None, 1000, rate(hunch(x.checking) == x.truth for x in world.loans), None),
        ("assess/risk", None, 1000, None, round(auc, 4)),
    ]
    assert world.engine.report("signals", good="reject").dicts()[1]["auc"] == round(1 - auc, 4)


def test_rules_that_never_fire_come_first(world):
    rows = world.engine.report("rules").dicts()
    assert [(r["path"], r["checked"], r["fired"], r["never_fires"]) for r in rows] == [
        ("assess/policy/absurd", 1000, 0, True),
        ("assess/policy/risky", 1000, sum(x.proposed == "reject" for x in world.loans), False),
        ("assess/large", 1000, sum(x.referred for x in world.loans), False),
    ]


def test_cases_just_under_a_limit(world):
    under = sorted((-x.amount, x.id) for x in world.loans if 4500 <= x.amount <= 5000)
    expected = {
        ("amount", ">", 5000): (
            sum(-a > 4500 for a, _ in under),
            sum(5000 < x.amount <= 5500 for x in world.loans),
        )
    }
    for limit in (60, 70):
        points = [round(x.risk * 100) for x in world.loans if x.limit == limit / 100]
        near = [p for p in points if abs(p - limit) * 10 <= limit]
        sides = sum(p < limit for p in near), sum(p >= limit for p in near)
        expected["risk", ">=", limit / 100] = sides
    assert {row[2:5]: row[5:] for row in world.engine.report("limits", within=0.1)} == expected
    listed = world.engine.report("just-under", within="0.1", fact="amount", rows=9).dicts()
    assert [(-row["value"], row["run_id"]) for row in listed] == under[:9]


def test_outcome_rates_by_a_field(world):
    done = [loan for loan in world.loans if loan.outcome]

    def check(rows, members):
        assert sum(row["runs"] for row in rows) == len(done)
        for row in rows:
            group = [loan for loan in done if members(loan, row["value"])]
            cell = [loan for loan in group if loan.outcome == row["outcome"]]
            assert (row["runs"], row["share"], row["bad_rate"]) == (
                len(cell),
                rate(x.outcome == row["outcome"] for x in group),
                rate(x.bad for x in cell),
            )

    check(world.engine.report("by-field", field="checking").dicts(), lambda x, v: x.checking == v)
    bands = world.engine.report("by-field", field="amount", bands=4).dicts()
    check(bands, lambda x, band: int(band.split()[0]) <= x.amount <= int(band.split()[2]))
    assert [row["runs"] / row["share"] for row in bands[::2]] == pytest.approx(
        [len(done) / 4] * 4, abs=3
    )


def test_a_printed_report_gives_the_same_rows_in_any_client_and_zone(world):
    for name in reports.names():
        report = world.engine.report(name, **({"field": "amount"} if name == "by-field" else {}))
        rows = in_file(world.store, f"set TimeZone = 'America/Los_Angeles'; {report.sql}")
        assert rows == report.fetchall() != []


@pytest.mark.parametrize(
    ("name", "params", "said"),
    [
        ("boundary", {}, 'Did you mean "boundaries"'),
        ("rules", {"flows": "credit"}, 'Did you mean "flow"'),
        ("rules", {"flow": "credit'; --"}, 'Did you mean "credit"'),
        ("signals", {"good": "aprove"}, 'Did you mean "approve"'),
        ("by-field", {}, "needs field="),
        ("by-field", {"field": "amout"}, 'Did you mean "amount"'),
        ("limits", {"within": "5%"}, "within cannot be"),
        ("limits", {"within": "nan"}, "0 or more"),
        ("waiting", {"now": "2027-01-01"}, "time zone"),
    ],
)
def test_a_wrong_param_is_refused(world, name, params, said):
    with pytest.raises(InvalidInput, match=said):
        world.engine.report(name, **params)


def test_a_small_whole_limit_has_one_value_on_each_side():
    class Client(BaseModel):
        calls: int

    rules = Rule("tired", "calls > 6", "skip"), Rule("known", "calls >= 3", "mail"), Decide("call")
    with Engine(":memory:") as engine:
        flow = Flow("calls", selector("policy", *rules), Client)
        engine.start_many(flow, [{"calls": n} for n in range(10) for _ in range(n)])
        assert {row[4:] for row in engine.report("limits")} == {(6, 6, 7), (3, 2, 3)}
        assert Counter(row["value"] for row in engine.report("just-under").dicts()) == {6: 6, 2: 2}
