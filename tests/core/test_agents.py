"""Findings, plans, directors, expiring rules and dry runs."""

import itertools
import random
from datetime import date

import pytest
from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.errors import FlowError, NotAllowed, StoreError
from bt_decision.nodes import (
    Action,
    Alternative,
    AsyncAction,
    Candidate,
    Condition,
    Decide,
    Director,
    Finding,
    HumanGate,
    Judge,
    Judgement,
    Plan,
    Rule,
    Signal,
    Skill,
    Step,
    parallel,
    selector,
    sequence,
)


class Case(BaseModel):
    text: str = "100 Acme"
    hint: str | None = None
    remark: str = ""


class Payment(BaseModel):
    amount: int
    payer: str


class Customer(BaseModel):
    name: str


@pytest.fixture
def engine(store, clock):
    with Engine(store, clock=clock) as engine:
        yield engine


def payloads(engine, run, kind):
    return [event.payload for event in engine.events(run.id) if event.type == kind]


def identify(text: str) -> Finding[Customer]:
    names = text.split()[1:]
    return Finding(
        candidates=[Candidate(Customer(name=name), len(name) / 10) for name in names],
        model="by length",
        prompt=text,
        reasoning=["split the text"],
    )


def matching(*after):
    rules = selector(
        "policy",
        Rule("nobody", "customer is None", "unmatched"),
        Rule("sure", "customer.confidence >= 0.6 and customer.name != ''", "matched"),
        Decide("doubtful"),
    )
    return Flow("match", sequence("s", Signal("customer", identify), rules, *after), input=Case)


@pytest.mark.parametrize(
    ("text", "outcome", "best"),
    [
        ("1 Acme Initech", "matched", "Initech"),
        ("1 Acme", "doubtful", "Acme"),
        ("1", "unmatched", None),
    ],
)
def test_a_finding_gives_its_best_candidate_or_none(engine, text, outcome, best):
    run = engine.start(matching(), {"text": text})
    assert (run.outcome, run.blackboard["customer"]) == (outcome, best and Customer(name=best))
    assert len(run.blackboard["customer.candidates"]) == len(text.split()) - 1


def test_a_decision_cites_the_snapshots_of_the_findings_behind_it(engine, clock):
    first, other = engine.start(matching(), {}), engine.start(matching(), {"text": "200 Acme"})
    clock.advance(days=1)
    again = engine.start(matching(), {})
    (signal,) = payloads(engine, first, "signal.generated")
    assert (signal["model"], signal["prompt"], signal["reasoning"]) == (
        "by length",
        "100 Acme",
        ["split the text"],
    )
    first, other, again = (
        payloads(engine, run, "decision.made")[0]["cites"]["s/customer"]
        for run in (first, other, again)
    )
    assert first == again == signal["snapshots"]
    assert (first["output"] == other["output"], first["input"] == other["input"]) == (True, False)


def test_a_finding_survives_a_correction_that_it_did_not_read(engine):
    run = engine.start(matching(HumanGate("review")), {"text": "1 Initech"})
    run = engine.provide(run.id, {"remark": "new"})
    assert (run.proposed, run.blackboard["customer.confidence"]) == ("matched", 0.7)
    assert len(payloads(engine, run, "signal.generated")) == 1


@pytest.mark.parametrize(
    ("declared", "value", "stored"),
    [
        (float, 1, 1),
        (Payment, {"amount": 1, "payer": "A"}, Payment(amount=1, payer="A")),
        (float | None, None, None),
        (float, "0.9", "error"),
        (float, None, "error"),
        (bool, "no", "error"),
        (Payment, {"amount": "lots"}, "error"),
        (Finding[Customer], Finding("Acme"), "error"),
        (Finding[int], Finding(1, confidence=90), "error"),
    ],
)
def test_a_signals_result_is_checked_against_its_annotation(engine, declared, value, stored):
    def agent():
        return value

    agent.__annotations__["return"] = declared
    run = engine.start(Flow("f", Signal("v", agent)), {})
    assert run.blackboard.get("v", run.status) == stored


def parse(text: str) -> Payment:
    amount, payer = text.split()
    return Payment(amount=amount, payer=payer)


def parse_slowly(text: str) -> Payment:
    return Payment(amount=0, payer=text)


def look_up(anything: Payment) -> Customer:
    return Customer(name=anything.payer)


def trust_hint(hint: str) -> Customer:
    return Customer(name=hint)


def planning(*steps):
    return Flow("plan", Plan("find", Customer, *steps), input=Case)


def plans(engine, run):
    return [plan["steps"] for plan in payloads(engine, run, "plan.made")]


def test_a_plan_wires_steps_by_type_and_takes_the_cheapest_way(engine):
    flow = planning(look_up, Step(parse_slowly, cost=5), parse, Step(trust_hint, cost=1.5))
    plain, hinted = engine.start(flow, {}), engine.start(flow, {"hint": "Bo"})
    assert (plans(engine, plain), plain.blackboard["customer"].name) == (
        [["parse", "look_up"]],
        "Acme",
    )
    assert (plans(engine, hinted), hinted.blackboard["customer"].name) == ([["trust_hint"]], "Bo")


def test_a_plan_goes_around_a_step_that_faults_or_whose_precondition_fails(engine):
    flow = planning(look_up, Step(parse_slowly, cost=5), Step(parse, when="len(text) < 20"))
    faulted, long = (
        engine.start(flow, {"text": "unparsable"}),
        engine.start(flow, {"text": "1 " + "x" * 30}),
    )
    assert plans(engine, faulted) == [["parse", "look_up"], ["parse_slowly", "look_up"]]
    assert plans(engine, long) == [["parse_slowly", "look_up"]]
    assert faulted.status == long.status == "completed"


def test_a_plans_step_may_wait_across_a_restart_and_fail(store):
    asking = Step(AsyncAction("ask the bank", key="customer"), cost=0.5)
    flow = Flow("plan", Plan("find", "customer", asking, parse, look_up), input=Case)
    with Engine(store, flow) as engine:
        run = engine.start(flow, {})
    with Engine(store, flow) as engine:
        run = engine.fail(run.waits[0].id, "closed today")
        assert plans(engine, run) == [["ask the bank"], ["parse", "look_up"]]
        assert engine.replay(run.id).ok
    assert run.blackboard["customer"] == Customer(name="Acme")


def test_having_no_plan_is_a_fault_that_names_what_is_missing(engine):
    flow = Flow(
        "f", selector("s", Plan("find", Customer, parse, look_up), Decide("approve")), input=Case
    )
    run = engine.start(flow, {"text": "unparsable"})
    assert (run.status, run.proposed) == ("error", None)
    assert 'no usable step gives "payment"' in run.error
    with pytest.raises(FlowError, match="no step gives a Customer"):
        planning(parse)


def test_a_plan_waits_for_a_fact_that_would_give_it_a_way(engine):
    run = engine.start(planning(trust_hint), {})
    assert '"hint"' in run.waits[0].what
    assert engine.provide(run.id, {"hint": "Bo"}).status == "completed"


@pytest.mark.parametrize("seed", range(25))
def test_a_plan_costs_the_least_that_any_set_of_steps_would(seed):
    rng = random.Random(seed)
    keys = ["k0", "k1", "k2", "k3"]
    moves = [(key, keys[n - 1 : n], 9) for n, key in enumerate(keys)]
    for gives in rng.choices(keys, k=5):
        moves.append(
            (
                gives,
                rng.sample([k for k in keys if k != gives], rng.randint(0, 2)),
                rng.randint(1, 20),
            )
        )

    def reaches_goal(chosen):
        known = set()
        for _ in chosen:
            known |= {gives for gives, needs, _ in chosen if known >= set(needs)}
        return "k3" in known

    subsets = (c for n in range(1, 5) for c in itertools.combinations(moves, n))
    least = min(sum(cost for *_, cost in chosen) for chosen in subsets if reaches_goal(chosen))
    steps = [
        Step(eval(f"lambda {', '.join(needs)}: 1"), cost, name=f"step {n}", key=gives)
        for n, (gives, needs, cost) in enumerate(moves)
    ]
    with Engine(":memory:") as engine:
        run = engine.start(Flow("f", Plan("p", "k3", *steps)), {})
        assert (run.status, [p["cost"] for p in payloads(engine, run, "plan.made")]) == (
            "completed",
            [least],
        )


EDITOR, LAWYER = Director("editor", accountable="Mika"), Director("lawyer")


def tone(text: str) -> Judgement:
    return Judgement(
        choice="short" if len(text) < 20 else "long",
        reason=f"{len(text)} characters",
        criteria=["length"],
        alternatives=[Alternative(option="rewrite", pros=["clearer"], cons=["slower"])],
    )


def publishing():
    return Skill("publish", Action("post", lambda text: None), directors=[EDITOR, LAWYER])


def test_a_judgement_is_recorded_with_its_grounds(engine):
    judges = parallel("judges", Judge("tone", EDITOR, tone), Judge("risk", LAWYER, tone))
    run = engine.start(Flow("f", sequence("s", judges, publishing()), input=Case), {})
    assert (run.status, run.blackboard["tone"]) == ("completed", "short")
    assert payloads(engine, run, "judgement.recorded")[0] == {
        "director": "editor",
        "accountable": "Mika",
        "choice": "short",
        "reason": "8 characters",
        "criteria": ["length"],
        "alternatives": [{"option": "rewrite", "pros": ["clearer"], "cons": ["slower"]}],
    }


def test_a_flow_that_can_reach_a_skill_without_a_director_is_refused():
    sometimes = selector("s", Condition("trivial", "len(text) < 5"), Judge("risk", LAWYER, tone))
    with pytest.raises(FlowError, match="publish"):
        Flow("f", sequence("s", Judge("tone", EDITOR, tone), sometimes, publishing()), input=Case)
    with pytest.raises(FlowError, match='"lawyer" judges nothing'):
        Flow("f", sequence("s", Judge("tone", EDITOR, tone), publishing()), input=Case)


@pytest.mark.parametrize("fn", [lambda: "yes", lambda: Judgement(choice="yes", reason=" ")])
def test_a_judgement_without_a_reason_is_a_fault(engine, fn):
    assert engine.start(Flow("f", Judge("tone", EDITOR, fn)), {}).status == "error"


def aging():
    rule = Rule(
        "too short", "len(text) < 20", "reject", valid_until=date(2027, 1, 4), role="editor"
    )
    return Flow("f", selector("s", rule, Decide("approve")), input=Case)


def test_a_rule_applies_through_its_last_day_and_never_asks_when_it_does_not_match(engine, clock):
    clock.advance(hours=14, minutes=59, seconds=59)
    assert engine.start(aging(), {}).outcome == "reject"
    clock.advance(seconds=1)
    assert engine.start(aging(), {}).status == "waiting"
    assert engine.start(aging(), {"text": "x" * 20}).outcome == "approve"


@pytest.mark.parametrize(("answer", "outcome"), [("apply", "reject"), ("skip", "approve")])
def test_an_expired_rule_that_matches_waits_for_a_person(engine, clock, answer, outcome):
    clock.advance(days=1)
    run = engine.start(aging(), {})
    (wait,) = run.waits
    assert (run.proposed, wait.kind, wait.options) == (None, "human", ("apply", "skip"))
    with pytest.raises(NotAllowed):
        engine.answer(wait.id, answer, by="bo")
    assert engine.answer(wait.id, answer, by="ana", roles=["editor"]).outcome == outcome
    assert len(payloads(engine, run, "rule.expired")) == 1


def test_a_dry_run_records_its_effects_as_skipped_and_keeps_to_its_own_store(store):
    done = []
    root = sequence(
        "s", HumanGate("review", notify=lambda: done.append("told")), AsyncAction("ship")
    )
    flow = Flow(
        "f", root, input=Case, on={"approve": Action("pay", lambda text: done.append(text))}
    )
    with Engine(store, dry_run=True) as engine:
        run = engine.start(flow, {})
    with Engine(store, flow) as engine:
        run = engine.answer(run.waits[0].id, "approve", by="ana")
        skipped = [event.node for event in engine.events(run.id) if event.type == "action.skipped"]
        with pytest.raises(StoreError, match="dry runs"):
            engine.start(flow, {})
    assert (run.outcome, skipped, done) == ("approve", ["review", "ship", "pay"], [])
