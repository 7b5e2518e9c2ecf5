"""The cached control paths against live py_trees, with the run saved and loaded between ticks."""

import random
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from py_trees import composites, decorators
from py_trees.behaviour import Behaviour
from py_trees.common import Access, OneShotPolicy, ParallelPolicy, Status
from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.core import control

TICKS = 12
CALLS = []
STATUSES = {"node.succeeded": "SUCCESS", "node.failed": "FAILURE", "node.waiting": "RUNNING"}
PLAIN_DECORATORS = (
    "Inverter",
    "PassThrough",
    "FailureIsSuccess",
    "FailureIsRunning",
    "SuccessIsFailure",
    "SuccessIsRunning",
    "RunningIsSuccess",
    "RunningIsFailure",
    "Count",
)
CAN_WAIT = ("FailureIsRunning", "SuccessIsRunning", "Repeat", "Retry", "Condition")


class Case(BaseModel):
    seed: int


class Scripted(Behaviour):
    """Its nth reply depends on the case's seed alone."""

    def __init__(self, name):
        super().__init__(name)
        self.updates = 0
        self.board = self.attach_blackboard_client()
        self.board.register_key("seed", Access.READ)

    def initialise(self):
        CALLS.append((self.name, "initialise"))

    def update(self):
        self.updates += 1
        draw = random.Random(f"{self.board.seed} {self.name} {self.updates}")
        status = draw.choices([Status.SUCCESS, Status.FAILURE, Status.RUNNING], [4, 2, 4])[0]
        CALLS.append((self.name, status.name))
        return status

    def terminate(self, new_status):
        if new_status is Status.INVALID and self.status is Status.RUNNING:
            CALLS.append((self.name, "cancelled"))


def subtrees(children):
    several = st.lists(children, min_size=1, max_size=4)
    return st.one_of(
        st.tuples(st.sampled_from(["Sequence", "Selector"]), st.booleans(), several),
        st.tuples(st.sampled_from(["all", "one", "selected"]), st.booleans(), several),
        st.tuples(st.sampled_from(PLAIN_DECORATORS), st.none(), st.tuples(children)),
        st.tuples(st.sampled_from(["Repeat", "Retry"]), st.integers(1, 3), st.tuples(children)),
        st.tuples(st.just("OneShot"), st.sampled_from(OneShotPolicy), st.tuples(children)),
        st.tuples(st.just("Condition"), st.sampled_from(list(Status)[:3]), st.tuples(children)),
    )


shapes = subtrees(st.recursive(st.just(("leaf", None, ())), subtrees, max_leaves=12))


def build(shape, name="n"):
    kind, setting, below = shape
    children = [build(child, f"{name}.{n}") for n, child in enumerate(below)]
    if kind == "leaf":
        return Scripted(name)
    if kind in ("Sequence", "Selector"):
        return getattr(composites, kind)(name, setting, children)
    if kind in ("all", "one", "selected"):
        policy = {
            "all": ParallelPolicy.SuccessOnAll(setting),
            "one": ParallelPolicy.SuccessOnOne(),
            "selected": ParallelPolicy.SuccessOnSelected(children[::2], setting),
        }[kind]
        return composites.Parallel(name, policy, children)
    if kind.startswith("RunningIs") and any(
        type(node).__name__ in CAN_WAIT for node in children[0].iterate()
    ):
        kind = "PassThrough"  # A Flow refuses that shape.
    return getattr(decorators, kind)(name, children[0], *([] if setting is None else [setting]))


def engine_ticks(engine, flow, seed):
    """The leaves' calls, the nodes visited in each tick that called a leaf, and the run."""
    CALLS.clear()
    run_id = engine.start(flow, {"seed": seed}).id
    for _ in range(TICKS):
        engine.sweep()
    run, calls = engine.get(run_id), CALLS.copy()
    visits, with_leaves = defaultdict(list), set()
    for event in engine.events(run_id):
        if event.type in STATUSES:
            visits[event.tick].append((event.node, STATUSES[event.type]))
        elif event.type == "leaf.ticked" and not event.payload["args"]["cancel"]:
            with_leaves.add(event.tick)
    if run.status == "waiting":
        engine.cancel(run_id)
    return calls, [visits[tick] for tick in sorted(with_leaves)], run


def py_trees_ticks(shape, seed, ticks_with_leaves):
    CALLS.clear()
    root, visits, idle = build(shape), [], 0
    for leaf in root.iterate():
        if isinstance(leaf, Scripted):
            leaf.board.unregister(clear=False)
            leaf.board = Case(seed=seed)
    while idle < 30 and root.status in (Status.INVALID, Status.RUNNING):
        before = len(CALLS)
        visited = [(node.name, node.status.name) for node in root.tick()]
        if all(call == "cancelled" for _, call in CALLS[before:]):
            idle += 1
        elif len(visits) == ticks_with_leaves:
            return CALLS[:before], visits, Status.RUNNING
        else:
            visits.append(visited)
            idle = 0
    return CALLS.copy(), visits, root.status


def assert_same(shape, seeds):
    flow = Flow("random", build(shape), input=Case)
    with Engine(":memory:", flow) as engine:
        for seed in seeds:  # Later cases meet paths that earlier ones left in the cache.
            calls, visits, run = engine_ticks(engine, flow, seed)
            expected_calls, expected_visits, status = py_trees_ticks(shape, seed, len(visits))
            assert visits == expected_visits
            assert calls == expected_calls
            ends = {Status.SUCCESS: "completed", Status.FAILURE: "failed"}
            assert run.status == ends.get(status, "waiting")


@settings(max_examples=150)
@given(shapes, st.lists(st.integers(0, 999), min_size=4, max_size=4))
def test_random_trees_tick_as_py_trees_ticks_them(shape, seeds):
    assert_same(shape, seeds)


@settings(max_examples=25)
@given(shapes, st.lists(st.integers(0, 999), min_size=3, max_size=3))
def test_a_cache_that_keeps_overflowing_changes_nothing(shape, seeds):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(control, "MAX_ENTRIES", 3)
        assert_same(shape, seeds)
