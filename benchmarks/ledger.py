"""The ledger on a large store: streaming, each report, a page of runs, and checking the file.

    python -m benchmarks.ledger [--runs 1000000] [--store FOLDER]

The store holds the loan workload, with every run labelled and one review in twenty answered. With
--store it is kept, and used again. Each figure is from a process of its own, so that its peak
memory is its own.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from random import Random

from benchmarks import loan
from bt_decision import Engine
from bt_decision.ledger import reports

CHUNK = 20_000
PAGE = "SELECT * FROM runs WHERE {} ORDER BY position DESC LIMIT 50"
QUERIES = {
    "page of runs": PAGE.format("true"),
    "page of runs, searched": PAGE.format("run_id ILIKE '%4217%' OR input ILIKE '%4217%'"),
    "one run's events": "FROM events WHERE run_id = 'mixed-0-0000042' ORDER BY seq",
    "events by type": "SELECT type, count(*) FROM events GROUP BY ALL",
}
Work = Callable[[Engine], object]


def fill(store: Path, runs: int) -> None:
    random, deciding = Random(1), 0.0
    with Engine(store, loan.flow) as engine:
        for seed, done in enumerate(range(0, runs, CHUNK)):
            cases = loan.cases(min(CHUNK, runs - done), "mixed", seed)
            began = time.perf_counter()
            started = engine.start_many(loan.flow, cases, id_field="id")
            deciding += time.perf_counter() - began
            for run in [run for run in started if run.status == "waiting"][::20]:
                option = "approve" if random.random() < 0.8 else "reject"
                engine.answer(run.waits[0].id, option, by=f"reviewer {random.randrange(20)}")
            engine.label_many(
                (case["id"], "reject" if random.random() < case["risk_score"] / 2 else "approve")
                for case in cases
            )
    print(f"start_many, with the ledger streaming beside it: {deciding:.1f} s")


def measure(store: Path, work: Work) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and the peak of memory in MB."""
    with Engine(store) as engine:
        engine.sql("SELECT 1")
        wall, cpu = time.perf_counter(), time.process_time()
        work(engine)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return wall, cpu, peak / (1e6 if sys.platform == "darwin" else 1e3)


def report(name: str, engine: Engine) -> None:
    params = {"field": "amount"} if name == "by-field" else {}
    if not engine.report(name, **params):
        raise SystemExit(f"The report {name} is empty.")


def query(text: str, engine: Engine) -> None:
    engine.sql(text)


def check_ledger(engine: Engine) -> None:
    if differences := engine._ledger.verify():
        raise SystemExit(differences[0])


def run(store: Path, runs: int) -> None:
    apart = partial(ProcessPoolExecutor, 1, get_context("spawn"))
    if not store.exists():
        with apart() as process:
            process.submit(fill, store, runs).result()
    works: dict[str, Work] = {"rebuild": Engine.rebuild, "verify the ledger": check_ledger}
    works |= {f"report {name}": partial(report, name) for name in reports.names()}
    works |= {name: partial(query, text) for name, text in QUERIES.items()}
    print(f"{'':24}{'seconds':>9}{'CPU s':>9}{'peak MB':>9}")
    for name, work in works.items():
        with apart() as process:
            wall, cpu, peak = process.submit(measure, store, work).result()
        print(f"{name:24}{wall:9.3f}{cpu:9.3f}{peak:9.0f}", flush=True)
    with Engine(store) as engine:
        ((runs,),) = engine.sql("SELECT count(*) FROM runs")
    for name in ("journal.sqlite", "ledger.duckdb"):
        print(
            f"{name}: {(store / name).stat().st_size / runs:,.0f} bytes for each of {runs:,} runs"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--store", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run(options.store or Path(folder, "store"), options.runs)


if __name__ == "__main__":
    main()
