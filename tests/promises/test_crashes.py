"""Processes killed with SIGKILL, and a disk that fills up, lose nothing that was acknowledged."""

import resource
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from bt_decision.errors import StoreError
from bt_decision.nodes import Action, HumanGate
from tests.promises.kit import approve, flow_of, wait_of
from tests.support import CHECKOUT


@pytest.fixture
def _idle_ledger():
    """Here the ledger streams, and meets the full disk too."""


def python(*args):
    command = [sys.executable, *map(str, args)]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=300)


def test_racing_processes_killed_at_any_instant_keep_every_promise(store):
    result = python("-m", "benchmarks.crashes", "--kills", 16, "--store", store)
    assert result.returncode == 0, result.stdout + result.stderr
    figures = dict(line.split(": ") for line in result.stdout.splitlines())
    assert int(figures["killed alone, at each commit"]) >= 16
    assert int(figures["idempotent effects repeated"]) and int(figures["unknown effects settled"])


# Forks a writer that dies at its first SQL statement, one that dies at its second, and so on.
KILL_AT_EACH_STATEMENT = """
import itertools, os, signal, sqlite3, sys
from bt_decision import Engine, Flow
from bt_decision.nodes import Condition, HumanGate, sequence

checks = (Condition(f"check {n}", "1 < 2") for n in range(70))
flow = Flow("wide", sequence("all", *checks, HumanGate("review")))
connect = sqlite3.connect

def in_child(work, *args):
    if not (child := os.fork()):
        os._exit(work(*args))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def write(store, fatal):
    statements = itertools.count(1)
    def doomed(*args, **options):
        db = connect(*args, **options)
        db.set_trace_callback(lambda _: next(statements) == fatal and os.kill(os.getpid(), 9))
        return db
    sqlite3.connect = doomed
    Engine(store).start(flow, {}, "A")
    return 0

def reopen(store):
    engine = Engine(store)
    run = engine.start(flow, {}, "A")
    print(len(engine.events("A")), engine.waits() == run.waits, flush=True)
    return 0

for fatal in itertools.count(1):
    store = f"{sys.argv[1]}/{fatal}"
    ending = in_child(write, store, fatal)
    assert in_child(reopen, store) == 0
    if ending != -signal.SIGKILL:
        sys.exit(ending)
"""


@pytest.mark.files
def test_a_writer_killed_while_creating_the_store_or_in_a_long_tick_leaves_whole_ticks(store):
    result = python("-c", KILL_AT_EACH_STATEMENT, store)
    assert result.returncode == 0, result.stderr
    reopenings = result.stdout.splitlines()
    ((events, inbox_agrees),) = map(str.split, set(reopenings))
    assert (len(reopenings) > 15, int(events) > 200, inbox_agrees) == (True, True, "True")


@contextmanager
def files_limited_to(size):
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.files
@pytest.mark.parametrize("batch", [1, 20])
def test_a_full_disk_is_a_clear_error_and_loses_nothing(open_engine, batch):
    flow, engine, acknowledged = flow_of(HumanGate("review")), open_engine(), []
    with files_limited_to(400_000):
        with pytest.raises(StoreError, match="full"):
            for _ in range(1000):
                cases = ((f"A{len(acknowledged) + n}", {}) for n in range(batch))
                acknowledged.extend(started.run for started in engine.start_each(flow, list(cases)))
        assert engine.get("A0") == acknowledged[0]
        with suppress(StoreError):
            engine.close()
    engine = open_engine(flow)
    assert {wait.id for wait in engine.waits()} == {wait_of(run).id for run in acknowledged}
    assert approve(engine, acknowledged[-1]).outcome == "approve"
    assert engine.sql("select count(*) from runs").fetchall() == [(len(acknowledged),)]
    assert engine.verify().ok


@pytest.mark.files
def test_on_a_full_disk_no_effect_runs_unannounced_and_the_call_can_be_repeated(engine, log):
    run = engine.start(flow_of(HumanGate("review"), log.action("pay")), {})
    with files_limited_to(50_000), pytest.raises(StoreError, match="full"):
        approve(engine, run)
    assert (log, engine.get(run.id)) == ([], run)
    assert (approve(engine, run).outcome, log) == ("approve", ["pay"])


@pytest.mark.files
def test_an_effect_whose_result_met_a_full_disk_is_not_run_again(engine, clock, log):
    def pay() -> None:
        log.append("pay")
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))

    flow = flow_of(Action("pay", pay))
    with files_limited_to(10**9), pytest.raises(StoreError, match="full"):
        engine.start(flow, {}, "A")
    clock.advance(minutes=1)
    engine.start(flow, {}, "A"), engine.sweep()
    assert (log, wait_of(engine.get("A")).kind) == (["pay"], "effect")


@pytest.mark.files
def test_a_ledger_that_a_full_disk_cut_short_catches_up_later(engine):
    engine.start_many(flow_of(HumanGate("review")), [{}] * 50)
    with files_limited_to(20_000), pytest.raises(StoreError, match=r"full|space"):
        engine.sql("select count(*) from runs")
    assert engine.sql("select count(*) from runs").fetchall() == [(50,)]
