import json

import pytest
from pydantic import BaseModel
from typer.testing import CliRunner

from bt_decision import Change, Engine, Flow
from bt_decision.cli import whole_app
from bt_decision.errors import InvalidInput, UnknownFlow
from bt_decision.nodes import (
    Boundary,
    Decide,
    HumanGate,
    Judge,
    Judgement,
    Rule,
    selector,
    sequence,
)

REASON = Change(
    "コントラスト不足の指摘", impact="fewer refusals", alternatives="keep three", by="mika"
)


class Draft(BaseModel):
    figures: int


def judge(figures: int) -> Judgement:
    return Judgement(choice="tech", reason=f"it has {figures} figures", criteria=["読者層"])


def editing(least=3, change=None):
    rules = selector(
        "policy",
        Rule(
            "few figures",
            "figures < least",
            "reject",
            "Readers want *numbers*",
            "2027-01-20",
            owner="mika",
        ),
        Rule("a table", "figures > 100", "reject", valid_until="2026-08-31"),
        Rule("never", "figures < 0", "reject", how="<b>by eye</b>"),
        Decide("approve"),
    )
    review = Boundary("refused", "outcome == 'reject'", then=HumanGate("review"))
    root = sequence("s", Judge("track", "editor", judge), rules, review)
    return Flow("edit", root, input=Draft, params={"least": least}, change=change)


@pytest.fixture
def engine(store, clock):
    with Engine(store, clock=clock) as engine:
        for name, figures, answer, reason in [
            ("a", 0, "approve", "コンセプト記事は定性的でも可"),
            ("b", 1, "reject", "Thin"),
            ("c", 5, None, None),
            ("d", 2, None, None),
        ]:
            clock.advance(hours=1)
            run = engine.start(editing(), {"figures": figures}, id=name)
            if answer:
                engine.answer(run.waits[0].id, answer, by="ana", reason=reason)
        yield engine


def btd(store, *args):
    return CliRunner().invoke(whole_app(), [*map(str, args), "--store", str(store)])


def test_each_rule_has_its_hits_overrides_last_use_and_age(engine, clock):
    found = [(u.name, u.hits, u.overrides, u.last_hit, u.status) for u in engine.rules()]
    assert found == [
        ("few figures", 3, 1, clock.now, "expiring"),
        ("a table", 0, 0, None, "expired"),
        ("never", 0, 0, None, "current"),
    ]
    assert engine.rules("edit", soon="1d")[0].status == "current"
    with pytest.raises(UnknownFlow, match='Did you mean "edit"'):
        engine.rules("edti")


def test_a_reviewers_correction_is_kept_once_as_feedback_on_the_rule(engine):
    assert engine.feedback("a", by="ana") == engine.feedback("a", by="ana") == "few figures"
    engine.feedback("c", by="bo", text="Should have caught this", rule="never")
    kept = {use.name: [(f.run_id, f.by, f.text) for f in use.feedback] for use in engine.rules()}
    assert kept["few figures"] == [("a", "ana", "コンセプト記事は定性的でも可")]
    assert kept["never"] == [("c", "bo", "Should have caught this")]
    assert engine.replay("a").ok and engine.verify().ok
    for run_id, message in (("b", "Give the text"), ("c", "Name the rule")):
        with pytest.raises(InvalidInput, match=message):
            engine.feedback(run_id, by="ana")


def test_the_log_shows_each_version_with_its_diff_and_flags_empty_reasons(engine, store):
    for least, change in ((1, REASON), (2, REASON), (4, Change("More depth", impact=" "))):
        engine.start(editing(least, change), {"figures": 9})
    assert [version.unexplained for version in engine.log()] == [
        ("impact", "alternatives"),
        ("background", "impact", "alternatives"),  # Last time's reason, left in the code.
        (),
        (),
    ]
    shown = btd(store, "log")
    assert shown.exit_code == 1
    assert (
        "background: コントラスト不足の指摘\n  impact: fewer refusals\n"
        '  alternatives: keep three\n  ~ param "least": 3' in shown.stdout
    )
    assert "! not recorded: impact, alternatives" in shown.stdout


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("定性的", [("reason", "a")]),
        ("ｺﾝｾﾌﾟﾄ 記事", [("reason", "a")]),
        ("コントラスト", [("change", None)]),
        ("READERS want", [("rule", None)]),
        ("読者層 5", [("judgement", "c")]),
        ("thin", [("reason", "b")]),
        ("criteria", []),
        ("100%", []),
    ],
)
def test_search_finds_words_in_any_script_case_or_width(engine, words, expected):
    engine.start(editing(1, REASON), {"figures": 9})
    assert [(hit.what, hit.runs and hit.source) for hit in engine.search(words)] == expected


def test_what_was_erased_is_neither_found_nor_remembered(engine):
    engine.feedback("a", by="ana")
    engine.erase("a", by="dpo", reason="asked")
    assert (engine.search("定性的"), engine.rules()[0].feedback) == ([], ())


def test_the_memory_page_keeps_text_as_text_and_spares_a_file_of_someone_elses(
    engine, store, tmp_path
):
    page = tmp_path / "MEMORY.md"
    assert (
        json.loads(btd(store, "feedback", "a", "--by", "ana", "--json").stdout)["rule"]
        == "few figures"
    )
    for _ in range(2):
        assert btd(store, "rules", "--write", page).exit_code == 1  # One rule has expired.
    text = page.read_text("utf-8")
    assert "- **Why:** Readers want \\*numbers\\*" in text
    assert "matched 3, overridden 1" in text and "コンセプト記事" in text and "<b>" not in text
    assert "### a table (expired)" in text
    page.write_text("My own notes")
    assert (btd(store, "rules", "--write", page).exit_code, page.read_text()) == (3, "My own notes")
    assert "reason  edit/review  b" in btd(store, "search", "thin").stdout
