"""DBOS on SQLite (WAL, synchronous=FULL) or on PostgreSQL, without Conductor or OTLP."""

import queue
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, SetWorkflowID

from benchmarks import workload as w

intent_step = DBOS.step()(w.intent_signal)
risk_step = DBOS.step()(w.risk_signal)
rules_step = DBOS.step()(w.decide)
boundary_step = DBOS.step()(w.needs_human)
final_step = DBOS.step()(w.final_action)
at_gate: queue.SimpleQueue[str] = queue.SimpleQueue()


@DBOS.workflow()
def loan(case: w.Case) -> str:
    intent = intent_step(case)
    risk, confidence = risk_step(case)
    decision = rules_step(case, risk)
    answer = None
    if boundary_step(decision, confidence):
        at_gate.put(case["id"])  # Kind to DBOS: set_event/get_event would cost more.
        answer = DBOS.recv("review", timeout_seconds=3600)
    return final_step(intent, decision, answer)


def run_straight(case: w.Case) -> str:
    with SetWorkflowID(case["id"]):
        return loan(case)


def run_gated(case: w.Case) -> str:
    with SetWorkflowID(case["id"]):
        handle = DBOS.start_workflow(loan, case)
    DBOS.send(at_gate.get(timeout=30), w.ANSWER, "review")
    return handle.get_result()


@sa.event.listens_for(sa.Engine, "connect")
def _tune(db: Any, _record: object) -> None:
    if isinstance(db, sqlite3.Connection):
        db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")


@contextmanager
def session(store: Path | str) -> Iterator[Callable[[w.Case], str]]:
    config: Any = {"name": "loan", "enable_otlp": False, "log_level": "ERROR"}
    if isinstance(store, str):
        config |= {"system_database_url": store, "notification_coalesce_sec": 0.001}
    else:
        config["system_database_url"] = f"sqlite:///{store / 'dbos.sqlite'}"
        config["notification_listener_polling_interval_sec"] = 0.001
    DBOS(config=config)
    DBOS.launch()
    try:
        yield lambda case: run_gated(case) if w.is_gated(case) else run_straight(case)
    finally:
        DBOS.destroy()
