import subprocess
import sys

import pytest
from py_trees import behaviours, composites, decorators, display, timers
from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import BaseModel

from bt_decision import BTError, Engine, Flow
from bt_decision.errors import FlowError
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Condition,
    Decide,
    HumanGate,
    Rule,
    Signal,
    SignOff,
    Sleep,
    parallel,
    selector,
    sequence,
)


class Case(BaseModel):
    amount: int = 1
    income: int | None = None


class MySequence(composites.Sequence):
    pass


class MyDecorator(decorators.Decorator):
    def update(self):
        return Status.SUCCESS


def ok():
    return behaviours.Success("ok")


def nested(depth):
    node = ok()
    for _ in range(depth):
        node = sequence("s", node)
    return node


REFUSED = [
    (lambda: decorators.RunningIsSuccess("r", HumanGate("g")), "Use a Deadline"),
    (lambda: decorators.RunningIsFailure("r", sequence("s", AsyncAction("a"))), "can wait"),
    (lambda: decorators.RunningIsFailure("r", Condition("c", "income > 1")), "can wait"),
    (lambda: decorators.RunningIsSuccess("r", Action("a", lambda: None)), "can wait"),
    (lambda: selector("s", Boundary("b", "amount > 1"), Decide("x")), "in a sequence"),
    (lambda: sequence("s", Boundary("b", "outcome == 'x'"), Decide("x")), "after the nodes"),
    (lambda: sequence("s", Decide("x"), Condition("c", "outcome == 'y'")), "nothing produces"),
    (lambda: decorators.Timeout("t", ok()), "Use Deadline"),
    (lambda: timers.Timer("t"), "Use Sleep"),
    (lambda: behaviours.ProbabilisticBehaviour("p"), "Signal"),
    (lambda: decorators.EternalGuard("g", ok(), lambda: True), "memory=False"),
    (lambda: decorators.ForEach("f", ok(), "a", "b"), "nodes.ForEach"),
    (lambda: MySequence("m", True, [ok()]), "stock composites"),
    (lambda: MyDecorator("m", ok()), "stock composites"),
    (lambda: sequence("s", Signal("a", lambda: 1), Signal("a", lambda: 2)), '"s/a" and "s/a[2]"'),
    (lambda: Signal("amount", lambda: 1), "another key="),
    (lambda: Signal("outcome", lambda: 1), "reserved"),
    (lambda: Signal("a", lambda amout: 1), 'Did you mean "amount"?'),
    (lambda: Signal("a", lambda **facts: 1), "Name each blackboard key"),
    (lambda: Signal("a", lambda idempotency_key: 1), "unknown name"),
    (lambda: Signal("a", 5), "not a function"),
    (lambda: HumanGate("g", options=("yes", "no")), "passing="),
    (lambda: HumanGate("g", quorum=0), "quorum"),
    (lambda: HumanGate("g", quorum=2, reviewers=["Ana", "ana"]), "as many reviewers"),
    (lambda: sequence("s", lambda: 1), "must be a node"),
    (lambda: sequence(ok()), "name first"),
    (lambda: nested(100), "nested more than"),
    (lambda: sequence("s", *(ok() for _ in range(10_001))), "more than 10,000 nodes"),
]


@pytest.mark.parametrize(("root", "remedy"), REFUSED, ids=[remedy for _, remedy in REFUSED])
def test_an_unsafe_or_mistaken_tree_is_refused_with_its_remedy(root, remedy):
    with pytest.raises(FlowError) as refusal:
        Flow("f", root(), input=Case)
    assert remedy in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"on": {"aprove": ok()}}, 'Did you mean "approve"?'),
        ({"on": {"approve": HumanGate("late")}}, "outcome is final"),
        ({"params": {"amount": 1}}, "an input field and a param"),
        ({"params": {"now": 1}}, "reserved"),
        ({"params": {"limit": float("nan")}}, '"limit" cannot be saved'),
        ({"input": dict}, "not a pydantic model"),
    ],
)
def test_a_flows_other_settings_are_checked_too(settings, message):
    with pytest.raises(FlowError) as refusal:
        Flow("f", Decide("approve"), **{"input": Case} | settings)
    assert message in str(refusal.value)


@pytest.mark.parametrize("duration", ["soon", "5", 5, "-1h", "99999999d"])
def test_a_duration_needs_a_unit_and_a_sane_size(duration):
    with pytest.raises(BTError, match="duration"):
        Sleep("s", duration)


def test_names_may_repeat_and_be_any_text():
    name = 'a/b "c" <d> 審査'
    root = selector(name, Rule(name, "amount > 5", "big"), Rule(name, "amount > 0", "small"))
    on = {outcome: Action("tell", lambda: None) for outcome in ("big", "small")}
    with Engine(":memory:") as engine:
        run = engine.start(Flow(name, root, input=Case, on=on), {})
        decided = next(e for e in engine.events(run.id) if e.type == "decision.made")
    assert (run.outcome, decided.node, decided.path) == ("small", name, f"{name}/{name}[2]")


def test_the_subtrees_of_different_outcomes_may_store_under_one_key():
    root = selector("s", Rule("big", "amount > 5", "big"), Decide("small"))
    on = {outcome: Signal("ticket", lambda outcome: outcome * 2) for outcome in ("big", "small")}
    with Engine(":memory:") as engine:
        assert (
            engine.start(Flow("f", root, input=Case, on=on), {}).blackboard["ticket"]
            == "smallsmall"
        )
    with pytest.raises(FlowError, match="would all store under"):
        Flow("f", root, input=Case, on=on, always=Signal("ticket", lambda: ""))


def test_impatience_is_allowed_above_what_cannot_wait():
    root = sequence(
        "s", decorators.RunningIsFailure("r", Condition("c", "amount > 0")), Decide("x")
    )
    with Engine(":memory:") as engine:
        assert engine.start(Flow("f", root, input=Case), {}).outcome == "x"


def test_a_flow_does_not_change_when_its_tree_or_params_are_changed_afterwards():
    root, params = sequence("s", Rule("r", "amount in allowed", "yes")), {"allowed": [1]}
    flow = Flow("f", root, input=Case, params=params)
    root.add_child(behaviours.Failure("later"))
    params["allowed"].clear()
    with Engine(":memory:") as engine:
        assert engine.start(flow, {}).outcome == "yes"


def test_the_version_follows_the_definition_and_not_its_spelling():
    def flow(limit=1, sleep="48h"):
        return Flow("f", Sleep("s", sleep), params={"limit": limit})

    assert flow().version == flow(sleep="2d").version == flow(2).with_params(limit=1).version
    assert len({flow().version, flow(2).version, flow(sleep="1d").version}) == 3


def test_a_runs_tree_is_py_trees_own_with_its_statuses():
    root = sequence(
        "assess",
        selector("policy", Rule("big", "amount > 5", "reject"), Decide("approve")),
        parallel("checks", SignOff("legal"), decorators.Count("count", ok())),
        Decide("approve", name="never"),
    )
    assert all(isinstance(node, Behaviour) for node in root.iterate())
    with Engine(":memory:") as engine:
        tree = engine.get(engine.start(Flow("f", root, input=Case), {}).id).tree()
    nodes = {node.name: node for node in tree.iterate()}
    assert type(tree) is composites.Sequence
    assert {name: nodes[name].status.name for name in ("big", "approve", "legal", "never")} == {
        "big": "FAILURE",
        "approve": "SUCCESS",
        "legal": "RUNNING",
        "never": "INVALID",
    }
    assert (tree.tip().name, nodes["count"].success_count) == ("legal", 1)
    assert "legal" in display.unicode_tree(tree)


def test_a_wait_for_code_ends_once_the_code_has_run_even_if_it_raised(store):
    flow = Flow("f", sequence("s", SignOff("go"), Signal("broken", lambda: 1 / 0)))
    with Engine(store, flow) as full, Engine(store) as bare:
        run = bare.answer(full.start(flow, {}, id=7).waits[0].id, "approve", by="ana")
        assert [wait.kind for wait in run.waits] == ["code"]
        full.sweep()
        assert (full.get(7).status, full.get(7).waits, full.waits()) == ("error", [], [])


def test_deciding_loads_neither_duckdb_nor_networkx():
    program = (
        "import sys; from bt_decision import Engine, Flow; import bt_decision.nodes;"
        "print({'duckdb', 'networkx', 'fastapi', 'psycopg'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
