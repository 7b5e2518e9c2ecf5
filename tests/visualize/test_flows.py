"""Diagrams of definitions: contents, layout, formats, folding and changes."""

import re
import struct
from decimal import Decimal
from itertools import combinations, pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from pygraphviz import AGraph

from bt_decision import Flow, nodes
from bt_decision.errors import InvalidInput
from bt_decision.nodes import (
    Action,
    Condition,
    Deadline,
    Decide,
    HumanGate,
    Rule,
    Signal,
    Sleep,
    selector,
    sequence,
)
from bt_decision.nodes.kinds import KINDS
from bt_decision.visualize import draw
from bt_decision.visualize.kinds import LOOKS
from docs.images.make import pay_out, score
from tests import random_flows
from tests.visualize.flows import (
    AWKWARD,
    LARGE,
    SVG,
    Application,
    boxes,
    credit,
    named,
    rule_book,
    states,
    texts,
)


def test_a_rule_shows_its_expression_its_limit_and_its_outcome():
    shown = texts(boxes(draw(credit()))["too risky"])
    assert shown == ["Rule", "too risky", "risk >= reject_at", "reject_at = 0.7", "→ reject"]


def test_a_limit_keeps_every_digit_and_a_long_list_gives_its_length():
    params = {"rate": Decimal("0.10"), "ratio": 0.1 + 0.2, "blocked": list(range(5000))}
    test = Condition("test", "amount in blocked or amount > rate or amount > ratio")
    text = str(draw(Flow("f", test, input=Application, params=params)))
    assert "rate = 0.10;" in text
    assert "ratio = 0.30000000000000004" in text
    assert re.search(r"blocked = \[0, 1, .* and 4,9\d\d more\]", text)


def test_subtrees_with_a_role_are_labelled():
    gate = HumanGate("ask", ("approve", "more"), ask_again={"more": Sleep("pause", "1h")})
    risk = Signal("risk", score, on_error=Sleep("cool off", "1h"))
    root = sequence("all", risk, Deadline("in time", "2d", gate, on_timeout=Decide("late")))
    on, always = {"approve": Action("pay", pay_out)}, Action("file", pay_out)
    diagram = draw(Flow("f", root, input=Application, on=on, always=always))
    assert {"start", "on error", "on timeout", "on approve", "always"} <= {*texts(diagram.svg())}
    assert "more, then ask again: pause (Sleep)" in str(diagram)


def test_each_kind_has_its_own_shape_and_colour():
    for feature in ("ends", "fill", "dot_shape"):
        assert len({getattr(look, feature) for look in LOOKS.values()}) == len(LOOKS)
    assert KINDS.keys() & set(nodes.__all__) <= LOOKS.keys()


def test_text_has_enough_contrast_on_every_fill():
    def light(colour):
        parts = (part / 255 for part in bytes.fromhex(colour[1:]))
        r, g, b = (p / 12.92 if p <= 0.04045 else ((p + 0.055) / 1.055) ** 2.4 for p in parts)
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05

    assert min(light(look.fill) / light(look.ink) for look in LOOKS.values()) >= 4.5


def test_the_legend_names_only_the_kinds_in_the_picture():
    shown = texts(draw(credit()).svg())
    assert "HumanGate: a person decides" in shown
    assert not any(text.startswith("Sleep") for text in shown)
    assert "HumanGate: a person decides" not in texts(draw(credit(), legend=False).svg())


def extent(box):
    numbers = [float(n) for n in re.findall(r"-?[\d.]+", box.find(f"{SVG}path").get("d"))]
    return min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])


@settings(max_examples=25)
@given(random_flows.flows())
def test_boxes_never_overlap_and_children_stand_in_order_to_the_right(flow):
    groups = ElementTree.fromstring(draw(flow, fold=False).svg()).iter(f"{SVG}g")
    places = {group.get("data-path"): extent(group) for group in groups if group.get("data-path")}
    assert list(places) == [node.path for node in flow.program.nodes]
    for a, b in combinations(places.values(), 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    for node in flow.program.nodes:
        assert all(places[child.path][0] > places[node.path][2] for child in node.branches)
        for upper, lower in pairwise(node.branches):
            lowest = max(places[inner.path][3] for inner in upper.subtree())
            assert all(places[inner.path][1] > lowest for inner in lower.subtree())


@pytest.mark.parametrize("name", AWKWARD)
def test_any_name_stays_literal_text(name):
    diagram = draw(named(name))
    assert texts(diagram.svg())[0] == name
    assert f"{name} (Rule)" in diagram.text()

    graph = AGraph(string=diagram.dot())
    assert len(graph) == 7
    assert texts(graph.draw(format="svg", prog="dot").decode()).count(name) >= 3

    (label,) = re.findall(r'n0>"([^"]*)"\]\n', diagram.mermaid())
    lines = label.split("<br>")[1:]
    assert not set("<>&*`\\|") & set("".join(lines))
    assert re.sub(r"#(\d+);", lambda found: chr(int(found[1])), " ".join(lines)) == name


def test_control_characters_are_spelt_out_and_an_endless_name_is_cut():
    diagram = draw(Flow("f", sequence("a\x00b\x1b[31m\u202e\nc", Sleep("z" * 20_000, "1h"))))
    assert "a\\x00b\\x1b[31m\\u202e c" in texts(diagram.svg())
    for text in (diagram.svg(), diagram.dot(), diagram.mermaid(), diagram.text()):
        assert not set("\x00\x1b\u202e") & set(text)
        assert len(text) < 10_000
    assert diagram.png().startswith(b"\x89PNG")


def test_the_svg_needs_no_style_script_or_id():
    assert not re.search(r"<style|<script|style=| id=|href", draw(credit()).svg())


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.svg", b"<svg"),
        ("a.PNG", b"\x89PNG"),
        ("a.pdf", b"%PDF"),
        ("a.dot", b"digraph"),
        ("a.mmd", b"flowchart"),
        ("a.txt", b"credit"),
        ("new/a.html", b"<!doctype"),
    ],
)
def test_the_ending_chooses_the_format_and_no_program_is_needed(name, start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert draw(credit()).save(tmp_path / name).read_bytes().startswith(start)


def test_a_png_is_the_svg_at_twice_the_size_and_is_not_blank():
    diagram = draw(credit())
    width, height = map(int, re.search(r'width="(\d+)" height="(\d+)"', diagram.svg()).groups())
    png = diagram.png()
    assert struct.unpack(">II", png[16:24]) == pytest.approx((2 * width, 2 * height), abs=2)
    assert len(png) > 40_000


def test_mistakes_are_refused_with_the_remedy(tmp_path, engine):
    flow, run = credit(), engine.start(credit(), LARGE)
    (tmp_path / "folder.svg").mkdir()
    for remedy, mistake in {
        r"End it in one of \.svg": lambda: draw(flow).save(tmp_path / "a.jpg"),
        "cannot be written": lambda: draw(flow).save(tmp_path / "folder.svg"),
        "takes a Flow or a Run": lambda: draw("credit"),
        r"engine\.get": lambda: draw(flow, "A-19"),
        'Did you mean "policy"': lambda: draw(flow, fold=["polcy"]),
        "Draw one for each": lambda: draw(flow, run, before=flow),
        'not "book"': lambda: draw(rule_book(1, 1), run),
    }.items():
        with pytest.raises(InvalidInput, match=remedy):
            mistake()


def test_subtrees_fold_by_name():
    shown = boxes(draw(credit(), fold="policy"))
    assert "too risky" not in shown
    assert "review" in shown
    assert "+ 2 nodes folded" in texts(shown["policy"])


def test_one_subtree_can_be_drawn_alone():
    assert list(boxes(draw(credit(), subtree="policy"))) == ["policy", "too risky", "approve"]


@pytest.mark.parametrize(("groups", "size"), [(15, 19), (1, 300), (100, 9)])
def test_a_large_flow_folds_around_the_deciding_rule_and_counts_what_it_hides(groups, size, engine):
    flow = rule_book(groups, size)
    diagram = draw(engine.start(flow, {"amount": 150}))
    shown = boxes(diagram)
    assert len(shown) <= 40
    assert texts(shown["rule 150"])[-1] == "yes"
    rows = [int(n) for n in re.findall(r"(\d+) more nodes", diagram.text())]
    folded = [int(n) for n in re.findall(r"\+ (\d+) nodes folded", diagram.text())]
    assert len(shown) - len(rows) + sum(rows) + sum(folded) == len(flow.program.nodes)


def test_folding_can_be_undone_in_part_or_in_whole():
    flow = rule_book(15, 19)
    assert "rule 199" not in boxes(draw(flow))
    assert {f"rule {n}" for n in range(190, 209)} <= boxes(draw(flow, unfold="group 10")).keys()
    assert len(boxes(draw(flow, fold=False))) == len(flow.program.nodes)


def test_two_versions_show_what_was_added_removed_and_changed_in_place():
    old = credit(Rule("tiny", "amount < 5", "reject"))
    diagram = draw(credit(Rule("long", "months > 60", "reject"), reject_at=0.6), before=old)
    marked = [(name, state) for name, state in states(diagram).items() if state != "plain"]
    assert marked == [("tiny", "removed"), ("long", "added"), ("too risky", "changed")]
    assert "was: reject_at = 0.7; reject_at = 0.6" in diagram.text()


def test_a_moved_node_is_drawn_once():
    def flow(*names):
        rules = (Rule(name, "amount > 1", "reject") for name in names)
        return Flow("f", selector("policy", *rules, Decide("approve")), input=Application)

    diagram = draw(flow("c", "a", "b"), before=flow("a", "b", "c"))
    assert re.findall(r"(\w+) \(Rule\).*\[(\w+)\]", diagram.text()) == [("c", "moved")]
    assert diagram.text().count("(Rule)") == 3


def test_a_change_that_a_box_does_not_show_is_named():
    diagram = draw(credit(show=["amount"]), before=credit())
    assert "differs in show" in texts(boxes(diagram)["review"])


def test_folding_hides_no_change():
    old = rule_book(15, 19)
    new = Flow.from_json(old.to_json().replace('"amount == 200"', '"amount == -200"'))
    assert states(draw(new, before=old))["rule 200"] == "changed"
    assert states(draw(new, before=old, fold="group 10"))["group 10"] == "changed"
