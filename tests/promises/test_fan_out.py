"""The first of several, N of M, each item of a list, aggregates, and a subtree used twice."""

import asyncio
from decimal import Decimal
from threading import Barrier, Event

import pytest
from pydantic import BaseModel

from bt_decision.errors import FlowError, WaitCancelled
from bt_decision.nodes import (
    Action,
    Aggregate,
    AsyncAction,
    AtLeast,
    Boundary,
    Condition,
    Decide,
    First,
    ForEach,
    HumanGate,
    Retry,
    Signal,
    SignOff,
    Subtree,
    parallel,
    selector,
    sequence,
)
from tests.promises.kit import PATIENCE, approve, events_of, flow_of, wait_of, waiting_at

# The journal's kind makes no difference here.
pytestmark = pytest.mark.files

SIDE_BY_SIDE = {
    "parallel": lambda agents: parallel("all", *agents),
    "nested": lambda agents: parallel("all", *(Retry("try", sequence("ask", a)) for a in agents)),
    "at least": lambda agents: AtLeast("all", 5, *agents),
    "aggregate": lambda agents: Aggregate("all", *agents),
    "for each": lambda agents: ForEach("all", "lines", agents[0]),
}


@pytest.mark.parametrize("style", ["threads", "asyncio"])
@pytest.mark.parametrize("parent", SIDE_BY_SIDE)
def test_five_signals_are_under_way_at_once(engine, parent, style):
    threads, tasks = Barrier(5, timeout=PATIENCE), asyncio.Barrier(5)

    async def meet() -> int:
        return await asyncio.wait_for(tasks.wait(), PATIENCE)

    agents = [
        Signal(f"agent {n}", meet if style == "asyncio" else lambda: threads.wait())
        for n in range(5)
    ]
    run = engine.start(flow_of(SIDE_BY_SIDE[parent](agents)), {"lines": [1, 2, 3, 4, 5]})
    assert run.status == "completed"
    assert {e.payload["value"] for e in events_of(engine, run, "signal.generated")} == {*range(5)}


def test_a_signal_beside_another_waits_for_the_value_that_it_needs(engine):
    both = parallel("both", Signal("price", lambda band: band * 2), Signal("band", lambda: 4))
    assert engine.start(flow_of(both), {}).blackboard["price"] == 8


def test_a_retry_computes_only_the_signal_that_broke(engine, log):
    down = log.effect("bureau", fails=1)
    agents = Signal("bureau", lambda: down("")), Signal("model", lambda: log.append("model"))
    run = engine.start(flow_of(parallel("both", *agents)), {})
    assert (run.status, engine.retry(run.id).status) == ("error", "completed")
    assert sorted(log) == ["bureau", "bureau", "model"]


def test_the_first_signal_wins_without_waiting_for_the_slower(engine):
    decided = Event()
    slow = Signal("slow", lambda: decided.wait(PATIENCE) and "slow")
    run = engine.start(flow_of(First("quote", slow, Signal("quick", lambda: "quick"))), {})
    decided.set()
    assert (run.blackboard["quote"], "slow" in run.blackboard) == ("quick", False)


def bids(log):
    return [AsyncAction(name, on_cancel=log.effect(f"cancel {name}")) for name in "abc"]


def test_the_first_result_wins_and_the_others_are_told(engine, log):
    run = engine.start(flow_of(First("bid", *bids(log))), {})
    assert engine.complete(wait_of(run, "b").id, 40).blackboard["bid"] == 40
    assert (log, engine.waits()) == (["cancel a", "cancel c"], [])
    with pytest.raises(WaitCancelled):
        engine.complete(wait_of(run, "a").id, 30)


def test_two_of_three_go_on_across_a_restart(open_engine, log):
    flow = flow_of(AtLeast("bids", 2, *bids(log)))
    with open_engine() as engine:
        run = engine.start(flow, {})
        assert engine.complete(wait_of(run, "c").id, 30).status == "waiting"
    run = open_engine(flow).complete(wait_of(run, "a").id, 10)
    assert (run.blackboard["bids"], log) == ({"a": 10, "c": 30}, ["cancel b"])


def test_two_of_three_fail_once_two_cannot_succeed(engine):
    checks = HumanGate("review"), Condition("held", "hold"), Condition("risky", "risk > 0.5")
    run = engine.start(flow_of(AtLeast("enough", 2, *checks)), {})
    assert run.status == "waiting"
    assert (engine.provide(run.id, {"risk": 0.1}).status, engine.waits()) == ("failed", [])


def test_an_action_that_loses_a_race_in_its_first_tick_never_runs(engine, log):
    run = engine.start(flow_of(First("race", log.action("pay"), Condition("free", "not hold"))), {})
    assert (run.status, log) == ("completed", [])


def test_each_item_has_its_own_wait_and_its_own_values(open_engine):
    each = sequence(
        "each",
        AsyncAction("quote", "pricing", args=["item"]),
        Signal("gross", lambda item, quote: item + quote),
    )
    flow = flow_of(ForEach("totals", "lines", each, collect="gross"))
    run = open_engine().start(flow, {"lines": [1, 2, 3]})
    engine = open_engine(flow)
    for wait in reversed(run.waits):
        run = engine.complete(wait.id, wait.args["item"] * 100)
    assert run.blackboard["totals"] == [101, 202, 303]


def test_one_at_a_time_starts_an_item_when_the_last_has_finished(engine):
    flow = flow_of(ForEach("each", "lines", SignOff("check"), one_at_a_time=True))
    run = engine.start(flow, {"lines": [7, 7]})
    assert [wait_of(run).item, wait_of(approve(engine, run)).item] == [(0,), (1,)]


def test_an_empty_list_succeeds_with_nothing_collected(engine):
    flow = flow_of(ForEach("totals", "lines", Signal("gross", lambda item: item), collect="gross"))
    assert engine.start(flow, {}).blackboard["totals"] == []


def test_an_item_that_fails_or_is_refused_closes_the_other_items_waits(engine):
    each = sequence("each", Condition("sane", "item < 10"), SignOff("check"))
    flow = flow_of(ForEach("all", "lines", each))
    assert engine.start(flow, {"lines": [1, 99]}).status == "failed"
    run = engine.start(flow, {"lines": [1, 2]})
    assert engine.answer(run.waits[1].id, "reject", "ana").outcome == "reject"
    assert engine.waits() == []


def test_a_retry_goes_on_with_the_item_that_broke(engine, log):
    def ship(item: int) -> None:
        log.append(item)
        assert log != [1, 2]

    flow = flow_of(ForEach("each", "lines", Action("ship", ship), one_at_a_time=True))
    run = engine.start(flow, {"lines": [1, 2, 3]})
    assert (engine.retry(run.id).status, log) == ("completed", [1, 2, 2, 3])


class Parcel(BaseModel):
    weights: list[Decimal]


class Shipment(BaseModel):
    parcels: list[Parcel] | None = None


def test_lists_nest_and_an_absent_one_is_waited_for(engine, log):
    weigh = Action("weigh", lambda weight, idempotency_key: log.append((weight, idempotency_key)))
    inner = ForEach("weights", "parcel.weights", weigh, item="weight")
    run = engine.start(flow_of(ForEach("all", "parcels", inner, item="parcel"), input=Shipment), {})
    assert wait_of(run).kind == "fact"
    engine.provide(run.id, {"parcels": [{"weights": ["1.5", "2"]}, {"weights": ["1.5"]}]})
    assert [weight for weight, _ in log] == [Decimal("1.5"), 2, Decimal("1.5")]
    assert len({key for _, key in log}) == 3


def panel(*values, **options):
    agents = (Signal(f"agent {n}", (lambda v: lambda: v)(value)) for n, value in enumerate(values))
    return Aggregate("panel", *agents, **options)


@pytest.mark.parametrize(
    ("values", "options", "combined", "disagreement"),
    [
        (("yes", "no", "yes", "yes"), {"by": "vote"}, "yes", 0.25),
        (("yes", "no", "yes"), {"by": "vote", "weights": [1, 6, 1]}, "no", 0.25),
        ((0.8, 0.5), {"by": "mean", "weights": {"agent 0": 2}}, 0.7, 0.3),
        ((Decimal("1.10"), Decimal("1.20")), {"by": "mean"}, Decimal("1.15"), Decimal("0.1")),
        ((3, 9, 4), {"by": lambda values: sorted(values)[1]}, 4, 6),
    ],
)
def test_an_aggregate_combines_its_agents(engine, values, options, combined, disagreement):
    board = engine.start(flow_of(panel(*values, **options)), {}).blackboard
    assert (board["panel"], board["panel.disagreement"]) == (combined, disagreement)


def test_disagreement_can_trigger_a_boundary(engine):
    split = Boundary("split", "panel.disagreement > 0.2", HumanGate("review"))
    assert waiting_at(engine.start(flow_of(panel(0.1, 0.9, by="mean"), split), {})) == ["review"]
    assert engine.start(flow_of(panel(0.8, 0.9, by="mean"), split), {}).status == "completed"


@pytest.mark.parametrize("votes", [("fraud", "fine"), (None, None, "fraud")], ids=["tie", "none"])
def test_a_vote_without_a_winner_does_not_fall_through_to_approval(engine, votes):
    policy = selector("policy", Condition("flagged", "panel > 'fine'"), Decide("approve"))
    assert engine.start(flow_of(panel(*votes), policy), {}).status == "error"


@pytest.mark.parametrize("value", [None, "high", True])
def test_a_mean_of_something_that_is_no_number_is_a_fault(engine, value):
    assert engine.start(flow_of(panel(0.5, value, by="mean")), {}).status == "error"


class Trade(BaseModel):
    buyer_debt: int
    seller_debt: int


def review():
    gate = Boundary("indebted", "score > 5", SignOff("check"))
    return sequence("review", Signal("score", lambda debt: debt // 10), gate)


def test_a_subtree_used_twice_has_its_own_keys_and_paths(engine):
    shared = review()
    uses = (Subtree(side, shared, {"debt": f"{side}_debt"}) for side in ("buyer", "seller"))
    flow = flow_of(*uses, Condition("alike", "buyer.score < seller.score"), input=Trade)
    run = engine.start(flow, {"buyer_debt": 60, "seller_debt": 90})
    second = approve(engine, run)
    assert "buyer" in wait_of(run).path and "seller" in wait_of(second).path
    run = approve(engine, second)
    assert run.status == "completed"
    assert (run.blackboard["buyer.score"], run.blackboard["seller.score"]) == (6, 9)


@pytest.mark.parametrize("keys", [{"debt": "seler_debt"}, {"dept": "seller_debt"}])
def test_a_typo_in_one_uses_keys_is_reported_with_its_path(keys):
    buyer = Subtree("buyer", review(), {"debt": "buyer_debt"})
    with pytest.raises(FlowError, match=r"root/seller") as refusal:
        flow_of(buyer, Subtree("seller", review(), keys), input=Trade)
    assert any(typo in str(refusal.value) for typo in ("seler_debt", "dept"))


def test_a_gate_in_a_list_shows_the_items_facts_by_their_own_names(engine):
    each = sequence("one", Signal("double", lambda line: 2 * line), SignOff("check"))
    run = engine.start(flow_of(ForEach("each", "lines", each, item="line")), {"lines": [3, 4]})
    assert [(w.facts["line"], w.facts["double"]) for w in run.waits] == [(3, 6), (4, 8)]
    assert not any("each" in name for name in run.waits[0].facts)


def test_an_error_names_the_item_that_it_came_from(engine):
    flow = flow_of(ForEach("each", "lines", Signal("share", lambda item: 1 / item)))
    run = engine.start(flow, {"lines": [4, 2, 0]})
    assert run.error.startswith('Signal "share", item [2]: ZeroDivisionError')
