"""An engine keeps the state of a long run between calls. The store must have the last word."""

import pytest

from bt_decision import Flow
from bt_decision.nodes import Action, SignOff
from tests.promises.kit import approve, flow_of, wait_of

GATES = 24


def gates(*after):
    return flow_of(*(SignOff(f"gate {n}") for n in range(GATES)), *after)


def far_along(engine, flow, answers=GATES - 4):
    run = engine.start(flow, {"note": "a secret"})
    for _ in range(answers):
        run = approve(engine, run)
    return run


def test_it_sees_what_another_process_did_in_between(engine, open_engine):
    run = approve(open_engine(), far_along(engine, gates()))
    assert wait_of(engine.get(run.id)).node == f"gate {GATES - 3}"
    run = approve(engine, run)
    assert dict(run.blackboard) == dict(open_engine().get(run.id).blackboard)
    assert engine.replay(run.id).ok


def test_a_returned_run_stays_as_it_stood(engine):
    earlier = engine.get(far_along(engine, gates()).id)
    board, wait = dict(earlier.blackboard), wait_of(earlier)
    approve(engine, approve(engine, earlier))
    assert (dict(earlier.blackboard), wait_of(earlier)) == (board, wait)


def test_erasure_by_another_process_reaches_it(engine, open_engine):
    run = far_along(engine, gates(), GATES)
    assert engine.get(run.id).blackboard["note"] == "a secret"
    open_engine().erase(run.id, by="dpo")
    assert not engine.get(run.id).blackboard


def test_it_follows_a_migration_by_another_process(engine, open_engine):
    run, newer = far_along(engine, gates()), gates(SignOff("last"))
    engine.get(run.id)
    open_engine().migrate(newer)
    assert engine.get(run.id).version == newer.version


@pytest.mark.files
def test_it_takes_up_code_that_the_engine_is_given_later(engine, log):
    flow = gates(Action("pay", log.effect("pay")))
    run = far_along(engine, Flow.from_json(flow.to_json()), GATES - 1)
    engine.get(run.id)
    engine.migrate(flow, [])
    assert (approve(engine, run).status, log) == ("completed", ["pay"])
