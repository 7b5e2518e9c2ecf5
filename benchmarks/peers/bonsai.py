"""bonsai-bt (Rust) with Python leaves on one reused tree. Nothing is stored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import bonsai_bt as bt

from benchmarks import workload as w

Board = dict[str, Any]
SUCCESS, FAILURE = (bt.Status.Success, 0.0), (bt.Status.Failure, 0.0)


def dispatch(args: bt.ActionArgs, bb: Board) -> Any:
    result = args.action(bb)
    return FAILURE if result is False else bt.RUNNING if result is bt.RUNNING else SUCCESS


def risk(bb: Board) -> None:
    bb["risk"], bb["confidence"] = w.risk_signal(bb["case"])


def final(bb: Board) -> None:
    bb["outcome"] = w.final_action(bb["intent"], bb["decision"], bb["answer"])


def choose(decision: str) -> bt.Behavior:
    return bt.Action(lambda bb: bb.update(decision=decision))


def rule(test: Callable[[w.Case, float], bool], decision: str) -> bt.Behavior:
    return bt.Sequence([bt.Action(lambda bb: test(bb["case"], bb["risk"])), choose(decision)])


def build() -> bt.BT:
    intent = bt.Action(lambda bb: bb.update(intent=w.intent_signal(bb["case"])))
    rules = bt.Select([*(rule(*r) for r in w.RULES), choose("approve")])
    inside = bt.Action(lambda bb: not w.needs_human(bb["decision"], bb["confidence"]))
    gate = bt.Action(lambda bb: bb["answer"] or bt.RUNNING)
    steps = [intent, bt.Action(risk), rules, bt.Select([inside, gate]), bt.Action(final)]
    return bt.BT(bt.Sequence(steps), {})


def run(tree: bt.BT, case: w.Case) -> str:
    bb = tree.blackboard()
    bb.update(case=case, answer=None)
    tree.tick(0.0, dispatch)
    if not tree.is_finished():
        bb["answer"] = w.ANSWER
        tree.tick(0.0, dispatch)
    tree.reset_bt()
    return str(bb["outcome"])


@contextmanager
def session(folder: Path | None = None) -> Iterator[Callable[[w.Case], str]]:
    yield partial(run, build())
