from pathlib import Path

import pytest
from typer.testing import CliRunner

from bt_decision import Engine
from bt_decision.cli import whole_app
from tests.cli import shop
from tests.cli.conftest import paid

PICTURES = ("svg", "png", "pdf", "html", "dot", "mmd", "txt")


@pytest.mark.parametrize(
    "command",
    [
        *(("draw", "shop.py", "--out", f"mine.{ending}") for ending in PICTURES),
        ("draw", "A", "--out", "mine.html"),
        ("receipt", "A", "--out", "mine.json"),
        ("report", "boundaries", "--html", "mine.html"),
        ("simulate", "shop.py", "one.json", "--html", "mine.html"),
        ("simulate", "shop.py", "one.json", "--out", "mine.csv"),
    ],
)
def test_a_command_replaces_its_own_earlier_file_and_no_other(cli, command):
    cli.start("shop.py")
    cli(*command)
    cli(*command)
    mine = Path(command[-1])
    mine.write_text("<!doctype html>\nmy own work\n")
    assert "left alone" in cli(*command, exit=3).stderr
    assert mine.read_text().endswith("my own work\n")


def test_a_receipt_does_not_replace_that_of_another_run(cli):
    cli.start("shop.py")
    cli.start("shop.py", ref="AB")
    cli("receipt", "AB", "--out", "receipt.json")
    cli("receipt", "A", "--out", "receipt.json", exit=3)


def test_a_derived_id_can_be_cut_short_where_nothing_changes(cli):
    first, second = "row-d3be" + "0" * 16, "row-d3ff" + "0" * 16
    with Engine("elsewhere") as engine:
        for run_id in (first, f"{first}-2", second, "A-19"):
            engine.start(shop.flow, {"amount": 600}, id=run_id)
    store = "--store", "elsewhere"

    for command in (["show"], ["draw"], ["replay"], ["receipt"], ["why-not"], ["inbox", "--run"]):
        assert first in cli(*command, "row-d3be", *store).stdout
    assert second in cli("show", "row-d3", *store, exit=3).stderr
    cli("show", "A-1", *store, exit=3)
    for command in (["cancel"], ["erase", "--by", "dpo"]):
        assert f'whole id, such as "{first}"' in cli(*command, "row-d3be", *store, exit=3).stderr


def test_a_column_that_holds_no_ids_is_refused_before_any_run_starts(cli):
    Path("ages.csv").write_text("age,amount\n" + "".join(f"{n % 3},{n}\n" for n in range(1, 10)))
    refused = cli("run", "shop.py", "ages.csv", "--id", "age", exit=3).stderr
    assert "line 5 has that of line 2" in refused and not paid()


def test_a_traffic_tag_accounts_for_every_run_that_arrived(cli):
    for ref in "AB":
        cli.start("shop.py", ref=ref, amount=600)
    cli("cancel", "B")
    assert "[2 reached: 1 waiting · 1 cut short]" in cli("draw", "shop.py", "--traffic").stdout


def test_slips_are_caught_on_postgresql_too(cli, postgres):
    store = "--store", postgres
    Path("plain.csv").write_text("amount\n100\n200\n")
    Path("labelled.csv").write_text("amount,y\n100,good\n200,bad\n")
    cli("run", "shop.py", "plain.csv", *store)
    assert "--as-new" in cli("run", "shop.py", "labelled.csv", *store, exit=3).stderr
    assert paid()[0] in cli("show", paid()[0][:10], *store).stdout


def test_sql_prints_a_map_whatever_its_keys(cli):
    cli.start("shop.py")
    query = "select [map([date '2027-01-05'], [map([1.50], [2])])] as counts"
    assert cli.json("sql", query) == [{"counts": [{"2027-01-05": {"1.50": 2}}]}]
    assert '[{"2027-01-05": {"1.50": 2}}]' in cli("sql", query).stdout


def test_a_query_that_is_not_utf8_is_refused_with_the_remedy(cli):
    cli.start("shop.py")
    refused = CliRunner().invoke(whole_app(), ["sql", "-"], input="select '審査'".encode("cp932"))
    assert refused.exit_code == 3 and "Save it as UTF-8" in refused.stderr


def test_a_map_of_labels_reads_alike_when_simulating_and_when_labelling(cli):
    Path("labelled.csv").write_text("amount,y\n100,Good\n200, GOOD \n300,unknown\n")
    meanings = "--map", "good= approve", "--map", "Unknown="
    simulated = cli.json("simulate", "shop.py", "labelled.csv", "--label", "y", *meanings)
    cli("run", "shop.py", "labelled.csv")
    labelled = cli.json("label", "labelled.csv", "--column", "y", *meanings)
    assert simulated["labelled"] == labelled["changed"] == 2


def test_a_map_tells_apart_cells_that_differ_only_in_case(cli):
    Path("labelled.csv").write_text("amount,y\n100,A\n200,a\n300,A\n")
    cli("run", "shop.py", "labelled.csv")
    cli("label", "labelled.csv", "--column", "y", "--map", "A=approve", "--map", "a=")
    assert cli.json("sql", "select count(label) as n from runs") == [{"n": 2}]


def test_a_time_that_btd_printed_can_be_given_back(cli):
    cli.start("shop.py")
    assert cli.json("what-if", "shop.py", "--since", "2001-01-05 09:14 UTC")["runs"] == 1
    assert cli.json("what-if", "shop.py", "--before", "2001-01-05 09:14 UTC")["runs"] == 0
