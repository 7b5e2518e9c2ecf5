"""What a large inbox costs, and whether signals under a parallel really overlap.

Two stores, one with 1,000 runs waiting and one with 100,000, take turns at each call, so that the
machine's moods fall on both alike. Memory is that of a fresh process making the same calls.
"""

import argparse
import asyncio
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

from pydantic import BaseModel

from benchmarks.timing import Stopwatch, show
from bt_decision import AsyncEngine, Engine, Flow
from bt_decision.nodes import Escalation, HumanGate, Signal, parallel

FEW, CALLS, PAGE = 1000, 200, 50
MOST_RATIO = 2
SIGNAL_SECONDS = 0.2


class Claim(BaseModel):
    amount: int


flow = Flow(
    "claims",
    HumanGate("review", role="officer", deadline="30d", escalate=Escalation("7d", role="manager")),
    input=Claim,
)


def fill(store: Path, runs: int) -> None:
    with Engine(store) as engine:
        for started in engine.start_each(flow, ((f"C{n}", {"amount": n}) for n in range(runs))):
            assert started.run is not None and started.run.status == "waiting"


def calls_on(engine: Engine, runs: int, half: int) -> dict[str, Callable[[], bool]]:
    """Each call says whether it gave the right result. Answers fall all over the store."""
    chosen = Random(0).sample(range(runs), 2 * CALLS + 1)
    middle = engine.get(f"C{min(chosen, key=lambda n: abs(n - runs // 2))}").waits
    unanswered = iter(chosen[half::2])

    def answer() -> bool:
        run = engine.answer(f"C{next(unanswered)}:1", "approve", "ana", ["officer"])
        return run.outcome == "approve"

    def page(**where: object) -> bool:
        return len(engine.waits(role="officer", limit=PAGE, **where)) == PAGE  # type: ignore[arg-type]

    return {
        "answer": answer,
        f"first page of {PAGE}": page,
        f"a page of {PAGE} from the middle": partial(page, after=middle[0] if middle else None),
        f"one person's page of {PAGE}": partial(page, by="ana"),
        "idle sweep": lambda: engine.sweep() == [],
    }


def call_seconds(stores: dict[int, Path]) -> dict[str, list[float]]:
    """Each call's median time on each store."""
    with ExitStack() as stack:
        calls = [
            calls_on(stack.enter_context(Engine(store, flow)), runs, half=0)
            for runs, store in stores.items()
        ]
        medians, order = {}, Random(0)
        for name in reversed(calls[0]):
            samples: list[list[float]] = [[] for _ in calls]
            for _ in range(CALLS):
                # In a fixed order, a busy machine's time slices can keep falling on one store.
                for own, seconds in order.sample(list(zip(calls, samples, strict=True)), 2):
                    with Stopwatch() as watch:
                        assert own[name]()
                    seconds.append(watch.seconds)
            medians[name] = [median(seconds) for seconds in samples]
    return dict(reversed(medians.items()))


def peak_mib(store: Path, runs: int) -> float:
    """Run in a process of its own. Closing, which brings the ledger up to date, is included."""
    with Engine(store, flow) as engine:
        for call in calls_on(engine, runs, half=1).values():
            assert all(call() for _ in range(CALLS))
    # getrusage would report the parent's peak, which a new process inherits.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def overlap_seconds(folder: Path) -> dict[str, float]:
    def blocking() -> None:
        time.sleep(SIGNAL_SECONDS)

    async def awaiting() -> None:
        await asyncio.sleep(SIGNAL_SECONDS)

    def five(agent: Callable[[], object]) -> Flow:
        return Flow("panel", parallel("all", *(Signal(f"agent {n}", agent) for n in range(5))))

    def from_threads(panel: Flow) -> float:
        with Engine(folder) as engine, Stopwatch() as watch:
            assert engine.start(panel, {}).status == "completed"
        return watch.seconds

    async def from_asyncio(panel: Flow) -> float:
        async with AsyncEngine(folder) as engine:
            with Stopwatch() as watch:
                assert (await engine.start(panel, {})).status == "completed"
        return watch.seconds

    ways: dict[str, Callable[[], float]] = {
        "Engine, plain functions": lambda: from_threads(five(blocking)),
        "Engine, async functions": lambda: from_threads(five(awaiting)),
        "AsyncEngine, plain functions": lambda: asyncio.run(from_asyncio(five(blocking))),
        "AsyncEngine, async functions": lambda: asyncio.run(from_asyncio(five(awaiting))),
    }
    return {name: median(way() for _ in range(5)) for name, way in ways.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="runs in the larger store")
    many = parser.parse_args().runs
    with tempfile.TemporaryDirectory(prefix="btd-bench-") as folder:
        stores = {runs: Path(folder) / str(runs) for runs in (FEW, many)}
        for runs, store in stores.items():
            fill(store, runs)
        costs = {name: [1000 * s for s in pair] for name, pair in call_seconds(stores).items()}
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
            memory = list(fresh.map(peak_mib, stores.values(), stores))
        overlaps = overlap_seconds(Path(folder) / "panel")
    figures = {f"{name}, ms": pair for name, pair in costs.items()} | {"peak memory, MiB": memory}
    show(
        "With many runs waiting",
        ("", f"{FEW:,} runs", f"{many:,} runs", "ratio"),
        [(name, f"{a:.3f}", f"{b:.3f}", f"{b / a:.2f}×") for name, (a, b) in figures.items()],
    )
    show(
        f"Five signals of {1000 * SIGNAL_SECONDS:.0f} ms under a parallel",
        ("", "ms", "against one signal"),
        [(name, f"{1000 * s:.0f}", f"{s / SIGNAL_SECONDS:.2f}×") for name, s in overlaps.items()],
    )
    if over := [name for name, (a, b) in figures.items() if b > MOST_RATIO * a]:
        sys.exit(f"More than {MOST_RATIO} times the cost: {'; '.join(over)}")


if __name__ == "__main__":
    main()
