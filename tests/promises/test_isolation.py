"""Runs are isolated from each other, and a waiting or finished run costs nothing to keep."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from zoneinfo import ZoneInfo

import pytest
from py_trees.behaviours import WaitForBlackboardVariable
from py_trees.blackboard import Blackboard
from py_trees.common import Status
from pydantic import BaseModel, create_model

from bt_decision.errors import InvalidInput, UnknownRun
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Decide,
    HumanGate,
    Rule,
    Signal,
    WaitEvent,
    selector,
)
from tests.promises.kit import approve, events_of, flow_of, wait_of


def test_runs_that_tick_in_turn_see_only_their_own_values(open_engine, log):
    Blackboard.set("amount", 5)
    before = dict(Blackboard.storage), dict(Blackboard.clients)
    flow = flow_of(WaitEvent("go", "go"), Action("pay", lambda amount: log.append(amount)))
    engine = open_engine()
    small, large = engine.start(flow, {"amount": 10}), engine.start(flow, {"amount": 9000})
    engine.send(large.id, "go")
    open_engine(flow).send(small.id, "go")
    assert (log, (Blackboard.storage, Blackboard.clients)) == ([9000, 10], before)
    Blackboard.unset("/amount")


def test_threads_can_share_an_engine_and_a_flow_that_has_never_been_ticked(engine):
    rules = (Rule(f"rule {n}", f"amount == {n}", f"band {n}") for n in range(30))
    flow = flow_of(
        selector("bands", *rules), Boundary("odd", "amount % 2 == 1", HumanGate("review"))
    )

    def decide(amount):
        run = engine.start(flow, {"amount": amount})
        return approve(engine, run).outcome if run.waits else run.outcome

    with ThreadPoolExecutor(8) as threads:
        outcomes = list(threads.map(decide, range(30)))
    assert outcomes == ["approve" if n % 2 else f"band {n}" for n in range(30)]


def test_changing_a_value_in_hand_does_not_change_the_run(engine):
    def spoil(lines: list, tiers: list) -> int:
        lines.append(9), tiers.append(9)
        return len(lines) + len(tiers)

    flow, lines = flow_of(Signal("a", spoil), Signal("b", spoil), params={"tiers": [1]}), [1]
    run = engine.start(flow, {"lines": lines})
    lines.append(9), run.blackboard["lines"].append(9), flow.params["tiers"].append(9)
    assert [run.blackboard[key] for key in ("lines", "a", "b")] == [[1], 4, 4]
    assert engine.start(flow, {"lines": [1]}).blackboard["a"] == 4


def test_a_run_is_frozen_and_outlives_its_engine(engine):
    run = engine.start(flow_of(Decide("approve"), HumanGate("review")), {"note": "x" * 100_000})
    engine.close()
    with pytest.raises(AttributeError):
        run.status = "completed"
    statuses = {node.name: node.status for node in run.tree().iterate()}
    assert statuses == {"approve": Status.SUCCESS, "review": Status.RUNNING, "root": Status.RUNNING}
    assert len(run.blackboard["note"]) == 100_000


def test_discarded_runs_with_many_keys_leave_nothing_behind(engine):
    wide = create_model("Wide", **{f"key_{n}": (int, n) for n in range(1000)})
    flow = flow_of(WaitForBlackboardVariable("given", "key_1"), HumanGate("review"), input=wide)

    def leftovers():
        for _ in range(100):
            engine.start(flow, {})
        gc.collect()
        return len(Blackboard.clients), len(gc.get_objects())

    (clients, objects), (later_clients, later_objects) = leftovers(), leftovers()
    assert later_clients == clients and later_objects - objects < 100


def test_polling_a_waiting_run_adds_nothing(engine, clock):
    flow = flow_of(WaitForBlackboardVariable("given", "risk"))
    run = engine.start(flow, {"note": "x" * 1_000_000})
    for _ in range(300):
        clock.advance(seconds=1)
        assert engine.sweep() == []
    assert engine.get(run.id) == run


@pytest.mark.files
def test_a_large_document_is_stored_once(open_engine, store):
    flow = flow_of(Signal("copy", lambda note: note), AsyncAction("scan", args=["note"]))
    with open_engine() as engine:
        for _ in range(10):
            run = engine.start(flow, {"note": "x" * 1_000_000})
            engine.complete(wait_of(run).id, run.blackboard["note"])
    assert 1_000_000 < sum(file.stat().st_size for file in store.glob("journal.*")) < 2_000_000


class Colour(Enum):
    RED = "red"


class Address(BaseModel):
    city: str
    since: date


VALUES = {
    "decimal": Decimal("1.10"),
    "tuple": (1, ("a", None)),
    "integer keys": {1: "a", 2: "b"},
    "huge": 2**70,
    "zoned": datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
    "enum": Colour.RED,
    "model": [Address(city="Lyon", since=date(2020, 2, 29))],
}


def test_values_come_back_from_the_store_as_they_went_in(open_engine):
    flow = flow_of(AsyncAction("result"), types=[Colour, Address])
    with open_engine() as engine:
        run = engine.complete(wait_of(engine.start(flow, {})).id, VALUES)
    assert repr(open_engine(flow).get(run.id).blackboard["result"]) == repr(VALUES)


def test_a_value_that_cannot_come_back_is_refused_with_its_path(engine):
    wait = wait_of(engine.start(flow_of(AsyncAction("result")), {}))
    with pytest.raises(InvalidInput, match=r"scores.*1"):
        engine.complete(wait.id, {"scores": [0.5, float("nan")]})


def test_a_conditions_event_holds_the_values_that_it_read(engine):
    flow = flow_of(Rule("too large", "amount > limit", "reject"), params={"limit": 10_000})
    (event,) = events_of(engine, engine.start(flow, {"amount": 12_400}), "condition.met")
    assert (event.path, event.payload) == ("root/too large", {"amount": 12_400, "limit": 10_000})


@pytest.mark.files
def test_a_runs_waits_and_values_can_go_to_another_process(engine):
    run = engine.start(flow_of(HumanGate("review")), {"amount": 7})
    waits, values = pickle.loads(pickle.dumps((run.waits, run.blackboard)))
    assert (waits, values["amount"], deepcopy(run)) == (run.waits, 7, run)
    with pytest.raises(TypeError, match=r"Pass run\.id"):
        pickle.dumps(run)
    with pytest.raises(TypeError, match="in each process"):
        pickle.dumps(engine)
    with pytest.raises(UnknownRun, match=f'a wait, in the run "{run.id}"'):
        engine.get(waits[0].id)
