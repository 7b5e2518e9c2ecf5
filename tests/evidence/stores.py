"""A small store of every kind of run, and ways to look into a store's files."""

import sqlite3
from contextlib import closing

import duckdb
from pydantic import BaseModel

from bt_decision import Flow
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Boundary,
    Decide,
    HumanGate,
    Rule,
    Signal,
    selector,
    sequence,
)


class Application(BaseModel):
    amount: int
    address: str
    statement: str = ""


def score(amount: int, address: str, statement: str) -> float:
    if amount == 13:
        raise ValueError(f"no score for {address}")
    return amount / 40_000


def pay_out(address: str) -> str:
    return f"sent to {address}"


credit = Flow(
    "credit",
    input=Application,
    params={"reject_at": 0.7},
    root=sequence(
        "assess",
        Signal("risk", score),
        selector("policy", Rule("too risky", "risk >= reject_at", "reject"), Decide("approve")),
        Boundary(
            "large loan",
            "outcome == 'approve' and amount > 7_500",
            then=HumanGate("review", role="officer", deadline="48h"),
        ),
        Boundary("tiny loan", "amount < 10", then=AsyncAction("check", "checks")),
    ),
    on={"approve": Action("pay out", pay_out, once_per="address")},
)


def case(name, amount, statement=None):
    """Every value of it holds the text `secret-NAME`."""
    statement = f"secret-{name} " * 500 if statement is None else statement
    return {"amount": amount, "address": f"secret-{name} Street", "statement": statement}


def fill(engine):
    amounts = {"paid": 500, "refused": 39_000, "reviewed": 9_000, "gone": 700}
    amounts |= {"waiting": 8_000, "working": 5, "broken": 13}
    for name, amount in amounts.items():
        engine.start(credit, case(name, amount), id=name)
    engine.answer("reviewed:1", "approve", "ana", ["officer"], "secret-reviewed is known to us")
    engine.claim("working:1", "robot")
    engine.erase("gone", by="dpo", reason="On request")
    engine.start(credit, case("last", 38_000, ""), id="last")


def in_journal(store, *statements):
    """Run SQL on the journal's file. Returns the last statement's rows."""
    with closing(sqlite3.connect(store / "journal.sqlite")) as db, db:
        return [db.execute(statement).fetchall() for statement in statements][-1]


def in_ledger(store, statement):
    with duckdb.connect(store / "ledger.duckdb") as db:
        return db.execute(statement).fetchall()


def places_of(store, text):
    """The files that hold the text, and the ledger's tables that do once decompressed."""
    files = (path for path in store.rglob("*") if path.is_file())
    found = {path.name for path in files if text.encode() in path.read_bytes()}
    with duckdb.connect(store / "ledger.duckdb", read_only=True) as db:
        tables = db.execute("SELECT schema_name || '.' || table_name FROM duckdb_tables()")
        for (table,) in tables.fetchall():
            query = f"SELECT 1 FROM {table} whole WHERE contains(whole::VARCHAR, ?)"
            found |= {table for _ in db.execute(query, [text]).fetchall()}
    return found
