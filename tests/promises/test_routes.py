"""An engine remembers the ways that cases often take. Its records must not show that."""

import random
from collections import Counter
from contextlib import suppress
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bt_decision import Engine
from bt_decision.core import ticking
from bt_decision.engine.routes import following
from bt_decision.errors import BTError
from bt_decision.nodes import Action, Decide, HumanGate, Rule, Signal, selector
from tests.promises.kit import Log, approve, flow_of
from tests.random_flows import LEAVES, PARENTS, ROLES, build, sources
from tests.support import Clock

ROUTED = (*LEAVES[:8], "Boundary", "Constant", "sequence", "selector", "Subtree", "Decorator")
plain_flows = sources(without=sorted({*LEAVES, *PARENTS} - {*ROUTED}))


def play(source, seed, runs=40):
    """Start runs and move each on at random. Returns all that is on record of them."""
    pick, clock, flow, records = random.Random(seed).choice, Clock(), build(source), []
    with Engine(":memory:", clock=clock) as engine:
        for number in range(runs):
            case = {"a": pick((0, 1, 3)), "b": pick((None, 1, 3, 3)), "flag": pick((True, False))}
            run = engine.start(flow, case, f"R{number}", pick((None, None, f"clerk {number}")))
            for turn in range(3):
                clock.advance(minutes=1)
                with suppress(BTError):
                    match run.waits[:1]:
                        case [wait] if wait.kind == "human":
                            option = pick((wait.options[0], *wait.options))
                            run = engine.answer(wait.id, option, f"person {number}.{turn}", ROLES)
                        case [wait] if wait.kind == "task":
                            run = engine.complete(wait.id, number)
                        case [_]:
                            run = engine.provide(run.id, {"b": 2})
            assert engine.replay(run.id).ok
            records.append((engine.events(run.id), dict(run.blackboard), run.state.memory))
    return records


@settings(max_examples=40)
@given(plain_flows | plain_flows | sources(agents=True), st.integers(0, 9))
def test_random_flows_leave_the_records_that_ticking_leaves(source, seed):
    with mock.patch.object(following, "LEARNT_AFTER", 1):
        routed = play(source, seed)
    with mock.patch.object(following, "LEARNT_AFTER", 0):
        assert routed == play(source, seed)


@pytest.fixture
def ticks():
    with mock.patch.object(ticking, "proceed", wraps=ticking.proceed) as proceed:
        yield proceed


def scored(calls):
    def score(amount: int) -> float:
        calls["score", amount] += 1
        return amount / 1000

    def margin(amount: int) -> float:
        calls["margin", amount] += 1
        return 1 / amount

    def pay(amount: int, risk: float) -> object:
        return object() if amount == 13 else amount

    return flow_of(
        Signal("score", score),
        Signal("margin", margin),
        selector("rules", Rule("risky", "score > 0.9", "reject"), Decide("approve")),
        Action("pay", pay),
    )


def test_a_familiar_case_is_not_ticked(store, ticks):
    flow = scored(Counter())
    with Engine(store) as engine:
        engine.start_many(flow, [{"amount": amount, "risk": 0} for amount in range(1, 6)])
        ticks.reset_mock()
        run = engine.start(flow, {"amount": 70, "risk": 0})
        assert not ticks.called
        assert (run.outcome, run.blackboard["score"], run.blackboard["pay"]) == (
            "approve",
            0.07,
            70,
        )
        assert engine.verify(replay=True).ok


@pytest.mark.parametrize(
    ("case", "status", "proposed"),
    [
        ({"amount": 950, "risk": 0}, "completed", "reject"),
        ({"amount": 0, "risk": 0}, "error", None),
        ({"amount": 70}, "waiting", "approve"),
        ({"amount": 13, "risk": 0}, "completed", "approve"),
    ],
    ids=["another rule", "a signal fails", "a fact is absent", "a result cannot be saved"],
)
def test_a_case_that_leaves_a_known_way_has_each_signal_called_once(case, status, proposed):
    calls = Counter()
    flow = scored(calls)
    with Engine(":memory:") as engine:
        engine.start_many(flow, [{"amount": amount, "risk": 0} for amount in range(1, 6)])
        run = engine.start(flow, case)
        assert (run.status, run.proposed) == (status, proposed)
        assert calls["score", case["amount"]] == calls["margin", case["amount"]] == 1
        assert engine.replay(run.id).ok


def test_a_rule_expires_for_familiar_cases_too(clock):
    flow = flow_of(Rule("small", "amount < 500", "approve", valid_until="2027-01-04"))
    with Engine(":memory:", clock=clock) as engine:
        assert {run.outcome for run in engine.start_many(flow, [{}] * 5)} == {"approve"}
        clock.advance(days=1)
        assert engine.start(flow, {}).waits[0].node == "small has expired"


def test_each_familiar_case_keeps_its_own_starter_and_its_own_answer():
    log = Log()
    gate = HumanGate("review", ("approve", "fast", "reject"), ("approve", "fast"))
    flow = flow_of(gate, log.action("file"), on={"fast": log.action("hurry")})
    with Engine(":memory:") as engine:
        for number in range(5):
            approve(engine, engine.start(flow, {}, by=f"clerk {number}"))
        run = engine.start(flow, {}, by="ana")
        with pytest.raises(BTError, match="whoever starts a run"):
            approve(engine, run, by="ana")
        run = engine.start(flow, {}, by="ana")
        assert engine.answer(run.waits[0].id, "fast", "clerk 2").outcome == "fast"
        assert log == ["file"] * 6 + ["hurry"]


def test_a_dry_run_takes_no_route_that_real_runs_have_taught(store, log):
    flow = flow_of(HumanGate("review"), log.action("pay"))
    with Engine(store) as real, Engine(store, dry_run=True) as dry:
        real.erase([approve(real, real.start(flow, {})).id for _ in range(4)], by="dpo")
        assert approve(real, dry.start(flow, {})).status == "completed"
    assert log == ["pay"] * 4
