"""py_trees alone on one reused tree. Nothing is stored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from py_trees.behaviour import Behaviour
from py_trees.blackboard import Client
from py_trees.common import Access, Status
from py_trees.composites import Selector, Sequence

from benchmarks import workload as w

KEYS = ("case", "intent", "risk", "confidence", "decision", "answer", "outcome")


class Leaf(Behaviour):
    """Succeeds unless its function returns False."""

    def __init__(self, name: str, fn: Callable[[], object], otherwise: Status = Status.FAILURE):
        super().__init__(name)
        self.fn, self.otherwise = fn, otherwise

    def update(self) -> Status:
        return self.otherwise if self.fn() is False else Status.SUCCESS


def build() -> tuple[Behaviour, Client]:
    bb = Client(name="loan")
    for key in KEYS:
        bb.register_key(key, Access.WRITE)

    def intent() -> None:
        bb.intent = w.intent_signal(bb.case)

    def risk() -> None:
        bb.risk, bb.confidence = w.risk_signal(bb.case)

    def choose(decision: str) -> Leaf:
        return Leaf(decision, partial(setattr, bb, "decision", decision))

    def rule(test: Callable[[w.Case, float], bool], decision: str) -> Behaviour:
        return Sequence(
            "rule", True, [Leaf("if", lambda: test(bb.case, bb.risk)), choose(decision)]
        )

    def final() -> None:
        bb.outcome = w.final_action(bb.intent, bb.decision, bb.answer)

    rules = Selector("rules", True, [*(rule(*r) for r in w.RULES), choose("approve")])
    inside = Leaf("inside", lambda: not w.needs_human(bb.decision, bb.confidence))
    gate = Leaf("gate", lambda: bb.answer is not None, Status.RUNNING)
    boundary = Selector("boundary", True, [inside, gate])
    steps = [Leaf("intent", intent), Leaf("risk", risk), rules, boundary, Leaf("final", final)]
    return Sequence("loan", True, steps), bb


def run(root: Behaviour, bb: Client, tick: Callable[[], None], case: w.Case) -> str:
    bb.case, bb.answer = case, None
    tick()
    if root.status is Status.RUNNING:
        bb.answer = w.ANSWER
        tick()
    return str(bb.outcome)


@contextmanager
def session(folder: Path | None = None) -> Iterator[Callable[[w.Case], str]]:
    root, bb = build()
    yield partial(run, root, bb, root.tick_once)
    bb.unregister()
