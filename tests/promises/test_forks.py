"""A process may fork with a store open, as multiprocessing and many servers do."""

import os

import pytest

from tests.support import run_quietly

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

OPENING = """
import multiprocessing, sys, threading
from bt_decision import Engine, Flow
from bt_decision.errors import StoreError
from bt_decision.nodes import AsyncAction, Decide, parallel

flow, store = Flow("f", Decide("approve")), sys.argv[1]
forking = multiprocessing.get_context("fork")
parents = Engine(store)
parents.start(flow, {}, "parent")
"""


def printed(program, store):
    return run_quietly(OPENING + program, store)


def test_a_childs_runs_outlast_the_parents_engine(store, open_engine):
    program = """
def decide(turn):
    with Engine(store) as engine:
        engine.start(flow, {}, "before")
        turn.wait(), turn.wait()
        engine.start(flow, {}, "after")

child = forking.Process(target=decide, args=[turn := forking.Barrier(2)])
child.start()
turn.wait(), parents.close(), turn.wait()
child.join()
"""
    printed(program, store)
    engine = open_engine()
    assert {engine.get(id).outcome for id in ("parent", "before", "after")} == {"approve"}


def test_an_inherited_engine_reads_and_leaves_the_parents_alone(store):
    program = """
def use():
    print(parents.get("parent").outcome)
    try:
        parents.start(flow, {})
    except StoreError as error:
        print(error)
    parents.close()

child = forking.Process(target=use)
child.start(), child.join()
print(parents.start(flow, {}).outcome, parents.verify().ok)
"""
    read, refusal, afterwards = printed(program, store).splitlines()
    assert (read, afterwards) == ("approve", "approve True")
    assert "Open an Engine in each process" in refusal


def test_threads_go_on_deciding_through_forks(store, open_engine):
    program = """
def decide(name):
    with Engine(store) as engine:
        engine.start(flow, {}, name)

def keep_deciding(name):
    for n in range(200):
        parents.start(flow, {}, f"{name} {n}")

threads = [threading.Thread(target=keep_deciding, args=[name]) for name in "AB"]
children = [forking.Process(target=decide, args=[f"child {n}"]) for n in range(3)]
for one in threads + children:
    one.start()
for one in threads + children:
    one.join()
parents.close()
"""
    printed(program, store)
    engine = open_engine()
    assert engine.sql("select count(*) from runs").fetchall() == [(404,)]
    assert engine.verify().ok


@pytest.mark.files
def test_commits_are_still_synced_and_deletions_zeroed_after_a_fork(store):
    program = """
child = forking.Process(target=int)
child.start(), child.join()
print(*(parents._journal.read(f"PRAGMA {name}") for name in ("synchronous", "secure_delete")))
"""
    assert printed(program, store) == "[(2,)] [(1,)]\n"


@pytest.mark.parametrize(
    "read", ["get('large')", "sql('select sum(hash(range)) from range(10_000_000)')"]
)
def test_a_child_can_read_what_another_thread_was_reading(store, read):
    program = f"""
tasks = parallel("all", *(AsyncAction(f"task {{n}}") for n in range(30)))
for wait in parents.start(Flow("large", tasks), {{}}, "large").waits[:20]:
    parents.complete(wait.id)
parents.{read}

def keep_reading():
    while not done.is_set():
        parents.{read}

def use():
    parents.get("large")
    with Engine(store) as engine:
        engine.start(flow, {{}})
        engine.{read}

done = threading.Event()
reader = threading.Thread(target=keep_reading)
reader.start()
for _ in range(3):
    reader.join(0.15)  # Time to get into the middle of a read.
    child = forking.Process(target=use, daemon=True)
    child.start(), child.join(25)
    print(child.exitcode)
done.set()
"""
    assert printed(program, store).split() == ["0"] * 3
