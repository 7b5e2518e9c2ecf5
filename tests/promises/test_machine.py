"""Resuming equals never stopping, whatever the flow and the calls."""

import pytest

from tests.promises.machine import Calls, RichCalls, explore
from tests.random_flows import build


class CallsInMemory(Calls):
    reopenings = 0


@pytest.mark.parametrize(("machine", "examples"), [(RichCalls, 4), (Calls, 6), (CallsInMemory, 20)])
def test_any_calls_keep_the_promises_and_reopening_changes_no_event(machine, examples):
    explore(machine, examples, derandomize=True)


def test_a_sweep_that_finds_nothing_to_do_leaves_no_trace_in_the_next_step(engine, clock):
    gate = "HumanGate('review', notify=tell, escalate=Escalation('1h', role='manager'))"
    run = engine.start(build(f"Flow('random', Count('count', {gate}), input=Case)"), {"a": 1})
    clock.advance(hours=1)
    engine.sweep()
    assert engine.replay(run.id).ok
