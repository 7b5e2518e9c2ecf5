import pytest

from bt_decision import BTError, Flow
from bt_decision.trees.support import flow


@pytest.fixture
def ask(engine):
    return lambda message, **more: engine.start(
        flow, {"message": message, "order_number": "O-1"} | more
    )


@pytest.mark.parametrize(
    ("message", "intent", "outcome"),
    [
        ("Has my order shipped yet?", "delivery", "auto_reply"),
        ("配送状況を確認したい", "delivery", "auto_reply"),
        ("返品をお願いします", "return", "auto_reply"),
        ("契約を変更したい", "contract", "contract"),
        ("ＲＥＦＵＮＤ please", "refund", "refund"),
        ("店員の対応についてｸﾚｰﾑです", "complaint", "operator"),
        ("障害が起きています", "outage", "operator"),
        ("I am furious and want to complain", "complaint", "escalate"),
        ("The terror novel, is it any good?", None, "operator"),
    ],
)
def test_a_message_is_routed_by_what_it_asks(ask, message, intent, outcome):
    run = ask(message)
    assert (run.blackboard["intent"], run.proposed) == (intent, outcome)


@pytest.mark.parametrize(
    ("contacts", "outcome"), [(1, "auto_reply"), (2, "operator"), (4, "escalate")]
)
def test_the_same_question_climbs_as_it_comes_back(ask, contacts, outcome):
    assert ask("Where is my parcel?", earlier_contacts=contacts).outcome == outcome


def test_a_refund_in_passing_gets_no_automatic_reply(ask):
    run = ask("The parcel never arrived and tracking is empty. Refund?")
    assert (run.blackboard["intent"], run.outcome) == ("delivery", "operator")


def test_a_missing_order_number_is_asked_for(ask):
    assert ask("Where is my parcel?", order_number=None).outcome == "clarify"


@pytest.mark.parametrize(
    ("message", "outcome", "action"),
    [("返金してください", "refund", "pay refund"), ("解約したい", "contract", "change contract")],
)
def test_money_and_contracts_wait_for_a_supervisor(ask, answer, happened, message, outcome, action):
    refused, agreed = ask(message), ask(message)
    assert happened(agreed, "action.dispatched") == []

    assert answer(refused, "reject").outcome == "reject"
    assert answer(agreed, "approve").outcome == outcome
    assert happened(refused, "action.dispatched") == []
    assert happened(agreed, "action.executed") == [action]


def test_an_order_is_refunded_once(ask, answer, happened):
    first, second = (answer(ask("Refund, please"), "approve") for _ in range(2))
    assert (first.outcome, second.status) == ("refund", "error")
    assert happened(second, "action.executed") == []


def test_an_edit_that_lets_a_refund_past_the_supervisor_is_refused():
    edited = flow.to_json().replace("outcome in ('refund', 'contract')", "outcome == 'contract'")
    with pytest.raises(BTError, match='"pay refund" runs only after "approval"'):
        Flow.from_json(edited)
