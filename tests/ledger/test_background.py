"""The thread that streams, when the program exits or forks, or loses its store."""

import os
import shutil
from threading import Event

import pytest

from bt_decision import Engine
from bt_decision.ledger import ledger
from bt_decision.ledger.locking import turn
from bt_decision.ledger.storage import LedgerFile
from tests.ledger.support import count_runs, in_file, start
from tests.promises.kit import PATIENCE
from tests.support import run_quietly

OPENING = """
import atexit, os, signal, sys, threading, time
from bt_decision import Engine, Flow
from bt_decision.nodes import Decide

def decide():
    engine.start(Flow("f", Decide("approve")), {})

class SlowImport:
    '''Holds up the first round of streaming where it loads DuckDB.'''
    begun = threading.Event()

    def find_spec(self, name, *args):
        if name == "duckdb":
            self.begun.set()
            time.sleep(0.3)

sys.meta_path.insert(0, SlowImport())
engine = Engine(sys.argv[1])
"""


def test_a_daemon_thread_that_keeps_deciding_does_not_keep_the_program_from_ending(store):
    program = """
from bt_decision.ledger.storage import LedgerFile
sync, turn = LedgerFile.sync, threading.Barrier(2)

def decide_when_asked():
    while True:
        turn.wait(), decide(), turn.wait()

def sync_after_another_decision(*args, **options):
    turn.wait(), turn.wait()
    sync(*args, **options)

LedgerFile.sync = sync_after_another_decision
threading.Thread(target=decide_when_asked, daemon=True).start()
decide()
"""
    run_quietly(OPENING + program, store)


def test_the_exit_waits_for_streaming_that_an_exit_handler_began(store):
    program = """
# Some Pythons start no thread by then, and leave the streaming to `close`.
atexit.register(lambda: SlowImport.begun.wait() if engine._ledger._streamer else engine.close())
atexit.register(decide)
"""
    run_quietly(OPENING + program, store)
    assert in_file(store, "select count(*) from runs") == [(1,)]


def test_closing_catches_up_even_in_the_last_exit_handler(store):
    first = "import atexit; atexit.register(lambda: (decide(), engine.close()))"
    run_quietly(first + OPENING, store)
    assert in_file(store, "select count(*) from runs") == [(1,)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.parametrize("until", ["SlowImport.begun.wait()", "engine.sql('select 1')"])
def test_a_forked_child_can_keep_a_ledger_of_its_own(store, until):
    program = f"""
decide()
{until}
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
signal.alarm(40)
with Engine(sys.argv[1] + "-child") as engine:
    decide()
    assert engine.sql("select count(*) from runs").fetchall() == [(1,)]
"""
    run_quietly(OPENING + program, store)


def test_a_store_that_was_removed_does_not_come_back(engine, store, monkeypatch, caplog):
    assert count_runs(engine) == 0
    monkeypatch.setattr(ledger, "GATHER_SECONDS", 3600)
    start(engine, 1)
    shutil.rmtree(store)
    engine.close()
    assert not store.exists() and "The ledger is behind" in caplog.text


def test_streaming_goes_on_after_a_fault_of_any_kind(store, monkeypatch, caplog):
    failed = Event()

    def fail(*args, **options):
        failed.set()
        raise MemoryError

    with Engine(store) as engine:
        with monkeypatch.context() as patch:
            patch.setattr(LedgerFile, "sync", fail)
            start(engine, 1, "A")
            assert failed.wait(PATIENCE)
        start(engine, 1, "B")
    assert in_file(store, "select count(*) from runs") == [(2,)]
    assert "The ledger is behind" in caplog.text and "MemoryError" in caplog.text


def test_taking_a_turn_makes_no_file_that_goes_again(tmp_path):
    with turn(tmp_path / "lock", 1, writing=True):
        assert os.listdir(tmp_path) == ["lock"]
