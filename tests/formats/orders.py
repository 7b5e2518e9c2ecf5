"""The flow of the kept stores. `python -m tests.formats.orders` writes the store of this format."""

import json
import sqlite3
import tempfile
from contextlib import closing
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path

from py_trees.behaviours import TickCounter
from py_trees.common import Status
from py_trees.decorators import Repeat
from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.core.record import FORMAT
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Condition,
    Deadline,
    Decide,
    Escalation,
    ForEach,
    HumanGate,
    Retry,
    Rule,
    Signal,
    Sleep,
    WaitEvent,
    parallel,
    selector,
    sequence,
)
from tests.support import Clock

HERE = Path(__file__).parent


class Speed(Enum):
    POST = "post"
    AIR = "air"


class Order(BaseModel):
    total: Decimal
    placed: date = date(2027, 1, 4)
    speed: Speed = Speed.AIR
    lines: list[str] = ["lamp", "本"]
    note: str = ""
    address: str | None = "Lyon"


def orders(paid, is_down=lambda: False, limit=1000):
    def risk(total: Decimal) -> float:
        return float(total) / 10_000

    def stock(address: str) -> bool:
        if is_down():
            raise ConnectionError("the warehouse is down")
        return True

    review = HumanGate(
        "review", role="officer", quorum=2, deadline="5d", escalate=Escalation("2d", "manager")
    )
    deliver = parallel(
        "deliver",
        ForEach("pack", "lines", AsyncAction("pick", "pickers", args=["item"]), collect="pick"),
        Deadline("in time", "30d", Repeat("scans", WaitEvent("scan", "scanned"), 40)),
        Sleep("cool off", "1h"),
    )
    return Flow(
        "orders",
        input=Order,
        params={"limit": limit},
        root=sequence(
            "order",
            Signal("risk", risk, version="1"),
            selector("policy", Rule("too risky", "risk > 0.9", "reject"), Decide("approve")),
            Boundary("large", "outcome == 'approve' and total > limit", then=review),
            Condition("deliverable", "address != ''"),
            Retry("check stock", Signal("stock", stock), attempts=2, backoff="10m"),
            TickCounter("settle", 1, Status.SUCCESS),
            deliver,
        ),
        on={
            "approve": Action(
                "pay", lambda run_id, total: paid.append((run_id, total)), once_per="run_id"
            )
        },
    )


def serve(engine, run_id, scans=40):
    for wait in engine.waits("task", run_id=run_id):
        engine.complete(wait.id, f"box of {wait.args['item']}")
    for scan in range(scans):
        engine.send(run_id, "scanned", scan, key=str(scan))


def fill(store):
    """A run at each kind of wait, and one of each ending."""
    clock, down = Clock(), set()
    flow = orders([], lambda: bool(down))
    with Engine(store, flow, clock=clock) as engine:
        for name in ("completed", "erased", "long", "cancelled"):
            engine.start(flow, {"total": "10.50", "note": name * 1000}, id=name)
        engine.sweep()
        serve(engine, "completed")
        serve(engine, "erased")
        serve(engine, "long", scans=35)
        engine.cancel("cancelled", by="ops", reason="Withdrawn")
        clock.advance(hours=1)
        engine.sweep()
        engine.label("completed", "approve")
        engine.erase("erased", by="dpo", reason="Asked")
        engine.start(flow, {"total": "1", "address": ""}, id="failed")
        engine.start(flow, {"total": "20", "address": None}, id="fact")
        for name in ("one vote", "needs code"):
            (wait,) = engine.start(flow, {"total": "2000"}, id=name, by="dan").waits
            engine.answer(wait.id, "approve", by="ana", roles=["officer"], reason="Fine")
        engine.start(orders([], limit=5), {"total": "30"}, id="migrated")
        engine.migrate(flow, ["migrated"], by="ops")
        down.add("now")
        engine.start(flow, {"total": "40"}, id="error")
        clock.advance(minutes=10)
        engine.sweep()
        engine.start(flow, {"total": "50"}, id="backing off")
    with Engine(store, clock=clock) as engine:
        engine.answer("needs code:1", "approve", by="ben", roles=["officer"])
        run_ids = [
            run_id for (run_id,) in engine.sql("select run_id from runs order by 1").fetchall()
        ]
        return {
            "anchor": engine.anchor(),
            "runs": {name: summary(engine, name) for name in run_ids},
        }


def summary(engine, run_id):
    run = engine.get(run_id)
    return [
        run.status,
        run.proposed,
        run.snapshot,
        len(engine.events(run_id)),
        *(w.kind for w in run.waits),
    ]


if __name__ == "__main__":
    kept = HERE / f"format-{FORMAT}"
    kept.mkdir()  # A format's store is written once, and never again.
    with tempfile.TemporaryDirectory() as folder:
        expected = fill(folder)
        with closing(sqlite3.connect(Path(folder, "journal.sqlite"))) as db:
            db.execute("VACUUM INTO ?", (str(kept / "journal.sqlite"),))
    (kept / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
