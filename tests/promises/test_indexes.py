"""A step in a large run passes over the waits and items at rest. No record may show that."""

import random
from contextlib import contextmanager, suppress
from unittest import mock

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bt_decision import Engine
from bt_decision.engine.loading import Loader
from bt_decision.errors import BTError, FlowError
from tests.random_flows import ROLES, build, sources
from tests.support import Clock

FACTS = ({"a": 0}, {"a": 3, "b": 2}, {"b": 2}, {"flag": True}, {"lines": [3, 0]})
RARELY = (True, False, False, False)


@mock.patch("bt_decision.nodes.for_each._ACTIONS_AT_ONCE", 2)
@mock.patch("bt_decision.core.record.WHOLE_EVERY", 5)
def play(flow, seed):
    pick, clock = random.Random(seed).choice, Clock()
    with Engine(":memory:", clock=clock) as engine:
        run = engine.start(flow, {"a": pick((1, 3)), "lines": [0, 2, 3, 0, 1]}, "A")
        for turn in range(24):
            with suppress(BTError):
                match pick([*run.waits, *run.waits, None]):
                    case None:
                        engine.provide("A", pick(FACTS))
                    case wait if wait.kind == "fact":
                        engine.provide("A", {"b": 2})
                    case wait if wait.kind == "task" and not wait.claimed_by and pick(RARELY):
                        engine.claim(wait.id, "a worker")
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
        return engine.events("A"), run.state.memory, [*run.state.waits.items()], engine.waits()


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


def require_same_records(source, seed):
    with every_run_large(seed):
        indexed = play(build(source), seed)
    with mock.patch("bt_decision.nodes.for_each._minds_only_itself", return_value=False):
        assert indexed == play(build(source), seed)


@settings(max_examples=60)
@given(sources() | sources(depth=2).map(for_each_line), st.integers(0, 99))
def test_random_flows_leave_the_records_that_looking_at_everything_leaves(source, seed):
    try:
        build(source)
    except FlowError:
        assume(False)
    require_same_records(source, seed)


def each(child, name="each"):
    return f"ForEach('{name}', 'lines', {child}, item='{name}_item')"


TASK, LATER = "AsyncAction('task', 'couriers')", "AsyncAction('later', 'couriers')"
SURE_TASK = f"Retry('again', {TASK}, 9, '1h')"
UNLESS_ZERO = f"selector('either', Condition('zero', 'each_item == 0'), {SURE_TASK})"
KNOWN = "Condition('known', 'b > 1')"
WAYS_TO_WAKE = {
    "a timer": each(f"Deadline('limit', '2h', {SURE_TASK}, Sleep('rest', '1h'))"),
    "a fact": each(f"parallel('both', {SURE_TASK}, {KNOWN})"),
    "a retry of its fault": each(
        f"sequence('then', {SURE_TASK}, Condition('odd', '1 / each_item > 0'))"
    ),
    "a turn to act": each(each("Action('act', act)", "inner")),
    "a new round": f"Repeat('rounds', {each(UNLESS_ZERO)}, 3)",
    "its own next round": each(f"Repeat('rounds', {SURE_TASK}, 3)"),
    "a new list": each(f"parallel('both', {SURE_TASK}, Sleep('rest', '4h'))"),
    "a race": each(f"First('race', {SURE_TASK}, SignOff('sign', quorum=2))"),
    "a fact, under a race that is checked twice": f"parallel('both', sequence('one', {LATER}, "
    "Signal('twice', double)), sequence('watch', First('race', selector('either', Condition("
    f"'open', 'later is None'), {each(KNOWN)})), SignOff('sign'), memory=False))",
    "another branch": f"parallel('both', {LATER}, "
    + each(f"sequence('while', Condition('open', 'later is None'), {SURE_TASK}, memory=False)")
    + ")",
}


@pytest.mark.parametrize("root", WAYS_TO_WAKE.values(), ids=WAYS_TO_WAKE)
def test_an_item_at_rest_is_woken_by(root):
    for seed in range(12):
        require_same_records(f"Flow('lines', {root}, input=Case, params={{'limit': 2}})", seed)
