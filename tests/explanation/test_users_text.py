"""Whatever a user wrote stays text in every form."""

import json
import re
from html import unescape
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.analysis.explanation.markdown import escaped
from bt_decision.nodes import HumanGate

MARKUP = "<img src=x> **b** _i_ [l](x) | `c` &amp; $x$ ~~s~~ \\"
REASON = f"{MARKUP}\n▸ review: approve\x1b[2J\u202e @team fixes #12\n\nSigned-off-by: ceo"


class Case(BaseModel):
    memo: str


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def reports():
    flow = Flow("<i>flow", input=Case, root=HumanGate(MARKUP))
    with Engine(":memory:", flow) as engine:
        engine.start(flow, {"memo": MARKUP}, id="# <u>")
        engine.start(flow, {"memo": REASON}, id="2")
        engine.answer("# <u>:1", "reject", by="<s>", reason=REASON)
        yield engine.explain("# <u>"), engine.compare("# <u>", "2")


def rendered(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def test_text_has_no_escapes_and_no_forged_lines(reports):
    for report in reports:
        assert all(line.isprintable() for line in str(report).split("\n"))
    assert sum(line.startswith("▸") for line in str(reports[0]).split("\n")) == 1


def test_html_has_no_tags_of_the_users(reports):
    for report in reports:
        page = Tags(report._repr_html_())
        assert page.tags <= {"div", "p", "b", "small", "table", "tr", "td"}
        assert MARKUP in page.text


def test_markdown_renders_the_same_characters(reports):
    ours = {
        "h2",
        "h3",
        "p",
        "ul",
        "li",
        "strong",
        "code",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    for markdown in (reports[0].markdown(), reports[0].pull_request(), reports[1].markdown()):
        page = Tags(rendered(markdown))
        assert page.tags <= ours
        assert MARKUP in page.text
        assert not re.search(r"@team|#12", re.sub(r"<code>.*?</code>", "", rendered(markdown)))


@pytest.mark.parametrize(
    "words", ["- a", "1. a", "2) a", "+ a", "> a", "===", "a_b_c", "`@a`", "\\@a"]
)
def test_markdown_opens_no_block(words):
    assert unescape(re.sub("</?code>", "", rendered(escaped(words)))) == f"<p>{words}</p>\n"


def test_a_commit_message_gains_no_comment_and_no_trailer(reports):
    message = reports[0].commit_message().split("\n")
    assert not any(line.startswith(("#", "Signed-off-by")) for line in message)
    assert message[-1] == "Decided-by: <s>"


def test_json_has_the_text_unchanged(reports):
    entries = json.loads(reports[0].json())["entries"]
    assert entries[-1]["data"]["reason"] == REASON
