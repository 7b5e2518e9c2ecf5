"""Asking, labelling, exporting and backing up, from Python and from the command line."""

import json
from threading import Event, Thread

import duckdb
import pytest
from typer.testing import CliRunner

from bt_decision import Engine, Flow
from bt_decision.cli import whole_app
from bt_decision.errors import Conflict, InvalidInput, QueryError, StoreError, UnknownRun
from bt_decision.nodes import HumanGate, Rule
from tests.ledger.support import Application, count_runs, flow, in_file, start


@pytest.mark.parametrize("where", ["engine", "memory"])
def test_a_query_cannot_change_the_ledger_or_reach_other_files(where, request, store, tmp_path):
    engine, file = request.getfixturevalue(where), tmp_path / "out.csv"
    start(engine, 3)
    (tmp_path / "in.csv").write_text("a\n1\n")
    for query in (
        "delete from stored.runs",
        "select 1; drop view runs",
        "explain analyze delete from stored.runs",
        "create table t as pivot runs on status using count(*)",
        "with gone as (delete from stored.runs returning *) from gone",
        f"copy runs to '{file}'",
        f"with c as (copy (select 1) to '{store}/ledger.duckdb.wal.recovery') from c",
        f"attach '{file}'",
        f"from '{tmp_path / 'in.csv'}'",
        "set TimeZone = 'Asia/Tokyo'",
        "",
        "select '\ud800'",
        None,
    ):
        with pytest.raises(QueryError):
            engine.sql(query)
    assert count_runs(engine) == 3
    assert not file.exists()
    for query in (
        "pivot runs on status using count(*); ",
        "explain from runs",
        "describe runs -- x",
    ):
        assert engine.sql(query).fetchall()


def test_params_and_mistakes(memory):
    assert memory.sql("select ?, ?", ["it's", 2]).fetchall() == [("it's", 2)]
    assert memory.sql("select $a", {"a": 1}).fetchall() == [(1,)]
    with pytest.raises(QueryError, match="outcome"):
        memory.sql("select outcom from runs")
    for params in ([], [object()], 5):
        with pytest.raises(QueryError):
            memory.sql("select ?", params)


def test_a_result_prints_shows_and_converts(memory):
    result = memory.sql("select '<b>京' || chr(27) as a, 12 as n, 3 as n, '[1]'::json as j")
    assert str(result).splitlines() == [
        "a           n  n  j",
        "---------  --  -  ---",
        "<b>京\\x1b  12  3  [1]",
        "(1 row)",
    ]
    assert "<td>&lt;b&gt;京" in result._repr_html_()
    assert result.dicts() == [{"a": "<b>京\x1b", "n": 12, "n_": 3, "j": [1]}]
    assert result.df()["n"].tolist() == [12]
    assert str(memory.sql("from range(100)")).endswith("(100 rows, 60 shown)")


def test_the_latest_label_counts_and_a_repeat_adds_nothing(engine):
    start(engine, 2)
    tally = engine.label_many(
        [
            ("R0", "reject"),
            ("R0", "approve"),
            ("R0", "approve"),
            ("R1", "rejct"),
            ("nobody", "reject"),
        ]
    )
    assert (tally.changed, tally.unchanged, list(tally.refused)) == (2, 1, ["R1", "nobody"])
    assert 'Did you mean "reject"' in str(tally.refused["R1"])
    assert engine.sql("select label from runs order by run_id").fetchall() == [
        ("approve",),
        (None,),
    ]
    engine.label("R0", None)
    assert engine.sql("select count(label) from runs").fetchall() == [(0,)]
    assert len(engine.sql("from labels")) == 3
    assert engine.verify(replay=True).ok
    with pytest.raises(UnknownRun):
        engine.label("nobody", "reject")
    engine.erase("R0", by="dpo")
    with pytest.raises(Conflict, match="erased"):
        engine.label("R0", "reject")


def test_a_label_leaves_a_run_waiting_and_comes_after_what_is_due(memory, clock):
    gate = Flow("gate", input=Application, root=HumanGate("review", deadline="1h"))
    memory.start(gate, {"amount": 1}, id="A")
    memory.label("A", "approve")
    assert [wait.id for wait in memory.waits()] == ["A:1"]
    clock.advance(hours=1)
    memory.label("A", "reject")
    assert memory.sql("select outcome, label from runs").fetchall() == [("expired", "reject")]


def test_labelling_survives_a_run_that_moves_meanwhile(engine, monkeypatch):
    engine.start(flow, {"amount": 600}, id="A")
    commit = engine._runner.commit

    def after_an_answer(labels):
        monkeypatch.undo()
        engine.answer("A:1", "reject", by="ana")
        commit(labels)

    monkeypatch.setattr(engine._runner, "commit", after_an_answer)
    assert engine.label_many({"A": "approve"}).changed == 1
    assert engine.sql("select outcome, label from runs").fetchall() == [("reject", "approve")]


@pytest.mark.parametrize("where", ["engine", "memory"])
def test_exports_hold_what_the_views_show(where, request, tmp_path):
    engine, sheet = request.getfixturevalue(where), tmp_path / "runs.csv"
    engine.start(flow, {"amount": 600}, id="=1+1")
    written = engine.export(tmp_path / "all")
    assert {file.stem for file in written} == {view for (view,) in engine.sql("show tables")}
    with duckdb.connect() as db:
        events = db.execute("from read_parquet(?) order by seq", [f"{tmp_path}/all/events.parquet"])
        assert events.fetchall() == engine.sql("from events order by seq").fetchall()
    assert engine.export(sheet, "select run_id, outcome, proposed from runs;") == {sheet: 1}
    for path, what in ((sheet, "select error('no')"), (sheet, "drop view runs"), ("a.xlsx", None)):
        with pytest.raises((QueryError, InvalidInput)):
            engine.export(tmp_path / path, what, overwrite=True)
    for path in (sheet, tmp_path / "all"):
        with pytest.raises(InvalidInput, match="exists"):
            engine.export(path)
    assert sheet.read_text("utf-8-sig").splitlines() == [
        "run_id,outcome,proposed",
        "'=1+1,,approve",
    ]
    with pytest.raises(StoreError, match="cannot be written"):
        engine.export(sheet / "inside.csv")


def test_a_backup_of_a_busy_store_verifies_and_resumes(engine, tmp_path):
    engine.start(flow, {"amount": 600}, id="A")
    anchor, done, copy = engine.anchor(), Event(), tmp_path / "copy"

    def decide():
        while not done.wait(0.002):
            engine.start(flow, {"amount": 1})

    writer = Thread(target=decide)
    writer.start()
    try:
        steps = engine.backup(copy)
    finally:
        done.set()
        writer.join()
    assert in_file(copy, "select count(*) from stored.steps") == [(steps,)]
    with Engine(copy, flow) as restored:
        assert restored.verify(anchor).ok
        assert restored.answer("A:1", "approve", by="ana").outcome == "approve"
    with pytest.raises(InvalidInput, match="new or empty"):
        engine.backup(copy)


@pytest.fixture
def run(store):
    def run(*args, status=0, **options):
        words = [*map(str, args), "--store", str(store), "--json"]
        done = CliRunner().invoke(whole_app(), words, catch_exceptions=False, **options)
        assert done.exit_code == status, done.output
        return json.loads(done.stdout)

    return run


def test_a_file_that_was_run_without_ids_labels_its_own_runs(run, store, german_credit):
    run("run", "credit", german_credit)
    meanings = "--map", "1=approve", "--map", "2=reject"
    assert run("label", german_credit, "--column", "default", *meanings)["changed"] == 1000
    assert in_file(store, "select count(*) from runs where label = 'reject'") == [(300,)]


def test_a_report_says_when_it_cannot_tell_bad_cases_from_good(memory):
    offers = Flow("offers", input=Application, root=Rule("small", "amount < 9", "offer"))
    memory.label(memory.start(offers, {"amount": 1}).id, "offer")
    report = memory.report("by-field", field="amount")
    assert report.fetchall() == [("offers", "1", "offer", 1, 1, 1, None)]
    assert "Say with good= which outcomes are good, of: offer." in str(report)
    told = memory.report("by-field", field="amount", good="offer")
    assert (told.dicts()[0]["bad_rate"], told.notes) == (0, [])


def test_the_commands(run, store, tmp_path):
    with Engine(store) as engine:
        start(engine, 4)
    file = tmp_path / "truth.csv"
    file.write_text("Loan;Default\nR0;YES\nR1;no\nR2;\nR9;no\n")
    label = "label", file, "--id", "loan", "--column", "default", "--map", "yes=reject"
    assert 'gives "no" (2 rows)' in run(*label, status=3)["message"]
    done = run(*label, "--map", "no=approve", status=1)
    assert (done["changed"], done["problems"]) == (2, ['No run has the id "R9".'])
    with Engine(store) as engine:
        engine.erase("R1", by="dpo")
    file.write_text("Loan;Default\nR0;YES\nR1;yes\n")
    assert run(*label) == {"changed": 0, "unchanged": 1, "erased": 1, "problems": []}
    assert run("label", "R3", "reject")["changed"] == 1
    assert run("rebuild") == {"runs": 4}
    assert run("sql", "select input, label from runs where run_id = 'R0'") == [
        {"input": {"amount": 0, "note": ""}, "label": "reject"}
    ]
    printed = run("report", "by-field", "field=note", "--sql")["sql"]
    rows = run("report", "by-field", "field=note")
    assert rows == run("sql", "-", input=printed)
    assert (rows[0]["labelled"], rows[0]["bad_rate"]) == (2, 1)
    assert run("export", tmp_path / "out.csv")[0]["rows"] == 4
    assert run("backup", tmp_path / "copy")["steps"] == 12
