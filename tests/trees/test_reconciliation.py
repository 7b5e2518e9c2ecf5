import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest

from bt_decision import Engine, check
from bt_decision.llm import LanguageModel
from bt_decision.trees.reconciliation import build, flow
from tests.llm.server import FakeModel

XYZ = {"id": "CUST001", "name": "株式会社XYZカンパニー"}
INVOICE = {"number": "2024-0001", "customer_id": "CUST001", "amount": "100000"}
EXACT = "2024-01-15 100000 株式会社XYZカンパニー"
FULL, PARTIAL, FAILED = "reconciled", "partially_reconciled", "validation_failed"


def payment(line=EXACT, customers=(XYZ,), invoices=(INVOICE,)):
    return {"line": line, "customers": list(customers), "invoices": list(invoices)}


def plans(engine, run):
    return [e.payload["steps"] for e in engine.events(run.id) if e.type == "plan.made"]


@pytest.mark.parametrize(
    "line",
    [
        EXACT,
        "2024/01/15 10万円 カ)XYZカンパニー",
        "2024年1月15日 100,000 XYZｶﾝﾊﾟﾆー",
        "2024-01-15 ¥100,000 XYZｶﾝﾊﾟﾆ-(ｶ",
        "２０２４／０１／１５　１０万円　㈱ＸＹＺカンパニー",
        "2024-01-15\t9万10000円\txyz company ",
    ],
)
def test_every_way_to_write_the_line_marks_the_invoice_paid(engine, line):
    run = engine.start(flow, payment(line, [XYZ | {"aliases": ["XYZ Company"]}]))

    statement = run.blackboard["statement"]
    assert (statement.paid_on, statement.amount) == (date(2024, 1, 15), 100_000)
    assert isinstance(statement.amount, Decimal)
    assert (run.outcome, run.blackboard["mark paid"]) == (FULL, "2024-0001 is paid")
    assert plans(engine, run) == [["parse_line", "same_name", "list_invoices", "propose"]]


@pytest.mark.parametrize(
    ("amount", "outcome"),
    [
        ("99,500円", PARTIAL),
        ("9.95万円", PARTIAL),
        ("99999.99", PARTIAL),
        ("99000", PARTIAL),
        ("101000", PARTIAL),
        ("98999.99", FAILED),
        ("101001", FAILED),
    ],
)
def test_one_percent_off_is_partial_and_pays_nothing(engine, happened, amount, outcome):
    run = engine.start(flow, payment(f"2024-01-15 {amount} カ)XYZカンパニー"))
    assert (run.outcome, happened(run, "action.dispatched")) == (outcome, [])


@pytest.mark.parametrize(
    ("case", "outcome"),
    [
        (payment("2024-01-15 100000 XYZカンパニ"), PARTIAL),
        (payment("2024-01-15 100000 ヤマダ タロウ"), FAILED),
        (payment(customers=[XYZ, {"id": "CUST002", "name": "有限会社XYZカンパニー"}]), FAILED),
        (payment(customers=[]), FAILED),
        (payment(invoices=[INVOICE, INVOICE | {"number": "2024-0002"}]), PARTIAL),
        (payment(invoices=[INVOICE | {"status": "paid"}]), FAILED),
        (payment(invoices=[INVOICE | {"status": "cancelled"}]), FAILED),
        (payment(invoices=[INVOICE | {"customer_id": "CUST002"}]), FAILED),
    ],
)
def test_a_doubtful_payer_or_invoice_is_never_marked_paid(engine, happened, case, outcome):
    run = engine.start(flow, case)
    assert (run.outcome, happened(run, "action.dispatched")) == (outcome, [])


def test_the_unpaid_invoice_of_the_right_amount_is_chosen(engine):
    others = [INVOICE | {"number": "A", "status": "paid"}, INVOICE | {"number": "B", "amount": 5}]
    run = engine.start(flow, payment(invoices=[*others, INVOICE]))
    assert run.blackboard["mark paid"] == "2024-0001 is paid"


def test_payments_that_race_on_stale_books_mark_the_invoice_once(store):
    with Engine(store, flow) as engine, ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: engine.start(flow, payment()), range(4)))

    assert sorted(run.outcome for run in runs) == [FULL, FAILED, FAILED, FAILED]
    assert sum("mark paid" in run.blackboard for run in runs) == 1


def test_a_dry_run_skips_the_payment():
    with Engine(":memory:", dry_run=True) as engine:
        run = engine.start(flow, payment())
        effects = [e.type for e in engine.events(run.id) if e.node == "mark paid"]
    assert run.outcome == FULL
    assert "action.skipped" in effects and "action.executed" not in effects


@pytest.mark.parametrize(
    "start",
    ["2024-02-30 100000", "2024-01-15 -100000", "2024-01-15 100 000", "2024-01-15 10 万円", "入金"],
)
def test_a_line_that_rules_cannot_read_goes_to_a_clerk(engine, answer, start):
    run = engine.start(flow, payment(f"{start} XYZカンパニー"))
    assert [wait.node for wait in run.waits] == ["type it in"]
    assert answer(run, FAILED).outcome == FAILED


def test_the_plan_goes_on_from_what_the_clerk_types(engine, answer):
    typed = {"paid_on": "2024-01-15", "amount": 100_000, "payer_name": "XYZカンパニー"}
    assert answer(engine.start(flow, payment("smudged")), "typed", form=typed).outcome == FULL


@pytest.fixture(scope="module")
def server():
    with FakeModel(None) as server:
        yield server


@pytest.fixture(scope="module")
def assisted(server):
    return build(LanguageModel("small", base_url=server.url, retries=0))


@pytest.fixture
def model_says(server):
    def says(reading=None, customer_id="CUST001", confidence=0.95):
        payer = {"customer_id": customer_id, "confidence": confidence, "reasoning": "In English"}
        server.reply = lambda prompt: json.dumps(payer if "Customers:" in prompt else reading)
        server.requests.clear()

    return says


READING = {"paid_on": "2024-01-15", "amount": "100000", "payer_name": "XYZ Company"}
ODD = "From XYZ Company, 10万円, on 15 January 2024"


def test_a_model_reads_what_the_rules_cannot_and_its_words_are_kept(engine, assisted, model_says):
    model_says(READING)
    run = engine.start(assisted, payment(ODD))

    assert run.outcome == FULL
    assert plans(engine, run)[1][:2] == ["model_reads_line", "confirm_reading"]
    said = {e.node: e.payload for e in engine.events(run.id) if e.type == "signal.generated"}
    assert ODD in said["model_reads_line"]["prompt"]
    assert json.loads(said["model_reads_line"]["response"]) == READING
    assert said["model_names_payer"]["reasoning"] == ["In English"]
    assert engine.replay(run.id).ok


def test_the_model_is_not_asked_what_the_rules_can_do(engine, assisted, model_says, server):
    model_says()
    assert (engine.start(assisted, payment()).outcome, server.requests) == (FULL, [])


@pytest.mark.parametrize(
    ("amount", "confidence", "outcome"),
    [
        (100_000, 0.9, FULL),
        (100_000, 0.89, PARTIAL),
        (100_000, 0.7, PARTIAL),
        (100_000, 0.69, FAILED),
        (99_500, 1, PARTIAL),
        (99_500, 0.7, PARTIAL),
        (99_500, 0.69, FAILED),
    ],
)
def test_the_models_confidence_meets_exact_thresholds(
    engine, assisted, model_says, amount, confidence, outcome
):
    model_says(confidence=confidence)
    run = engine.start(assisted, payment(f"2024-01-15 {amount} XYZ Company"))
    assert (run.outcome, "mark paid" in run.blackboard) == (outcome, outcome == FULL)


@pytest.mark.parametrize(
    ("line", "reading"),
    [
        ("From XYZ Company, 99,500円", READING),
        ("To XYZ Company, -100,000円", READING),
        ("To XYZ Company, ▲¥100,000", READING),
        (ODD, {"amount": "a lot"}),
    ],
)
def test_an_invented_amount_or_a_malformed_reply_goes_to_a_clerk(
    engine, assisted, model_says, line, reading
):
    model_says(reading)
    assert [wait.node for wait in engine.start(assisted, payment(line)).waits] == ["type it in"]


@pytest.mark.parametrize("customer_id", ["CUST999", None])
def test_a_payer_who_is_not_in_the_books_matches_nothing(engine, assisted, model_says, customer_id):
    model_says(customer_id=customer_id, confidence=1)
    assert engine.start(assisted, payment("2024-01-15 100000 XYZ Company")).outcome == FAILED


def test_the_rules_go_on_when_the_model_is_down(engine, assisted, server):
    server.reply = lambda prompt: 503
    assert engine.start(assisted, payment("2024-01-15 100000 XYZカンパニ")).outcome == PARTIAL


def test_check_finds_nothing_with_a_model_either(assisted):
    assert not list(check(assisted))
