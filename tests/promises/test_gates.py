"""Human gates: who may answer, what an answer must hold, and what is recorded."""

from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from bt_decision.errors import (
    InvalidInput,
    NotAllowed,
    UnknownWait,
    WaitAnswered,
    WaitCancelled,
    WaitExpired,
)
from bt_decision.nodes import (
    AsyncAction,
    Condition,
    Decide,
    Escalation,
    HumanGate,
    SignOff,
    Sleep,
    WaitEvent,
    parallel,
    selector,
    sequence,
)
from tests.promises.kit import approve, events_of, flow_of, wait_of, waiting_at


@pytest.fixture
def gate(engine):
    """Starts a run, by sam, that waits at a gate with these settings."""

    def start(**settings):
        return engine.start(flow_of(HumanGate("review", **settings)), {}, by="sam")

    return start


@pytest.fixture
def notices():
    class Notices(list):
        def notify(self, wait_id: str, occasion: str, roles: list, idempotency_key: str) -> None:
            self.append((wait_id, occasion, roles, idempotency_key))

    return Notices()


def test_only_someone_with_the_role_may_answer_and_the_refusal_is_recorded(engine, gate):
    run = gate(role="officer")
    with pytest.raises(NotAllowed, match="officer"):
        approve(engine, run, by="eve", roles=["clerk"])
    (refused,) = events_of(engine, run, "attempt.refused")
    assert (refused.payload["by"], refused.node) == ("eve", "review")
    assert approve(engine, run, roles=["clerk", "officer"]).outcome == "approve"


def test_a_role_given_as_text_is_one_role_and_not_its_letters_or_parts(engine, gate):
    run = gate(role="officer")
    with pytest.raises(NotAllowed):
        approve(engine, run, roles="loan officer trainee")
    assert approve(engine, run, roles="officer").outcome == "approve"


def test_only_a_named_reviewer_may_answer(engine, gate):
    run = gate(reviewers=["ana", "ben"])
    with pytest.raises(NotAllowed):
        approve(engine, run, by="eve")
    assert approve(engine, run, by="ben").outcome == "approve"


@pytest.mark.parametrize("spelling", ["sam", "Sam", " sam ", "ｓａｍ"])
def test_whoever_starts_a_run_cannot_answer_it(engine, gate, spelling):
    with pytest.raises(NotAllowed, match="starts"):
        approve(engine, gate(), by=spelling)


def test_the_starter_may_answer_where_the_gate_says_so(engine, gate):
    assert approve(engine, gate(exclude_starter=False), by="sam").outcome == "approve"


def test_a_quorum_counts_distinct_people_other_than_the_starter(engine, gate):
    run = gate(quorum=2, reviewers=["sam", "ana", "ben"])
    with pytest.raises(NotAllowed):
        approve(engine, run, by="sam")
    approve(engine, run, by="ana")
    approve(engine, run, by="ana")
    with pytest.raises(NotAllowed):
        approve(engine, run, by="ANA", reason="once more")
    assert wait_of(engine.get(run.id)).voters == ("ana",)
    assert approve(engine, run, by="ben").outcome == "approve"
    assert events_of(engine, run, "decision.made")[0].payload["by"] == ["ana", "ben"]


def test_one_refusal_outweighs_the_votes_so_far(engine, gate):
    run = approve(engine, gate(quorum=3))
    assert engine.answer(wait_of(run).id, "reject", "ben").outcome == "reject"


def test_different_passing_answers_do_not_add_up_to_a_quorum(engine, gate):
    run = gate(options=["full", "half", "reject"], passing=["full", "half"], quorum=2)
    engine.answer(wait_of(run).id, "full", "ana")
    assert engine.answer(wait_of(run).id, "half", "ben").status == "waiting"


@pytest.mark.parametrize("reason", [None, "", " \n"])
def test_a_required_reason_cannot_be_blank(engine, gate, reason):
    run = gate(require_reason=True)
    with pytest.raises(InvalidInput, match="reason"):
        approve(engine, run, reason=reason)
    assert approve(engine, run, reason="Payslips match").outcome == "approve"


def test_a_mistyped_option_leaves_the_gate_open(engine, gate):
    run = gate()
    with pytest.raises(InvalidInput, match='Did you mean "approve"'):
        engine.answer(wait_of(run).id, "aprove", "ana")
    assert engine.waits() == run.waits


class Terms(BaseModel):
    rate: Decimal = Field(gt=0)


@pytest.mark.parametrize("form", [None, {}, {"rate": -1}, {"rate": "low"}, "4.5"])
def test_an_invalid_form_leaves_the_gate_open(engine, gate, form):
    run = gate(form=Terms)
    with pytest.raises(InvalidInput):
        approve(engine, run, form=form)
    assert engine.waits() == run.waits
    run = approve(engine, run, form={"rate": "4.50"})
    assert run.blackboard["review"] == Terms(rate=Decimal("4.50"))


def test_a_refusal_needs_no_form(engine, gate):
    assert engine.answer(wait_of(gate(form=Terms)).id, "reject", "ana").outcome == "reject"


def test_a_quorum_keeps_the_form_of_each_of_its_people(engine, gate):
    run = approve(engine, gate(form=Terms, quorum=2), form={"rate": 9})
    assert "review" not in run.blackboard
    run = approve(engine, run, by="ben", form={"rate": 1})
    assert run.blackboard["review"] == [Terms(rate=9), Terms(rate=1)]


def test_a_form_is_checked_by_a_process_without_the_flows_code(open_engine, gate):
    run, elsewhere = gate(form=Terms), open_engine()
    with pytest.raises(InvalidInput, match="rate"):
        approve(elsewhere, run, form={"rate": 0})
    assert approve(elsewhere, run, form={"rate": 2}).outcome == "approve"


def test_the_same_answer_again_returns_the_first_result(engine, gate):
    run = gate(form=Terms)
    first = approve(engine, run, form={"rate": 2})
    assert approve(engine, run, form={"rate": 2}) == first
    for other in ({"form": {"rate": 3}}, {"form": {"rate": 2}, "by": "ben"}):
        with pytest.raises(WaitAnswered):
            approve(engine, run, **other)
    assert len(events_of(engine, run, "human_gate.approved")) == 1


def test_unknown_answered_expired_and_cancelled_waits_give_different_errors(engine, gate, clock):
    answered, expired, cancelled = gate(), gate(deadline="1h"), gate()
    approve(engine, answered)
    engine.cancel(cancelled.id)
    clock.advance(hours=1)
    for run, error in (answered, WaitAnswered), (expired, WaitExpired), (cancelled, WaitCancelled):
        with pytest.raises(error):
            engine.answer(wait_of(run).id, "reject", "ben")


@pytest.mark.parametrize(
    "wait_id",
    [
        "TICKET-881",
        "A",
        "B:1",
        "A:0",
        "A:2",
        "A:01",
        "A:",
        ":1",
        "A:²",
        "A:١",
        "A:" + "9" * 5000,
        1,
    ],
    ids=lambda wait_id: ascii(wait_id)[:12],
)
def test_an_id_that_no_wait_has_is_unknown_at_once(engine, wait_id):
    run = engine.start(flow_of(HumanGate("review")), {}, "A")
    with pytest.raises(UnknownWait):
        engine.answer(wait_id, "approve", "ana")
    assert engine.get("A").waits == run.waits


def test_a_run_id_may_look_like_a_wait_id(engine):
    plain, tricky = (engine.start(flow_of(HumanGate("review")), {}, id) for id in ("A", "A:1"))
    assert approve(engine, tricky).id == "A:1"
    assert engine.waits() == plain.waits


def test_a_task_result_cannot_pass_a_gate_nor_an_answer_a_task(engine):
    run = engine.start(flow_of(parallel("both", HumanGate("review"), AsyncAction("scan"))), {})
    with pytest.raises(InvalidInput):
        engine.complete(wait_of(run, "review").id, "approve")
    with pytest.raises(InvalidInput):
        engine.settle(wait_of(run, "review").id, happened=True, by="eve")
    with pytest.raises(InvalidInput):
        approve(engine, run, "scan")
    assert engine.get(run.id).waits == run.waits


def test_a_claimed_gate_is_its_holders_until_released(engine, gate):
    run = gate()
    wait = wait_of(engine.claim(wait_of(run).id, "ana"))
    assert wait.claimed_by == "ana"
    assert (engine.waits(by="ben"), engine.waits(by="ana")) == ([], [wait])
    for attempt in (engine.claim, engine.release):
        with pytest.raises(NotAllowed):
            attempt(wait.id, "ben")
    with pytest.raises(NotAllowed):
        approve(engine, run, by="ben")
    engine.release(wait.id, "ana")
    assert approve(engine, run, by="ben").outcome == "approve"


def test_after_reassignment_the_first_reviewer_is_refused(engine, gate, clock):
    run, began = gate(reviewers="ana"), clock.now
    clock.advance(hours=1)
    engine.reassign(wait_of(run).id, "ben", by="boss", reason="Ana is away")
    assert not engine.waits(by="ana") and engine.waits(by="ben")
    clock.advance(hours=1)
    with pytest.raises(NotAllowed):
        approve(engine, run, by="ana")
    clock.advance(hours=1)
    approve(engine, run, by="ben")
    types = "human_gate.reassigned", "attempt.refused", "human_gate.approved"
    story = [events_of(engine, run, type)[0] for type in types]
    hours = [(e.payload["by"], (e.ts - began) / timedelta(hours=1)) for e in story]
    assert hours == [("boss", 1), ("ana", 2), ("ben", 3)]


def test_reassignment_does_not_let_the_starter_in(engine, gate):
    run = gate(reviewers="ana")
    engine.reassign(wait_of(run).id, "sam", by="sam")
    with pytest.raises(NotAllowed):
        approve(engine, run, by="sam")


def test_escalation_lets_another_role_answer_from_its_time_on(engine, gate, clock):
    run = gate(role="officer", escalate=Escalation("2d", role="manager"))
    with pytest.raises(NotAllowed):
        approve(engine, run, roles=["manager"])
    clock.advance(days=2)
    assert approve(engine, run, roles=["manager"]).outcome == "approve"


def test_a_late_sweep_records_escalation_then_expiry_once(engine, gate, clock):
    run = gate(role="officer", deadline="5d", escalate=Escalation("2d", role="manager"))
    clock.advance(days=6)
    assert (engine.sweep(), engine.sweep()) == ([run.id], [])
    told = [e.type for e in engine.events(run.id) if e.type.startswith("human_gate")]
    assert told == ["human_gate.assigned", "human_gate.escalated", "human_gate.expired"]
    assert "by" not in events_of(engine, run, "decision.made")[0].payload


def test_a_gate_without_a_deadline_never_expires(engine, gate, clock):
    run = gate(escalate=Escalation("2d"))
    clock.advance(days=3650)
    engine.sweep()
    assert approve(engine, run).outcome == "approve"


def test_each_assignment_and_escalation_is_notified_once(open_engine, clock, notices):
    ladder = [Escalation("1d"), Escalation("2d", role="manager")]
    flow = flow_of(HumanGate("review", role="officer", escalate=ladder, notify=notices.notify))
    wait = wait_of(open_engine().start(flow, {}))
    engine = open_engine(flow)
    for _ in range(6):
        clock.advance(hours=12)
        engine.sweep()
        engine.get(wait.run_id)
    engine.reassign(wait.id, role="director", by="boss")
    assert [notice[:3] for notice in notices] == [
        (wait.id, "assigned", ["officer"]),
        (wait.id, "reminded", ["officer"]),
        (wait.id, "escalated", ["manager"]),
        (wait.id, "reassigned", ["director"]),
    ]
    assert len({key for *_, key in notices}) == 4


def test_a_notification_is_sent_only_once_the_gate_can_be_answered(open_engine):
    elsewhere, seen = open_engine(), []
    flow = flow_of(HumanGate("review", notify=lambda: seen.extend(elsewhere.waits("human"))))
    assert open_engine().start(flow, {}).waits == seen


def test_a_failed_notification_is_recorded_and_leaves_the_gate_open(engine, gate, log):
    run = gate(notify=log.effect("mail", fails=1))
    assert events_of(engine, run, "notice.failed")
    assert approve(engine, run).outcome == "approve"


def test_asking_for_more_runs_the_subtree_and_puts_a_new_question(engine, gate, log, notices):
    ask = sequence("ask", log.action("write"), WaitEvent("reply", "papers"))
    run = gate(ask_again={"more": ask}, quorum=2, notify=notices.notify)
    asked = []
    for _ in range(2):
        asked.append(wait_of(approve(engine, run)).id)
        run = engine.answer(asked[-1], "more", "ben")
        assert (waiting_at(run), run.proposed) == (["reply"], None)
        run = engine.send(run.id, "papers")
        assert wait_of(run).voters == ()
    assert [notice[0] for notice in notices] == [*asked, wait_of(run).id]
    assert len(set(log.keys["write"])) == 2
    with pytest.raises(WaitAnswered):
        engine.answer(asked[0], "approve", "chi")


def test_what_came_back_from_asking_is_there_for_the_reviewer_to_see(engine, gate):
    run = gate(ask_again={"more": WaitEvent("reply", "papers")})
    engine.answer(wait_of(run).id, "more", "ana")
    run = engine.send(run.id, "papers", {"payslip": 4100})
    assert run.blackboard.get("reply") == {"payslip": 4100}


def test_a_sign_off_leaves_the_outcome_alone(engine):
    run = engine.start(flow_of(Decide("reject"), SignOff("second look")), {})
    assert approve(engine, run).outcome == "reject"


def test_cancelling_closes_the_gate_and_its_reminder_in_one_commit(engine, clock, log):
    reminder = sequence("remind", Sleep("pause", "1d"), log.action("mail"))
    run = engine.start(flow_of(parallel("both", HumanGate("review"), reminder)), {})
    assert engine.cancel(run.id, by="ops", reason="Withdrawn").status == "cancelled"
    closed = events_of(engine, run, "wait.closed")
    assert len(closed) == 2 and len({event.step for event in closed}) == 1
    clock.advance(days=2)
    assert (engine.waits(), engine.sweep(), log) == ([], [], [])
    with pytest.raises(WaitCancelled):
        approve(engine, run, "review")


def test_a_pre_empted_gate_leaves_the_inbox_at_once(engine):
    withdrawn = sequence("withdrawn", Condition("said so", "note is not None"), Decide("gone"))
    flow = flow_of(selector("route", withdrawn, HumanGate("review"), memory=False))
    run = engine.start(flow, {})
    assert engine.provide(run.id, {"note": "No longer needed"}).outcome == "gone"
    assert engine.waits() == []
    with pytest.raises(WaitCancelled):
        approve(engine, run)


def test_the_inbox_lists_by_deadline_then_age_and_pages_without_gaps(engine, gate, clock):
    runs = []
    for deadline in (None, "3d", "1d", None, "2d"):
        runs.append(gate(role=["officer", "manager"], deadline=deadline))
        clock.advance(minutes=1)
    gate(role="auditor")
    pages, last = [], None
    while page := engine.waits(role=["officer", "manager"], limit=2, after=last):
        pages, last = [*pages, *page], page[-1]
    assert pages == [wait_of(runs[n]) for n in (2, 4, 1, 0, 3)]


def test_a_persons_inbox_holds_only_what_they_could_answer(engine, gate):
    open_to_ana = [gate(), gate(role="officer"), gate(reviewers="Ana")]
    gate(role="manager"), gate(reviewers="ben"), approve(engine, gate(quorum=2))
    inbox = engine.waits(by="ana", role="officer")
    assert {wait.run_id for wait in inbox} == {run.id for run in open_to_ana}
    assert engine.waits(by="sam", role="officer") == []
