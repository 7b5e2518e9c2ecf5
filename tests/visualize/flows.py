"""Flows to draw, and ways to read what was drawn."""

from functools import partial
from xml.etree import ElementTree

from pydantic import BaseModel

from bt_decision import Flow
from bt_decision.nodes import (
    Decide,
    First,
    HumanGate,
    Rule,
    Sleep,
    WaitEvent,
    selector,
    sequence,
)
from docs.images import make

SVG = "{http://www.w3.org/2000/svg}"
LARGE = {"amount": 12_000, "months": 24}
AWKWARD = [
    "<script>alert(1)</script>",
    "<unknown>",
    "&lt; &amp; #35;",
    "C:\\new\\Node\\",
    'a:b | {c} "d"',
    "**not** `bold`",
    "与信審査を行う",
    "end",
]


class Application(BaseModel):
    amount: int
    months: int = 12


credit = partial(make.credit, case=Application)


def racing():
    return Flow(
        "order",
        sequence(
            "order",
            Decide("ship"),
            First("race", WaitEvent("paid", "paid"), Sleep("grace", "3d")),
            WaitEvent("packed", "packed"),
            Sleep("rest", "1h"),
        ),
    )


def named(name):
    """The name in every place where a flow holds a user's text."""
    rule = Rule(name, f"word == {name!r}", name, why=name)
    root = sequence(name, selector("pick", rule, Decide("other")), HumanGate("ask", role=name))
    return Flow(name, root, params={"word": name}, on={name: Sleep("nap", "1h")})


def rule_book(groups, size):
    """The rule "rule N" rejects the amount N."""
    rules = [Rule(f"rule {n}", f"amount == {n}", "reject") for n in range(groups * size)]
    parts = [selector(f"group {g}", *rules[g * size : (g + 1) * size]) for g in range(groups)]
    return Flow("book", selector("policy", *parts, Decide("approve")), input=Application)


def boxes(diagram):
    """Each box's element, by the end of its path."""
    groups = ElementTree.fromstring(diagram.svg()).iter(f"{SVG}g")
    return {g.get("data-path").rpartition("/")[2]: g for g in groups if g.get("data-path")}


def states(diagram):
    return {name: box.get("data-state") for name, box in boxes(diagram).items()}


def texts(element):
    if isinstance(element, str):
        element = ElementTree.fromstring(element)
    return [text.text for text in element.iter(f"{SVG}text")]


def tags(diagram):
    """The last text of each box: its tag, if it has one."""
    return {name: texts(box)[-1] for name, box in boxes(diagram).items()}


def answer(engine, run_id, option="approve", by="ana"):
    return engine.answer(engine.get(run_id).waits[0].id, option, by=by, roles=["officer"])
