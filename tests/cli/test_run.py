import csv
import gc
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from bt_decision import Engine
from tests.cli.conftest import paid, read_until
from tests.support import btd


def write_orders(*amounts):
    lines = [f"R{number},{amount}" for number, amount in enumerate(amounts)]
    Path("orders.csv").write_text("\n".join(["ref,amount", *lines]))


def read_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_summary_and_the_out_file_give_each_rows_fate_in_order(cli):
    write_orders(100, "lots", 600, 950, 13, -4)
    result = cli("run", "shop.py", "orders.csv", "--id", "ref", "--out", "out.csv", exit=1)

    assert "6 rows through shop" in result.stdout
    assert "4 started, 2 bad" in result.stdout
    assert 'orders.csv: line 3, column "amount"' in result.stderr
    assert 'orders.csv: line 7, column "amount"' in result.stderr
    assert "unlucky" in result.stderr
    rows = read_rows("out.csv")
    assert [list(row.values())[:6] for row in rows] == [
        ["R0", "2", "completed", "approve", "approve", ""],
        ["", "3", "bad row", "", "", ""],
        ["R2", "4", "waiting", "", "approve", "R2:1"],
        ["R3", "5", "completed", "reject", "reject", ""],
        ["R4", "6", "error", "", "", ""],
        ["", "7", "bad row", "", "", ""],
    ]
    assert "unlucky" in rows[4]["detail"]


@pytest.mark.parametrize(("amount", "exit"), [(950, 0), (13, 1), ("x", 1)])
def test_only_bad_rows_and_runs_in_error_make_the_exit_code_non_zero(cli, amount, exit):
    write_orders(amount)
    cli("run", "shop.py", "orders.csv", exit=exit)
    cli("run", "shop.py", "orders.csv", exit=exit)


@pytest.mark.parametrize("options", [(), ("--id", "ref")])
def test_running_a_file_again_decides_only_its_new_rows(cli, options):
    write_orders(100, 200)
    cli("run", "shop.py", "orders.csv", *options)
    write_orders(100, 200, 300)
    summary = cli.json("run", "shop.py", "orders.csv", *options)

    assert (summary["started"], summary["repeated"]) == (1, 2)
    assert summary["outcomes"] == {"approve": 3}
    assert len(paid()) == len(set(paid())) == 3


@pytest.mark.parametrize(
    ("first", "second", "advice"),
    [((), ("--id", "ref"), "without --id"), (("--id", "ref"), (), "with --id ref")],
)
def test_running_a_file_again_under_other_ids_is_refused(cli, first, second, advice):
    write_orders(100, 200, 300)
    cli("run", "shop.py", "orders.csv", *first)

    assert f"Run it {advice} again" in cli("run", "shop.py", "orders.csv", *second, exit=3).stderr
    assert len(paid()) == 3
    assert cli.json("run", "shop.py", "orders.csv", *second, "--as-new")["started"] == 3


def write_table(header, rows):
    Path("orders.csv").write_text("\n".join([header, *(",".join(map(str, r)) for r in rows)]))


PLAIN = "ref,amount", [(f"R{n}", 100 + n) for n in range(6)]
LABELLED = "ref,amount,y", [(*row, "good") for row in PLAIN[1]]
HALF_LABELLED = "ref,amount,y", [*LABELLED[1][:3], *((*r, "") for r in PLAIN[1][3:])]
BELOW_NEW_ROWS = "ref,amount,y", [*((f"N{n}", 900 + n, "") for n in range(600)), *LABELLED[1]]


@pytest.mark.parametrize(
    ("first", "first_id", "second", "second_id"),
    [
        (PLAIN, None, LABELLED, None),
        (LABELLED, None, PLAIN, None),
        (PLAIN, None, HALF_LABELLED, None),
        (PLAIN, None, BELOW_NEW_ROWS, None),
        (PLAIN, None, BELOW_NEW_ROWS, "ref"),
        (PLAIN, "ref", BELOW_NEW_ROWS, None),
        (PLAIN, "ref", BELOW_NEW_ROWS, "amount"),
        (PLAIN, "ref", ("amount", [row[1:] for row in PLAIN[1]]), None),
    ],
)
def test_the_same_cases_with_other_unread_columns_are_refused(
    cli, first, first_id, second, second_id
):
    write_table(*first)
    cli("run", "shop.py", "orders.csv", *(["--id", first_id] if first_id else []))
    write_table(*second)
    again = "run", "shop.py", "orders.csv", *(["--id", second_id] if second_id else [])
    assert "--as-new" in cli(*again, exit=3).stderr
    assert len(paid()) == 6


def test_a_spreadsheets_tidying_of_decimals_does_not_hide_a_repeat(cli):
    write_table("amount,income", [(1, "1200.50"), (2, "3000.00")])
    cli("run", "shop.py:needy", "orders.csv")
    write_table("amount,income,y", [(1, "1200.5", "good"), (2, "3000", "bad")])
    assert "2 of the 2 rows" in cli("run", "shop.py:needy", "orders.csv", exit=3).stderr


@pytest.mark.parametrize(
    "rows",
    [
        [("N1", 100), ("N2", 201), ("N3", 202)],  # one is alike by chance
        [*PLAIN[1], ("N1", 100)],  # the run that it equals has its own row
    ],
)
def test_new_cases_that_happen_to_equal_earlier_ones_are_decided(cli, rows):
    write_table(*PLAIN)
    cli("run", "shop.py", "orders.csv")
    write_table("ref,amount", rows)
    assert cli.json("run", "shop.py", "orders.csv")["started"] == len(set(rows) - set(PLAIN[1]))


def test_a_row_whose_choice_changed_case_is_decided_once(cli):
    choice = "    purpose: Literal['car', 'tv'] = 'tv'"
    source = Path("shop.py").read_text().replace('    note: str = ""', choice)
    Path("choosy.py").write_text(f"from typing import Literal\n{source}")
    write_table("amount,purpose", [(1, "Car")])
    cli("run", "choosy.py", "orders.csv")
    write_table("amount,purpose", [(1, "car"), *((n, "TV") for n in range(2, 9))])
    assert cli.json("run", "choosy.py", "orders.csv")["started"] == 7


def test_a_row_whose_free_text_changed_case_is_a_bad_row(cli):
    write_table("amount,note", [(1, "bob")])
    cli("run", "shop.py", "orders.csv")
    write_table("amount,note", [(1, "Bob")])
    assert "another note" in cli("run", "shop.py", "orders.csv", exit=1).output
    assert len(paid()) == 1


def test_an_erased_runs_row_is_a_repeat_and_keeps_its_outcome(cli):
    write_orders(100, 950)
    cli("run", "shop.py", "orders.csv", "--id", "ref")
    cli("erase", "R0", "--by", "ana")
    summary = cli.json("run", "shop.py", "orders.csv", "--id", "ref", "--out", "out.csv")

    assert [summary[name] for name in ("started", "repeated", "erased", "bad")] == [0, 2, 1, 0]
    assert [row["outcome"] for row in read_rows("out.csv")] == ["approve", "reject"]
    assert paid() == ["R0"]


def test_cases_named_before_the_flow_are_pointed_out(cli):
    write_orders(100)
    assert "name the FLOW before it" in cli("run", "orders.csv", "shop.py", exit=3).stderr


def test_other_cases_whose_cells_equal_earlier_ids_are_decided(cli):
    Path("march.csv").write_text("ref,amount\n1,100\n2,200\n3,300\n")
    Path("april.csv").write_text("ref,items,amount\n4,1,100\n5,2,201\n6,3,301\n")
    cli("run", "shop.py", "march.csv", "--id", "ref")
    assert cli.json("run", "shop.py", "april.csv", "--id", "ref")["started"] == 3


def test_a_dry_run_performs_no_action_and_leaves_the_usual_store_free(cli, monkeypatch):
    monkeypatch.setenv("BTD_STORE", "usual")
    write_orders(100)
    assert cli.json("run", "shop.py", "orders.csv", "--dry-run")["outcomes"] == {"approve": 1}
    assert not Path("usual").exists()
    cli("run", "shop.py", "orders.csv", "--dry-run", "--store", "trial", "--out", "out.csv")
    cli("run", "shop.py", "orders.csv", "--store", "trial", "--out", "out.csv", exit=4)
    assert (paid(), len(read_rows("out.csv"))) == ([], 1)


def test_a_file_with_only_a_header_decides_nothing(cli):
    write_orders()
    assert cli.json("run", "shop.py", "orders.csv", "--id", "ref")["rows"] == 0


def test_an_id_used_for_another_case_is_a_bad_row_with_its_line(cli):
    Path("orders.csv").write_text("ref,amount\nA,100\nA,200\nB,300\n")
    summary = cli.json("run", "shop.py", "orders.csv", "--id", "ref", exit=1)

    assert [row["line"] for row in summary["bad_rows"]] == [3]
    assert "another amount" in summary["bad_rows"][0]["message"]
    assert paid() == ["A", "B"]


def test_thousands_of_bad_rows_cost_no_good_row_and_keep_their_order(cli):
    write_orders(100, *["x"] * 5500, 200)
    summary = cli.json("run", "shop.py", "orders.csv", "--id", "ref", "--out", "out.csv", exit=1)

    assert (summary["bad"], len(summary["bad_rows"]), summary["interrupted"]) == (5500, 1000, False)
    assert [int(row["line"]) for row in read_rows("out.csv")] == list(range(2, 5504))
    assert paid() == ["R0", "R5501"]


def test_set_changes_a_param_and_says_when_earlier_runs_keep_theirs(cli):
    write_orders(100)
    lenient = cli.json("run", "shop.py", "orders.csv")
    again = cli("run", "shop.py", "orders.csv", "--set", "reject_at=0.05")
    strict = cli.json("run", "shop.py", "orders.csv", "--set", "reject_at=0.05", "--store", "other")

    assert (lenient["outcomes"], strict["outcomes"]) == ({"approve": 1}, {"reject": 1})
    assert "1 run began on another version" in again.stderr


def test_whoever_started_a_run_cannot_approve_it(cli):
    cli.start("shop.py", "--by", "ana", amount=600)
    refusal = cli.json("answer", "A:1", "approve", "--by", "ana", "--role", "officer", exit=3)
    assert refusal["error"] == "not_allowed"


@pytest.mark.parametrize("out", ["orders.csv", "./orders.csv", "link.csv", "shop.py", "out.xlsx"])
def test_out_overwrites_neither_the_cases_nor_any_other_file(cli, out):
    write_orders(100)
    os.link("orders.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}

    cli("run", "shop.py", "orders.csv", "--out", out, exit=3)

    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_out_replaces_its_own_earlier_file_and_keeps_text_as_text(cli):
    Path("orders.csv").write_text("ref,amount,branch\n=1+1,100,@north\n")
    for _ in range(2):
        cli("run", "shop.py", "orders.csv", "--id", "ref", "--out", "out.csv", "--keep", "branch")
    assert [(row["id"], row["branch"]) for row in read_rows("out.csv")] == [("'=1+1", "'@north")]


def test_a_file_that_cannot_be_read_makes_no_store(cli):
    Path("orders.csv").write_text("ref,amuont\nA,1\n")
    assert cli.json("run", "shop.py", "orders.csv", exit=3)["error"] == "invalid_case_file"
    assert not Path("decisions").exists()


def test_the_options_for_case_files_reach_the_reader(cli):
    Path("orders.csv").write_text("ref;amount\nA;1.000\n")
    assert "--decimal" in cli("run", "shop.py", "orders.csv", exit=3).stderr
    assert cli.json("run", "shop.py", "orders.csv", "--decimal", ",")["outcomes"] == {"reject": 1}


def test_traceback_shows_where_a_function_raised(cli):
    assert "in score" not in cli.start("shop.py", amount=13, exit=1).stderr
    assert "in score" in cli("retry", "A", "--flow", "shop.py", "--traceback", exit=1).stderr


def test_what_a_flows_code_prints_cannot_corrupt_json(cli):
    write_orders(100)
    Path("loud.py").write_text("print('on import')\nfrom shop import noisy\n")
    result = btd("run", "loud.py", "orders.csv", "--json")

    assert json.loads(result.stdout)["outcomes"] == {"approve": 1}
    assert all(text in result.stderr for text in ("on import", "from print", "file descriptor"))


def test_a_terminal_gets_a_progress_bar(cli):
    pty = pytest.importorskip("pty")
    write_orders(100, 200)
    screen, line = pty.openpty()
    command = [sys.executable, "-m", "bt_decision", "run", "shop.py", "orders.csv", "--json"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=line, env=environment) as process:
        os.close(line)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert json.loads(process.stdout.read())["started"] == 2
    assert b"Deciding" in shown
    assert b"2/2" in shown


@pytest.mark.parametrize(
    ("number", "options"), [(signal.SIGINT, ()), (signal.SIGTERM, ("--id", "ref"))]
)
def test_an_interrupted_run_stops_cleanly_and_a_second_decides_nothing_twice(
    cli, spawn, number, options
):
    write_orders(*[100] * 10, 77, *[100] * 200)
    process = spawn("run", "shop.py", "orders.csv", "--out", "out.csv", "--json", *options)
    process.send_signal(number)
    read_until(process.stderr, "Stopping")
    Path("hold").unlink()
    first = json.loads(process.communicate(timeout=60)[0])

    assert (process.returncode, first["interrupted"]) == (130, True)
    assert 11 <= first["started"] == len(paid()) == len(read_rows("out.csv")) < 211
    second = cli.json("run", "shop.py", "orders.csv", "--out", "out.csv", *options)
    assert (second["repeated"], second["statuses"]) == (first["started"], {"completed": 211})
    assert len(paid()) == len(set(paid())) == len(read_rows("out.csv")) == 211


def test_a_second_signal_interrupts_a_function_that_hangs_in_the_last_batch(spawn):
    write_orders(100, 77)
    process = spawn("run", "shop.py", "orders.csv", "--json")
    process.send_signal(signal.SIGINT)
    read_until(process.stderr, "Stopping")
    process.send_signal(signal.SIGINT)  # So soon after, it counts as the same request.
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1.1)
    process.send_signal(signal.SIGINT)
    process.wait(60)

    assert json.loads(process.stdout.read())["interrupted"]
    assert process.returncode == 130


def test_a_function_that_exits_the_process_does_not_pass_for_success(cli):
    Path("quits.py").write_text(
        "from shop import *\ndef bye():\n    raise SystemExit(0)\n"
        "flow = then_approve('quits', Signal('s', bye))"
    )
    assert "quits.py, line 3: sys.exit(0)" in cli.start("quits.py", exit=3).stderr


def test_after_a_kill_the_unknown_effect_is_left_for_a_person_to_settle(cli, spawn, clock):
    write_orders(77, 100)
    process = spawn("run", "shop.py", "orders.csv", "--id", "ref")
    process.kill()
    process.wait()

    again = cli("run", "shop.py", "orders.csv", "--id", "ref")
    assert "btd sweep --flow shop.py" in again.stderr
    with Engine("decisions") as engine:
        clock.now = engine.get("R0").updated_at
    clock.advance(minutes=1)
    with Engine("decisions", clock=clock) as engine:
        engine.sweep()
    assert "btd settle R0:1" in cli("errors", exit=1).stderr
    assert "was not retried" in cli("retry", "--all", "--flow", "shop.py", exit=1).stderr
    cli("settle", "R0:1", "--by", "ana", exit=2)
    settled = cli.json("settle", "R0:1", "--happened", "--by", "ana", "--result", '"found"')

    assert settled["outcome"] == "approve"
    assert paid() == ["R0", "R1"]


LITTERING = """
import gc, time, weakref
from bt_decision.nodes import Signal
from shop import then_approve

class Scratch:
    pass

alive = weakref.WeakSet()

def litter(amount: int) -> int:
    scratch = Scratch()
    scratch.itself = scratch
    alive.add(scratch)
    time.sleep(0.002)
    return len(alive)

flow = then_approve("littering", Signal("alive", litter))
print("threshold", gc.get_threshold()[0])
"""


def test_the_cycles_that_a_flows_function_leaves_do_not_pile_up(cli):
    Path("littering.py").write_text(LITTERING)
    write_orders(*range(1, 701))
    btd("run", "littering.py", "orders.csv", "--id", "ref", check=True)
    with Engine("decisions") as engine:
        assert engine.get("R699").blackboard["alive"] < 400


def test_a_worker_searches_for_garbage_as_python_does(cli):
    Path("littering.py").write_text(LITTERING)
    done = btd("worker", "--once", "--create", "--flow", "littering.py")
    assert f"threshold {gc.get_threshold()[0]}\n" in done.stderr


MODELS = """
from decimal import Decimal
from functools import cached_property
from pydantic import BaseModel, Field, field_validator, model_validator
from bt_decision.nodes import Signal
from shop import score, then_approve

class Named(BaseModel):
    name: str
    amount: int

class LooseDefaults(Named):
    age: int = None
    rate: float = 0
    fee: Decimal = 0
    term: int = Field(0, gt=0)

class Converting(Named):
    @field_validator("amount")
    def in_cents(cls, amount):
        return amount * 100

class Caching(Named):
    @cached_property
    def double(self):
        return self.amount * 2

    @model_validator(mode="after")
    def use_it(self):
        assert self.double
        return self

loose, converting, caching = (
    then_approve("modelled", Signal("risk", score), model)
    for model in (LooseDefaults, Converting, Caching)
)
"""


@pytest.mark.parametrize("flow", ["loose", "converting", "caching"])
@pytest.mark.parametrize("name", ["Ann", "Zoë"])
def test_a_row_starts_the_run_that_its_cells_would_in_python(cli, flow, name):
    Path("models.py").write_text(MODELS)
    cli.start(f"models.py:{flow}", name=name)
    with Engine("decisions") as engine:
        direct = engine.start(getattr(sys.modules["models"], flow), {"name": name, "amount": 100})
        assert repr(dict(engine.get("A").blackboard)) == repr(dict(direct.blackboard))
