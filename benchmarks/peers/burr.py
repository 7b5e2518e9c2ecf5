"""Apache Burr with its SQLite persister in WAL mode, synchronous=FULL, and no tracker."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from burr.core import ApplicationBuilder, State, action, default, when
from burr.core.graph import GraphBuilder
from burr.core.persistence import SQLitePersister

from benchmarks import workload as w


@action(reads=["case"], writes=["intent"])
def intent(state: State) -> State:
    return state.update(intent=w.intent_signal(state["case"]))


@action(reads=["case"], writes=["risk", "confidence"])
def risk(state: State) -> State:
    score, confidence = w.risk_signal(state["case"])
    return state.update(risk=score, confidence=confidence)


@action(reads=["case", "risk"], writes=["decision"])
def rules(state: State) -> State:
    return state.update(decision=w.decide(state["case"], state["risk"]))


@action(reads=["decision", "confidence"], writes=["escalate"])
def boundary(state: State) -> State:
    return state.update(escalate=w.needs_human(state["decision"], state["confidence"]))


@action(reads=[], writes=["answer"])
def gate(state: State, answer: str) -> State:
    return state.update(answer=answer)


@action(reads=["intent", "decision", "answer"], writes=["outcome"])
def final(state: State) -> State:
    return state.update(outcome=w.final_action(state["intent"], state["decision"], state["answer"]))


GRAPH = (
    GraphBuilder()
    .with_actions(intent, risk, rules, boundary, gate, final)
    .with_transitions(("intent", "risk"), ("risk", "rules"), ("rules", "boundary"))
    .with_transitions(("boundary", "gate", when(escalate=True)), ("boundary", "final", default))
    .with_transitions(("gate", "final"))
    .build()
)


def builder(store: SQLitePersister, run_id: str) -> Any:
    named: Any = ApplicationBuilder().with_graph(GRAPH).with_identifiers(run_id, "loans")
    return named.with_state_persister(store)


def run(store: SQLitePersister, case: w.Case) -> str:
    app = builder(store, case["id"]).with_state(case=case, answer=None).with_entrypoint("intent")
    _, _, state = app.build().run(halt_before=["gate"], halt_after=["final"])
    if "outcome" not in state:  # Suspended: resume from the database, not from memory.
        app = builder(store, case["id"]).initialize_from(store, True, {}, "intent")
        _, _, state = app.build().run(halt_after=["final"], inputs={"answer": w.ANSWER})
    return str(state["outcome"])


@contextmanager
def session(folder: Path) -> Iterator[Callable[[w.Case], str]]:
    path = folder / "burr.sqlite"
    db = sqlite3.connect(path, check_same_thread=False)  # Any thread may collect its persister.
    db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
    with SQLitePersister(str(path), connection=db) as store:
        store.initialize()
        yield partial(run, store)
