from collections import Counter
from datetime import timedelta

import pytest
from py_trees.common import Status

from bt_decision.analysis.simulation import Person, Simulation
from bt_decision.errors import InvalidInput, NotAllowed, UnknownWait
from bt_decision.nodes import Action, AsyncAction, Rule, WaitEvent
from tests.simulation.flows import lending, of


def test_tick_look_answer_and_move_the_clock():
    calls = Counter()
    run = Simulation(lending(calls, deadline="2d"), {"amount": 8_000})
    assert run.tree().status is Status.INVALID and not calls
    assert run.tick().status == "waiting"
    running = [node.name for node in run.tree().iterate() if node.status is Status.RUNNING]
    assert (running, run.blackboard["risk"]) == (["review", "large", "assess"], 0.3)
    began = run.now
    assert run.advance("47h").status == "waiting" and run.now - began == timedelta(hours=47)
    assert run.answer("review", "approve").outcome == "approve"
    assert [(effect.node, effect.args.get("amount")) for effect in run.effects] == [
        ("review", None),
        ("pay", 8_000),
    ]
    assert run.events()[-1].type == "flow.completed" and calls == {"score": 1}


def test_a_deadline_fires_at_its_own_time_and_a_late_answer_is_refused():
    run = Simulation(lending(deadline="2d"), {"amount": 8_000})
    ended = run.advance("30d")
    assert (ended.outcome, ended.updated_at - ended.started_at) == ("expired", timedelta(days=2))
    with pytest.raises(UnknownWait, match="is completed"):
        run.answer("review", "approve")


def test_a_refused_answer_leaves_the_gate_open():
    run = Simulation(lending(quorum=2), {"amount": 8_000})
    run.answer("review", "approve", by="ana")
    with pytest.raises(NotAllowed):
        run.answer("review", "approve", by="ana")
    with pytest.raises(NotAllowed):
        run.answer("review", "approve", by="ben", roles=["clerk"])
    with pytest.raises(InvalidInput):
        run.answer("review", "maybe")
    assert run.answer(run.waits[0].id, "approve", by="ben").outcome == "approve"


def test_tasks_events_results_and_faults_are_given_by_hand():
    flow = of(
        AsyncAction("ship", "couriers"),
        WaitEvent("paid", "payment"),
        Action("fetch", lambda: 1 / 0),
        Rule("enough", "fetch + paid > 5", "done"),
    )
    run = Simulation(flow, {"amount": 1})
    assert "no van" in run.fail("ship", "no van").error
    run.retry()
    run.complete("ship")
    run.send("payment", 4)
    assert run.complete("fetch", 2).outcome == "done"


def test_corrections_and_models_work_by_hand():
    run = Simulation(lending(), {"amount": 8_000}, {"review": Person("reject", delay="3h")})
    assert run.advance("2h").status == "waiting"
    assert run.finish().outcome == "reject"
    assert Simulation(lending(), {"amount": 8_000}).provide({"amount": 10}).outcome == "approve"
