import csv
import json

import pytest
from typer.testing import CliRunner

from bt_decision.cli import whole_app

LOANS = "ref,amount,bad\n007,1000,no\nB,4000,yes\nC,8000,no\nD,30000,\n"


@pytest.fixture
def btd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loans.csv").write_text(LOANS)
    (tmp_path / "loan.py").write_text(
        "from tests.simulation.flows import lending\nflow = lending()\n"
    )

    def run(words, code=0):
        result = CliRunner().invoke(whole_app(), words.split())
        assert result.exit_code == code, (result.output, result.exception)
        return json.loads(result.stdout) if "--json" in words else result.output

    return run


def test_simulate_reads_models_labels_and_costs_and_writes_each_outcome(btd, tmp_path):
    report = btd(
        "simulate loan.py loans.csv --id ref --respond review=approve:0,reject:1 --delay review=2h "
        "--label bad --map yes=reject --map no=approve --cost approve:reject=5 "
        "--cost reject:approve=1 --out out.csv --html report.html --json"
    )
    assert (report["cost"], report["labelled"]) == (6, 3)
    assert report["waits"][0]["times"]["median"] == 7200
    rows = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert [(row["id"], row["outcome"]) for row in rows][::2] == [
        ("007", "approve"),
        ("C", "reject"),
    ]
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_simulate_makes_cases_and_says_what_nobody_answers(btd):
    output = btd("simulate loan.py --generate 50")
    assert "50 cases" in output and 'Nothing answers "review"' in output


def test_a_bad_row_is_reported_and_costs_no_other(btd, tmp_path):
    (tmp_path / "loans.csv").write_text(LOANS + "E,lots,no\n")
    output = btd("simulate loan.py loans.csv", code=1)
    assert "4 cases" in output and "line 6" in output


def test_what_if_scan_and_why_not_on_a_store(btd, tmp_path):
    btd("run loan.py loans.csv --id ref")
    btd("label B reject")
    report = btd("what-if --set reject_at=0.2 --html changes.html --json")
    assert (report["changed"], report["review_change"]) == (["B", "C"], -1)
    assert "not met → triggered" in btd("what-if loan.py --set review_over=3000")
    scan = btd("what-if --scan reject_at=0.1:0.3:0.1 --max-reviews 0 --html scan.html --json")
    assert ([row["value"] for row in scan["rows"]], scan["suggestion"]) == ([0.1, 0.2, 0.3], 0.2)
    assert "<svg" in (tmp_path / "scan.html").read_text()
    assert btd("simulate loan.py --from decisions --json")["cost"] == 1
    assert btd("why-not B --json")["changes"][0]["to"] == 0.7
    assert "never mixed" in btd("simulate loan.py loans.csv --store decisions", code=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--delay review=2h", "needs --respond"),
        ("--respond review=approve --silent review=lots", "not a number"),
        ("--scan reject_at=0:1:0.00001", "at most 1,000"),
        ("--scan rejectat=1,2", 'Did you mean "reject_at"'),
        ("--cost approve=5", "OUTCOME:LABEL=COST"),
        ("--label bad", "not outcomes"),
        ("--start tomorrow", "not a date"),
        ("--out loans.csv", "overwrite"),
    ],
)
def test_bad_options_are_refused_with_the_remedy(btd, options, message):
    assert message in btd(f"simulate loan.py loans.csv {options}", code=3)
