from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("cell", "named"), [("1.0", "1"), ("1", "1.0"), ("TRUE", "yes"), ("Bad", "bad"), ("１", "1")]
)
def test_map_names_a_label_however_the_file_spells_it(cli, cell, named):
    Path("orders.csv").write_text(f"amount,truth\n950,{cell}\n", "utf-8")
    mapped = "--map", f"{named}=reject"
    cli("run", "shop.py", "orders.csv")
    assert cli.json("label", "orders.csv", "--column", "truth", *mapped)["changed"] == 1
    assert cli.json("simulate", "shop.py", "orders.csv", "--label", "truth", *mapped)["cost"] == 0


def test_a_label_that_two_maps_could_mean_is_not_guessed(cli):
    Path("orders.csv").write_text("amount,truth\n950,Aa\n")
    cli("run", "shop.py", "orders.csv")
    mapped = "--map", "AA=approve", "--map", "aa=reject"
    assert '"Aa"' in cli("label", "orders.csv", "--column", "truth", *mapped, exit=3).stderr


def test_labels_need_decimal_where_the_run_did(cli):
    Path("facts.csv").write_text("amount;income;clause;truth\n1.250;2000,5;4.2;approve\n")
    assert "--decimal" in cli("run", "shop.py:needy", "facts.csv", exit=3).stderr
    cli("run", "shop.py:needy", "facts.csv", "--decimal", ",")
    assert "--decimal" in cli("label", "facts.csv", "--column", "truth", exit=3).stderr
    assert cli.json("label", "facts.csv", "--column", "truth", "--decimal", ",")["changed"] == 1


def test_the_signals_report_says_which_way_an_auc_points(cli):
    Path("truths.csv").write_text("amount,truth\n100,approve\n950,reject\n")
    cli("run", "shop.py", "truths.csv")
    assert "near 1" not in cli("report", "signals").output
    cli("label", "truths.csv", "--column", "truth")
    assert cli("report", "signals").output.count("high values go with bad cases") == 1
