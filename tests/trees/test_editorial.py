from datetime import UTC, datetime

import pytest

from bt_decision import prove
from bt_decision.trees.editorial import flow, play, revised

MEASURED = {
    "title": "Caching that pays",
    "description": "What a cache did for us.",
    "keyword": "caching",
    "body": "The cache cut p99 latency from 1,200 ms to 80.5 ms in 3 weeks.",
}
CONCEPT = MEASURED | {"body": "Good design makes a cache needless.", "is_concept": True}


def test_three_directors_give_their_grounds_before_a_post_is_published(engine):
    run = engine.start(flow, MEASURED)

    events = [e for e in engine.events(run.id) if e.type.endswith(("recorded", "dispatched"))]
    *judgements, action = events
    assert [(e.payload["director"], e.payload["choice"]) for e in judgements] == [
        ("blog-director", "tech"),
        ("editor-in-chief", "fits"),
        ("seo-director", "ready"),
    ]
    for grounds in (event.payload for event in judgements):
        assert grounds["reason"] and grounds["criteria"] and grounds["alternatives"]
        assert all(other["pros"] and other["cons"] for other in grounds["alternatives"])
    assert (action.node, run.blackboard["put online"]) == ("put online", "/tech/caching-that-pays")


@pytest.mark.parametrize("judge", ["track", "tone", "listing"])
def test_no_path_publishes_without_a_director(judge):
    proof = prove(flow, "put online", only_after=judge)
    assert proof.holds and not proof.is_vacuous


@pytest.mark.parametrize(
    ("facts", "key", "choice", "outcome"),
    [
        ({"body": "顧客の導入事例です。"}, "track", "case", "publish"),
        ({"body": "A client liked the cache."}, "track", "mixed", "publish"),
        ({"body": "実装は3日、設計は2日、テストは１日。"}, "numbers", 3, "publish"),
        ({"title": "Revolutionary caching"}, "tone", "rewrite", "revise"),
        ({"description": "At ACME", "confidential_names": ["Acme"]}, "tone", "rewrite", "revise"),
        ({"keyword": "search"}, "listing", "rework", "revise"),
        ({"description": "x" * 161}, "listing", "rework", "revise"),
    ],
)
def test_the_judgements_follow_from_the_post(engine, facts, key, choice, outcome):
    run = engine.start(flow, MEASURED | facts)
    assert (run.blackboard[key], run.outcome) == (choice, outcome)


def test_the_rule_rejects_two_numbers_through_its_last_day_and_then_asks(engine, clock):
    thin = MEASURED | {"body": "The cache cut p99 latency from 1,200 ms to 80.5 ms."}
    clock.now = datetime(2026, 8, 31, 23, 59, tzinfo=UTC)
    assert engine.start(flow, thin).outcome == "reject"
    clock.advance(minutes=1)
    assert [wait.options for wait in engine.start(flow, thin).waits] == [("apply", "skip")]


@pytest.mark.parametrize(("option", "outcome"), [("skip", "publish"), ("apply", "reject")])
def test_an_editor_says_whether_the_stale_rule_applies(engine, answer, option, outcome):
    assert answer(engine.start(flow, CONCEPT), option).outcome == outcome


def test_the_editors_correction_is_kept_with_the_expired_rule(engine):
    play(engine, engine.start(flow, CONCEPT).waits[0])

    (rule,) = [rule for rule in engine.rules() if rule.name == "three numbers"]
    assert rule.status == "expired"
    assert "qualitative" in str(rule.feedback)


def test_the_revision_publishes_concept_posts_and_still_rejects_bare_claims(engine):
    newer = revised()
    assert engine.start(newer, CONCEPT).outcome == "publish"
    assert engine.start(newer, CONCEPT | {"is_concept": False}).outcome == "reject"
