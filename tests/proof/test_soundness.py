from collections import Counter
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bt_decision.analysis.proof import open_ended, search, sketch, solver, steering
from bt_decision.analysis.proof.budget import Budget
from bt_decision.analysis.proof.variables import Value
from bt_decision.analysis.proof.work import Work
from tests import random_flows
from tests.proof.witness import contradictions, rough_contradictions, source_for

# Ways round a gate that are too narrow for flows drawn at random to find soon.
NARROW = {
    "late fact": """Flow('random', sequence('root',
        Boundary('known', 'b is not None', then=SignOff('review')),
        Action('act', act), Sleep('pause', '1h'), Action('pay', act)),
        input=Case, params={'limit': 2})""",
    "left-over gate": """Flow('random', sequence('root',
        Signal('risk', share), HumanGate('review', show=['flag'])),
        input=Case, params={'limit': 2}, on={'reject': Action('pay', act)})""",
    "threshold": """Flow('random', sequence('root',
        Boundary('large', 'a > 2', then=SignOff('review')), Action('pay', act)),
        input=Case, params={'limit': 2})""",
    "expired rule": """Flow('random', selector('root',
        Rule('old', 'a > 1', 'reject', valid_until='2020-01-01'), Action('pay', act)),
        input=Case, params={'limit': 2})""",
    "fallback": """Flow('random', Retry('root', sequence('try', Signal('risk', share),
        SignOff('review')), 2, on_error=Action('pay', act)), input=Case, params={'limit': 2})""",
    "other item": """Flow('random', ForEach('root', 'lines', selector('line',
        sequence('go', Condition('decided', "outcome == 'approve'"), Action('pay', act)),
        HumanGate('review')), one_at_a_time=True), input=Case, params={'limit': 2})""",
}
RUNS = 60


def test_random_runs_of_guarded_flows_never_contradict_a_proof():
    tally = Counter()
    for seed in range(20):
        assert list(contradictions(source_for(seed), seed, 5, tally)) == [], source_for(seed)
    assert tally["fails"] > 500 > 100 * tally["unknown"]


@settings(max_examples=20)
@given(random_flows.sources(depth=2, agents=True))
def test_random_runs_of_any_flow_never_contradict_a_proof(source):
    assert list(contradictions(source, 0, 4)) == []


def forget_faults(patch):
    prepare = Work.prepare

    def without_faults(model):
        prepare(model)
        model.replies = [reply for reply in model.replies if reply not in ("fault", "timeout")]

    patch.setattr(Work, "prepare", without_faults)


def forget_other_items(patch):
    patch.setattr(open_ended.Items, "_others", lambda model, frame: None)


def misread_thresholds(patch):
    below = Value.below
    patch.setattr(
        Value,
        "below",
        lambda value, number, inclusive: below(value, number, inclusive and number != 2),
    )


def forget_expired_rules(patch):
    patch.setattr(steering.Deciding, "has_expired", lambda model, frame: False)


def forget_late_facts(patch):
    for module in ("search", "lifetimes"):
        patch.setattr(f"bt_decision.analysis.proof.{module}.may_arrive", lambda *_: False)


def forget_corrections(patch):
    patch.setattr(search.Machine, "_correct", lambda machine, frame: None)


@pytest.mark.parametrize(
    ("breakage", "name"),
    [
        (forget_faults, "fallback"),
        (forget_expired_rules, "expired rule"),
        (forget_late_facts, "late fact"),
        (forget_corrections, "left-over gate"),
        (forget_other_items, "other item"),
        (misread_thresholds, "threshold"),
    ],
)
def test_random_runs_agree_with_the_prover_and_catch_it_broken(monkeypatch, breakage, name):
    assert list(contradictions(NARROW[name], 0, RUNS)) == []
    breakage(monkeypatch)
    assert any(contradictions(NARROW[name], 0, RUNS))


def test_random_runs_never_contradict_the_rough_look():
    tally = Counter()
    for seed in range(10):
        assert list(rough_contradictions(source_for(seed), seed, 5, tally)) == [], source_for(seed)
    assert tally["rough"] > 100


@pytest.mark.parametrize(("forgotten", "outcome"), [("passing", "approve"), ("refusals", "reject")])
def test_random_runs_catch_a_rough_look_that_forgets_answers(monkeypatch, forgotten, outcome):
    source = f"""Flow('random', Parallel('root', ParallelPolicy.SuccessOnAll(),
        [HumanGate('one'), SignOff('other')]),
        input=Case, params={{'limit': 2}}, on={{'{outcome}': Action('pay', act)}})"""
    assert list(rough_contradictions(source, 0, RUNS)) == []
    prepare = sketch.Blur.prepare

    def forgetful(blur):
        prepare(blur)
        answers = getattr(blur, forgotten)
        if forgotten == "refusals":
            blur.replies = [reply for reply in blur.replies if reply not in answers]
        answers.clear()

    monkeypatch.setattr(sketch.Blur, "prepare", forgetful)
    assert any(rough_contradictions(source, 0, RUNS))


ways = st.dictionaries(st.integers(0, 3), st.integers(1, 7), max_size=3)


@given(st.lists(st.lists(ways, max_size=3), max_size=12))
def test_the_solver_agrees_with_trying_every_value(requirements):
    def meets(values, wanted):
        return all(any(all(values[v] & m for v, m in w.items()) for w in r) for r in wanted)

    def can_meet(wanted):
        return any(meets(values, wanted) for values in product((1, 2, 4), repeat=4))

    masks = solver.satisfy(requirements, Budget(1_000))
    assert (masks is not None) == can_meet(requirements)
    if masks is None:
        clashing = [requirements[n] for n in solver.clash(requirements, Budget(1_000))]
        assert not can_meet(clashing)
    else:
        assert meets([masks.get(v, 1) & -masks.get(v, 1) for v in range(4)], requirements)
