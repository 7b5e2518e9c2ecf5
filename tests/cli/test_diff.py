from decimal import Decimal

import pytest
from hypothesis import given, settings
from pydantic import BaseModel, Field, create_model

from bt_decision import Flow
from bt_decision.analysis.diff import diff_flows
from bt_decision.flow import Change
from bt_decision.nodes import Action, Decide, HumanGate, Rule, Signal, selector, sequence
from tests.random_flows import flows


class Case(BaseModel):
    amount: int


def rule(name, when="amount > 1"):
    return Rule(name, when, "reject")


def policy(*children, **settings):
    return Flow("f", selector("policy", *children, Decide("approve")), **{"input": Case} | settings)


def lines(old, new):
    return str(diff_flows(old, new)).splitlines()


def test_adding_or_removing_a_node_moves_no_sibling():
    found = diff_flows(policy(rule("a"), rule("b")), policy(rule("new"), rule("a")))
    assert (found.paths("added"), found.paths("removed")) == (["policy/new"], ["policy/b"])
    assert len(found.changes) == 2


def test_a_rule_that_jumps_the_queue_is_the_one_that_moved():
    old, new = (policy(*map(rule, order)) for order in ("abcd", "dabc"))
    assert lines(old, new) == [
        '> Rule "policy/d": moved from child 4 of "policy" to child 1 of "policy"'
    ]


def test_a_subtree_that_moves_is_one_change_and_its_edits_are_others():
    old = policy(sequence("inner", rule("a")))
    new = policy(sequence("outer", sequence("inner", rule("a", "amount > 2"))))
    found = diff_flows(old, new)

    assert found.paths("moved") == ["policy/outer/inner"]
    edit = found.changes[-1]
    assert (edit.old_path, edit.before, edit.after) == (
        "policy/inner/a",
        "amount > 1",
        "amount > 2",
    )


def test_an_action_put_under_another_outcome_has_moved():
    old, new = (
        policy(rule("a"), on={o: Action("pay", lambda: None)}) for o in ("approve", "reject")
    )
    assert lines(old, new) == ['> Action "on reject/pay": moved from on approve to on reject']


def test_a_functions_version_counts_and_its_body_does_not():
    first = policy(Signal("risk", lambda: 1, version="1"))
    assert not diff_flows(first, policy(Signal("risk", lambda: 2, version="1")))
    assert lines(first, policy(Signal("risk", lambda: 2, version="2"))) == [
        '~ Signal "policy/risk": fn.version "1" -> "2"'
    ]


def test_a_gates_settings_are_compared_one_by_one():
    old, new = Flow("f", HumanGate("g", role="a")), Flow("f", HumanGate("g", role="b", quorum=2))
    assert [change.setting for change in diff_flows(old, new).changes] == ["roles", "quorum"]


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        (1, 1.0, "1 -> 1.0"),
        (1, True, "1 -> true"),
        (Decimal("1.5"), Decimal("2"), '"1.5" -> "2"'),
        (list(range(50)), list(range(1, 51)), "gains 50; loses 0"),
    ],
)
def test_a_changed_param_shows_what_differs(before, after, shown):
    old, new = policy(params={"p": before}), policy(params={"p": after})
    assert lines(old, new) == [f'~ param "p": {shown}']


def test_input_fields_are_compared_down_into_nested_models():
    old = create_model("Case", amount=int, gone=str, who=create_model("Who", age=int))
    new = create_model("Case", amount=(int, 0), who=create_model("Who", age=(int, Field(ge=18))))
    found = diff_flows(policy(input=old), policy(input=new))

    assert {(change.change, change.name, change.setting) for change in found.changes} == {
        ("changed", "amount", "required"),
        ("changed", "amount", "default"),
        ("removed", "gone", None),
        ("changed", "Who.age", "minimum"),
    }


def test_a_flows_own_settings_are_compared_beside_its_nodes():
    found = diff_flows(policy(rule("a")), policy(change=Change(background="Fewer rules")))
    assert [(c.subject, c.setting) for c in found.changes] == [("flow", "change"), ("node", None)]


def test_fields_in_another_order_are_a_change_if_they_make_another_version():
    old = policy(input=create_model("Case", a=(int, 0), b=(int, 0)))
    new = policy(input=create_model("Case", b=(int, 0), a=(int, 0)))
    assert bool(diff_flows(old, new)) == (old.version != new.version)


@settings(max_examples=30)
@given(flows(), flows())
def test_every_node_is_accounted_for_and_only_equal_versions_have_no_changes(old, new):
    found = diff_flows(old, new)

    assert bool(found) == (old.version != new.version)
    assert not diff_flows(old, Flow.from_json(old.to_json()))
    growth = len(found.paths("added")) - len(found.paths("removed"))
    assert len(new.program.nodes) - len(old.program.nodes) == growth
    assert len(str(found).splitlines()) == max(len(found.changes), 1)
