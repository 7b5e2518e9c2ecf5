"""A user's own py_trees Behaviour as a leaf: isolated by run, and whole across a restart."""

import operator
import threading
from typing import ClassVar

import pytest
from py_trees import behaviours
from py_trees.behaviour import Behaviour
from py_trees.blackboard import Blackboard
from py_trees.common import Access, ComparisonExpression, Status

from bt_decision.nodes import Condition, Deadline, Decide, ForEach, HumanGate, Signal, selector
from tests.promises.kit import flow_of, wait_of

# The journal's kind makes no difference here.
pytestmark = pytest.mark.files


class Leaf(Behaviour):
    """Reads `amount`, may write `total`, and leaves `update` to a function."""

    def __init__(self, tick, **attributes):
        super().__init__("mine")
        self.board = self.attach_blackboard_client()
        self.board.register_key("amount", Access.READ)
        self.board.register_key("total", Access.WRITE)
        self.tick_with = tick
        vars(self).update(attributes)

    def update(self):
        return self.tick_with(self)


def add_up(leaf):
    leaf.seen.append(leaf.board.amount)
    leaf.board.total = sum(leaf.seen)
    return Status.SUCCESS if len(leaf.seen) == 3 else Status.RUNNING


def test_its_attributes_and_writes_belong_to_one_run_and_survive_a_restart(open_engine):
    original = Leaf(add_up, seen=[])
    with open_engine() as engine:
        small, large = (engine.start(flow_of(original), {"amount": n}) for n in (10, 9000))
        engine.sweep()
    engine = open_engine(flow_of(Leaf(add_up, seen=[])))
    engine.sweep()
    runs = engine.get(small.id), engine.get(large.id)
    assert [(r.status, r.blackboard["total"]) for r in runs] == [
        ("completed", 30),
        ("completed", 27000),
    ]
    assert (original.seen, Blackboard.exists("total")) == ([], False)


def test_what_it_writes_can_be_read_by_an_expression(engine):
    flow = flow_of(Leaf(add_up, seen=[1, 2]), Condition("enough", "total == 103"))
    assert engine.start(flow, {}).status == "completed"


def test_each_item_of_a_list_has_its_own_copy(engine):
    flow = flow_of(ForEach("each", "lines", Leaf(add_up, seen=[1, 2]), collect="total"))
    assert engine.start(flow, {"lines": [1, 2]}).blackboard["each"] == [103, 103]


def test_its_failure_is_a_failure(engine):
    route = selector("route", Leaf(lambda leaf: Status.FAILURE), Decide("fallback"))
    assert engine.start(flow_of(route), {}).outcome == "fallback"


def write_then_raise(leaf):
    leaf.board.total = 1
    raise OSError("the list is unreachable")


@pytest.mark.parametrize("tick", [write_then_raise, lambda leaf: None, lambda leaf: False])
def test_an_exception_or_a_missing_status_is_a_fault_that_keeps_no_writes(engine, tick):
    run = engine.start(flow_of(selector("route", Leaf(tick), Decide("approve"))), {})
    assert (run.status, run.proposed, "total" in run.blackboard) == ("error", None, False)


def test_an_attribute_that_cannot_be_saved_is_an_error_naming_it_and_the_node(engine):
    def lock(leaf):
        leaf.guard = threading.Lock()
        return Status.RUNNING

    run = engine.start(flow_of(Leaf(lock)), {})
    assert run.status == "error" and "mine" in run.error and "guard" in run.error


class Tally:
    def __init__(self):
        self.count, self.seen = 0, []


@pytest.mark.parametrize(
    "change",
    [lambda tally: setattr(tally, "count", 1), lambda tally: tally.seen.append(1)],
    ids=["set", "changed in place"],
)
def test_changing_an_object_that_all_runs_would_share_is_an_error(engine, change):
    run = engine.start(
        flow_of(Leaf(lambda leaf: change(leaf.tally) or Status.SUCCESS, tally=Tally())), {}
    )
    assert run.status == "error" and "tally" in run.error


def test_a_list_on_its_class_does_not_carry_one_runs_data_to_the_next(engine):
    class Careless(Leaf):
        seen: ClassVar = []

    flow = flow_of(Careless(add_up))
    engine.start(flow, {"amount": 9000})
    run = engine.start(flow, {"amount": 10})
    assert run.status == "error" or run.blackboard["total"] == 10


def test_it_may_use_a_client_that_it_does_not_change(engine):
    leaf = Leaf(lambda leaf: leaf.guard.locked() or Status.SUCCESS, guard=threading.Lock())
    assert engine.start(flow_of(leaf), {}).status == "completed"


def test_it_cannot_change_a_value_that_it_may_only_read(engine):
    leaf = Leaf(lambda leaf: leaf.board.lines.append(9) or Status.SUCCESS)
    leaf.board.register_key("lines", Access.READ)
    assert engine.start(flow_of(leaf), {"lines": [1]}).blackboard["lines"] == [1]


def test_a_client_kept_inside_another_attribute_does_not_reach_the_global_blackboard(engine):
    def write(leaf):
        leaf.clients[0].total = 9000
        return Status.SUCCESS

    leaf = Leaf(write)
    leaf.clients = [leaf.board]
    run = engine.start(flow_of(leaf), {})
    assert not Blackboard.unset("/total")
    assert run.status == "error" or run.blackboard["total"] == 9000


def test_a_client_attached_in_setup_works(engine):
    class Late(Behaviour):
        def setup(self, **kwargs):
            self.board = self.attach_blackboard_client()
            self.board.register_key("amount", Access.READ)

        def update(self):
            return Status.SUCCESS if self.board.amount else Status.FAILURE

    leaf = Late("late")
    leaf.setup()
    assert engine.start(flow_of(leaf), {}).status == "completed"


def test_it_is_initialised_once_and_terminated_when_pre_empted(open_engine, clock, log):
    class Watch(Behaviour):
        def initialise(self):
            log.append("initialise")

        def update(self):
            return Status.RUNNING

        def terminate(self, new_status):
            log.append(new_status)

    flow = flow_of(Deadline("soon", "1h", Watch("watch"), Decide("late")))
    run = open_engine().start(flow, {})
    engine = open_engine(flow)
    engine.sweep(), engine.get(run.id).tree(), engine.events(run.id)
    clock.advance(hours=1)
    engine.sweep()
    assert log == ["initialise", Status.INVALID]


def test_without_its_code_the_run_waits_for_a_process_that_has_it(open_engine):
    flow = flow_of(HumanGate("review"), Leaf(add_up, seen=[1, 2]))
    run = open_engine().start(flow, {})
    assert wait_of(open_engine().answer(wait_of(run).id, "approve", "ana")).kind == "code"
    engine = open_engine(flow)
    engine.sweep()
    assert engine.get(run.id).outcome == "approve"


def above(limit):
    return ComparisonExpression("amount", limit, operator.gt)


STOCK = {
    "check value": (
        lambda: behaviours.CheckBlackboardVariableValue("large", above(50)),
        "completed",
    ),
    "check false": (lambda: behaviours.CheckBlackboardVariableValue("huge", above(500)), "failed"),
    "check values": (
        lambda: behaviours.CheckBlackboardVariableValues(
            "both", [above(1), above(2)], operator.and_
        ),
        "completed",
    ),
    "check exists": (lambda: behaviours.CheckBlackboardVariableExists("given", "risk"), "failed"),
    "wait for": (lambda: behaviours.WaitForBlackboardVariable("given", "risk"), "waiting"),
    "set": (lambda: behaviours.SetBlackboardVariable("set", "total", 5, True), "completed"),
    "count ticks": (lambda: behaviours.TickCounter("count", 2, Status.SUCCESS), "completed"),
    "queue": (
        lambda: behaviours.StatusQueue("queue", [Status.RUNNING, Status.FAILURE], None),
        "failed",
    ),
}


@pytest.mark.parametrize("leaf", STOCK)
def test_py_trees_own_leaves_work_in_each_run(engine, leaf):
    make, status = STOCK[leaf]
    flow = flow_of(make(), Signal("after", lambda: 1))
    runs = engine.start(flow, {}), engine.start(flow, {})
    engine.sweep(), engine.sweep()
    assert [engine.get(run.id).status for run in runs] == [status] * 2
