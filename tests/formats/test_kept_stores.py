"""What any released version stored opens, verifies and resumes in this one."""

import json
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from bt_decision import Engine
from bt_decision.core.record import FORMAT
from bt_decision.errors import StoreError
from tests.formats.orders import HERE, Speed, orders, serve, summary


@pytest.fixture(params=range(1, FORMAT + 1))
def kept(request, tmp_path):
    return shutil.copytree(HERE / f"format-{request.param}", tmp_path / "store")


def test_a_kept_store_opens_whole_verifies_and_replays_without_its_code(kept):
    expected = json.loads((kept / "expected.json").read_text())
    with Engine(kept) as engine:
        assert {run_id: summary(engine, run_id) for run_id in expected["runs"]} == expected["runs"]
        assert engine.verify(anchor=expected["anchor"], replay=True).ok
        statuses = dict(engine.sql("select run_id, status from runs").fetchall())
        assert statuses == {run_id: run[0] for run_id, run in expected["runs"].items()}
        assert "Fine" in str(engine.explain("one vote"))


def test_every_unfinished_run_of_a_kept_store_can_be_finished(kept, clock):
    paid = []
    totals = {"long": "10.50", "fact": "20", "migrated": "30", "error": "40", "backing off": "50"}
    totals |= {"one vote": "2000", "needs code": "2000"}
    clock.advance(days=1)
    with Engine(kept, orders(paid), clock=clock) as engine:
        assert engine.stranded() == []
        engine.answer("one vote:1", "approve", by="ben", roles=["officer"])
        engine.provide("fact", {"address": "Nice"})
        engine.retry("error")
        for _ in range(2):
            engine.sweep()
        for run_id in totals:
            serve(engine, run_id)
        clock.advance(hours=1)
        engine.sweep()
        board = engine.get("long").blackboard
        assert (board["speed"], board["pack"], board["scan"]) == (
            Speed.AIR,
            ["box of lamp", "box of 本"],
            39,
        )
        assert (engine.waits(), engine.verify(replay=True).ok) == ([], True)
    assert sorted(paid) == sorted((run_id, Decimal(total)) for run_id, total in totals.items())


def test_a_store_from_a_newer_format_is_refused_untouched(kept):
    journal = kept / "journal.sqlite"
    with closing(sqlite3.connect(journal)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = {path.name: path.read_bytes() for path in kept.iterdir()}
    with pytest.raises(StoreError, match="Upgrade"):
        Engine(kept)
    assert {path.name: path.read_bytes() for path in kept.iterdir()} == before
