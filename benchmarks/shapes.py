"""Shapes that the engine was not tuned for, each at one size and at ten times that.

The last column is how the cost of one unit of work grew. 1× means that cost follows the work.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

from py_trees.behaviour import Behaviour
from py_trees.decorators import FailureIsSuccess, Repeat
from pydantic import BaseModel

from benchmarks import decisions, workload
from benchmarks.timing import Stopwatch, show
from bt_decision import Engine, Flow
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Condition,
    ForEach,
    Signal,
    SignOff,
    parallel,
    sequence,
)


class Case(BaseModel):
    flags: list[bool] = []
    text: str = ""


def optional(n: int) -> Behaviour:
    return FailureIsSuccess(f"either {n}", Condition(f"flag {n}", f"flags[{n}]"))


def flagged(engine: Engine, conditions: int, runs: int) -> int:
    flow = Flow("f", sequence("all", *map(optional, range(conditions))), input=Case)
    rng = Random(1)
    cases = [{"flags": [rng.random() < 0.5 for _ in range(conditions)]} for _ in range(runs)]
    assert all(run.status == "completed" for run in engine.start_many(flow, cases))
    return conditions * runs


def answer_all(engine: Engine, root: Behaviour, case: Case) -> None:
    run = engine.start(Flow("f", root, input=Case), case)
    while run.status == "waiting":
        for wait in run.waits:
            if wait.kind == "human":
                run = engine.answer(wait.id, "approve", by="ana")
            else:
                run = engine.complete(wait.id)
    assert run.status == "completed"


def large_value(engine: Engine, steps: int) -> int:
    parts = [
        (Signal(f"size {n}", lambda text: len(text)), SignOff(f"gate {n}")) for n in range(steps)
    ]
    answer_all(engine, sequence("s", *sum(parts, ())), Case(text="x" * 1_000_000))
    return steps


def shaped(root: Callable[[int], Behaviour]) -> Callable[[Engine, int], int]:
    def work(engine: Engine, n: int) -> int:
        answer_all(engine, root(n), Case(flags=[True] * n))
        return n

    return work


def act(name: str = "act") -> Behaviour:
    return Action(name, lambda: None)


SHAPES: dict[str, tuple[str, int, Callable[[Engine, int], int]]] = {
    "Nodes in a tree, 500 runs": ("node", 1000, lambda e, n: 2 * flagged(e, n // 2, 500)),
    "Runs of 40 independent conditions": ("condition", 10_000, lambda e, n: flagged(e, 40, n)),
    "Steps that read a 1 MB value": ("step", 50, large_value),
    "Steps of a loop of tasks": ("step", 1000, shaped(lambda n: Repeat("r", AsyncAction("t"), n))),
    "Steps of a sequence of actions": (
        "step",
        1000,
        shaped(lambda n: sequence("s", *(act(f"a{i}") for i in range(n)))),
    ),
    "Steps of a sequence of gates": (
        "step",
        1000,
        shaped(lambda n: sequence("s", *(SignOff(f"g{i}") for i in range(n)))),
    ),
    "Items with an action each": ("item", 2000, shaped(lambda n: ForEach("each", "flags", act()))),
    "Items with a task each": (
        "item",
        1000,
        shaped(lambda n: ForEach("each", "flags", AsyncAction("t"))),
    ),
    "Tasks open at once in one run": (
        "task",
        300,
        shaped(lambda n: parallel("p", *(AsyncAction(f"t{i}") for i in range(n)))),
    ),
}


def microseconds(work: Callable[[Engine, int], int], n: int) -> float:
    with tempfile.TemporaryDirectory() as folder, Engine(folder) as engine, Stopwatch() as watch:
        units = work(engine, n)
    return watch.seconds / units * 1e6


def microseconds_a_row(rows: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        _, seconds = decisions.from_a_file(workload.cases(rows, "straight"), Path(folder))
    return seconds / rows * 1e6


def start_up() -> list[list[str]]:
    rows = []
    for label, args in (
        ("btd --help", ["-m", "bt_decision", "--help"]),
        ("import Engine", ["-c", "from bt_decision import Engine"]),
    ):
        times = []
        for _ in range(7):
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, *args],
                check=True,
                capture_output=True,
                cwd=Path(__file__).parent.parent,
            )
            times.append(time.perf_counter() - began)
        rows.append([label, f"{sorted(times)[3] * 1000:.0f} ms"])
    return rows


def main() -> None:
    timers = {
        name: (unit, n, partial(microseconds, work)) for name, (unit, n, work) in SHAPES.items()
    }
    timers["btd run on a CSV file"] = "row", 1_000_000, microseconds_a_row
    rows = []
    for name, (unit, n, timer) in timers.items():
        small, large = timer(n // 10), timer(n)
        rows.append([name, f"{n:,}", f"{large:,.1f} µs per {unit}", f"{large / small:.1f}×"])
    show("Shapes", ("Shape", "Size", "Cost", "Against a tenth of the size"), rows)
    show("Start-up", ("Command", "Time"), start_up())


if __name__ == "__main__":
    main()
