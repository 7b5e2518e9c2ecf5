import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import duckdb
import pytest

from bt_decision import Engine
from bt_decision.errors import StoreBusy, StoreError
from bt_decision.ledger import ledger, source
from bt_decision.ledger.storage import LedgerFile
from tests.ledger.support import (
    assert_same_events,
    count_runs,
    flow,
    held_by_another_program,
    in_file,
    python,
    start,
)

OPENING = "import sys; from tests.ledger.support import *; from bt_decision import Engine\n"


def test_closing_leaves_a_file_that_any_client_can_read_in_any_zone(store, clock):
    with Engine(store, flow, clock=clock) as engine:
        start(engine, 30)
    assert sorted(os.listdir(store)) == ["journal.sqlite", "ledger.duckdb", "ledger.lock"]
    query = "set TimeZone = 'Asia/Tokyo'; select count(*), min(started_at) from runs"
    assert in_file(store, query) == [(30, clock.now)]
    for (view,) in in_file(store, "show tables"):
        in_file(store, f"from {view}")


def test_steps_arrive_without_a_query_or_a_close(engine, store):
    start(engine, 5)
    deadline, rows = time.monotonic() + 30, None
    while rows != [(5,)] and time.monotonic() < deadline:
        time.sleep(0.05)
        with suppress(duckdb.Error):
            rows = in_file(store, "select count(*) from runs")
    assert rows == [(5,)]


def test_reading_runs_loads_no_duckdb_and_an_unclosed_engine_still_catches_up(store):
    with python(OPENING + "start(Engine(sys.argv[1]), 3)", store) as writer:
        assert writer.wait() == 0
    assert in_file(store, "select count(*) from runs") == [(3,)]
    code = (
        "import sys; from bt_decision import Engine\n"
        "with Engine(sys.argv[1]) as engine: engine.get('R1')\n"
        "print('duckdb' in sys.modules)"
    )
    assert python(code, store).communicate()[0] == "False\n"


def test_processes_decide_while_another_queries_and_each_step_arrives_once(engine, store):
    code = OPENING + (
        "with Engine(sys.argv[1]) as engine:\n"
        "    for n in range(4):\n"
        "        start(engine, 25, f'{sys.argv[2]}{n}-'); engine.sql('select 1')"
    )
    writers, counts = [python(code, store, name) for name in "ab"], []
    while any(writer.poll() is None for writer in writers):
        counts.append(count_runs(engine))
        time.sleep(0.1)
    assert [writer.communicate() and writer.returncode for writer in writers] == [0, 0]
    assert counts == sorted(counts)
    assert count_runs(engine) == 200
    assert engine.verify().ok


@pytest.mark.parametrize("in_memory", [False, True])
def test_threads_see_their_own_runs_at_once(store, in_memory):
    with Engine(":memory:" if in_memory else store) as one, Engine(store) as other:

        def work(n):
            engine = one if in_memory or n % 2 else other
            engine.start(flow, {"amount": n}, id=f"T{n}")
            return engine.sql("select status from runs where run_id = ?", [f"T{n}"]).fetchall()

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(work, range(12))) == [[("completed",)]] * 12
        assert count_runs(one) == 12


def test_a_process_killed_while_streaming_leaves_whole_steps_only(store):
    with Engine(store) as engine:
        start(engine, 5, "A")
    code = OPENING + (
        "import os; from bt_decision.ledger import source\n"
        "read, source.BATCH_STEPS = source.read_batch, 3\n"
        "source.read_batch = lambda j, at, end: os._exit(9) if at > 60 else read(j, at, end)\n"
        "with Engine(sys.argv[1]) as engine: start(engine, 60); engine.sql('select 1')"
    )
    with python(code, store) as writer:
        assert writer.wait() == 9
    assert 5 < in_file(store, "select count(*) from runs")[0][0] < 65
    with Engine(store) as engine:
        start(engine, 60)
        assert count_runs(engine) == 65
        assert engine.verify().ok


def test_a_batch_is_cut_to_a_size_in_bytes(memory, monkeypatch):
    monkeypatch.setattr(source, "BATCH_BYTES", 2000)
    start(memory, 6)
    batch = source.read_batch(memory._journal, 0, 10)
    assert 0 < len(batch.payloads) <= 2000
    assert count_runs(memory) == 6


@pytest.mark.parametrize("fault", ["foreign", "ahead", "older", "garbage", "missing", "empty"])
def test_a_ledger_that_does_not_fit_its_journal_is_rebuilt(store, tmp_path, fault):
    other, file = tmp_path / "other", store / "ledger.duckdb"
    with Engine(store) as engine:
        start(engine, 4)
    if fault in ("foreign", "ahead"):
        if fault == "ahead":
            shutil.copytree(store, other)
        with Engine(other) as engine:
            start(engine, 4, "X")
        shutil.copy(other / file.name, file)
    elif fault == "older":
        in_file(store, "update stored.progress set layout = '0'; drop view runs", write=True)
    elif fault == "missing":
        file.unlink()
    else:
        file.write_bytes(b"not a database" * 1000 * (fault == "garbage"))
    with Engine(store) as engine:
        assert engine.verify().ok == (fault == "missing")
        assert engine.sql("select list(run_id order by run_id) from runs").fetchone() == (
            ["R0", "R1", "R2", "R3"],
        )
        assert engine.verify().ok


@pytest.mark.parametrize("read_only", [False, True])
def test_deciding_goes_on_while_another_program_holds_the_file(store, impatient, read_only):
    with Engine(store) as engine:
        start(engine, 2)
    with held_by_another_program(store, read_only=read_only) as pid, Engine(store) as engine:
        if read_only:
            assert count_runs(engine) == 2
        assert engine.start(flow, {"amount": 1}).outcome == "approve"
        with pytest.raises(StoreBusy, match=rf"held by .*\(PID {pid}\)"):
            count_runs(engine)
    with Engine(store) as engine:
        assert count_runs(engine) == 3


def test_a_connection_in_this_process_is_named_too(engine, store, impatient):
    engine.sql("select 1")
    with duckdb.connect(store / "ledger.duckdb"), pytest.raises(StoreBusy, match="this process"):
        count_runs(engine)
    assert count_runs(engine) == 0


def test_a_closed_engine_refuses_queries(engine, memory):
    for each in (engine, memory):
        count_runs(each)
        each.close()
        with pytest.raises(StoreError, match="closed"):
            count_runs(each)


def test_a_folder_with_quotes_and_wildcards_in_its_name_works(tmp_path):
    with Engine(tmp_path / "it's [a] 店*") as engine:
        start(engine, 2)
        assert count_runs(engine) == 2
        assert engine.verify().ok
    with Engine(tmp_path / "why?") as engine, pytest.raises(StoreError, match="Rename the folder"):
        count_runs(engine)


def test_on_postgresql_only_those_who_ask_keep_a_ledger(postgres, tmp_path):
    with Engine(postgres) as worker:
        start(worker, 20)
        worker.start(flow, {"amount": 1, "note": "long " * 1000}, id="long")
        worker.erase("R1", by="dpo")
        assert worker.verify().ok
    assert not (tmp_path / "ledgers").exists()
    with Engine(postgres) as analyst, Engine(postgres, flow) as worker:
        assert_same_events(analyst, "R1", "R2", "R15", "long")
        worker.answer("R15:1", "reject", by="ana")
        worker.erase("R15", by="dpo")
        found = analyst.sql("select outcome, input from runs where run_id = 'R15'")
        assert found.fetchall() == [("reject", None)]
        assert analyst.verify().ok


def test_once_a_query_has_caught_up_the_file_is_left_alone(engine, store, monkeypatch):
    start(engine, 2)
    assert count_runs(engine) == 2
    opened = []
    monkeypatch.setattr(LedgerFile, "_attach", lambda *args: opened.append(args))
    engine.close()
    assert opened == []


def test_steps_that_commit_while_the_file_is_opened_need_no_second_round(engine, monkeypatch):
    attach, late = LedgerFile._attach, [{"amount": 1}]

    def attach_after_a_commit(*args):
        while late:
            engine.start(flow, late.pop())
        attach(*args)

    monkeypatch.setattr(LedgerFile, "_attach", attach_after_a_commit)
    monkeypatch.setattr(ledger, "GATHER_SECONDS", 3600)
    engine._ledger.sync()
    opened = []
    monkeypatch.setattr(LedgerFile, "_attach", lambda *args: opened.append(args))
    engine.close()
    assert (late, opened) == ([], [])


def test_a_ledger_in_memory_catches_up_while_an_older_query_is_open(memory):
    start(memory, 2, "A")
    with memory._ledger.reading() as older:
        assert older.execute("select count(*) from runs").fetchall() == [(2,)]
        start(memory, 2, "B")
        assert count_runs(memory) == 4
        assert older.execute("select count(*) from runs").fetchall() == [(2,)]
