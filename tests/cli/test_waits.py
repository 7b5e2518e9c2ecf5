import json
import signal
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from bt_decision import Engine, Flow
from bt_decision.errors import NoStore
from bt_decision.nodes import Action, HumanGate
from bt_decision.trees import credit
from tests.cli import shop
from tests.cli.conftest import paid, read_until

OFFICER = ("--by", "ana", "--role", "officer")


def blackboard(*flows):
    with Engine("decisions", *flows) as engine:
        return engine.get("A").blackboard


@pytest.mark.parametrize(
    "line",
    [
        "inbox",
        "answer A:1 approve --by ana",
        "complete A:1",
        "fail A:1 broken",
        "provide A amount=1",
        "send A signature",
        "claim A:1 --by ana",
        "renew A:1 --by ana",
        "release A:1 --by ana",
        "reassign A:1 --by ana --to ben",
        "worker --once",
        "sweep",
        "errors",
        "retry A",
        "cancel A",
        "settle A:1 --happened --by ana",
        "stranded --flow shop.py",
        "migrate shop.py",
        "diff shop.py",
        "flow 7f3a91c2",
    ],
)
def test_a_mistyped_store_is_reported_and_not_created(cli, line):
    assert cli.json(*line.split(), "--store", "typo", exit=4)["error"] == NoStore.code
    assert not Path("typo").exists()


def test_an_answer_with_the_code_finishes_the_run_and_a_repeat_changes_nothing(cli):
    cli.start("shop.py", amount=600)
    for _ in range(2):
        result = cli("answer", "A:1", "approve", *OFFICER, "--flow", "shop.py")
        assert (result.stdout, result.stderr) == ("A  completed: approve\n", "")
    assert paid() == ["A"]
    assert cli.json("answer", "A:1", "reject", *OFFICER, exit=3)["error"] == "wait_answered"


def test_an_answer_without_the_code_commits_and_says_what_finishes_it(cli):
    cli.start("shop.py", amount=600)
    result = cli("answer", "A:1", "approve", *OFFICER)

    assert "btd sweep --flow FLOW" in result.stderr
    assert [wait["kind"] for wait in cli.json("inbox")] == ["code"]
    assert "--flow did not give" in cli("sweep").stderr
    assert paid() == []
    assert [run["outcome"] for run in cli.json("sweep", "--flow", "shop.py")] == ["approve"]
    assert paid() == ["A"]


def test_a_ready_made_tree_is_suggested_for_its_own_runs_but_not_for_a_namesakes(cli):
    namesake = Flow(
        "credit",
        input=shop.Order,
        root=HumanGate("review"),
        on={"approve": Action("pay out", shop.pay)},
    )
    with Engine("decisions") as engine:
        lenient = credit.flow.with_params(large_amount=0, reject_at=2)
        engine.start(lenient, credit.cases(1)[0], id="ready")
        engine.start(namesake, {"amount": 1}, id="own")

    assert "--flow credit" in cli("answer", "ready:1", "approve", *OFFICER).stderr
    assert "--flow FLOW" in cli("answer", "own:1", "approve", *OFFICER).stderr


def test_the_commands_work_on_postgresql_and_never_repeat_its_url(cli, postgres):
    store = "--store", postgres
    cli("inbox", *store, exit=4)
    shown = cli.start("shop.py", *store, amount=600).output + cli("inbox", *store).output
    shown += cli("answer", "A:1", "approve", *OFFICER, *store).output

    assert postgres not in shown
    assert "btd sweep --flow FLOW --store URL" in shown
    assert cli.json("sweep", "--flow", "shop.py", *store)[0]["outcome"] == "approve"


def test_the_environment_can_name_the_store_and_the_flow(cli, monkeypatch):
    monkeypatch.setenv("BTD_STORE", "elsewhere")
    monkeypatch.setenv("BTD_FLOW", "credit shop.py")
    cli.start("shop.py", amount=600)
    assert cli.json("answer", "A:1", "approve", *OFFICER)["outcome"] == "approve"
    assert not Path("decisions").exists()


def test_a_runs_id_in_place_of_a_waits_gets_its_waits_listed(cli):
    cli.start("shop.py", amount=600)
    assert "Its waits: A:1" in cli("answer", "A", "approve", *OFFICER, exit=3).stderr


def test_the_inbox_filters_and_says_when_there_is_more(cli):
    with Engine("decisions") as engine:
        engine.start_many(shop.flow, [{"amount": 600}] * 51)
        engine.start(shop.queued, {"amount": 1}, id="Q")

    assert "stops at 50" in cli("inbox").stderr
    assert len(cli.json("inbox")) == 52
    assert len(cli.json("inbox", "--role", "officer")) == 51
    assert len(cli.json("inbox", "--flow", "shop.py", "--limit", 2)) == 2
    for only_q in ("--kind task", "--queue bureau", "--flow queued", "--run Q"):
        assert [wait["id"] for wait in cli.json("inbox", *only_q.split())] == ["Q:1"]
    assert "No open wait matches" in cli("inbox", "--role", "clerk").stdout
    assert 'Did you mean "shop"' in cli("inbox", "--flow", "shpo", exit=3).stderr


def test_users_text_cannot_steer_the_terminal(cli):
    hostile = "\x1b[2J\x9b31m\u202e\nA  completed"
    cli.start("shop.py:queued")
    shown = cli("fail", "A:1", hostile, exit=1).output + cli("errors", exit=1).output
    as_json = cli("errors", "--json", exit=1).stdout

    assert not set("\x1b\x9b\u202e") & set(shown + as_json)
    assert "\nA  completed" not in shown
    assert hostile in json.loads(as_json)[0]["error"]


def test_a_form_is_filled_in_by_field_and_an_invalid_one_leaves_the_gate_open(cli):
    cli.start("shop.py:formal")
    answer = "answer", "A:1", "approve", "--by", "ana", "--form"
    assert "rate" in cli(*answer, "rate=high", exit=3).stderr
    assert 'Did you mean "rate"' in cli(*answer, "rat=1", exit=3).stderr
    for _ in range(2):
        cli(*answer, "rate=4.10", "--form", 'conditions=["payslips"]')

    assert "Decimal('4.10')" in repr(blackboard(shop.formal)["terms"])
    assert "payslips" in repr(blackboard(shop.formal)["terms"])


def test_an_answer_with_seen_is_refused_unless_the_facts_are_those_listed(cli):
    cli.start("shop.py", amount=600)
    (wait,) = cli.json("inbox")

    assert wait["facts"]["amount"] == 600
    cli("answer", "A:1", "reject", *OFFICER, "--seen", "0" * 16, exit=3)
    cli("answer", "A:1", "reject", *OFFICER, "--seen", wait["seen"])


def test_a_claimed_gate_is_one_persons_until_it_is_released_or_reassigned(cli):
    cli.start("shop.py", amount=600)
    ben = "--by", "ben", "--role", "officer"
    assert cli.json("claim", "A:1", *OFFICER)["claimed_by"] == "ana"
    cli("answer", "A:1", "reject", *ben, exit=3)
    assert cli.json("inbox", *ben) == []
    cli("release", "A:1", "--by", "ana")
    assert len(cli.json("inbox", *ben)) == 1
    cli("reassign", "A:1", "--role", "manager", "--by", "boss")
    cli("answer", "A:1", "reject", *ben, exit=3)
    assert cli.json("answer", "A:1", "reject", *ben, "--role", "manager")["outcome"] == "reject"


def test_an_outside_worker_claims_renews_and_completes_a_task(cli):
    cli.start("shop.py:queued")
    task = cli.json("claim", "--queue", "bureau", "--by", "w1")
    assert task["args"] == {"amount": 100}
    assert cli.json("claim", "--queue", "bureau", "--by", "w2", exit=1) is None
    cli("renew", task["id"], "--by", "w2", exit=3)
    cli("renew", task["id"], "--by", "w1", "--lease", "2h")
    with Engine("decisions", clock=lambda: datetime.now(UTC) + timedelta(hours=1)) as engine:
        assert engine.sweep() == []
    Path("result.json").write_text('{"score": 710}', encoding="utf-16")

    assert cli.json("complete", task["id"], "@result.json", "--by", "w1")["outcome"] == "approve"
    assert blackboard()["check"] == {"score": 710}


def test_a_result_that_is_not_json_leaves_the_task_open(cli):
    cli.start("shop.py:queued")
    for result in ("{score: 1}", "NaN", "1e999", "@absent.json"):
        cli("complete", "A:1", result, exit=3)
    assert len(cli.json("inbox")) == 1


def test_an_event_carries_its_payload_and_its_key_drops_a_repeat(cli):
    cli.start("shop.py:listening")
    for _ in range(2):
        cli("send", "A", "signature", '{"page": 3}', "--key", "k1")
    assert blackboard()["signed"] == {"page": 3}


def test_facts_take_the_types_of_the_input_model(cli):
    cli.start("shop.py:needy")
    facts = "income=1200.10", "code=007", "Since=2026-03-25", 'tags=["a"]'
    assert cli.json("provide", "A", *facts, "--flow", "shop.py")["outcome"] == "approve"
    assert dict(blackboard()) == {
        "amount": 100,
        "income": Decimal("1200.10"),
        "code": "007",
        "since": date(2026, 3, 25),
        "tags": ["a"],
    }


def test_a_doubtful_fact_is_refused_with_its_cause(cli):
    cli.start("shop.py:needy")
    causes = {
        "income=1,200": "no commas",
        "income=nan": "not a usable number",
        "since=01/02/2026": "day first or month first",
        "since=20000": "not a date",
        "incom=5": 'Did you mean "income"',
        "income": "NAME=VALUE",
    }
    for fact, cause in causes.items():
        assert cause in cli("provide", "A", fact, "--flow", "shop.py", exit=3).stderr


def test_a_run_in_error_is_listed_and_goes_on_once_its_cause_is_fixed(cli):
    cli.start("shop.py", amount=13, exit=1)
    assert "unlucky" in cli("errors", exit=1).stdout
    cli("retry", "A", "--flow", "shop.py", exit=1)
    Path("fixed").touch()
    assert [run["outcome"] for run in cli.json("retry", "--all", "--flow", "shop.py")] == [
        "approve"
    ]
    assert cli.json("errors") == []


def test_a_cancelled_run_leaves_the_inbox(cli):
    cli.start("shop.py", amount=600)
    assert cli.json("cancel", "A", "--by", "ana", "--reason", "Withdrawn")["status"] == "cancelled"
    assert cli("inbox").stdout == "Nothing is waiting.\n"


def test_a_worker_fires_timers_and_serves_tasks(cli):
    with Engine("decisions", clock=lambda: datetime.now(UTC) - timedelta(hours=2)) as engine:
        engine.start(shop.napping, {"amount": 1}, id="timer")
        engine.start(shop.served, {"amount": 1}, id="task")

    result = cli("worker", "--once", "--flow", "shop.py")
    assert "has nothing more to do. It made 2 moves: 2 completed." in result.stdout
    assert all(f"UTC  {run}  completed: approve" in result.stderr for run in ("timer", "task"))
    assert (cli.json("inbox"), paid()) == ([], ["task"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_worker_that_is_told_to_stop_records_the_task_in_hand_and_takes_no_other(
    cli, spawn, number
):
    with Engine("decisions") as engine:
        engine.start(shop.served, {"amount": shop.HELD_AMOUNT}, id="A")
        engine.start(shop.served, {"amount": 1}, id="B")
    process = spawn("worker", "--flow", "shop.py", "--tasks", "1")
    process.send_signal(number)
    read_until(process.stderr, "Stopping")
    Path("hold").unlink()

    assert process.wait(60) == 0
    assert blackboard()["ship"] == "receipt A"
    assert [wait["id"] for wait in cli.json("inbox")] == ["B:1"]


def test_a_mistyped_queue_or_role_does_not_pass_for_an_empty_one(cli):
    cli.start("shop.py:queued")
    cli.start("shop.py", ref="B", amount=600)
    assert 'mean "bureau"' in cli("claim", "--queue", "burau", "--by", "w", exit=3).stderr
    assert 'mean "bureau"' in cli("inbox", "--queue", "burau", exit=3).stderr
    assert 'mean "officer"' in cli("inbox", "--role", "OFFICER", exit=3).stderr
    assert 'has the role "janitor"' in cli("inbox", "--role", "janitor").stderr
    cli("claim", "--queue", "bureau", "--by", "w")
    assert cli("claim", "--queue", "bureau", "--by", "w", exit=1).stderr == ""


def test_a_mistyped_role_is_noted_where_it_is_given_to_a_user_or_a_gate(cli, caplog):
    assert cli("user", "add", "early", "--role", "officer").stderr == ""
    cli.start("shop.py", amount=600)
    assert cli("user", "add", "ana", "--role", "officer").stderr == ""
    assert 'mean "officer"' in cli("user", "add", "bo", "--role", "oficer").stderr
    assert 'mean "officer"' in cli("reassign", "A:1", "--role", "oficer", "--by", "ana").stderr
    assert not caplog.messages


def test_code_of_another_version_is_named_as_the_reason_for_a_wait(cli):
    cli.start("shop.py", amount=600)
    source = Path("shop.py").read_text()
    Path("newer.py").write_text(source.replace('"risk", score)', '"risk", score, version="2")'))
    result = cli("provide", "A", "amount=700", "--flow", "newer.py")

    assert "the code has it with version '2'" in result.stderr
    assert "btd stranded --flow newer.py" in cli("sweep", "--flow", "newer.py").stderr
