"""`simulate` beside py_trees and bonsai-bt on the loan workload, and where its time goes.

python -m benchmarks.simulation [--quick]
"""

import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

from benchmarks import loan
from benchmarks.timing import Contender, Stopwatch, interleave, show
from benchmarks.workload import Case
from bt_decision import Engine, simulate
from bt_decision.analysis.simulation import Person, lognormal, simulator
from bt_decision.analysis.simulation.workers import worker_count

FIXED = {"review": loan.ANSWER}
OURS, BASELINE, GOAL = "simulate, one core", "py_trees, reused tree", "bonsai-bt, reused tree"


def peer(name: str, cases: list[Case]) -> Contender:
    def contender(folder: Path) -> tuple[int, float]:
        with import_module(f"benchmarks.peers.{name}").session() as decide, Stopwatch() as watch:
            results = list(map(decide, cases))
        assert results == list(map(loan.reference, cases))
        return len(cases), watch.seconds

    return contender


def ours(cases: list[Case], respond: object = FIXED, workers: int = 1) -> Contender:
    """Each call starts cold: it learns and compiles its paths, and validates every case."""

    def contender(folder: Path) -> tuple[int, float]:
        with Stopwatch() as watch:
            report = simulate(loan.flow, cases, respond, workers=workers)
        assert report.outcomes == list(map(loan.decision, cases))
        assert report.reviews == sum(map(loan.is_gated, cases))
        return len(cases), watch.seconds

    return contender


def stepping(contender: Contender) -> Contender:
    def without_shortcut(folder: Path) -> tuple[int, float]:
        with patch.object(simulator, "_FEW", sys.maxsize):
            return contender(folder)

    return without_shortcut


def compare(cases: list[Case], rounds: int) -> None:
    few, cores = cases[: len(cases) // 50], worker_count(None)
    modelled = {"review": Person(loan.ANSWER, delay=lognormal("2h", "2d"))}
    contenders = {BASELINE: peer("py_trees", few)}
    if find_spec("bonsai_bt"):
        contenders[GOAL] = peer("bonsai", cases[: len(cases) // 5])
    contenders |= {
        OURS: ours(cases),
        f"simulate, {len(few):,} cases only": ours(few),
        f"simulate, {cores} cores": ours(cases, workers=cores),
        "random delays, one core": ours(cases[: len(cases) // 10], modelled),
        f"random delays, {cores} cores": ours(cases[: len(cases) // 10], modelled, cores),
        "every case step by step": stepping(ours(few)),
    }
    rates, _ = interleave(contenders, rounds)
    peers = [name for name in (BASELINE, GOAL) if name in rates]
    show(
        f"{len(cases):,} loan cases, a third of them reviewed; median of {rounds} rounds",
        ("", "cases/s", "µs a case", *(f"× {name.partition(',')[0]}" for name in peers)),
        [
            (name, f"{rate:,.0f}", f"{1e6 / rate:.2f}", *(f"{rate / rates[p]:.2f}" for p in peers))
            for name, rate in rates.items()
        ],
    )


def breakdown(cases: list[Case]) -> None:
    validate = loan.Loan.__pydantic_validator__.validate_python

    def micros(work: Callable[[], object]) -> float:
        times = []
        for _ in range(3):
            began = time.process_time()
            work()
            times.append(time.process_time() - began)
        return min(times) / len(cases) * 1e6

    def validating() -> None:
        for case in cases:
            validate(case, by_name=True)

    def signalling() -> None:
        for case in cases:
            loan.intent(amount=case["amount"])
            loan.risk(risk_score=case["risk_score"])

    whole = micros(lambda: simulate(loan.flow, cases, FIXED))
    parts = {
        "pydantic's validation": micros(validating),
        "the two signals": micros(signalling),
        "learning and compiling paths": micros(lambda: simulate(loan.flow, cases[:500], FIXED)),
    }
    parts["value checks, expressions and counting"] = whole - sum(parts.values())
    rows = [(name, f"{part:.2f}", f"{part / whole:.0%}") for name, part in parts.items()]
    show("Where one core's time goes", ("", "µs a case", "share"), rows)


def stream(count: int) -> None:
    """Run in a process of its own, to measure that process's peak memory."""
    import resource

    cases = loan.cases(1000, "mixed")
    with Stopwatch() as watch:
        report = simulate(loan.flow, map(dict, islice(cycle(cases), count)), FIXED, keep=False)
    once = Counter(map(loan.decision, cases))
    assert report.counts == {outcome: n * count // 1000 for outcome, n in once.items()}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(watch.seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))


def memory(largest: int) -> None:
    rows = []
    for count in (largest // 100, largest):
        # By way of a shell, since a direct child would start with this process's peak as its own.
        program = f"from benchmarks.simulation import stream; stream({count})"
        command = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, program]
        seconds, peak = map(float, subprocess.check_output(command, text=True).split())
        rows.append((f"{count:,}", f"{seconds:.2f}", f"{peak:.0f}"))
    show("Cases from an iterator, keep=False", ("cases", "seconds", "peak MB"), rows)


def what_if(count: int) -> None:
    with Engine(":memory:") as engine:
        for run in engine.start_many(loan.flow, loan.cases(count, "mixed")):
            for wait in run.waits:
                engine.answer(wait.id, loan.ANSWER, by="ana")
        with Stopwatch() as watch:
            report = engine.what_if(loan.flow)
    assert (report.runs, report.differences) == (count, {})
    show("what_if", ("recorded runs", "runs/s"), [(f"{count:,}", f"{count / watch.seconds:,.0f}")])


def main() -> None:
    count = 50_000 if "--quick" in sys.argv else 500_000
    cases = loan.cases(count, "mixed")
    compare(cases, 3)
    breakdown(cases)
    if os.name == "posix":
        memory(2 * count)
    what_if(count // 100)


if __name__ == "__main__":
    main()
