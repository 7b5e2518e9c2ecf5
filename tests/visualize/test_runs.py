"""Diagrams of runs: as they stand, at any tick, and as traffic."""

import re
from collections import Counter
from contextlib import suppress
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from py_trees.decorators import Retry

from bt_decision import Engine, Flow, simulate
from bt_decision.errors import BTError, InvalidInput
from bt_decision.nodes import (
    Action,
    Boundary,
    Condition,
    Decide,
    ForEach,
    HumanGate,
    Rule,
    Signal,
    WaitEvent,
    selector,
    sequence,
)
from bt_decision.visualize import Timeline, draw, ledger_traffic, timeline
from tests import random_flows
from tests.visualize.flows import (
    LARGE,
    SVG,
    Application,
    answer,
    boxes,
    credit,
    racing,
    states,
    tags,
    texts,
)


def test_a_waiting_run_shows_its_path_and_where_it_waits(engine):
    diagram = draw(credit(), engine.start(credit(), LARGE, id="A-19"))
    assert states(diagram) == {
        **dict.fromkeys(("assess", "large loan", "review"), "waiting"),
        **dict.fromkeys(("risk", "policy", "approve"), "succeeded"),
        "too risky": "failed",
        "pay out": "unreached",
    }
    assert re.findall(r"(\w+) \(\w+\).*▶", diagram.text()) == ["review"]
    assert 'Waits for an answer to "review" from the role officer' in texts(diagram.svg())


def test_a_run_is_drawn_on_its_own_version(engine):
    run = engine.start(credit(), LARGE)
    assert "reject_at = 0.7" in texts(draw(credit(reject_at=0.1), run).svg())


def test_a_boundary_says_whether_it_was_triggered_and_a_gate_what_it_was_told(engine, clock):
    flow = credit(deadline="1d")
    assert tags(draw(engine.start(flow, {"amount": 10})))["large loan"] == "not triggered"
    for run_id in ("refused", "late"):
        engine.start(flow, LARGE, id=run_id)
    shown = tags(draw(answer(engine, "refused", "reject")))
    assert (shown["assess"], shown["review"]) == ("ended", "reject")
    clock.advance(days=2)
    engine.sweep()
    assert tags(draw(engine.get("late")))["review"] == "expired"


@pytest.mark.parametrize("more_steps", [0, 40])
def test_a_corrected_run_does_not_show_its_old_path_as_taken(engine, more_steps):
    policy = selector("policy", Rule("large", "amount > 100", "reject"), Decide("approve"))
    waits = WaitEvent("go", "go"), WaitEvent("later", "noise")
    flow = Flow("f", sequence("all", policy, *waits), input=Application)
    engine.start(flow, {"amount": 1}, id="A")
    engine.provide("A", {"amount": 500}, by="bo")
    for _ in range(more_steps):
        engine.send("A", "noise")
    shown = tags(draw(engine.get("A")))
    assert (shown["large"], shown["approve"]) == ("yes", "superseded")


def test_an_action_on_a_path_that_was_left_still_shows_as_done(engine):
    def tries():
        calls.append(1)
        return len(calls)

    calls = []
    once = sequence("once", Condition("first try", "n == 1"), Action("tell", lambda: None))
    body = sequence("try", Signal("n", tries), selector("pick", once, Decide("ok")))
    body.add_child(Condition("second try", "n == 2"))
    run = engine.start(Flow("f", Retry("again", body, 3)), {})
    assert tags(draw(run))["tell"] == "done earlier"


def test_a_fault_is_marked_where_it_happened(engine):
    flow = Flow("f", sequence("all", Signal("ratio", lambda: 1 / 0), Decide("ok")))
    diagram = draw(engine.start(flow, {}))
    assert tags(diagram) == {"all": "stopped", "ratio": "fault", "ok": "ok"}
    assert "ZeroDivisionError" in diagram.text()


def test_a_node_in_a_loop_counts_its_items(engine):
    check = Boundary("large", "item > 1", then=HumanGate("look", role="officer"))
    flow = Flow("f", ForEach("each", "lines", check), input=random_flows.Case)
    engine.start(flow, {"a": 0, "lines": [1, 2, 3, 4]}, id="A")
    assert tags(draw(answer(engine, "A")))["look"] == "2 waiting, 1 passed"


def test_the_five_states_of_a_past_tick_differ_without_colour(store, clock):
    with Engine(store, clock=clock) as engine:
        engine.start(racing(), {}, id="A")
        engine.send("A", "paid")
        engine.send("A", "packed")
        clock.advance(hours=2)
        engine.sweep()
    with Engine(store) as engine:
        assert engine.get("A").status == "completed"
        diagram = Timeline(engine, "A").draw(2)
    shown = boxes(diagram)
    assert [tags(diagram)[name] for name in ("paid", "ship", "packed", "grace")] == [
        *("done", "chosen · tick 1", "waiting", "cancelled")
    ]
    assert states(diagram)["rest"] == "unreached"

    def pen(box):
        paths = box.iter(f"{SVG}path")
        return tuple((path.get("stroke-width"), path.get("stroke-dasharray")) for path in paths)

    assert len({pen(shown[name]) for name in ("paid", "ship", "packed", "grace", "rest")}) == 5


def test_a_tick_that_the_run_never_had_is_refused(engine):
    engine.start(credit(), LARGE, id="A")
    with pytest.raises(InvalidInput, match=r"no tick 7\. Its ticks are 1 to 1"):
        Timeline(engine, "A").draw(7)


def test_a_run_with_too_many_steps_is_refused(engine, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_STEPS", 2)
    engine.start(credit(), LARGE, id="A")
    answer(engine, "A")
    with pytest.raises(InvalidInput, match="more than 2 steps"):
        Timeline(engine, "A")


def test_each_tick_of_a_migrated_run_is_on_the_version_that_it_had(engine):
    engine.start(credit(), LARGE, id="A")
    engine.migrate(credit(Rule("tiny", "amount < 5", "reject")))
    ticks = Timeline(engine, "A")
    assert "tiny" not in boxes(ticks.draw(1))
    assert tags(ticks.draw(2))["tiny"] == "no"
    assert ticks.html().count("<svg") == 2


def test_an_erased_run_keeps_its_path_and_shows_none_of_its_data(engine):
    engine.start(credit(), {"amount": 12_345}, id="A")
    answer(engine, "A", by="zenobia")
    assert "12,345" in Timeline(engine, "A").html()
    engine.erase("A", by="dpo")
    page = Timeline(engine, "A").html()
    assert "12,345" not in page
    assert "zenobia" not in page
    assert states(draw(engine.get("A")))["pay out"] == "succeeded"


@settings(max_examples=40)
@given(random_flows.flows(), random_flows.cases())
def test_a_timeline_ends_as_the_run_stands(flow, case):
    with Engine(":memory:") as engine:
        engine.start(flow, case, id="A")
        for event in random_flows.EVENTS:
            with suppress(BTError):
                engine.send("A", event)
        with suppress(BTError):
            engine.provide("A", {"a": case["a"] + 2, "b": 1}, by="bo")
        run, ticks = engine.get("A"), Timeline(engine, "A")
        assert ticks.ticks == list(range(1, engine.events("A")[-1].tick + 1))
    pattern = r'data-path="([^"]*)" data-state="(\w+)"'
    found = dict(re.findall(pattern, draw(run, fold=False).svg()))
    assert found == dict(re.findall(pattern, ticks.draw(fold=False).svg()))
    for wait in run.waits if run.status == "waiting" else ():
        assert found[wait.path] == "waiting"
    board = {}
    for moment in ticks.moments:
        board = {k: v for k, v in board.items() if k not in moment.removed} | moment.written
    assert board == run.blackboard


CASES = [{"amount": amount} for amount in range(1_000, 31_000, 1_000)]


def test_traffic_from_the_ledger_counts_the_runs_of_one_version(store):
    flow = credit()
    with Engine(store) as engine:
        runs = engine.start_many(flow, CASES)
        engine.start(credit(reject_at=0.1), LARGE)
        traffic = ledger_traffic(engine, flow)
    fates = Counter(run.outcome for run in runs)
    assert traffic["assess/policy/too risky"]["succeeded"] == fates["reject"] == 7
    assert traffic["assess/large loan/review"]["waiting"] == fates[None] == 16
    assert traffic["assess"]["reached"] == 30
    assert traffic == simulate(flow, CASES).traffic


@settings(max_examples=8)
@given(random_flows.flows(), st.lists(random_flows.cases(), min_size=6, max_size=6))
def test_traffic_agrees_with_the_events_of_each_run(flow, cases):
    endings = {f"node.{name}": name for name in ("succeeded", "failed", "waiting")}
    marks = {*endings, "node.started", "node.resumed", "node.cancelled"}
    expected = Counter()
    with Engine(":memory:") as engine:
        for number, case in enumerate(cases * 2):
            run = engine.start(flow, case, id=str(number))
            with suppress(BTError):
                engine.provide(run.id, {"b": number}, by="bo")
            last = {e.path: e.type for e in engine.events(run.id) if e.type in marks}
            expected.update((path, "reached") for path in last)
            expected.update((path, endings[end]) for path, end in last.items() if end in endings)
        traffic = ledger_traffic(engine, flow)
    found = {(path, name): n for path, row in traffic.items() for name, n in row.items() if n}
    assert found == expected


def test_traffic_gives_edges_their_counts_and_weights():
    flow = credit()
    diagram = draw(flow, traffic=simulate(flow, CASES).traffic)
    assert tags(diagram)["too risky"] == "7 yes · 23 no"
    assert {"30", "23", "16", "7"} <= set(texts(diagram.svg()))
    edges = ElementTree.fromstring(diagram.svg()).find(f"{SVG}g").findall(f"{SVG}path")
    widths = {float(e.get("stroke-width")) for e in edges if e.get("stroke") == "#6f8fb8"}
    assert {round(1.2 + 8.8 * count / 30, 1) for count in (30, 23, 16, 7)} <= widths


def test_traffic_of_another_flow_or_shape_is_refused():
    with pytest.raises(InvalidInput, match='Did you mean "assess"'):
        draw(credit(), traffic={"asses": {"reached": 1}})
    with pytest.raises(InvalidInput, match="must be counts such as"):
        draw(credit(), traffic={"assess": 3})


def test_flows_runs_and_diagrams_show_in_notebooks(engine):
    flow = credit()
    run = engine.start(flow, LARGE)
    assert flow._repr_svg_() == draw(flow)._repr_svg_() == draw(flow).svg()
    assert run._repr_svg_() == draw(run).svg()
    assert Timeline(engine, run.id)._repr_html_().startswith("<iframe sandbox")
