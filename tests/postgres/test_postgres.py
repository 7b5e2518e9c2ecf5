"""What is particular to PostgreSQL. The promises themselves are tested on both journals."""

import json
import logging
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event, Thread

import psycopg
import pytest
from pydantic import BaseModel

from benchmarks.postgres import shake
from bt_decision import Engine, Flow, Worker
from bt_decision.errors import NoStore, StoreError
from bt_decision.nodes import Action, AsyncAction, HumanGate, Sleep, sequence
from tests.postgres.relay import Relay
from tests.postgres_server import PASSWORD, PostgresServer
from tests.support import btd


class Case(BaseModel):
    note: str = ""


GATED = Flow("gated", HumanGate("review"), input=Case)


def connect(url, **options):
    address, _, schema = url.partition("?schema=")
    return psycopg.connect(address, options=f"-c search_path={schema}", **options)


@pytest.mark.parametrize("cut", ["before", "after"])
def test_a_commit_whose_result_is_unknown_happens_once(postgres, postgres_server, cut):
    paid = []
    flow = Flow("f", sequence("s", HumanGate("review"), Action("pay", lambda: paid.append(1))))
    with closing(Relay(postgres_server.port)) as relay:
        url = postgres.replace(f":{postgres_server.port}/", f":{relay.port}/")
        with Engine(url, flow) as engine:
            run = engine.start(flow, {})
            relay.cut = cut
            run = engine.answer(run.waits[0].id, "approve", by="ana")
            kinds = [event.type for event in engine.events(run.id)]
        assert (relay.cuts, run.status, paid) == (1, "completed", [1])
        assert kinds.count("human_gate.approved") == 1
        # The old session was ended, so what it still had in flight can never commit.
        ((old_session, _),) = relay.kept
        assert b"terminating connection" in old_session.recv(1000)


def test_an_engine_outlives_its_connections(postgres):
    with Engine(postgres, GATED) as engine, connect(postgres, autocommit=True) as db:
        run = engine.start(GATED, {})
        ours = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        ours += "WHERE application_name = 'bt_decision'"
        for call in (
            lambda: engine.get(run.id).status == "waiting",
            lambda: engine.start(GATED, {}).status == "waiting",
            lambda: engine.sql("select count(*) from runs").fetchall() == [(2,)],
        ):
            assert db.execute(ours).fetchall()
            assert call()


def test_the_ledger_misses_no_step_that_commits_after_a_later_one(postgres):
    with Engine(postgres, GATED) as engine, connect(postgres) as slow:
        engine.start(GATED, {}, id="slow")
        # The same step, as a transaction that began first and has not committed yet.
        columns = "run_id, seq, head, salt, hash, payload"
        step = slow.execute(f"DELETE FROM steps RETURNING {columns}").fetchone()
        slow.commit()
        slow.execute(f"INSERT INTO steps ({columns}) VALUES (%s, %s, %s, %s, %s, %s)", step)
        engine.start(GATED, {}, id="quick")
        assert engine.sql("select run_id from runs").fetchall() == [("quick",)]
        slow.commit()
        assert engine.sql("select run_id from runs order by 1").fetchall() == [
            ("quick",),
            ("slow",),
        ]
        assert engine.verify().ok


def test_racing_sealers_give_dense_positions(postgres):
    def decide(_):
        with Engine(postgres, GATED) as engine:  # They race to create the schema, too.
            for _ in range(15):
                engine.answer(engine.start(GATED, {}).waits[0].id, "approve", by="ana")
                engine.anchor()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(decide, range(4)))
    with connect(postgres) as db:
        rows = db.execute("SELECT position FROM steps ORDER BY position").fetchall()
    assert rows == [(n,) for n in range(1, 121)]


def test_a_sweep_passes_over_timers_that_another_worker_has_locked(postgres, clock):
    flow = Flow("f", Sleep("nap", "1h"))
    with Engine(postgres, flow, clock=clock) as engine, connect(postgres) as other:
        for name in "abc":
            engine.start(flow, {}, id=name)
        clock.advance(hours=1)
        other.execute("SELECT 1 FROM waits WHERE run_id = 'b' FOR UPDATE")
        assert engine.sweep() == ["a", "c"]
        other.rollback()
        assert engine.sweep() == ["b"]


def test_a_worker_is_woken_for_a_new_task_without_waiting_for_its_interval(postgres):
    served = [Event(), Event()]
    flow = Flow("f", AsyncAction("task", lambda note: served[int(note)].set()), input=Case)
    with Engine(postgres, flow) as ours, Engine(postgres, flow) as theirs:
        worker = Worker(theirs, tasks=1, interval="1h")
        thread = Thread(target=worker.run)
        thread.start()
        try:
            for n, done in enumerate(served):
                ours.start(flow, {"note": str(n)})
                assert done.wait(30)
                done.clear()
                done.wait(0.3)  # Long enough for the worker to have gone idle.
        finally:
            worker.stop()
            thread.join()


def test_commits_are_synced_even_where_the_server_would_not(postgres):
    with Engine(f"{postgres}&options=-c%20synchronous_commit%3Doff") as engine:
        assert engine._journal.read("SHOW synchronous_commit") == [("on",)]


def test_text_stays_text(postgres):
    awkward = "o'; DROP TABLE steps; -- \\ %s ? $1 審査"
    with Engine(postgres) as engine:
        flow = Flow(awkward, HumanGate(awkward, role=awkward), input=Case)
        engine.start(flow, {"note": f"{awkward}\0"}, id=awkward)
        (wait,) = engine.waits(role=awkward)
        assert (wait.run_id, wait.facts["note"]) == (awkward, f"{awkward}\0")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda url: url.replace(PASSWORD, f"{PASSWORD}x"),
        lambda url: url.replace(PASSWORD, f"{PASSWORD}%zz"),
        lambda url: url.replace(PASSWORD, f"x@{PASSWORD}"),
        lambda url: url.replace("/postgres?", "/absent?"),
        lambda url: f"{url}&nonsense=1",
        lambda url: url.replace("postgresql:", "postgresql+psycopg:"),
        lambda url: url.replace("://", ":/"),
    ],
)
def test_a_password_is_in_no_message_log_or_folder_name(
    postgres, spoil, caplog, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    with pytest.raises(StoreError) as refusal:
        Engine(spoil(postgres))
    assert PASSWORD not in "".join(traceback.format_exception(refusal.value)) + caplog.text
    assert not list(tmp_path.iterdir())


def test_a_store_that_is_absent_foreign_or_newer_is_refused_untouched(postgres):
    with pytest.raises(NoStore):
        Engine(postgres, create=False)
    Engine(postgres).close()
    with connect(postgres, autocommit=True) as db:
        db.execute("UPDATE store SET format = 99")
        with pytest.raises(StoreError, match="format 99"):
            Engine(postgres)
        db.execute("DROP TABLE store")
        with pytest.raises(StoreError, match="other tables"):
            Engine(postgres)


def test_a_copied_store_keeps_its_anchors_its_erasures_and_its_waiting_runs(postgres, tmp_path):
    with Engine(tmp_path / "local", GATED) as engine:
        waiting, done = engine.start(GATED, {"note": "x" * 9000}), engine.start(GATED, {})
        engine.answer(done.waits[0].id, "reject", by="ana")
        engine.erase(done.id, by="dpo", reason="asked")
        anchor = engine.anchor()
    copied = btd("copy", postgres, "--store", tmp_path / "local", "--json")
    assert json.loads(copied.stdout) == {"steps": 4, "users": 0}
    with Engine(postgres, GATED) as engine:
        run = engine.answer(engine.waits()[0].id, "approve", by="ana")
        assert (run.id, run.outcome, len(run.blackboard["note"])) == (waiting.id, "approve", 9000)
        assert engine.verify(anchor=anchor).ok
    again = btd("copy", postgres, "--store", tmp_path / "local")
    assert (again.returncode, "has runs already" in again.stderr) == (3, True)
    assert PASSWORD not in again.stdout + again.stderr


def test_nothing_is_lost_or_doubled_while_workers_and_the_server_are_killed(postgres, tmp_path):
    with PostgresServer() as server:
        tally = shake(server, server.url, tmp_path / "witness", runs=300, pause=0.3)
    assert tally["workers killed"] and tally["server crashes"]
    assert (tally["completed"], tally["never paid"], tally["paid twice"]) == (300, 0, 0)
    assert tally["verified"]
