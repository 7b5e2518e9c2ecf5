"""A ForEach does not tick the items that only wait. Its records must not show that."""

import random
from contextlib import suppress
from unittest import mock

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bt_decision import Engine
from bt_decision.errors import BTError, FlowError
from bt_decision.nodes import ForEach
from tests.random_flows import ROLES, build, sources
from tests.support import Clock


def play(flow, seed):
    pick, clock = random.Random(seed).choice, Clock()
    with Engine(":memory:", clock=clock) as engine:
        run = engine.start(flow, {"a": pick((1, 3)), "b": pick((None, 3)), "lines": [0, 2, 3]}, "A")
        for turn in range(12):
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
        return engine.events("A"), run.state.memory


def for_each_line(source):
    each = source.replace("sequence('root', ", "ForEach('each', 'lines', sequence('root', ", 1)
    return each.replace("), input=Case", ")), input=Case", 1)


@settings(max_examples=60)
@given(sources(depth=2).map(for_each_line), st.integers(0, 99))
def test_random_items_leave_the_records_that_ticking_them_all_leaves(source, seed):
    try:
        flows = build(source), build(source)
    except FlowError:
        assume(False)
    parked = play(flows[0], seed)
    with mock.patch.object(ForEach, "_parked", return_value=set()):
        assert parked == play(flows[1], seed)
