"""On random flows, a detour ends where the direct way does."""

from contextlib import suppress

from hypothesis import given, settings

from bt_decision import Engine, Flow
from bt_decision.errors import Conflict
from tests.random_flows import ROLES, Crash, Effects, build, cases, sources
from tests.support import Clock

EXAMPLES = 25
# A Countdown counts its ticks, and a detour has more of them.
any_flow = sources(without=("Countdown",), agents=True)
# Without effects, a run could have begun where the detour leaves it.
harmless = sources(without=("Action", "AsyncAction", "Countdown"), agents=True)


def position(run):
    waits = sorted((wait.path, wait.item, wait.kind) for wait in run.waits)
    if run.status == "error":
        return run.status
    return run.status, run.proposed, waits, dict(run.blackboard)


@settings(max_examples=EXAMPLES)
@given(harmless, cases(), cases())
def test_a_corrected_run_stands_where_one_started_with_those_facts_would(source, wrong, right):
    flow = build(source)
    with Engine(":memory:", clock=Clock()) as engine, suppress(Conflict):
        run = engine.start(flow, wrong)
        corrected = engine.provide(run.id, right)
        assert position(corrected) == position(engine.start(flow, right))


@settings(max_examples=EXAMPLES)
@given(harmless, harmless, cases())
def test_a_migrated_run_stands_where_one_started_on_the_new_version_would(old, new, case):
    new = build(new)
    with Engine(":memory:", clock=Clock()) as engine:
        run = engine.start(build(old), case)
        if [moved for moved in engine.migrate(new) if not moved.refused]:
            assert position(engine.get(run.id)) == position(engine.start(new, case))


def play(source, case, detour=None):
    """Say yes to each wait in turn. Returns each place reached, and the number of effects."""
    effects, clock = Effects(), Clock()
    flow = build(source, effects)
    without_code, positions = Flow.from_json(flow.to_json()), []
    with Engine(":memory:", clock=clock) as engine:

        def call(method, *args):
            effects.crash_next = detour == "crash"
            if detour == "no code":
                engine.migrate(without_code, [])  # Its last copy of a version is the one it uses.
            with suppress(Crash):
                getattr(engine, method)(*args)
            effects.crash_next = False
            engine.migrate(flow, [])
            clock.advance(minutes=1)
            engine.sweep()
            for wait in engine.waits("effect"):
                engine.settle(wait.id, happened=True, by="ops", result=wait.args.get("a", 0) + 1)
            return engine.get("A")

        run = call("start", without_code if detour == "no code" else flow, case, "A")
        for turn in range(8):
            positions.append(position(run))
            match run.waits[0] if run.status == "waiting" else None:
                case None:
                    break
                case wait if wait.kind == "human":
                    run = call("answer", wait.id, wait.options[0], f"person {turn}", ROLES)
                case wait if wait.kind == "task":
                    run = call("complete", wait.id, 2)
                case wait if wait.kind == "event":
                    run = call("send", "A", wait.what.split('"')[1], 2)
                case wait if wait.kind == "fact" and run.blackboard["b"] is None:
                    run = call("provide", "A", {"b": 2})
                case _:
                    clock.advance(hours=6)
                    run = call("sweep")
    return positions, effects.done.total()


@settings(max_examples=EXAMPLES)
@given(any_flow, cases())
def test_calls_from_a_process_without_the_code_lead_to_the_same_place(source, case):
    assert play(source, case, "no code") == play(source, case)


@settings(max_examples=EXAMPLES)
@given(any_flow, cases())
def test_a_crash_in_each_call_leads_to_the_same_place_once_settled(source, case):
    source = source.replace("upsert, idempotent=True", "act")
    assert play(source, case, "crash") == play(source, case)
