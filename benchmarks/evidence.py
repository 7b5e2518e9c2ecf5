"""Reading the record of a large store: verify against start_many, and explain at two sizes.

    python -m benchmarks.evidence [RUNS]

Each measurement has a process of its own, so that its peak memory is its own too.
"""

import resource
import statistics
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.loan import cases, flow
from benchmarks.timing import Stopwatch, show
from bt_decision import Engine

SMALL = 1_000
CHUNK = 10_000
Job = Callable[[Path, int], float]


def write(store: Path, runs: int) -> float:
    """With the ledger caught up, which closing does."""
    chunk, numbers = cases(min(runs, CHUNK), "mixed"), iter(range(runs))
    with Stopwatch() as watch, Engine(store) as engine:
        while ids := list(islice(numbers, CHUNK)):
            batch = [case | {"id": _id(n)} for n, case in zip(ids, chunk, strict=False)]
            engine.start_many(flow, batch, id_field="id")
    return watch.seconds


def verify(store: Path, runs: int) -> float:
    with Engine(store) as engine, Stopwatch() as watch:
        report = engine.verify()
    assert report.ok and report.runs == runs, report
    return watch.seconds


def verify_anchored(store: Path, runs: int) -> float:
    with Engine(store) as engine:
        kept = engine.anchor()
        with Stopwatch() as watch:
            report = engine.verify(kept)
    assert report.ok and report.runs == runs, report
    return watch.seconds


def anchor(store: Path, runs: int) -> float:
    with Engine(store) as engine, Stopwatch() as watch:
        engine.anchor()
    return watch.seconds


def receipt(store: Path, runs: int) -> float:
    with Engine(store) as engine, Stopwatch() as watch:
        issued = engine.receipt(_id(runs // 2))
    assert issued.verify().ok
    return watch.seconds


def explain(store: Path, runs: int) -> float:
    return _median(store, runs, lambda engine, run_id: str(engine.explain(run_id)))


def replay(store: Path, runs: int) -> float:
    return _median(store, runs, Engine.replay)


def erase(store: Path, runs: int) -> float:
    with Engine(store) as engine:
        ids = map(_id, Random(2).sample(range(runs), runs))
        finished = list(islice((one for one in ids if engine.get(one).status == "completed"), 100))
        with Stopwatch() as watch:
            engine.erase(finished, by="benchmark")
    return watch.seconds


JOBS: dict[str, Job] = {
    "start_many": write,
    "verify": verify,
    "verify against an anchor": verify_anchored,
    "anchor": anchor,
    "receipt": receipt,
    "explain one run": explain,
    "replay one run": replay,
    "erase 100 runs": erase,
}


def _id(number: int) -> str:
    return f"L-{number:07}"


def _median(store: Path, runs: int, call: Callable[[Engine, str], object]) -> float:
    samples = []
    with Engine(store) as engine:
        for number in Random(1).choices(range(runs), k=500):
            with Stopwatch() as watch:
                assert call(engine, _id(number))
            samples.append(watch.seconds)
    return statistics.median(samples)


class Cost(NamedTuple):
    """`seconds` is the timed call's. The others are its whole process's, start-up included."""

    seconds: float
    cpu_seconds: float
    peak_mib: float

    def cells(self) -> list[str]:
        return [f"{self.seconds:.5f}", f"{self.cpu_seconds:.1f}", f"{self.peak_mib:.0f}"]


def _cost(job: Job, store: Path, runs: int) -> Cost:
    seconds, used = job(store, runs), resource.getrusage(resource.RUSAGE_SELF)
    peak = used.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)
    return Cost(seconds, used.ru_utime + used.ru_stime, peak)


def measure(runs: int) -> dict[str, Cost]:
    """Every job in turn, on one new store."""
    with (
        tempfile.TemporaryDirectory(prefix="btd-bench-") as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        return {
            name: pool.submit(_cost, job, Path(folder), runs).result() for name, job in JOBS.items()
        }


def main(runs: int = 1_000_000) -> None:
    small, large = measure(SMALL), measure(runs)
    rows = [[name, *small[name].cells(), *large[name].cells()] for name in JOBS]
    header = ["", *(text for n in (SMALL, runs) for text in (f"{n:,} runs: s", "CPU s", "MiB"))]
    show("The record as evidence", header, rows)
    for name in ("verify", "verify against an anchor"):
        ratio = large["start_many"].seconds / large[name].seconds
        print(f"{name}: {ratio:.2f}× the speed of start_many")
    growth = large["explain one run"].seconds / small["explain one run"].seconds
    print(f"explain: {growth:.2f}× its cost at {SMALL:,} runs")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
