import json

import pytest
from py_trees.decorators import FailureIsSuccess
from pydantic import field_validator
from typer.testing import CliRunner

from bt_decision import Flow, check
from bt_decision.cli import whole_app
from bt_decision.nodes import (
    Action,
    Aggregate,
    AsyncAction,
    Boundary,
    Condition,
    Deadline,
    Decide,
    First,
    ForEach,
    HumanGate,
    Plan,
    Retry,
    Rule,
    Signal,
    SignOff,
    Step,
    parallel,
    selector,
    sequence,
)
from bt_decision.trees import credit
from tests.proof.flows import Loan, Scribe, effect, flow, pay, rescore, review, score


def found(*nodes, **options):
    return [(p.code, p.node.rpartition("/")[2]) for p in check(flow(*nodes, **options))]


def policy(*tests, default=True):
    rules = [Rule(f"r{n}", test, "reject") for n, test in enumerate(tests)]
    return selector("policy", *rules, *([Decide("approve")] if default else []))


def risk(**options):
    return Signal("risk", score, **options)


def risky():
    return Condition("risky", "risk > 0.5")


def optional(node):
    return FailureIsSuccess(f"optional {node.name}", node)


def test_a_key_read_before_its_writer_runs():
    (problem,) = check(flow(risky(), risk()))
    assert problem.message.startswith('Condition "risky" reads "risk" before Signal "risk" can')
    assert found(Signal("again", rescore), risk()) == [("read_before_write", "again")]
    assert found(risky(), always=risk()) == [("read_before_write", "risky")]


def test_branches_that_wait_for_each_others_keys():
    one, other = Signal("risk", rescore, args={"risk": "other"}), Signal("other", rescore)
    assert found(parallel("both", one, other)) == [
        ("read_before_write", "risk"),
        ("read_before_write", "other"),
    ]


@pytest.mark.parametrize(
    "writer",
    [
        Boundary("large", "amount > 5", then=risk()),
        risk(on_error=Action("log", effect)),
        Deadline("in time", "1h", risk(), on_timeout=Action("log", effect)),
        First("race", risk(), Signal("other", score)),
        parallel("agents", Signal("other", score), risk(on_error=Action("log", effect))),
    ],
)
def test_a_key_that_only_some_paths_store(writer):
    (problem,) = check(flow(writer, risky()))
    assert (problem.code, problem.node) == ("read_before_write", "root/risky")
    assert problem.example.steps[-1].text == 'has no value for "risk"'


def test_a_refusal_leaves_later_keys_unstored_for_always():
    late = Action("log", rescore)
    assert found(review(), risk(), always=late) == [("read_before_write", "log")]


def test_parallel_writers_of_one_key():
    assert found(parallel("both", Scribe("a"), Scribe("b"))) == [("parallel_writers", "b")]
    assert found(Scribe("a"), Scribe("b")) == []


def test_a_shadowed_rule_names_the_rule_that_hides_it():
    (problem,) = check(flow(policy("urgent", "amount > 5", "months > 3", "amount > 9")))
    assert str(problem) == (
        'shadowed: Rule "r3" (amount > 9) never holds: no such case gets past Rule "r1" '
        "(amount > 5). Reorder them, or remove it."
    )


@pytest.mark.parametrize(
    "tests",
    [
        ("risk >= 0.5", "risk > 0.9"),
        ("amount > limit", "amount > 9_000 and urgent"),
        ("amount > 5 and urgent", "amount > 5 and not urgent", "amount == 7"),
        ("tier in ('gold',)", "tier != 'silver'"),
        ("len(lines) > 2", "len(lines) > 4"),
        ("amount >= months", "months < amount"),
    ],
)
def test_rules_are_shadowed_through_params_signals_and_each_other(tests):
    assert found(risk(), policy(*tests)) == [("shadowed", f"r{len(tests) - 1}")]


def test_a_rule_that_no_case_meets():
    assert found(policy("amount < 1")) == [("never_holds", "r0")]
    assert found(policy("amount > 9 and amount < 3")) == [("never_holds", "r0")]
    assert found(Decide("reject"), review("outcome == 'approve'")) == [("never_holds", "large")]


def test_one_finding_covers_all_that_is_unreachable_for_one_reason():
    rest = sequence("rest", risk(), pay()), Action("log", effect)
    assert found(selector("policy", Decide("approve"), *rest)) == [("unreachable", "rest")]
    assert found(policy("amount > 5", "amount <= 5")) == [("unreachable", "approve")]


def test_a_handler_for_an_outcome_that_is_always_replaced_is_unreachable():
    nodes = Decide("draft"), Decide("approve", override=True)
    assert found(*nodes, on={"draft": pay()}) == [("unreachable", "pay")]


def test_a_selector_without_a_default_ends_with_no_outcome():
    (problem,) = check(flow(policy("amount > 9", "amount < 9", default=False)))
    assert (problem.code, problem.example.facts) == ("no_outcome", ("amount = 9",))


def test_a_path_that_completes_undecided():
    (problem,) = check(flow(review("amount > limit")))
    assert problem.code == "no_outcome" and "undecided" in problem.message


def test_a_second_decision_that_would_fault():
    assert found(policy("urgent"), Decide("hold")) == [("outcome_clash", "hold")]


def test_an_action_that_runs_under_several_outcomes():
    (problem,) = check(flow(policy("urgent"), pay()))
    assert problem.code == "action_ignores_outcome"
    assert 'whether the outcome is "reject" or "approve"' in problem.message


class Checked(Loan):
    same = field_validator("tier")(lambda tier: tier)


SOUND = {
    "specific rules first": flow(policy("amount > 9", "amount > 5")),
    "rules that cover every case": flow(policy("amount > 5", "amount <= 5", default=False)),
    "rules that cover an enum": flow(
        policy("tier == 'gold'", "tier == 'silver'", default=False), input=Checked
    ),
    "rules that cover a pair": flow(policy("amount > months", "amount <= months", default=False)),
    "a key from a parallel branch": flow(parallel("both", risky(), risk())),
    "a key read where it is stored": flow(
        Boundary("large", "amount > 9", then=risk()),
        optional(Condition("both", "amount > 20 and risk > 0.5")),
    ),
    "a key tested for absence": flow(
        Boundary("large", "amount > 9", then=risk()),
        optional(Condition("known", "risk is not None and risk > 0.5")),
    ),
    "a fallback that stores the key": flow(
        Retry("try", risk(on_error=Signal("fallback", score, key="risk"))), risky()
    ),
    "a key read by on": flow(risk(), review(), on={"approve": Action("log", rescore)}),
    "a plan": flow(Plan("plan", "again", Step(Signal("again", rescore)), Step(risk()))),
    "an aggregate": flow(
        Aggregate("risk", Signal("a", score), Signal("b", score), by="mean"), risky()
    ),
    "a list": flow(
        ForEach("each", "lines", risk(), collect="risk"), Condition("any", "max(each) > 1")
    ),
    "an action that reads outcome": flow(policy("urgent"), Action("log", lambda outcome: None)),
    "an action in always": flow(policy("urgent"), always=pay()),
    "an action behind a test of outcome": flow(
        policy("urgent"), Boundary("known", "outcome in ('approve', 'reject')", then=pay())
    ),
    "an action that serves a gate": flow(
        policy("urgent"), HumanGate("review", ask_again={"more": pay()})
    ),
    "a refusal after the outcome": flow(Decide("approve"), on={"approve": SignOff("release")}),
    "handlers": flow(
        AsyncAction("ship", "couriers", "1h", on_error=pay(), on_timeout=Action("log", effect))
    ),
    "an expiring rule": flow(
        selector("policy", Rule("old", "urgent", "reject", valid_until="2020-01-01"), review())
    ),
    "credit": credit.flow,
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_flow_has_no_findings(name):
    assert str(check(SOUND[name])) == "Nothing found."


def test_a_check_that_runs_out_of_budget_says_so_and_keeps_what_it_found():
    findings = check(flow(risky(), risk(), review()), budget=3)
    assert [problem.code for problem in findings] == ["read_before_write", "incomplete"]


def btd(*arguments):
    return CliRunner().invoke(whole_app(), arguments)


def test_btd_check_exits_1_on_findings():
    assert btd("check", "credit").exit_code == 0
    result = btd("check", "credit", "--set", "longest_term=0", "--json")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["findings"][0]["code"] == "unreachable"


def test_btd_prove_exits_0_only_if_it_holds():
    claim = "prove", "credit", "pay out", "--only-after", "review"
    held = btd(*claim, "--assuming", "amount > 7500")
    assert (held.exit_code, held.stdout[:5]) == (0, "Holds")
    broken = btd(*claim, "--json")
    last = json.loads(broken.stdout)["counterexample"]["steps"][-1]
    assert (broken.exit_code, last["node"]) == (1, "on approve/pay out")
    unknown = btd(*claim, "--assuming", "amount > 7500", "--budget", "5", "--json")
    assert (unknown.exit_code, json.loads(unknown.stdout)["verdict"]) == (1, "unknown")
    assert btd("prove", "credit", "pay", "--only-after", "review").exit_code == 3


def test_a_gate_left_at_its_default_options_is_found_to_lose_the_proposed_action():
    def codes(gate):
        root = sequence("s", Decide("offer"), gate)
        return [p.code for p in check(Flow("f", root, on={"offer": Action("send", lambda: None)}))]

    assert "approval_skips_action" in codes(HumanGate("review"))
    assert codes(SignOff("review")) == codes(HumanGate("review", ("offer", "no"), ("offer",))) == []
