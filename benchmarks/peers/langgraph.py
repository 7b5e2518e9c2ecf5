"""LangGraph with its SQLite checkpointer, durability "sync" and synchronous=FULL."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from benchmarks import workload as w


class Loan(TypedDict, total=False):
    case: w.Case
    intent: str
    risk: float
    confidence: float
    decision: str
    escalate: bool
    answer: str
    outcome: str


def risk(s: Loan) -> Loan:
    score, confidence = w.risk_signal(s["case"])
    return {"risk": score, "confidence": confidence}


def final(s: Loan) -> Loan:
    return {"outcome": w.final_action(s["intent"], s["decision"], s.get("answer"))}


def build(saver: SqliteSaver) -> Any:
    g: Any = StateGraph(Loan)
    g.add_node("intent", lambda s: {"intent": w.intent_signal(s["case"])})
    g.add_node("risk", risk)
    g.add_node("rules", lambda s: {"decision": w.decide(s["case"], s["risk"])})
    g.add_node("boundary", lambda s: {"escalate": w.needs_human(s["decision"], s["confidence"])})
    g.add_node("gate", lambda s: {"answer": interrupt(s["decision"])})
    g.add_node("final", final)
    for edge in ((START, "intent"), ("intent", "risk"), ("risk", "rules"), ("rules", "boundary")):
        g.add_edge(*edge)
    g.add_conditional_edges("boundary", lambda s: "gate" if s["escalate"] else "final")
    g.add_edge("gate", "final")
    g.add_edge("final", END)
    return g.compile(checkpointer=saver)


def run(graph: Any, durability: str, case: w.Case) -> str:
    thread = {"configurable": {"thread_id": case["id"]}}
    state = graph.invoke({"case": case}, thread, durability=durability)
    if "__interrupt__" in state:
        state = graph.invoke(Command(resume=w.ANSWER), thread, durability=durability)
    return str(state["outcome"])


@contextmanager
def session(folder: Path) -> Iterator[Callable[[w.Case], str]]:
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        os.environ[f"{prefix}_TRACING"] = os.environ[f"{prefix}_TRACING_V2"] = "false"
    with closing(sqlite3.connect(folder / "langgraph.sqlite", check_same_thread=False)) as db:
        db.execute("PRAGMA synchronous=FULL")
        saver = SqliteSaver(db)
        saver.setup()
        yield partial(run, build(saver), "sync")
