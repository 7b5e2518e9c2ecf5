"""On random flows: the shortcut, the plain step and the live engine agree, and so does a what-if.

For a long hunt: `python -m tests.simulation.test_agreement EXAMPLES SEED [WORD OF A NAME]`.
"""

import heapq
import re
import sys
from dataclasses import astuple
from datetime import timedelta
from itertools import count, product
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import run_state_machine_as_test

from bt_decision import Engine, simulate, trees
from bt_decision.analysis.simulation import Answer, Person, Service, simulator
from tests.promises.machine import Calls, RichCalls
from tests.random_flows import ROLES, build, sources
from tests.support import Clock

START, HORIZON = Clock()(), timedelta(hours=20)
CASES = [
    {"a": a, "b": b, "flag": flag, "lines": [a, 2][: a % 3]}
    for a, b, flag in product(range(4), (None, 0, 3), (False, True))
]
UNTRACED = ("ForEach", "Aggregate", "Countdown")
ACTIONS = {
    "act": 1,
    "upsert": 1,
    "act_on": lambda a: a + 1,
    "broken": Answer(error="ConnectionError: the service is down"),
}


def random_models(flow, random):
    def chooser(options):
        return lambda a, random: options[0 if a > 1 or random.random() < 0.5 else 1]

    models = {}
    for node in flow.program.nodes:
        delay = random.choice(("0s", "0s", "30m", "2h", "3h", ("0s", "4h"), ("0s", "70m")))
        if node.kind in ("HumanGate", "SignOff"):
            options = node.spec.options
            choices = options[0], options[::-1], dict.fromkeys(options, 1), chooser(options)
            answers = random.choice(choices)
            models[node.path] = Person(answers, delay=delay, silent=random.choice((0, 0, 0.3)))
        elif node.has_effect or node.kind == "WaitEvent":
            result = random.choice((1, {"n": 2}, lambda a, b: a if b else True))
            fails = random.choice((0, 0, 0.4)) if node.has_effect else 0
            models[node.path] = Service(result, delay=delay, fails=fails)
        elif node.kind == "Signal" and random.random() < 0.3:
            is_whole = node.calls["fn"].function.value_type is int
            stand_in = (lambda random: random.randrange(4)) if is_whole else lambda a: a / 2
            models[node.path] = Service(stand_in, fails=random.choice((0, 0.3)))
        elif node.kind == "Condition" and random.random() < 0.2:
            models[node.path] = Service({"b": 2}, delay=delay)
    return {path: model for path, model in models.items() if random.random() < 0.9}


def endings(flow, cases, respond, until=HORIZON, assume_silence=True):
    found, options = [], {"start": START, "until": until, "assume_silence": assume_silence}
    report = simulate(flow, cases, respond, each=lambda _, e: found.append(astuple(e)), **options)
    return found, report


def compare_shortcut(source, random):
    flow = build(source)
    cases, respond = random.choices(CASES, k=130), random_models(flow, random)
    options = HORIZON if "Countdown" in source else None, random.random() < 0.7
    with patch.object(simulator, "_FEW", 0):
        quick, report = endings(flow, cases, respond, *options)
    with patch.object(simulator, "_FEW", len(cases) + 1):
        plain, plain_report = endings(flow, cases, respond, *options)
    assert plain_report.stepped == len(cases)
    assert quick == plain
    assert report.to_dict() == plain_report.to_dict()
    return 1 - report.stepped / len(cases)


def test_the_shortcut_ends_every_case_as_the_plain_step_does(examples=25, number=0):
    shares = []

    @seed(number)
    @settings(max_examples=examples, deadline=None)
    @given(
        sources(racing_signals=True, agents=True) | sources(without=UNTRACED), st.integers(0, 10**6)
    )
    def compare(source, draw):
        shares.append(compare_shortcut(source, Random(draw)))

    compare()
    assert sum(shares) / len(shares) > 0.3, "few cases took the shortcut, so little was compared"


@pytest.mark.parametrize("name", trees.names())
def test_the_shortcut_agrees_with_the_plain_step_on_the_ready_made_trees(name):
    tree = trees.load(name)
    quick, _ = endings(tree.flow, tree.cases(80), None)
    with patch.object(simulator, "_FEW", 81):
        assert quick == endings(tree.flow, tree.cases(80), None)[0]


def script(node, a, now):
    """What the outside world does about a wait that opens now: its reply and its delay."""
    delay = timedelta(minutes=(37 * node.number + 71 * a) % 200, seconds=node.number + 1)
    if node.kind in ("HumanGate", "SignOff"):
        again = "more" in node.spec.options and now < START + timedelta(hours=2)
        return Answer("more" if again else "reject" if a == 3 else "approve", after=delay)
    if node.kind == "AsyncAction" and (node.number + a) % 3 == 0:
        return Answer(error="no courier", after=delay)
    return Answer(a, after=delay)


def scripted(flow):
    def model(node):
        if node.kind == "Action":
            return ACTIONS[node.spec.fn.name]
        return lambda a, now: script(node, a, now)

    kinds = ("HumanGate", "SignOff", "Action", "AsyncAction", "WaitEvent")
    return {node.path: model(node) for node in flow.program.nodes if node.kind in kinds}


def live(engine, clock, flow, case, run_id):
    """Play the script against the real engine, with a sweep at every deadline."""
    clock.now, agenda, seen, order = START, [], set(), count()
    run = engine.start(flow, case, run_id)
    while True:
        waits = {wait.id: wait for wait in run.waits}
        for wait in waits.values():
            if wait.id not in seen and wait.kind in ("human", "task", "event"):
                seen.add(wait.id)
                node = flow.program.find(wait.path)
                reply = script(node, case["a"], clock.now)
                for voter in range(getattr(node.spec, "quorum", 1)):
                    item = clock.now + reply.after, next(order), wait.id, node, reply
                    heapq.heappush(agenda, (*item, f"simulated {voter + 1}"))
        while agenda and agenda[0][2] not in waits:
            heapq.heappop(agenda)
        timers = [w.wake for w in run.state.waits.values() if w.wake]
        wakes = [START + timedelta(microseconds=at - run.state.started) for at in timers]
        clock.now = min([*wakes, *(item[0] for item in agenda[:1])], default=START + 2 * HORIZON)
        if clock.now > START + HORIZON:
            return run
        if clock.now in wakes:
            engine.sweep()
        else:
            _, _, wait_id, node, reply, voter = heapq.heappop(agenda)
            if node.kind == "WaitEvent":
                engine.send(run_id, node.spec.event, reply.value)
            elif node.kind != "AsyncAction":
                engine.answer(wait_id, reply.value, voter, ROLES)
            elif reply.error:
                engine.fail(wait_id, reply.error)
            else:
                engine.complete(wait_id, reply.value)
        run = engine.get(run_id)


def test_a_simulation_agrees_with_the_live_engine(examples=25, number=0):
    @seed(number)
    @settings(max_examples=examples, deadline=None)
    # How often one sweep ticks a RUNNING leaf is up to the engine.
    @given(sources(without=("Countdown",)), st.sampled_from(CASES))
    def compare(source, case):
        flow, clock = build(source.replace("flaky", "act")), Clock()
        with Engine(":memory:", flow, clock=clock) as engine:
            run = live(engine, clock, flow, case, "0")
            steps = engine.events("0")
        reached = {event.path for event in steps if event.type == "node.started"}
        asked = sum(event.type == "human_gate.assigned" for event in steps)
        # Later copies take the shortcut, unless the first has taken a claim from them.
        found, _ = endings(flow, [case] * (1 if "once_per" in source else 60), scripted(flow))
        status, outcome, proposed, error, reviews, _, micros, *_ = found[-1]
        assert (status, outcome, proposed, error) == (
            run.status,
            run.outcome,
            run.proposed,
            run.error,
        )
        assert START + timedelta(microseconds=micros) == run.updated_at
        assert reviews <= asked and found[0] == found[-1]
        assert set(endings(flow, [case], scripted(flow))[1].traffic) == reached

    compare()


def test_what_a_what_if_determines_is_what_the_changed_flow_does_live(examples=40, number=0):
    moved = []

    @seed(number)
    @settings(max_examples=examples, deadline=None)
    @given(sources(without=("Countdown", "WaitEvent")), st.sampled_from(CASES[6:18]))
    def compare(source, case):
        # An action with no record is taken to succeed, and the script's second rounds go by time.
        source = re.sub("flaky|broken", "act", source).replace("'more'", "'other'")
        flow, clock = build(re.sub(r"'(a > 1|flag|a >= 0)'", "'a < limit'", source)), Clock()
        changed = flow.with_params(limit=3 if case["a"] == 2 else 1)
        with Engine(":memory:", clock=clock) as engine:
            before = live(engine, clock, flow, case, "0")
            report = engine.what_if(changed)
        with Engine(":memory:", clock=clock) as engine:
            after = live(engine, clock, changed, case, "0")
        if not report.undetermined:
            assert report.after.fates() == {after.outcome or f"({after.status})": 1}
            is_same = (before.status, before.outcome) == (after.status, after.outcome)
            assert report.changed == ([] if is_same else ["0"])
            moved.extend(report.changed)

    compare()
    assert moved, "no outcome changed, so little was compared"


class Unchanged:
    """After any calls at all, a run that never changed version comes out as it did."""

    reopenings = 0

    def check_evidence(self):
        for flow in self.sides[0].flows:
            ids = [
                run_id
                for run_id, run in self.runs.items()
                if run and run.version == flow.version
                if all(event.type != "flow.migrated" for event in self.engine.events(run_id))
            ]
            done = self.sides[0].effects.tried.total()
            report = self.engine.what_if(flow, runs=ids)
            assert (report.changed, report.undetermined) == ([], []), report
            assert report.after.to_dict().items() >= report.before.to_dict().items()
            assert self.sides[0].effects.tried.total() == done


def test_a_what_if_of_the_unchanged_flow_changes_nothing(examples=6, number=0):
    for machine in (Calls, RichCalls):
        checked = seed(number)(type("Checked", (Unchanged, machine), {}))
        limits = settings(max_examples=examples, stateful_step_count=15, deadline=None)
        run_state_machine_as_test(checked, settings=limits)


if __name__ == "__main__":
    import tests.conftest  # noqa: F401 (the settings)

    for name, test in list(globals().items()):
        if name.startswith("test_") and all(word in name for word in sys.argv[3:]):
            test(*map(int, sys.argv[1:3]))
            print(name, "passed")
