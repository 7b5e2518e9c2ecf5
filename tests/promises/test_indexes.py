"""A step in a large run passes over the waits and items at rest. No record may show that."""

import random
from contextlib import contextmanager, suppress
from unittest import mock

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bt_decision import Engine
from bt_decision.engine.loading import Loader
from bt_decision.errors import BTError, FlowError
from tests.random_flows import ROLES, build, sources
from tests.support import Clock


@mock.patch("bt_decision.nodes.for_each._ACTIONS_AT_ONCE", 2)
def play(flow, seed):
    pick, clock = random.Random(seed).choice, Clock()
    with Engine(":memory:", clock=clock) as engine:
        run = engine.start(flow, {"a": pick((1, 3)), "b": pick((None, 3)), "lines": [0, 2, 3]}, "A")
        for turn in range(16):
            with suppress(BTError):
                match pick([*run.waits, *run.waits, None]):
                    case None:
                        engine.provide("A", {"a": pick((0, 1, 3)), "b": 2})
                    case wait if wait.kind == "human":
                        option = pick((wait.options[0],) * 3 + wait.options)
                        engine.answer(wait.id, option, f"person {turn}", ROLES)
                    case wait if wait.kind == "task":
                        pick((engine.complete, engine.complete, engine.fail))(wait.id, "so")
                    case _:
                        clock.advance(hours=1)
                        engine.sweep()
            if (run := engine.get("A")).status == "error" and pick((True, False)):
                with suppress(BTError):
                    run = engine.retry("A")
        return engine.events("A"), run.state.memory, run.waits, engine.waits()


@contextmanager
def every_run_large(seed):
    """Some steps come as if from another process, known only by their records."""
    chance, note_step = random.Random(seed).random, Loader.note_step
    with (
        mock.patch("bt_decision.core.indexes.FEW_WAITS", 0),
        mock.patch("bt_decision.engine.loading._LARGE_STEPS", 0),
        mock.patch.object(Loader, "note_step", lambda *args: chance() < 0.6 and note_step(*args)),
    ):
        yield


def for_each_line(source):
    each = source.replace("sequence('root', ", "ForEach('each', 'lines', sequence('root', ", 1)
    return each.replace("), input=Case", ")), input=Case", 1)


def in_a_loop(source):
    looped = for_each_line(source).replace("ForEach('each', ", "Retry('again', ForEach('each', ", 1)
    return looped.replace("), input=Case", ")), input=Case", 1)


RESTING = sources(depth=3, without=("WaitEvent", "Countdown", "Aggregate", "Constant", "Parallel"))


@settings(max_examples=100)
@given(sources() | RESTING.map(for_each_line) | RESTING.map(in_a_loop), st.integers(0, 99))
def test_random_flows_leave_the_records_that_looking_at_everything_leaves(source, seed):
    try:
        flow = build(source)
    except FlowError:
        assume(False)
    with every_run_large(seed):
        indexed = play(flow, seed)
    with mock.patch("bt_decision.nodes.for_each._minds_only_itself", return_value=False):
        assert indexed == play(build(source), seed)
