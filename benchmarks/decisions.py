"""Durable decisions on the loan workload, beside other engines, at equal durability.

Our time runs until the engine is closed, so it includes bringing the ledger up to date. Everyone's
imports are done before the clock starts, except for `btd run`, which is timed as a whole process.
"""

import argparse
import asyncio
import csv
import os
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import duckdb

from benchmarks import workload
from benchmarks.loan import flow
from benchmarks.timing import Contender, Stopwatch, interleave, show
from benchmarks.workload import ANSWER, Case
from bt_decision import AsyncEngine, Engine, Run

PEERS = {"Burr": "burr", "LangGraph": "langgraph", "DBOS": "dbos"}
WARM_UP = workload.cases(20, "mixed", seed=1)
COMPLETED = "select count(*) from runs where status = 'completed'"


def require_right(results: Sequence[Any], cases: Sequence[Case]) -> None:
    if list(results) != [workload.reference(case) for case in cases]:
        raise SystemExit("Some outcomes differ from the reference.")


def peer(module: str, cases: list[Case], store: Path | str) -> tuple[int, float]:
    with import_module(f"benchmarks.peers.{module}").session(store) as decide:
        for case in WARM_UP:
            decide(case)
        with Stopwatch() as watch:
            results = [decide(case) for case in cases]
    require_right(results, cases)
    return len(cases), watch.seconds


def decide(engine: Engine, case: Case) -> Run:
    run = engine.start(flow, case, id=case["id"])
    return engine.answer(run.waits[0].id, ANSWER, by="ana") if run.status == "waiting" else run


def warmed_up(store: Path | str) -> Engine:
    engine = Engine(store, flow)
    for case in WARM_UP:
        decide(engine, case)
    engine.sql(COMPLETED)
    return engine


def close_caught_up(engine: Engine, store: Path | str) -> None:
    if not isinstance(store, Path):  # On PostgreSQL, a ledger catches up only when it is asked.
        engine.sql(COMPLETED)
    engine.close()


def require_in_ledger(store: Path | str, runs: int) -> None:
    """Reads the file as it was left. An Engine would catch it up first, off the clock."""
    folder = store if isinstance(store, Path) else Path(os.environ["BTD_LEDGERS"])
    newest = max(folder.rglob("ledger.duckdb"), key=os.path.getmtime)
    with duckdb.connect(newest, read_only=True) as db:
        if db.execute(COMPLETED).fetchall() != [(runs,)]:
            raise SystemExit("The ledger lacks some runs.")


def one_call_each(cases: list[Case], store: Path | str) -> tuple[int, float]:
    engine = warmed_up(store)
    with Stopwatch() as watch:
        results = [decide(engine, case).blackboard["final"] for case in cases]
        close_caught_up(engine, store)
    require_in_ledger(store, len(WARM_UP) + len(cases))
    require_right(results, cases)
    return len(cases), watch.seconds


def from_asyncio(cases: list[Case], store: Path, at_once: int = 32) -> tuple[int, float]:
    async def main() -> list[Run]:
        async with AsyncEngine(store, flow) as engine:

            async def share(some: list[Case]) -> list[Run]:
                return [await engine.start(flow, case, id=case["id"]) for case in some]

            size = -(-len(cases) // at_once)
            shares = (share(cases[n : n + size]) for n in range(0, len(cases), size))
            return [run for runs in await asyncio.gather(*shares) for run in runs]

    warmed_up(store).close()
    with Stopwatch() as watch:
        runs = asyncio.run(main())
    require_in_ledger(store, len(WARM_UP) + len(cases))
    require_right([run.blackboard["final"] for run in runs], cases)
    return len(cases), watch.seconds


def in_batches(cases: list[Case], store: Path | str) -> tuple[int, float]:
    engine = warmed_up(store)
    with Stopwatch() as watch:
        runs = engine.start_many(flow, cases, id_field="id")
        close_caught_up(engine, store)
    require_in_ledger(store, len(WARM_UP) + len(cases))
    require_right([run.blackboard["final"] for run in runs], cases)
    return len(cases), watch.seconds


def from_a_file(cases: list[Case], folder: Path) -> tuple[int, float]:
    with (folder / "cases.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(cases[0]))
        writer.writeheader()
        writer.writerows(cases)
    command = [sys.executable, "-m", "bt_decision", "run", "benchmarks.loan:flow"]
    command += [str(folder / "cases.csv"), "--id", "id", "--store", str(folder / "store")]
    with Stopwatch() as watch:
        subprocess.run(command, check=True, capture_output=True)
    require_in_ledger(folder / "store", len(cases))
    with Engine(folder / "store") as engine:
        outcomes = engine.sql("select outcome from runs order by run_id").fetchall()
    if outcomes != [(workload.decision(case),) for case in cases]:
        raise SystemExit("Some outcomes differ from the reference.")
    return len(cases), watch.seconds


def measure(n: int, rounds: int, peers: Sequence[str]) -> list[list[str]]:
    straight, gated = workload.cases(n, "straight"), workload.cases(n, "gated")
    many = workload.cases(40 * n, "straight")
    contenders: dict[str, Contender] = {
        "one call each": partial(one_call_each, straight),
        "suspend and resume": partial(one_call_each, gated),
        "asyncio": partial(from_asyncio, straight),
        "start_many": partial(in_batches, many),
        "btd run": partial(from_a_file, many),
    }
    for name in peers:
        share = n if name == "Burr" else n // 20  # The slower peers would take minutes.
        contenders[f"{name} straight"] = partial(peer, PEERS[name], straight[:share])
        contenders[f"{name} gated"] = partial(peer, PEERS[name], gated[:share])
    rates, sizes = interleave(contenders, rounds)

    def row(work: str, ours: str, kind: str, must: str, goal: str) -> list[str]:
        theirs = {name: rates[f"{name} {kind}"] for name in peers}
        others = ", ".join(f"{name} {rate:,.0f}/s" for name, rate in theirs.items())
        ratio = rates[ours] / max(theirs.values())
        return [work, f"{rates[ours]:,.0f}/s", others, f"{ratio:.1f}×", must, goal]

    stored = {name: sizes[f"{name} straight"] for name in peers}
    return [
        row("Durable decision, one call each", "one call each", "straight", "2.5×", "4×"),
        row("Suspend, then resume from the store", "suspend and resume", "gated", "2×", "3×"),
        row("AsyncEngine, 32 calls at once", "asyncio", "straight", "", ""),
        row("start_many", "start_many", "straight", "15×", "40×"),
        row("btd run on a large file", "btd run", "straight", "15×", "40×"),
        [
            "Bytes per run, journal and ledger",
            f"{sizes['btd run']:,.0f}",
            ", ".join(f"{name} {size:,.0f}" for name, size in stored.items()),
            f"{min(stored.values()) / sizes['btd run']:.1f}×",
            "",
            "1×",
        ],
    ]


HEADER = ("Work", "bt_decision", "Peers", "Ratio to the best peer", "Must", "Goal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000, help="for one call each")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    options = parser.parse_args()
    show("The loan workload", HEADER, measure(options.cases, options.rounds, options.peers))


if __name__ == "__main__":
    main()
