"""Shapes that the engine was not tuned for, each at one size and at ten times that.

The last column is how the cost of one unit of work grew. 1× means that cost follows the work.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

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
    Deadline,
    ForEach,
    Retry,
    Signal,
    SignOff,
    parallel,
    sequence,
)


class Case(BaseModel):
    flags: list[bool] = []
    lines: list[str] = []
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


def from_a_queue(engine: Engine, items: int) -> int:
    task = Retry("r", AsyncAction("t", "queue", timeout="48h", args=["item"]))
    case = Case(lines=[f"line {n} " * 10 for n in range(items)])
    run = engine.start(Flow("f", ForEach("each", "lines", task), input=Case), case)
    while wait := engine.claim_task("queue", "worker"):
        run = engine.complete(wait.id, len(wait.args["item"]))
    assert run.status == "completed"
    return items


def all_overdue(engine: Engine, items: int) -> int:
    task = Deadline("d", timedelta(microseconds=1), AsyncAction("t"), Signal("late", lambda: True))
    flow = Flow("f", ForEach("each", "flags", task), input=Case)
    run = engine.start(flow, Case(flags=[True] * items))
    assert engine.sweep() == [run.id] and engine.get(run.id).status == "completed"
    return items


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
    "Items with a task under a Retry, claimed from a queue": ("item", 1000, from_a_queue),
    "The same, at the limit of a list": ("item", 10_000, from_a_queue),
    "Items whose deadlines all pass at once": ("item", 1000, all_overdue),
    "Tasks open at once in a parallel": (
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
        rounds = [(timer(n // 10), timer(n)) for _ in range(1 if unit == "row" else 3)]
        small, large = map(median, zip(*rounds, strict=True))
        rows.append([name, f"{n:,}", f"{large:,.1f} µs per {unit}", f"{large / small:.1f}×"])
    show("Shapes", ("Shape", "Size", "Cost", "Against a tenth of the size"), rows)
    show("Start-up", ("Command", "Time"), start_up())


if __name__ == "__main__":
    main()
