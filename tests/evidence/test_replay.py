import time
from threading import Event

import pytest
from py_trees.behaviour import Behaviour
from py_trees.common import Status

from bt_decision import Engine, Flow
from bt_decision.core.record import chain_hash, payload_digest
from bt_decision.errors import UnknownRun
from bt_decision.nodes import Action, AtLeast, Decide, Signal, parallel, sequence
from tests.evidence.random_runs import random_history
from tests.evidence.stores import case, credit, in_journal
from tests.promises.kit import PATIENCE


def forge(store, run_id, old, new):
    """Edit a run's steps and hash them again, as someone who knows the format would."""
    previous, changed = b"", False
    query = (
        f"SELECT position, head, salt, payload FROM steps WHERE run_id = '{run_id}' ORDER BY seq"
    )
    for position, head, salt, payload in in_journal(store, query):
        changed |= old in head + payload
        head, payload = head.replace(old, new), payload.replace(old, new)
        previous = chain_hash(previous, payload_digest(salt, payload), head)
        values = f"head = x'{head.hex()}', payload = x'{payload.hex()}', hash = x'{previous.hex()}'"
        in_journal(store, f"UPDATE steps SET {values} WHERE position = {position}")
    assert changed


@pytest.mark.parametrize("seed", [*range(5), 48])
def test_random_histories_of_random_flows_replay_and_verify(store, clock, seed):
    ids = random_history(seed, store, clock)
    with Engine(store) as engine:
        for run_id in ids:
            report, run = engine.replay(run_id), engine.get(run_id)
            assert report.ok, report
            assert (report.status, report.outcome) == (run.status, run.outcome)
        assert engine.verify().findings == ()


def test_a_replay_calls_no_function_even_when_the_engine_has_them(clock):
    calls = []

    class Check(Behaviour):
        def update(self):
            calls.append("leaf")
            return Status.SUCCESS

    root = sequence("s", Signal("a", lambda: calls.append("signal")), Check("b"), Decide("yes"))
    flow = Flow("f", root, on={"yes": Action("c", lambda: calls.append("action"))})
    with Engine(":memory:", flow, clock=clock) as engine:
        engine.start(flow, {}, id="r")
        clock.advance(days=400)
        assert str(engine.replay("r")) == (
            'Run "r" replays exactly, in 2 steps, and is completed: yes.'
        )
    assert calls == ["signal", "leaf", "action"]


def test_a_race_replays_with_the_winners_that_it_had():
    def runner(seconds):
        return Signal(f"after {seconds}", lambda: time.sleep(seconds))

    decided = Event()
    last = Signal("last", lambda: decided.wait(PATIENCE))
    race = AtLeast("race", 2, last, runner(0.02), runner(0))
    flow = Flow("f", sequence("s", parallel("p", race, runner(0.01)), Decide("done")))
    with Engine(":memory:") as engine:
        run = engine.start(flow, {})
        decided.set()
        assert "last" not in run.blackboard
        assert engine.replay(run.id).ok


def test_steps_taken_without_the_code_replay_as_such(store):
    with Engine(store) as engine:
        engine.start(credit, case("a", 9_000), id="a")
    with Engine(store) as engine:
        assert engine.answer("a:1", "approve", "ana", ["officer"]).waits[0].kind == "code"
    with Engine(store, credit) as engine:
        engine.sweep()
        assert (engine.replay("a").ok, engine.replay("a").steps) == (True, 4)


def test_a_refused_claim_replays_without_the_run_that_holds_it():
    with Engine(":memory:") as engine:
        engine.start(credit, case("a", 100))
        second = engine.start(credit, case("a", 200))
        assert "has claimed" in second.error
        assert engine.receipt(second.id).verify().ok


def test_an_abandoned_action_and_its_settlement_replay(store, clock):
    def die():
        raise KeyboardInterrupt

    flow = Flow("f", sequence("s", Action("pay", die), Decide("paid")))
    with Engine(store, flow, clock=clock) as engine:
        with pytest.raises(KeyboardInterrupt):
            engine.start(flow, {}, id="r")
        clock.advance(hours=1)
        engine.sweep()
        assert engine.verify(replay=True).ok
        engine.settle(engine.get("r").waits[0].id, happened=True, by="ana")
        assert engine.replay("r").outcome == "paid"


@pytest.mark.parametrize(
    ("run_id", "old", "new", "step", "named"),
    [
        ("refused", b"0.975", b"0.175", 0, "condition.not_met"),
        ("refused", b'"reject"', b'"approve"', 0, "decision.made"),
        ("refused", b'"args":{"amount":39000', b'"args":{"amount":39001', 0, "signal.generated"),
        ("refused", b'"board":{"risk":0.975', b'"board":{"risk":0.9', 0, "state (board)"),
        ("refused", b'"completed"', b'"failed"', 0, "status"),
        ("reviewed", b'"roles":["officer"],"by"', b'"roles":["clerk"],"by"', 1, "cannot answer"),
        ("reviewed", b'"option"', b'"opinion"', 1, "cannot be taken"),
    ],
)
def test_a_forgery_with_good_hashes_does_not_replay(filled, run_id, old, new, step, named):
    forge(filled, run_id, old, new)
    with Engine(filled) as engine:
        report = engine.replay(run_id)
    assert (report.ok, report.steps) == (False, step)
    assert named in report.problem


def test_verify_can_replay_every_run(filled):
    forge(filled, "refused", b"0.975", b"0.175")
    (filled / "ledger.duckdb").unlink()
    with Engine(filled) as engine:
        assert engine.verify().ok
        (finding,) = engine.verify(replay=True).findings
    assert (finding.kind, finding.run_id) == ("replay", "refused")


def test_an_edit_that_leaves_the_path_alone_does_not_replay_either(filled):
    edit = "payload = CAST(replace(CAST(payload AS TEXT), 'ana', 'bob') AS BLOB)"
    in_journal(filled, f"UPDATE steps SET {edit}")
    with Engine(filled) as engine:
        assert "Step 1: its bytes do not match" in str(engine.replay("reviewed"))


def test_erased_and_unknown_runs_say_so(filled):
    with Engine(filled) as engine:
        report = engine.replay("gone")
        assert (report.ok, report.erased) == (False, True)
        with pytest.raises(UnknownRun):
            engine.replay("nobody")
