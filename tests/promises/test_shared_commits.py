"""Threads of one process share SQLite's commits, and each still gets its own result."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

import pytest

from bt_decision.errors import StoreError, WaitAnswered
from bt_decision.journal.sqlite import SQLiteJournal
from bt_decision.nodes import Decide, HumanGate
from tests.promises.kit import PATIENCE, flow_of

pytestmark = pytest.mark.files
THREADS = 8


@contextmanager
def behind_one_commit(store, monkeypatch):
    """Holds the file's write lock until every thread has come to commit."""
    arrived, everyone, write = [], Event(), SQLiteJournal.write

    def counted(journal, statements):
        arrived.append(statements)
        if len(arrived) == THREADS:
            everyone.set()
        write(journal, statements)

    monkeypatch.setattr(SQLiteJournal, "write", counted)
    other = sqlite3.connect(store / "journal.sqlite")
    with ThreadPoolExecutor(THREADS) as threads, closing(other):
        other.execute("BEGIN IMMEDIATE")
        yield threads
        assert everyone.wait(PATIENCE)


def test_every_start_is_stored_when_its_call_returns(engine, open_engine, store, monkeypatch):
    flow, elsewhere = flow_of(Decide("approve")), open_engine()

    def start(amount):
        return elsewhere.get(engine.start(flow, {"amount": amount}).id).blackboard["amount"]

    with behind_one_commit(store, monkeypatch) as threads:
        amounts = threads.map(start, range(THREADS))
    assert list(amounts) == list(range(THREADS))
    assert engine.verify(replay=True).ok


def test_a_thread_that_loses_a_race_costs_the_others_nothing(engine, store, monkeypatch):
    waits = [run.waits[0].id for run in engine.start_many(flow_of(HumanGate("review")), [{}] * 7)]
    with behind_one_commit(store, monkeypatch) as threads:
        calls = [threads.submit(engine.answer, wait, "approve", "ana") for wait in waits]
        calls.append(threads.submit(engine.answer, waits[-1], "reject", "bo"))
    assert [call.result().outcome for call in calls[:-2]] == ["approve"] * 6
    assert {type(call.exception()) for call in calls[-2:]} == {type(None), WaitAnswered}
    assert not engine.waits() and engine.verify(replay=True).ok


def test_no_read_queues_behind_a_commit_that_begins_meanwhile(engine, store):
    flow = flow_of(Decide("approve"))
    run = engine.start(flow, {})

    def read():
        return {engine.get(run.id).outcome for _ in range(50)}

    for _ in range(60):
        other = sqlite3.connect(store / "journal.sqlite")
        with ThreadPoolExecutor(THREADS) as threads, closing(other):
            other.execute("BEGIN IMMEDIATE")
            reads = [threads.submit(read) for _ in range(THREADS - 1)]
            held_up = threads.submit(engine.start, flow, {})
            assert all(one.result(PATIENCE) == {"approve"} for one in reads)
            assert not held_up.done()


def test_a_commit_is_whole_even_if_a_signal_handler_tries_another(engine):
    flow, refusals = flow_of(HumanGate("review")), []

    def interrupt(statement):
        if statement.startswith("INSERT INTO waits") and not refusals:
            with pytest.raises(StoreError, match="signal handler") as refusal:
                engine.start(flow, {})
            refusals.append(refusal)

    engine._journal.connections.main().set_trace_callback(interrupt)
    run = engine.start(flow, {})
    assert refusals and engine.waits() == run.waits and engine.verify().ok
