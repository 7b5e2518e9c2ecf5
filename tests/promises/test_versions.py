"""A run keeps its version through a deploy, until it is migrated on purpose."""

from enum import Enum

import pytest
from pydantic import BaseModel, create_model

from bt_decision.errors import UnknownRun, WaitCancelled
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Decide,
    ForEach,
    HumanGate,
    Rule,
    Signal,
    SignOff,
    Sleep,
    WaitEvent,
    selector,
    sequence,
)
from tests.promises.kit import Order, approve, events_of, flow_of, wait_of, waiting_at


def lending(log, *inserted, limit=50, version="1", review=None, **options):
    return flow_of(
        Signal("score", lambda amount: log.append("score") or amount, version),
        log.action("acknowledge"),
        Decide("approve"),
        *inserted,
        Boundary("large", "score > limit", HumanGate("review", **review or {})),
        params={"limit": limit},
        **{"on": {"approve": log.action("pay")}, **options},
    )


def test_a_waiting_run_finishes_with_the_params_that_it_started_with(open_engine):
    def policy(limit):
        rule = selector("policy", Rule("large", "amount > limit", "reject"), Decide("approve"))
        return flow_of(SignOff("papers"), rule, params={"limit": limit})

    run, engine = open_engine().start(policy(500), {}), open_engine(policy(50))
    assert approve(engine, run).outcome == "approve"
    assert approve(engine, engine.start("order", {})).outcome == "reject"


def test_a_check_inserted_ahead_of_an_open_gate_leaves_the_run_alone(open_engine, log):
    run = open_engine().start(lending(log), {})
    engine = open_engine(lending(log, SignOff("compliance")))
    assert (engine.sweep(), engine.stranded()) == ([], [])
    done = approve(engine, run)
    assert (done.outcome, done.version, log) == (
        "approve",
        run.version,
        ["score", "acknowledge", "pay"],
    )


def deployed(source, log):
    names = {"log": log}
    exec(source, names)
    return flow_of(HumanGate("review"), Action("pay", names["pay"]))


def test_an_edited_comment_changes_nothing(open_engine, log):
    before = deployed("def pay(amount):\n    log.append(amount)  # teh amount", log)
    after = deployed('\n\ndef pay(amount):\n    "Pays."\n    log.append(amount)  # the amount', log)
    old = open_engine()
    first, *runs = old.start_many(before, [{}] * 41)
    approve(old, first)
    engine = open_engine(after)
    assert (after.version, engine.stranded()) == (before.version, [])
    assert {approve(engine, run).outcome for run in runs} == {"approve"}
    digests = {events_of(engine, r, "action.executed")[0].payload["code"] for r in (first, runs[0])}
    assert len(digests) == 1


def test_a_new_body_under_the_same_version_applies_at_once_and_is_recorded(open_engine, log):
    old = open_engine()
    early, late = old.start_many(deployed("def pay(amount): log.append(amount)", log), [{}] * 2)
    approve(old, early)
    engine = open_engine(deployed("def pay(amount): log.append(-amount)", log))
    approve(engine, late)
    digests = {events_of(engine, r, "action.executed")[0].payload["code"] for r in (early, late)}
    assert (log, len(digests)) == ([100, -100], 2)


def test_two_nodes_with_one_name_keep_their_own_functions_when_reordered(open_engine, log):
    def mail(to):
        return sequence(to, Action("mail", lambda: log.append(to)))

    run = open_engine().start(flow_of(HumanGate("review"), mail("buyer"), mail("seller")), {})
    approve(open_engine(flow_of(HumanGate("review"), mail("seller"), mail("buyer"))), run)
    assert log == ["buyer", "seller"]


def test_inserting_a_namesake_does_not_give_a_waiting_run_its_function(open_engine, log):
    def mail(to):
        return Action("mail", lambda: log.append(to))

    run = open_engine().start(flow_of(HumanGate("review"), mail("buyer"), mail("seller")), {})
    engine = open_engine(flow_of(HumanGate("review"), mail("bank"), mail("buyer"), mail("seller")))
    approve(engine, run)
    assert log == ["buyer", "seller"] or (log == [] and engine.stranded())


LATER_CODE = {
    "gone": (Decide("approve"), "no Action"),
    "another version": (Action("pay", lambda amount: None, version="2"), "version"),
    "needs more": (Action("pay", lambda amount, hold: None), "hold"),
}


@pytest.mark.parametrize("change", LATER_CODE)
def test_a_run_whose_function_is_gone_is_listed_with_the_reason(open_engine, log, change):
    old = flow_of(HumanGate("review"), Action("pay", lambda amount: log.append(amount)))
    run = open_engine().start(old, {})
    node, reason = LATER_CODE[change]
    engine = open_engine(flow_of(HumanGate("review"), node))
    (stranded,) = engine.stranded()
    assert (stranded.run_id, stranded.node) == (run.id, "root/pay") and reason in stranded.reason
    assert wait_of(approve(engine, run)).kind == "code"
    restored = open_engine(old)
    assert (restored.stranded(), restored.sweep(), log) == ([], [run.id], [100])


def test_a_run_is_not_stranded_by_a_function_that_it_has_finished_with(open_engine, log):
    run = open_engine().start(lending(log), {})
    engine = open_engine(lending(log, version="2"))
    assert (engine.stranded(), approve(engine, run).outcome) == ([], "approve")


def test_a_run_keeps_its_input_model_when_the_codes_model_changes(open_engine, log):
    run = open_engine().start(flow_of(HumanGate("review")), {})
    stricter = create_model("Order", amount=(str, ...), iban=(str, ...))
    engine = open_engine(flow_of(HumanGate("review"), input=stricter))
    assert engine.provide(run.id, {"amount": "7"}).blackboard["amount"] == 7


def test_values_of_a_class_that_has_since_changed_still_reach_the_action(open_engine, log):
    def version(members, **fields):
        address = create_model("Address", city=(str, ...), **fields)
        case = create_model("Case", address=(address, ...), speed=(Enum("Speed", members), ...))
        ship = Action("ship", lambda address, speed: log.append((address.city, speed.value)))
        return flow_of(HumanGate("review"), ship, input=case)

    case = {"address": {"city": "Lyon"}, "speed": "post"}
    run = open_engine().start(version({"POST": "post", "AIR": "air"}), case)
    engine = open_engine(version({"SEA": "sea", "SLOW": "post"}, country=(str, ...)))
    assert (approve(engine, run).status, log) == ("completed", [("Lyon", "post")])


def test_migration_ticks_the_new_version_on_the_results_already_recorded(open_engine, log):
    run = open_engine().start(lending(log), {})
    engine, new = open_engine(), lending(log, SignOff("compliance"))
    (moved,) = engine.migrate(new, by="ops", reason="New regulation")
    assert (moved.waits_closed, moved.waits_opened) == (("review",), ("compliance",))
    with pytest.raises(WaitCancelled):
        approve(engine, run)
    run = approve(engine, approve(engine, engine.get(run.id)))
    assert (run.outcome, run.version, log) == (
        "approve",
        new.version,
        ["score", "acknowledge", "pay"],
    )
    (record,) = events_of(engine, run, "flow.migrated")
    assert (record.payload["by"], record.payload["from"]) == ("ops", moved.from_version)


def test_a_dry_run_says_what_would_happen_and_changes_nothing(engine, log):
    run, new = engine.start(lending(log), {}), lending(log, limit=500)
    (planned,) = engine.migrate(new, dry_run=True)
    assert (engine.get(run.id), engine.waits(), "pay" in log) == (run, run.waits, False)
    (moved,) = engine.migrate(new)
    assert (planned.waits_closed, planned.proposed) == (moved.waits_closed, moved.proposed)
    assert (moved.status, log.count("pay")) == ("completed", 1)


def test_a_gate_that_is_still_wanted_keeps_its_id_votes_and_deadline(engine, log, clock):
    review = {"quorum": 2, "deadline": "2d"}
    run = approve(engine, engine.start(lending(log, review=review), {}))
    clock.advance(days=1)
    engine.migrate(lending(log, Signal("extra", lambda: 1), review=review))
    (kept,), before = engine.waits(), wait_of(run)
    assert (kept.id, kept.voters, kept.due) == (before.id, ("ana",), before.due)
    assert approve(engine, run, by="ben").outcome == "approve"


def test_a_gate_that_now_needs_another_role_is_asked_anew(engine, log):
    run = approve(engine, engine.start(lending(log, review={"quorum": 2}), {}))
    engine.migrate(lending(log, review={"quorum": 2, "role": "manager"}))
    (wait,) = engine.waits()
    assert (wait.id != wait_of(run).id, wait.roles, wait.voters) == (True, ("manager",), ())


def test_a_signal_with_a_new_version_is_computed_again(engine, log):
    engine.start(lending(log), {})
    engine.migrate(lending(log, version="2"))
    assert log == ["score", "acknowledge", "score"]


def test_migration_does_not_turn_a_persons_refusal_into_a_payment(engine, log):
    on = {"approve": log.action("pay"), "reject": Sleep("appeal", "30d")}
    run = engine.start(lending(log, on=on), {})
    engine.answer(wait_of(run).id, "reject", "ana")
    engine.migrate(lending(log, limit=500, on=on))
    assert (engine.get(run.id).proposed, "pay" in log) == ("reject", False)


def test_a_run_is_not_moved_where_its_finished_action_would_run_again(engine, log):
    run = engine.start(flow_of(Action("pay", log.effect("pay")), HumanGate("review")), {})
    (moved,) = engine.migrate(flow_of(Action("pay out", log.effect("pay")), HumanGate("review")))
    assert "pay" in moved.refused
    assert (engine.get(run.id), log) == (run, ["pay"])


def test_a_finished_action_that_moved_in_the_tree_stays_finished(engine, log):
    engine.start(flow_of(log.action("pay"), HumanGate("review")), {})
    engine.migrate(
        flow_of(sequence("money", Decide("approve"), log.action("pay")), HumanGate("review"))
    )
    assert (log, len(engine.waits())) == (["pay"], 1)


def test_a_finished_action_is_not_taken_for_a_namesake_inserted_before_it(engine, log):
    def mail(to):
        return Action("mail", log.effect(to), version=to)

    engine.start(flow_of(mail("buyer"), HumanGate("review")), {})
    engine.migrate(flow_of(mail("bank"), mail("buyer"), HumanGate("review")))
    assert log.count("buyer") == 1


def test_tasks_items_and_early_events_move_with_the_run(engine):
    def version(*inserted):
        parcels = ForEach("parcels", "lines", AsyncAction("ship", "couriers"), collect="ship")
        return flow_of(*inserted, parcels, WaitEvent("payment", "paid"))

    run = engine.start(version(), {"lines": [1, 2]})
    first, second = run.waits
    engine.complete(first.id, "a")
    engine.send(run.id, "paid", 7)
    engine.migrate(version(Decide("ship")))
    assert engine.claim_task("couriers", "van").idempotency_key == second.idempotency_key
    run = engine.complete(second.id, "b")
    assert (run.outcome, run.blackboard["parcels"], run.blackboard["payment"]) == (
        "ship",
        ["a", "b"],
        7,
    )


def test_a_task_that_moves_to_another_queue_is_offered_there(engine):
    engine.start(flow_of(AsyncAction("ship", "post")), {})
    engine.migrate(flow_of(AsyncAction("ship", "couriers")))
    assert (len(engine.waits(queue="post")), len(engine.waits(queue="couriers"))) == (0, 1)


def test_a_wait_for_a_renamed_event_is_for_the_new_name(engine):
    run = engine.start(flow_of(WaitEvent("payment", "paid")), {})
    engine.migrate(flow_of(WaitEvent("payment", "settled")))
    assert "settled" in wait_of(engine.get(run.id)).what


def test_a_case_that_the_new_model_refuses_stays_where_it_is(engine):
    class Stricter(Order):
        iban: str

    class Wider(Order):
        channel: str = "web"

    run = engine.start(flow_of(HumanGate("review")), {})
    assert "iban" in engine.migrate(flow_of(HumanGate("review"), input=Stricter))[0].refused
    engine.migrate(flow_of(HumanGate("review"), input=Wider))
    assert engine.get(run.id).blackboard["channel"] == "web"


def test_migration_leaves_finished_runs_other_flows_and_unnamed_runs_alone(engine, log):
    named, unnamed, done = engine.start_many(lending(log), [{}, {}, {"amount": 1}])
    other = engine.start(flow_of(HumanGate("review"), name="refund", input=Refund), {})
    new = lending(log, SignOff("compliance"))
    with pytest.raises(UnknownRun):
        engine.migrate(new, [named.id, "typo"])
    assert [moved.run_id for moved in engine.migrate(new, [named.id])] == [named.id]
    assert waiting_at(engine.get(unnamed.id)) == ["review"]
    assert [moved.run_id for moved in engine.migrate(new)] == [unnamed.id]
    assert (engine.get(done.id), engine.get(other.id)) == (done, other)


class Refund(BaseModel):
    amount: int = 1
