import subprocess
import sys
from contextlib import contextmanager
from dataclasses import astuple

import duckdb
from pydantic import BaseModel

from bt_decision import Flow
from bt_decision.nodes import Action, Boundary, Decide, HumanGate, Rule, Signal, selector, sequence
from tests.support import CHECKOUT


class Application(BaseModel):
    amount: int
    note: str = ""


def score(amount: int) -> float:
    return amount / 1000


def pay(amount: int) -> str:
    return f"paid {amount}"


flow = Flow(
    "loan",
    input=Application,
    params={"reject_at": 0.9},
    root=sequence(
        "assess",
        Signal("risk", score, version="1"),
        selector("policy", Rule("too risky", "risk >= reject_at", "reject"), Decide("approve")),
        Boundary("large", "outcome == 'approve' and amount > 500", then=HumanGate("review")),
    ),
    on={"approve": Action("pay", pay)},
)


def start(engine, count, prefix="R"):
    cases = [{"id": f"{prefix}{n}", "amount": n * 37 % 1000} for n in range(count)]
    return engine.start_many(flow, cases, id_field="id")


def in_file(store, query, *, write=False):
    """Ask the file as any client would."""
    config = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(store / "ledger.duckdb", read_only=not write, config=config) as db:
        return db.execute(query).fetchall()


def count_runs(engine):
    return engine.sql("select count(*) from runs").fetchone()[0]


def python(code, *args):
    command = [sys.executable, "-c", code, *map(str, args)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=CHECKOUT, stdin=pipe, stdout=pipe, text=True)


@contextmanager
def held_by_another_program(store, *, read_only):
    code = (
        f"import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only={read_only}); "
        "print(flush=True); sys.stdin.read()"
    )
    with python(code, store / "ledger.duckdb") as holder:
        holder.stdout.readline()
        yield holder.pid


def assert_same_events(engine, *run_ids):
    rows = engine.sql("from events where list_contains(?, run_id) order by run_id, seq", [run_ids])
    found = [tuple((row | {"item": tuple(row["item"])}).values()) for row in rows.dicts()]
    assert found == [astuple(e) for run_id in sorted(run_ids) for e in engine.events(run_id)]
