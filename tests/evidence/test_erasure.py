import json
import sqlite3
from contextlib import closing

import duckdb
import pytest

from bt_decision import BTError, Engine, Flow
from bt_decision.errors import Conflict, InvalidInput, StoreBusy, UnknownRun
from bt_decision.journal import erasure
from bt_decision.nodes import AsyncAction
from tests.evidence.stores import case, credit, fill, in_journal, places_of
from tests.support import Clock, btd


@pytest.fixture
def engine(filled):
    with Engine(filled, credit, clock=Clock()) as engine:
        yield engine


def test_the_bytes_leave_every_file_while_the_engine_is_still_open(engine, filled, anchor):
    engine.cancel("broken", by="ana", reason="secret-broken called")
    engine.label("reviewed", "approve", reason="secret-reviewed repaid")
    engine.sql("SELECT 1")
    before = places_of(filled, "secret-reviewed")
    assert {"journal.sqlite", "journal.sqlite-wal", "stored.steps", "stored.snapshots"} <= before

    report = engine.erase(["reviewed", "broken"], by="dpo", reason="On request")
    assert (report.erased, report.shared) == (["reviewed", "broken"], {})
    assert places_of(filled, "secret-reviewed") | places_of(filled, "secret-broken") == set()
    assert {"journal.sqlite", "stored.steps"} <= places_of(filled, "secret-paid")
    assert engine.verify(anchor, replay=True).ok


def test_the_path_the_outcome_and_an_account_of_the_erasure_remain(engine):
    before, types = engine.get("reviewed"), [event.type for event in engine.events("reviewed")]
    engine.erase("reviewed", by="dpo", reason="On request")
    run, (*emptied, account) = engine.get("reviewed"), engine.events("reviewed")
    assert (run.outcome, run.started_at, run.blackboard) == ("approve", before.started_at, {})
    assert [(event.type, event.payload) for event in emptied] == [(kind, {}) for kind in types]
    assert (account.type, account.payload) == ("run.erased", {"by": "dpo", "reason": "On request"})
    assert "erased" in str(engine.explain("reviewed"))
    query = "SELECT outcome FROM runs WHERE run_id = 'reviewed'"
    assert engine.sql(query).fetchall() == [("approve",)]


def test_an_erased_run_takes_no_new_data_and_keeps_its_claim(engine, filled):
    engine.erase("reviewed", by="dpo")
    for attempt in (
        lambda: engine.answer("reviewed:1", "reject", "bo", ["officer"], "secret-reviewed"),
        lambda: engine.provide("reviewed", {"address": "secret-reviewed"}),
        lambda: engine.start(credit, case("reviewed", 9_000), id="reviewed"),
    ):
        with pytest.raises(BTError, match="erased"):
            attempt()
    assert places_of(filled, "secret-reviewed") == set()
    assert 'run "reviewed" has claimed' in engine.start(credit, case("reviewed", 100)).error


@pytest.mark.parametrize("seq", [31, 32, 33])
def test_a_step_that_holds_the_whole_state_brings_nothing_back(store, seq):
    with Engine(store) as engine:
        engine.start(credit, case("a", 39_000), id="a")
        for number in range(seq - 1):
            engine.label("a", credit.outcomes[number % 2])
        engine.erase("a", by="dpo")
        assert engine.events("a")[-1].step == seq
        assert (engine.get("a").state.erased, engine.get("a").blackboard) == (True, {})
    assert places_of(store, "secret-a") == set()


def test_a_large_value_stays_until_the_last_run_that_holds_it_is_erased(store):
    with Engine(store) as engine:
        for name in "ab":
            engine.start(credit, case(name, 39_000, "same words " * 500), id=name)
        report = engine.erase("a", by="dpo")
        assert list(report.shared.values()) == ["b"]
        assert engine.replay("b").ok
        assert engine.erase("b", by="dpo").shared == {}
    assert places_of(store, "same words") == set()


def test_copies_that_sqlite_left_behind_in_moving_rows_go_too(store):
    """secure_delete misses them. One is put where SQLite leaves them: in a page's free room."""
    with Engine(store) as engine:
        engine.start(credit, case("a", 39_000, ""), id="a")
    ((page,),) = in_journal(store, "SELECT rootpage FROM sqlite_master WHERE name = 'steps'")
    with open(store / "journal.sqlite", "r+b") as file:
        file.seek((page - 1) * in_journal(store, "PRAGMA page_size")[0][0] + 100)
        file.write(b"secret-a Street")
    with Engine(store) as engine:
        anchor = engine.anchor()
        engine.erase("a", by="dpo")
        assert engine.verify(anchor).ok
    assert places_of(store, "secret-a") == set()


def test_many_runs_go_at_once(store):
    with Engine(store) as engine:
        cases = [case(f"{'ab'[n % 2]}{n}", 39_000, "") for n in range(1_100)]
        ids = [run.id for run in engine.start_many(credit, cases)]
        assert len(engine.erase(iter(ids[::2]), by="dpo").erased) == 550
        assert engine.verify().erased == 550
    assert places_of(store, "secret-a") == set()


@pytest.mark.parametrize(
    ("other", "error"),
    [("waiting", Conflict), ("broken", Conflict), ("nobody", UnknownRun), (None, InvalidInput)],
)
def test_if_one_run_cannot_be_erased_none_is(engine, anchor, other, error):
    with pytest.raises(error):
        engine.erase(["paid", other], by="dpo")
    assert engine.anchor() == anchor


def test_a_cancelled_run_must_first_tell_its_task(store):
    flow = Flow("f", AsyncAction("check", "checks", on_cancel=lambda: None))
    with Engine(store) as engine:
        engine.start(flow, {}, id="r")
    with Engine(store) as engine:
        engine.cancel("r")
        with pytest.raises(Conflict, match="still needs its data"):
            engine.erase("r", by="dpo")
    with Engine(store, flow) as engine:
        engine.sweep()
        assert engine.erase("r", by="dpo").erased == ["r"]


def test_a_step_that_slips_in_before_the_commit_is_erased_too(engine, filled, monkeypatch):
    commit = erasure.commit

    def late(*arguments):
        monkeypatch.setattr(erasure, "commit", commit)
        engine.label("paid", "approve", reason="secret-paid repaid")
        return commit(*arguments)

    monkeypatch.setattr(erasure, "commit", late)
    engine.erase("paid", by="dpo")
    assert places_of(filled, "secret-paid") == set()


@pytest.mark.parametrize("name", ["journal.sqlite", "ledger.duckdb"])
@pytest.mark.usefixtures("impatient")
def test_a_file_that_is_held_is_named_and_a_repeat_finishes(engine, filled, monkeypatch, name):
    monkeypatch.setattr(erasure, "WAIT_SECONDS", 0)
    connect = sqlite3.connect if name == "journal.sqlite" else duckdb.connect
    with closing(connect(filled / name)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM sqlite_master").fetchall()
        with pytest.raises(StoreBusy, match=f"still on disk.*{name}.*Repeat"):
            engine.erase("paid", by="dpo")
    anchor = engine.anchor()
    report = engine.erase("paid", by="dpo")
    assert (report.erased, report.repeated, engine.anchor()) == ([], ["paid"], anchor)
    assert places_of(filled, "secret-paid") == set()


def test_on_postgresql_it_says_what_it_cannot_reach(postgres, clock):
    with Engine(postgres, clock=clock) as engine:
        fill(engine)
        anchor = engine.anchor()
        assert engine.receipt("reviewed").verify(anchor).ok
        assert "VACUUM FULL" in str(engine.erase("reviewed", by="dpo"))
        assert "secret" not in engine.receipt("reviewed").to_json()
        report = engine.verify(anchor, replay=True)
        assert (report.findings, report.runs, report.erased) == ((), 8, 2)


def test_the_commands(filled, anchor, tmp_path):
    def run(*arguments):
        done = btd(*arguments, "--store", filled, "--json")
        return done.returncode, json.loads(done.stdout)

    (tmp_path / "ids.txt").write_text("refused\n\ngone\n", "utf-8-sig", newline="\r\n")
    assert run("anchor") == (0, {"anchor": anchor})
    assert run("erase", "paid", "--ids", tmp_path / "ids.txt", "--by", "dpo") == (
        0,
        {"erased": ["paid", "refused"], "repeated": ["gone"], "shared": {}, "beyond_reach": []},
    )
    code, reports = run("replay", "reviewed", "paid")
    assert (code, [report["ok"] for report in reports]) == (1, [True, False])
    in_journal(filled, "DELETE FROM steps WHERE run_id = 'last'")
    code, report = run("verify", "--anchor", anchor)
    assert (code, report["ok"], report["findings"][0]["kind"]) == (1, False, "position")
