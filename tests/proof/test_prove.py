from decimal import Decimal

import pytest
from py_trees.common import ParallelPolicy
from py_trees.composites import Parallel
from py_trees.decorators import FailureIsSuccess, Inverter, Repeat
from pydantic import BaseModel, PositiveInt, field_validator

from bt_decision import Engine, Flow, Guarantee, prove
from bt_decision.analysis.proof.machine import MODELS
from bt_decision.errors import FlowError, InvalidInput
from bt_decision.nodes import (
    Action,
    AsyncAction,
    AtLeast,
    Boundary,
    Condition,
    Deadline,
    Decide,
    Finding,
    First,
    ForEach,
    HumanGate,
    Judge,
    Judgement,
    Plan,
    Retry,
    Rule,
    Signal,
    SignOff,
    Skill,
    Sleep,
    Step,
    parallel,
    selector,
    sequence,
)
from bt_decision.nodes.kinds import KINDS
from tests.proof.flows import Scribe, effect, flow, pay, rescore, review, score


def credit(**options):
    return flow(
        Signal("risk", score),
        selector("policy", Rule("too risky", "risk >= 0.7", "reject"), Decide("approve")),
        review("outcome == 'approve' and amount > limit"),
        on={"approve": pay()},
        **options,
    )


def story(proof):
    assert proof.verdict == "fails" and not proof.holds and not proof
    return [(line.name, line.text) for line in proof.counterexample.steps]


def test_a_large_loan_is_paid_only_after_review():
    proof = prove(credit(), "pay", only_after="review", assuming="amount > 7500")
    assert proof.holds is True and proof and proof.counterexample is None
    assert not proof.is_vacuous
    assert str(proof) == 'Holds: "pay" runs only after "review" when amount > 7500.'


def test_a_counterexample_reads_as_a_run_with_facts_that_lead_there():
    assert str(prove(credit(), "pay", "review", "amount >= 7500")) == (
        'Does not hold: "pay" runs only after "review" when amount >= 7500.\n'
        "  risk       succeeds\n"
        "  too risky  no: risk >= 0.7\n"
        '  approve    decides "approve"\n'
        "  large      not triggered: outcome == 'approve' and amount > limit\n"
        '  pay        runs without "review"\n'
        "For example: amount = 7,500, risk = 0."
    )


def test_a_changed_param_changes_the_proof():
    assert not prove(credit().with_params(limit=9_000), "pay", "review", "amount > 7500")


@pytest.mark.parametrize(
    ("boundary", "assuming", "holds"),
    [
        ("amount > 100", "amount >= 101", True),
        ("amount >= 101", "amount > 100", True),
        ("fee >= 101", "fee > 100", False),
        ("fee >= 0.8", "fee == 0.8", True),
        ("100 < amount <= 200", "amount in (150, 200)", True),
        ("100 < amount < 200", "amount in (150, 200)", False),
        ("tier != 'gold'", "tier == 'silver'", True),
        ("tier == 'silver'", "tier not in ['gold']", True),
        ("urgent or amount > 5", "urgent and months > 3", True),
        ("urgent and amount > 5", "urgent", False),
        ("not (amount <= limit * 2)", "amount > 15_000", True),
        ("amount > 0", None, True),
        ("amount > 1", None, False),
        ("amount / months > 500", "amount / months > 600", True),
        ("amount / months > 500", "amount / months > 400", False),
        ("amount >= months", "months < amount", True),
        ("amount > months", "months <= amount", False),
        ("income is None or income < 900", "income is None", True),
        ("income is None or income < 900", "income < 500", True),
        ("income < 900", "income < 500", True),
        ("risk > 0.5", "risk > 0.6", True),
        ("risk > 0.5", "amount > 20_000", False),
        ("now.hour > 17", "now.hour > 20", False),
    ],
)
def test_comparisons_are_related_across_conditions(boundary, assuming, holds):
    loan = flow(Signal("risk", score), review(boundary), Sleep("cool off", "1d"), pay())
    assert prove(loan, "pay", "review", assuming).holds is holds


def test_what_cannot_be_reasoned_about_goes_either_way_and_the_counterexample_says_so():
    proof = prove(flow(review("amount * 2 > 100"), pay()), "pay", "review", "amount > 50")
    assert proof.counterexample.caveats == (
        "(amount * 2) is not worked out, and is taken to go either way.",
    )


def test_a_decimal_is_not_assumed_to_be_found_in_a_set_of_floats():
    loan = flow(review("fee in fees"), pay(), params={"fees": {0.1}})
    with Engine(":memory:", loan) as engine:
        is_bypassed = engine.start(loan, {"amount": 1, "fee": Decimal("0.1")}).status == "completed"
    assert not (is_bypassed and prove(loan, "pay", "review", "fee == 0.1"))


def test_neither_a_validator_nor_a_default_is_trusted_to_keep_a_fields_range():
    class Converted(BaseModel):
        amount: PositiveInt
        negate = field_validator("amount")(lambda value: -value)

    class Defaulted(BaseModel):
        amount: PositiveInt = 0

    for model in (Converted, Defaulted):
        assert not prove(flow(review("amount > 0"), pay(), input=model), "pay", "review")


def test_a_refusal_or_an_expiry_is_not_a_pass():
    refused = flow(review(), on={"reject": pay()})
    assert ("review", 'a person answers "reject"') in story(prove(refused, "pay", "review"))
    expired = flow(review(deadline="2d", on_expiry="approve"), on={"approve": pay()})
    assert ("review", "expires") in story(prove(expired, "pay", "review"))
    assert prove(flow(review(deadline="2d"), on={"approve": pay()}), "pay", "review")


def test_always_runs_after_a_refusal_too():
    loan = flow(review(), always=pay())
    assert not prove(loan, "pay", "review")
    assert prove(loan, "pay", "review", "outcome == 'approve'")


def test_a_refusal_does_not_fall_through_a_selector_or_an_inverter():
    loan = flow(selector("either", Inverter("not", review()), pay()))
    assert prove(loan, "pay", "review").holds


def test_a_timeout_handler_bypasses_a_gate():
    late = Deadline("in time", "2d", review(), on_timeout=Decide("approve"))
    assert ("in time", "runs out of time") in story(
        prove(flow(late, on={"approve": pay()}), "pay", "review")
    )
    assert prove(flow(Deadline("in time", "2d", review()), pay()), "pay", "review")


def test_any_work_is_taken_to_be_able_to_outlast_a_deadline():
    loan = flow(Deadline("in time", "1h", Signal("risk", score), on_timeout=pay()))
    assert prove(loan, "pay", "risk").verdict == "fails"


def test_a_handler_that_outlasts_a_correction_runs_without_the_gate_before_it():
    work = sequence("work", review(), Signal("risk", lambda: 1))
    fallback = sequence("fallback", Sleep("pause", "1h"), pay())
    proof = prove(flow(Retry("try", work, attempts=1, on_error=fallback)), "pay", "review")
    assert proof.verdict == "fails"


def test_it_matters_which_rule_decided_where_a_deadline_can_take_one_back():
    late = sequence("late", Decide("approve", name="second"), Sleep("pause", "1d"))
    early = FailureIsSuccess("early", Rule("first", "urgent", "approve"))
    timed = Deadline("in time", "1h", late, on_timeout=Signal("risk", score))
    loan = flow(early, timed, on={"approve": pay()})
    assert prove(loan, "pay", "pause", "not urgent")
    assert prove(loan, "pay", "pause", "urgent").verdict == "fails"


def test_a_fault_handler_bypasses_a_gate():
    work = sequence("work", Signal("risk", score), review())
    loan = flow(Retry("try", work, attempts=50, on_error=Decide("approve")), pay())
    assert ("risk", "faults") in story(prove(loan, "pay", "review"))
    assert prove(flow(Retry("try", work, attempts=50), pay()), "pay", "review")


def test_a_node_that_its_handler_rescued_has_not_succeeded():
    loan = flow(Action("charge", effect, on_error=Action("apologise", effect)), pay())
    assert ("charge", "faults") in story(prove(loan, "pay", "charge"))
    assert prove(loan, "pay", ["charge", "apologise"])


def test_a_race_bypasses_a_gate():
    stock = Parallel("race", ParallelPolicy.SuccessOnOne(), [review(), Sleep("grace", "1d")])
    for race in (First("race", review(), Sleep("grace", "1d")), stock):
        assert not prove(flow(race, pay()), "pay", "review")
    assert prove(flow(parallel("both", review(), Sleep("grace", "1d")), pay()), "pay", "review")
    assert not prove(flow(parallel("both", review(), pay())), "pay", "review")


def test_two_of_three_is_after_any_two_but_not_after_any_one():
    loan = flow(AtLeast("board", 2, *(SignOff(name) for name in "abc")), pay())
    assert prove(loan, "pay", ["a", "b"])
    assert not prove(loan, "pay", "a")


def test_pre_emption_bypasses_a_gate_only_under_a_reactive_parent():
    def loan(memory):
        shortcut = sequence("decided", Condition("approved", "outcome == 'approve'"), pay())
        route = selector("route", shortcut, SignOff("review"), memory=memory)
        return flow(parallel("both", route, Decide("approve")))

    assert prove(loan(memory=True), "pay", "review")
    assert ("review", "waits for an answer") in story(prove(loan(memory=False), "pay", "review"))


def test_a_fact_that_arrives_after_an_action_relied_on_its_absence_is_followed():
    def loan(*between):
        return flow(review("income is not None"), *between, Action("pay", effect))

    late = prove(loan(AsyncAction("ship", "couriers")), "pay", "review", "income is not None")
    assert ("", "income is supplied, and the run goes on where it is") in story(late)
    waiting = flow(review("income is not None"), Sleep("pause", "1d"), Decide("approve"))
    assert prove(waiting, "approve", "review", "income is not None")


def test_a_skill_is_refused_where_a_path_skips_its_director():
    def loan(judging):
        return flow(judging, Skill("publish", pay(), directors=["legal"]))

    judge = Judge("wording", "legal", lambda: Judgement(choice=True, reason="Fair"))
    assert loan(judge).guarantees
    with pytest.raises(FlowError, match='runs without "wording"'):
        loan(selector("unless urgent", Condition("urgent", "urgent"), judge))


def test_a_finding_under_a_reactive_parent_is_followed_by_its_confidence():
    def judge(amount: int) -> Finding[bool]:
        return Finding(True, confidence=1 / amount)

    nodes = Signal("fraud", judge), Decide("approve"), review("fraud.confidence < 0.9"), pay()
    assert prove(flow(*nodes, memory=False), "pay", "review", "fraud.confidence < 0.5")


def test_a_corrected_fact_goes_through_the_gate_again():
    loan = flow(review("amount > limit"), Sleep("cool off", "1d"), pay())
    assert prove(loan, "pay", "review", "amount > limit")


def test_a_gate_left_open_by_a_correction_can_still_be_refused():
    def loan(**options):
        return flow(Signal("risk", score), review(**options), on={"reject": pay()})

    assert prove(loan(), "pay", "risk")
    steps = story(prove(loan(show=["months"]), "pay", "risk"))
    assert steps[0] == ("risk", "succeeds") and "corrected" in steps[2][1]


def test_a_pass_in_one_round_does_not_count_for_the_next():
    body = sequence("round", Boundary("first", "outcome is None", then=review()), pay())
    steps = story(prove(flow(Repeat("twice", body, 2)), "pay", "review"))
    assert steps[1] == ("review", 'a person answers "approve"')
    assert prove(flow(Repeat("ever", sequence("round", review(), pay()), -1)), "pay", "review")


def test_each_item_needs_its_own_pass():
    each = sequence("line", Boundary("large", "item > 100", then=SignOff("review")), pay())
    loan = flow(ForEach("lines to pay", "lines", each))
    assert prove(loan, "pay", "review", "item > 100")
    assert not prove(loan, "pay", "review", "item > 99")


def test_an_empty_list_passes_no_gate():
    loan = flow(ForEach("each", "lines", SignOff("review")), pay())
    assert not prove(loan, "pay", "review")
    assert prove(loan, "pay", "each")


def test_one_item_can_decide_for_another():
    each = selector(
        "line", sequence("go", Condition("decided", "outcome == 'approve'"), pay()), review()
    )
    proof = prove(flow(ForEach("each", "lines", each)), "pay", "review")
    assert ("review", 'decides "approve" for another item') in story(proof)


def test_a_users_leaf_can_fail_or_change_what_it_stores():
    assert not prove(flow(selector("try", Scribe("own"), pay())), "pay", "own")
    checked = Scribe("first"), review("note > 5")
    assert prove(flow(*checked, pay()), "pay", "review", "note > 5")
    rewritten = FailureIsSuccess("optional", Scribe("second"))
    assert not prove(flow(*checked, rewritten, pay()), "pay", "review", "note > 5")


def test_an_expired_rule_can_be_skipped():
    def loan(valid_until):
        rule = Rule("too large", "amount > limit", "reject", valid_until=valid_until)
        return flow(selector("policy", rule, Decide("approve")), on={"approve": pay()})

    assert prove(loan(None), "pay", "too large", "amount > limit").is_vacuous
    steps = story(prove(loan("2030-01-01"), "pay", "too large", "amount > limit"))
    assert ("too large has expired", 'a person answers "skip"') in steps


def test_a_plan_runs_a_step_only_after_one_that_gives_what_it_needs():
    plan = Plan(
        "plan",
        "pay",
        Step(Signal("cheap", score, key="risk")),
        Step(sequence("careful", SignOff("review"), Signal("dear", score, key="risk")), cost=5),
        Step(Action("pay", rescore)),
    )
    assert prove(flow(plan), "pay", ["cheap", "dear"])
    assert prove(flow(plan), "dear", "review")
    assert not prove(flow(plan), "pay", "cheap")
    assert not prove(flow(plan), "pay", "review")


def test_past_its_budget_a_proof_is_unknown_and_false():
    proof = prove(credit(), "pay", "review", "amount > 7500", budget=10)
    assert (proof.verdict, proof.holds, bool(proof)) == ("unknown", False, False)
    assert proof.counterexample is None
    assert "budget of 10" in str(proof)


def test_a_kind_of_node_without_a_model_makes_a_proof_unknown(monkeypatch):
    assert {kind for kind, node in KINDS.items() if not node.is_stock} <= MODELS.keys()
    monkeypatch.delitem(MODELS, "Boundary")
    assert prove(credit(), "pay", "risk").verdict == "unknown"


def test_paths_that_meet_are_followed_once():
    tests = (Condition(f"c{n}", f"amount > {n} or months == {n}") for n in range(100))
    optional = [FailureIsSuccess(test.name + "?", test) for test in tests]
    agents = parallel("agents", *(Signal(f"s{n}", score) for n in range(40)))
    loan = flow(agents, *optional, review("amount > limit"), pay())
    proof = prove(loan, "pay", "review", "amount > limit", budget=3_000)
    assert proof.holds and proof.states < 300


@pytest.mark.parametrize("is_reactive", [False, True])
def test_gates_that_a_claim_does_not_name_do_not_multiply(is_reactive):
    gates = [Boundary(f"b{n}", f"months > {n}", then=HumanGate(f"g{n}")) for n in range(40)]
    gates.insert(20, review("amount > limit"))
    panel = sequence("panel", *gates, memory=False) if is_reactive else parallel("panel", *gates)
    assert prove(flow(panel, pay()), "pay", "review", "amount > limit", budget=10_000)


def test_the_steps_of_a_plan_that_a_claim_does_not_name_do_not_multiply():
    steps = [Step(Signal(f"s{n}", score, key="risk"), cost=n) for n in range(30)]
    loan = flow(Plan("plan", "risk", *steps), review("risk > 0.5"), pay())
    assert prove(loan, "pay", "review", "risk > 0.5", budget=2_000)


def test_a_claim_that_turns_on_a_gate_that_it_does_not_name_is_still_proved():
    barred = Boundary("barred", "urgent", then=SignOff("refer", options=["reject"], passing=[]))
    loan = flow(barred, Signal("risk", score), pay())
    assert prove(loan, "pay", [], "urgent")
    assert prove(loan, "pay", "risk", "urgent").is_vacuous


def test_with_no_node_to_come_after_the_claim_is_that_it_never_runs():
    proof = prove(credit(), "pay", [], "risk >= 0.7")
    assert str(proof) == 'Holds: "pay" never runs when risk >= 0.7.'
    assert story(prove(credit(), "pay", [], "risk >= 0.6"))[-1] == ("pay", "runs")


def test_a_proof_calls_no_function_and_leaves_the_flow_as_it_was():
    calls = []
    loan = flow(Signal("risk", lambda: calls.append("risk")), review("amount > 5"), pay())
    assert prove(loan, "pay", "risk") and not calls
    with Engine(":memory:", loan) as engine:
        assert engine.start(loan, {"amount": 9}).waits[0].node == "review"
    assert calls == ["risk"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("paay", "review"), 'Did you mean "pay"'),
        (("pay", []), "at least one"),
        (("pay", None), "names or paths"),
        (("pay", "review", "amout > 5"), 'Did you mean "amount"'),
        (("pay", "review", "outcome == 'aprove'"), "nothing produces"),
        (("pay", "review", lambda amount: True), "in a string"),
        (("pay", "review", None, 0), "above 0"),
    ],
)
def test_a_mistaken_question_is_refused(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        prove(credit(), *arguments)


def test_a_flow_is_refused_unless_its_guarantees_hold():
    kept = credit(guarantees=[Guarantee("pay", "review", "amount > 7500")])
    with pytest.raises(FlowError, match=r"(?s)cannot keep a guarantee.*not triggered"):
        credit(guarantees=[Guarantee("pay", "risk"), Guarantee("pay", "review")])
    with pytest.raises(FlowError, match="cannot keep a guarantee"):
        kept.with_params(limit=8_000)
    with pytest.raises(FlowError, match="cannot keep a guarantee"):
        Flow.from_json(kept.to_json().replace("amount > limit", "amount > limit + 1"))
    with pytest.raises(FlowError, match='no node "reviw"'):
        credit(guarantees=[Guarantee("pay", "reviw")])


def test_a_guarantee_that_is_unknown_refuses_the_flow_too(monkeypatch):
    monkeypatch.delitem(MODELS, "Boundary")
    with pytest.raises(FlowError, match="Unknown whether"):
        credit(guarantees=[Guarantee("pay", "risk")])


def test_names_cannot_steer_a_terminal():
    loan = flow(Condition("a\x1b[2J\nb", "urgent"), pay(), HumanGate("review"))
    assert "a\\x1b[2J b" in str(prove(loan, "pay", "review"))


def test_an_example_of_a_field_that_may_be_a_number_or_a_flag_is_not_told_as_a_flag():
    class Mixed(BaseModel):
        level: int | bool

    mixed = Flow("mixed", sequence("s", Condition("high", "level > 5"), Decide("a")), input=Mixed)
    assert prove(mixed, "a", [], assuming="level > 0").counterexample.facts == ("level = 6",)
