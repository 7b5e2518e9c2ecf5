import csv
import json
import shlex
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from bt_decision import Engine, trees
from bt_decision.cli.playing import fill_store
from bt_decision.trees import credit
from tests.cli import shop
from tests.support import btd


def plain_policy(row):
    """The credit policy as an ordinary function. None: it is for an officer."""
    months = int(row["months_loan_duration"])
    points = min(months // 2, 31) + 3 * int(row["installment_rate"]) - 3
    points += {"<": 25, "1": 18, ">": 6, "u": 0}[row["checking_balance"][0]]
    points += {"<": 12, "1": 9, "u": 4, "5": 3, ">": 0}[row["savings_balance"][0]]
    points += {"u": 10, "0": 9, "1": 5, "4": 1, ">": 0}[row["employment_length"][0]]
    points += {"bank": 7, "stores": 6, "none": 0}[row["installment_plan"]]
    points += 0 if row["other_debtors"] == "guarantor" else 6
    if months > 60 or points >= 70:
        return "reject"
    return None if int(row["amount"]) > 7500 or points >= 62 else "approve"


def test_real_applications_get_the_outcomes_of_a_plain_function(cli, german_credit):
    ran = btd("run", "credit", german_credit, "--store", "S", "--out", "out.csv")
    assert ran.returncode == 0, ran.stderr
    with german_credit.open() as cases, open("out.csv", encoding="utf-8-sig") as out:
        rows = zip(csv.DictReader(cases), csv.DictReader(out), strict=True)
        expected = {fate["id"]: plain_policy(case) for case, fate in rows}
    inbox = cli.json("inbox", "--store", "S")
    assert {wait["run_id"] for wait in inbox} == {id for id in expected if expected[id] is None}

    for wait, option in zip(inbox, ("approve", "reject"), strict=False):
        who = "--by", "ana", "--role", "officer"
        answered = btd("answer", wait["id"], option, *who, "--flow", "credit", "--store", "S")
        assert answered.returncode == 0, answered.stderr
        expected[wait["run_id"]] = option

    found = json.loads(btd("sql", "select * from runs", "--store", "S", "--json").stdout)
    assert {run["run_id"]: run["outcome"] for run in found} == expected
    assert Counter(expected.values()) == {"approve": 713, "reject": 94, None: 193}


def test_generated_cases_are_seeded_and_get_the_outcomes_of_a_plain_function():
    cases = credit.cases(300, seed=5)
    assert cases == credit.cases(300, seed=5) != credit.cases(300, seed=6)
    with Engine(":memory:") as engine:
        outcomes = [run.outcome for run in engine.start_many(credit.flow, cases)]
    assert outcomes == list(map(plain_policy, cases))
    assert set(outcomes) == {"approve", "reject", None}


def test_sex_age_nationality_and_the_default_are_neither_read_nor_stored():
    protected = dict.fromkeys(("personal_status", "age", "foreign_worker", "job", "default"), "1")
    with Engine(":memory:") as engine:
        run = engine.start(credit.flow, credit.cases(1)[0] | protected)
    assert not protected.keys() & run.blackboard.keys()


@pytest.mark.parametrize("name", trees.names())
def test_the_demo_takes_a_ready_made_tree_to_decisions_an_explanation_and_a_diagram(cli, name):
    tour = cli.json("demo", name, "--store", "tour", "--cases", 40)

    assert trees.load(name).flow.name == name
    assert sum(row["runs"] for row in tour["decisions"]) == 40
    assert any(row["status"] == "completed" for row in tour["decisions"])
    assert tour["run"]["id"] in tour["explanation"]
    assert "<svg" in Path(tour["diagram"]).read_text()


def test_the_commands_that_the_demo_suggests_work(cli):
    shown = cli("demo", "--store", "my tour").stdout
    steps = [shlex.split(line)[1:] for line in shown.splitlines() if line.startswith("btd ")]

    assert "is answered" in shown
    assert [step[0] for step in steps] == ["inbox", "answer", "sql"]
    assert "completed: approve" in [cli(*step).stdout for step in steps][1]


def test_the_demo_leaves_an_existing_store_alone(cli):
    cli.start("shop.py", amount=600)
    cli("demo", "--store", "decisions", exit=3)
    assert [wait["id"] for wait in cli.json("inbox")] == ["A:1"]


@pytest.mark.parametrize(
    ("flow", "hooks"),
    [
        (shop.flow, {}),
        (shop.napping, {}),
        (shop.listening, {"play": lambda engine, wait: engine.send(wait.run_id, "signature")}),
        (shop.served, {}),
    ],
)
def test_the_demo_plays_people_time_services_and_workers(cli, flow, hooks):
    tree = SimpleNamespace(flow=flow, cases=lambda n, seed: [{"amount": 600}] * n, **hooks)
    (recent,) = fill_store(tree, "tour", 5)

    with Engine("tour") as engine:
        assert [engine.get(f"{recent[0]}-{n}").outcome for n in range(1, 5)] == ["approve"] * 4
        assert (engine.get(recent).status == "waiting") == (flow in (shop.flow, shop.napping))


def test_the_trees_are_listed(cli):
    assert "Consumer credit" in cli("demo", "--list").stdout
    assert 'Did you mean "credit"' in cli("demo", "credti", exit=3).stderr
