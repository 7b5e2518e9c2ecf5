"""How long `check` and `prove` take on many rules: `python -m benchmarks.proof [RULES]`."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from random import Random

from py_trees.behaviour import Behaviour
from py_trees.decorators import FailureIsSuccess
from pydantic import create_model

from benchmarks.timing import show
from bt_decision import Flow, check, prove
from bt_decision.nodes import (
    Action,
    Boundary,
    Condition,
    Decide,
    HumanGate,
    Rule,
    Signal,
    SignOff,
    parallel,
    selector,
    sequence,
)

FIELDS = 20
Case = create_model("Case", amount=int, **{f"x{n}": int for n in range(FIELDS)})  # type: ignore[call-overload]


def score(amount: int) -> float:
    return amount / 40_000


def pay(amount: int) -> None:
    """Never called: nothing is run."""


def comparison(random: Random) -> str:
    return f"x{random.randrange(FIELDS)} {random.choice('<>')} {random.randrange(1_000)}"


def ladder(count: int, random: Random) -> list[Behaviour]:
    rules = (
        Rule(f"r{n}", f"risk > {1 - (n + 1) / (count + 1):.6f}", ("approve", "reject")[n % 2])
        for n in range(count)
    )
    return [Signal("risk", score), selector("policy", *rules, Decide("approve"))]


def table(count: int, random: Random) -> list[Behaviour]:
    rules = (
        Rule(
            f"r{n}",
            " and ".join(comparison(random) for _ in range(3)),
            random.choice(("approve", "reject")),
        )
        for n in range(count)
    )
    return [selector("policy", *rules, Decide("approve"))]


def independent(count: int, random: Random) -> list[Behaviour]:
    tests = (
        FailureIsSuccess(f"o{n}", Condition(f"c{n}", comparison(random))) for n in range(count)
    )
    return [*tests, Decide("approve")]


def sign_offs(count: int, random: Random) -> list[Behaviour]:
    gates = (Boundary(f"b{n}", comparison(random), then=SignOff(f"g{n}")) for n in range(count))
    return [Decide("approve"), *gates]


def agents(count: int, random: Random) -> list[Behaviour]:
    return [parallel("agents", *(Signal(f"s{n}", score) for n in range(count))), Decide("approve")]


SHAPES = {
    "selector: thresholds on one signal": ladder,
    "selector: three comparisons a rule": table,
    "sequence: independent conditions": independent,
    "sequence: boundaries with sign-offs": sign_offs,
    "parallel: signals": agents,
}


def flow_of(nodes: list[Behaviour]) -> Flow:
    review = Boundary("large", "outcome == 'approve' and amount > 7_500", then=HumanGate("review"))
    root = sequence("root", *nodes, review)
    return Flow("rules", root, input=Case, on={"approve": Action("pay", pay)})


def timed(work: Callable[[], object]) -> tuple[float, object]:
    """The median of three, in CPU seconds. Nothing is cached from one call to the next."""
    samples = []
    for _ in range(3):
        began = time.process_time()
        result = work()
        samples.append(time.process_time() - began)
    return statistics.median(samples), result


def main(count: int = 200) -> None:
    rows = []
    for name, shape in SHAPES.items():
        flow = flow_of(shape(count, Random(1)))
        checking, findings = timed(partial(check, flow))
        proving, proof = timed(partial(prove, flow, "pay", "review", "amount > 7500"))
        codes = [problem.code for problem in findings]  # type: ignore[attr-defined]
        found = "incomplete" if "incomplete" in codes else str(len(codes))
        verdict, states = proof.verdict, proof.states  # type: ignore[attr-defined]
        rows.append([name, f"{checking:.2f}", found, f"{proving:.2f}", verdict, f"{states:,}"])
    header = ["flow", "check, s", "findings", "prove, s", "verdict", "states"]
    show(f"{count} rules, CPU seconds", header, rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
