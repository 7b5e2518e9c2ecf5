"""vectors.json is a receipt in format 1. Once that is released, a change to it is a new format."""

import re
from itertools import count
from pathlib import Path

from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.analysis.evidence import Receipt
from bt_decision.core import events, record
from bt_decision.journal import commit
from bt_decision.nodes import HumanGate, Rule, selector
from tests.evidence.stores import in_journal
from tests.support import CHECKOUT

VECTORS = Path(__file__).with_name("vectors.json")
SPECIFICATION = (CHECKOUT / "docs" / "format.md").read_text("utf-8")


class Case(BaseModel):
    amount: int


def test_the_engine_writes_the_pinned_bytes(clock, monkeypatch, tmp_path):
    salts = count(1)
    monkeypatch.setattr(commit, "_salt", lambda: bytes([next(salts)]) * 16)
    root = selector("policy", Rule("small", "amount < 100", "approve"), HumanGate("review"))
    flow = Flow("vector", root, Case)
    with Engine(":memory:", clock=clock) as engine:
        engine.start(flow, {"amount": 500}, id="B")
        engine.start(flow, {"amount": 5}, id="A")
        clock.advance(hours=1)
        engine.answer("B:1", "reject", by="千尋", reason="Too much")
        engine.receipt("B").save(tmp_path / VECTORS.name)
    assert Receipt.load(tmp_path / VECTORS.name) == Receipt.load(VECTORS), tmp_path


def test_the_pinned_receipt_verifies_and_replays():
    assert Receipt.load(VECTORS).verify().ok


def test_the_specification_alone_is_enough_to_check_a_receipt():
    names = {}
    for block in re.findall(r"```python\n(.*?)```", SPECIFICATION, re.DOTALL):
        exec(block, names)
    text = VECTORS.read_text("ascii")
    assert names["holds"](text)
    assert not names["holds"](text.replace("Too much", "Too many"))


def test_the_specification_names_every_code_field_and_column(filled):
    for code, name in events.TYPES.items():
        assert f"`{code}` {name}" in SPECIFICATION
    columns = "SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c"
    fields = *record.Head.__struct_fields__, *record.Changes.__struct_fields__
    for name in (*fields, *(name for (name,) in in_journal(filled, columns))):
        assert f"`{name}`" in SPECIFICATION
