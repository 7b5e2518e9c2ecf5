"""Where two features meet, such as a cancellation and a proposal, or a retry and a list."""

import os
import signal
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID, uuid4

import pytest
from py_trees.behaviours import SetBlackboardVariable
from py_trees.decorators import FailureIsSuccess, Repeat, RunningIsFailure
from pydantic import BaseModel, Field, PositiveInt, create_model

from bt_decision import Engine, Flow
from bt_decision.errors import Conflict, FlowError, InvalidInput, StoreError, WaitCancelled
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
    Sleep,
    Step,
    WaitEvent,
    parallel,
    selector,
    sequence,
)

pytestmark = pytest.mark.files


class Case(BaseModel):
    amount: PositiveInt = 10
    payees: dict[str, int] = {}
    debt: Any = None


@pytest.fixture
def engine(store, clock):
    with Engine(store, clock=clock) as engine:
        yield engine
        assert engine.verify(replay=True).ok


def flow_of(*nodes, **options):
    return Flow("f", sequence("root", *nodes), **{"input": Case} | options)


def start(engine, *nodes, case=None, **options):
    return engine.start(flow_of(*nodes, **options), case or {})


def approve(engine, run):
    (wait,) = engine.waits("human", run_id=run.id)
    return engine.answer(wait.id, "approve", by="ana")


def go():
    return WaitEvent("go", "go")


def reviewed():
    return sequence(
        "s", Decide("approve"), Boundary("large", "amount > 5", then=HumanGate("review"))
    )


def policy(when):
    return selector("policy", Rule("rule", when, "reject"), Decide("approve"))


@pytest.mark.parametrize(
    "root",
    [
        lambda: First("race", go(), reviewed()),
        lambda: Deadline("sla", "1d", reviewed(), on_timeout=go()),
        lambda: selector(
            "s", sequence("t", Condition("late", "now.day > 4"), go()), reviewed(), memory=False
        ),
    ],
)
@pytest.mark.parametrize("earlier", [None, "approve"])
def test_a_cancelled_branch_takes_its_unreviewed_proposal_with_it(engine, clock, root, earlier):
    run = start(engine, *([Decide(earlier)] if earlier else []), root())
    clock.advance(days=2)
    run = engine.send(run.id, "go")
    assert (run.status, run.outcome) == ("completed", earlier)


def test_a_winner_that_agrees_with_the_cancelled_branch_keeps_its_outcome(engine):
    run = start(engine, First("race", sequence("t", go(), Decide("approve")), reviewed()))
    assert engine.send(run.id, "go").outcome == "approve"


def test_a_new_attempt_forgets_the_last_ones_override(engine):
    answers, faults = [False, True], [OSError()]

    def flaky():
        if faults:
            raise faults.pop()

    waiver = FailureIsSuccess("maybe", Rule("waive", "vip", "approve", override=True))
    attempt = sequence("t", Signal("vip", lambda: answers.pop()), waiver, Signal("x", flaky))
    assert start(engine, Decide("reject"), Retry("r", attempt)).outcome == "reject"


def test_a_plan_does_not_reach_its_goal_with_a_value_that_its_step_rejected(engine):
    asking = sequence("cheap", AsyncAction("ask", key="quote"), Condition("sane", "quote < 100"))
    run = start(engine, Plan("p", "quote", asking, Step(lambda: 50, cost=5, key="quote")))
    assert engine.complete(run.waits[0].id, 999_999).blackboard["quote"] == 50


def test_a_retried_list_skips_no_items_effect(engine):
    paid, failing = [], ["B"]

    def pay(item):
        if item in failing:
            raise OSError(failing.pop())
        paid.append(item)

    unpaid = Signal("todo", lambda: [name for name in "ABC" if name not in paid])
    start(
        engine,
        Retry(
            "r",
            sequence("s", unpaid, ForEach("each", "todo", Action("pay", pay), one_at_a_time=True)),
        ),
    )
    assert paid == ["A", "B", "C"]


def test_a_list_is_found_under_a_key_that_is_not_text(engine):
    each = ForEach("each", "groups[1]", Signal("seen", lambda item: item), collect="seen")
    assert start(engine, Signal("groups", lambda: {1: ["a"], 2: ["b"]}), each).blackboard[
        "each"
    ] == ["a"]


def test_a_tasks_claim_survives_the_refusal_of_another_claim(engine):
    welcome = Action("welcome", lambda: None, once_per="1", on_error=Decide("known"))
    both = parallel("p", AsyncAction("pay", once_per="amount"), welcome)
    statuses = [start(engine, both, case={"amount": amount}).status for amount in (1, 7, 7)]
    assert statuses == ["waiting", "waiting", "error"]


def test_a_task_that_timed_out_in_a_workers_hands_keeps_its_claim(engine, clock):
    pay = AsyncAction("pay", "bank", "10s", once_per="amount")
    first = start(engine, pay)
    engine.claim_task("bank", "worker")
    clock.advance(seconds=11)
    engine.cancel(first.id)
    assert "has claimed" in start(engine, pay).error


def test_a_claimed_task_that_was_pre_empted_is_not_handed_out_again(engine, clock):
    weekday = Boundary("closed", "now.day == 5")
    run = start(
        engine,
        parallel(
            "p",
            sequence("s", weekday, AsyncAction("pay", "bank"), memory=False),
            Repeat("r", go(), 9),
        ),
    )
    clock.advance(hours=14, minutes=59, seconds=59)
    task = engine.claim_task("bank", "worker")
    for pause in (2, 86_400):
        clock.advance(seconds=pause)
        run = engine.send(run.id, "go")
    assert (run.status, engine.claim_task("bank", "worker")) == ("error", None)
    (unknown,) = engine.waits("effect")
    assert unknown.idempotency_key == task.idempotency_key
    assert engine.settle(unknown.id, happened=True, by="ops").status == "waiting"


def test_a_correction_drops_what_a_leaf_wrote_on_the_old_path(engine):
    waive = sequence(
        "t", Condition("small", "amount < 100"), SetBlackboardVariable("w", "waived", True, True)
    )
    run = start(
        engine,
        FailureIsSuccess("o", waive),
        Boundary("b", "waived is None", then=HumanGate("g")),
        go(),
    )
    assert [wait.kind for wait in engine.provide(run.id, {"amount": 1000}).waits] == ["human"]


def test_a_correction_lets_a_node_that_faulted_try_again(engine):
    pay = Action(
        "pay", lambda amount: 1 / (amount - 10), on_error=Boundary("fix it", "amount == 10")
    )
    assert engine.provide(start(engine, pay).id, {"amount": 11}).blackboard["pay"] == 1


def test_an_approval_does_not_cover_an_entry_added_to_a_mapping(engine):
    run = approve(engine, start(engine, HumanGate("g"), go(), case={"payees": {"a": 10}}))
    run = engine.provide(run.id, {"payees": {"a": 10, "b": 1_000_000}})
    assert [wait.kind for wait in run.waits] == ["human"]


def test_a_loop_does_not_count_approvals_of_the_old_facts(engine):
    run = approve(engine, start(engine, Repeat("twice", HumanGate("g"), 2)))
    assert approve(engine, engine.provide(run.id, {"amount": 1000})).status == "waiting"


def test_an_action_relies_on_the_condition_that_spared_it_a_review(engine):
    small = selector("ok", Condition("small", "amount < 100"), HumanGate("g"))
    run = start(engine, small, Action("ship", lambda: None), go())
    with pytest.raises(Conflict, match="ship"):
        engine.provide(run.id, {"amount": 1000})


def test_an_idempotent_action_that_was_cut_off_has_relied_on_its_facts(engine, store, clock):
    def pay(amount):
        raise KeyboardInterrupt

    flow = flow_of(policy("amount > 99"), on={"approve": Action("pay", pay, idempotent=True)})
    with pytest.raises(KeyboardInterrupt):
        engine.start(flow, {}, id="1")
    clock.advance(hours=1)
    with Engine(store, clock=clock) as without_code, pytest.raises(Conflict, match="pay"):
        without_code.sweep()
        without_code.provide("1", {"amount": 500})


def test_a_deadline_keeps_to_its_time_while_the_run_is_in_error(engine, clock):
    down = [True]
    timed = Deadline("d", "2d", SignOff("g"), on_timeout=Decide("timed out"))
    root = parallel("p", timed, Signal("x", lambda: 1 / (not down)))
    early, late = approve(engine, start(engine, root)), start(engine, root)
    clock.advance(days=3)
    with pytest.raises(WaitCancelled):
        engine.answer(late.waits[0].id, "approve", by="ana")
    down.clear()
    assert [(run.status, run.outcome) for run in map(engine.retry, (early.id, late.id))] == [
        ("completed", None),
        ("completed", "timed out"),
    ]


def test_migration_keeps_a_large_or_nested_input_whose_type_has_changed(engine):
    def version(number, **fields):
        party = create_model("Party", **fields)
        model = create_model("Case", xs=(list[number], ...), party=(party, ...))
        return flow_of(HumanGate("g"), input=model)

    run = engine.start(version(int), {"xs": list(range(2000)), "party": {}})
    engine.migrate(version(float, tier=(int, 3)))
    board = engine.get(run.id).blackboard
    assert (repr(board["xs"][-1]), board["party"].tier) == ("1999.0", 3)


def test_migration_neither_overturns_a_refusal_nor_keeps_an_approval_of_other_facts(engine):
    def version(payout):
        steps = Signal("payout", payout), HumanGate("g"), go()
        return flow_of(*steps, params={"factor": 1000}, on={"reject": Sleep("appeal", "14d")})

    approved, refused = (engine.start(version(lambda amount: amount), {}) for _ in range(2))
    approve(engine, approved)
    engine.answer(refused.waits[0].id, "reject", by="ana")
    moves = {m.run_id: m for m in engine.migrate(version(lambda amount, factor: amount * factor))}
    assert (moves[approved.id].waits_opened, moves[refused.id].refused) == (
        ("g",),
        "its outcome is final",
    )


def test_a_missing_fact_is_a_fault_where_a_decorator_forbids_waiting(engine):
    hurried = RunningIsFailure("x", Rule("bad", "debt > 100", "reject"))
    assert start(engine, selector("s", hurried, Decide("approve"))).status == "error"


class Typed(BaseModel):
    rate: Decimal = Decimal("0.8")
    who: UUID = UUID(int=7)
    day: date = date(2027, 1, 1)
    number: int = 7


@pytest.mark.parametrize(
    ("field", "listed", "is_refused"),
    [
        ("rate", {0.8}, False),
        ("who", [str(UUID(int=7))], False),
        ("day", ["2027-01-01"], True),
        ("number", ["7"], True),
    ],
)
def test_a_list_of_another_type_matches_or_is_refused_but_never_misses(
    engine, field, listed, is_refused
):
    try:
        run = start(engine, policy(f"{field} in listed"), input=Typed, params={"listed": listed})
    except FlowError:
        assert is_refused
    else:
        assert (run.outcome, is_refused) == ("reject", False)


def test_equal_numbers_are_one_vote(engine):
    votes = (
        Signal("a", lambda: Decimal("1.0")),
        Signal("b", lambda: Decimal(1)),
        Signal("c", lambda: 1),
    )
    assert start(engine, Aggregate("v", *votes)).blackboard["v.disagreement"] == 0


def test_a_start_repeats_although_the_model_makes_up_a_field(engine):
    flow = flow_of(go(), input=create_model("Case", ref=(UUID, Field(default_factory=uuid4))))
    assert engine.start(flow, {}, id="1") == engine.start(flow, {}, id="1")


def test_an_instance_changed_after_it_was_made_is_validated_again(engine):
    with pytest.raises(InvalidInput, match="greater than 0"):
        start(engine, go(), case=Case().model_copy(update={"amount": -5}))


def test_a_dry_run_engine_cannot_act_in_a_real_store(engine, store):
    start(engine, HumanGate("g"))
    with pytest.raises(StoreError, match="real runs"):
        Engine(store, dry_run=True)


def test_one_damaged_run_does_not_hold_up_the_sweep(store, clock):
    with Engine(store, clock=clock) as engine:
        _, sound = start(engine, Sleep("z", "1h")), start(engine, Sleep("z", "2h"))
        engine._journal.write([("UPDATE steps SET payload = ? WHERE position = 1", [(b"{",)])])
        clock.advance(days=1)
        with pytest.raises(StoreError, match="verify"):
            engine.sweep()
        assert engine.get(sound.id).status == "completed"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_run_async_and_parallel_signals():
    async def answer():
        return 1

    flow = Flow("f", parallel("p", Signal("a", answer), Signal("b", lambda: 2)))

    def decide():
        with Engine(":memory:") as engine:
            return engine.start(flow, {}).status

    decide()
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(decide() != "completed")
    assert os.waitpid(child, 0)[1] == 0
