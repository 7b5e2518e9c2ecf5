"""Input past a stated limit is refused, and nothing that a flow says can hang a worker."""

import json
from functools import reduce

import pytest
from py_trees.behaviours import Failure, Success
from py_trees.decorators import Repeat
from py_trees.decorators import Retry as RetryOnFailure

from bt_decision import Engine, Flow, Worker, check, generate_cases
from bt_decision.core import limits
from bt_decision.errors import FlowError, InvalidInput
from bt_decision.nodes import (
    AsyncAction,
    Condition,
    Decide,
    ForEach,
    HumanGate,
    Retry,
    Rule,
    Signal,
    Sleep,
    WaitEvent,
    parallel,
    selector,
    sequence,
)
from tests.promises.kit import approve, flow_of, wait_of

# The journal's kind makes no difference here.
pytestmark = pytest.mark.files


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), 1)


def containing_itself():
    value = []
    value.append(value)
    return value


TOO_MUCH = {
    "long": lambda: "x" * (limits.VALUE_BYTES + 1),
    "deep": lambda: nested(5000),
    "endless": containing_itself,
    "doubling": lambda: reduce(lambda inner, _: [inner, inner], range(50), 1),
    "repeating a long text": lambda: ["x" * 1_000_000] * 1000,
    "digits": lambda: 10**100_000,
}


@pytest.mark.parametrize("value", TOO_MUCH)
def test_a_value_past_a_limit_is_refused_by_key(engine, value):
    run = engine.start(flow_of(AsyncAction("scan"), Signal("report", TOO_MUCH[value])), {})
    with pytest.raises(InvalidInput):
        engine.complete(wait_of(run).id, TOO_MUCH[value]())
    assert "report" in engine.complete(wait_of(run).id, nested(limits.VALUE_DEPTH - 2)).error


@pytest.mark.parametrize(
    "when",
    [
        "9**9**9 > 1",
        "amount**amount**amount > 1",
        "len('x' * 10**12) > 1",
        "len([0] * amount**6) > 1",
        "1 << 10**12 > 1",
        "round(amount, -10**12) > 1",
        "len('%999999999999d' % amount) > 1",
    ],
)
def test_an_expression_cannot_hang_a_worker(engine, when):
    try:
        run = engine.start(flow_of(Condition("huge", when)), {})
    except FlowError:
        return
    assert run.status == "error"


@pytest.mark.parametrize(
    "when",
    [" or ".join(["hold"] * 10_000), "(" * 500 + "hold" + ")" * 500, "not " * 4000 + "hold"],
    ids=["long", "bracketed", "deep"],
)
def test_an_expression_past_a_limit_is_refused_with_the_flow(when):
    with pytest.raises(FlowError):
        flow_of(Condition("huge", when))


def wrapped(depth, wrap, node):
    return reduce(lambda inner, n: wrap(f"level {n}", inner), range(depth), node)


def test_a_tree_past_a_limit_is_refused():
    with pytest.raises(FlowError, match="nested"):
        flow_of(wrapped(2000, sequence, Decide("done")))
    with pytest.raises(FlowError, match="nodes"):
        flow_of(*[Decide("done")] * limits.TREE_NODES)
    with pytest.raises(FlowError):
        Flow.from_json('{"root":' + '{"child":' * 100_000 + "1" + "}" * 100_001)


@pytest.mark.parametrize("wrap", [sequence, parallel, Retry])
def test_a_tree_as_deep_as_allowed_runs(engine, wrap):
    flow = flow_of(wrapped(limits.TREE_DEPTH - 2, wrap, HumanGate("review")))
    assert Flow.from_json(json.dumps(json.loads(flow.to_json()))).version == flow.version
    assert approve(engine, engine.start(flow, {})).outcome == "approve"


def test_a_list_past_the_limit_is_a_fault(engine):
    flow = flow_of(ForEach("each", "lines", Success("fine")))
    assert engine.start(flow, {"lines": [1] * (limits.LIST_ITEMS + 1)}).status == "error"


LOOPS = {
    "repeat": lambda log: Repeat("for ever", Success("fine"), -1),
    "retry on failure": lambda log: RetryOnFailure("for ever", Failure("no"), 10**12),
    "retry": lambda log: Retry("for ever", Signal("broken", lambda: 1 / 0), 10**12),
    "no sleep at all": lambda log: Repeat("for ever", Sleep("nap", "0s"), -1),
    "actions": lambda log: Repeat("for ever", log.action("mail"), -1),
    "failing actions": lambda log: Retry("for ever", log.action("mail", fails=10**9), 10**12),
}


@pytest.mark.parametrize("many", [False, True], ids=["start", "start_many"])
@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_without_end_stops_the_run_as_an_error(engine, log, monkeypatch, loop, many):
    for name in ("TICKS_PER_STEP", "STEPS_PER_CALL"):
        monkeypatch.setattr(limits, name, 100)
    flow = flow_of(LOOPS[loop](log))
    run = engine.start_many(flow, [{}])[0] if many else engine.start(flow, {})
    assert run.status == "error" and "loop" in run.error
    Worker(engine).run(until_idle=True)
    assert engine.cancel(run.id).waits == []


def test_the_limit_on_ticks_is_reached_as_it_stands(engine, log):
    assert "loop" in engine.start(flow_of(LOOPS["repeat"](log)), {}).error


def test_a_loop_that_waits_each_time_may_go_on_for_ever(engine):
    run = engine.start(flow_of(Repeat("for ever", WaitEvent("reading", "reading"), -1)), {})
    for reading in range(100):
        run = engine.send(run.id, "reading", reading)
    assert engine.get(run.id).waits == run.waits != []


def test_a_list_of_actions_within_the_limit_is_not_taken_for_a_loop(engine, log, monkeypatch):
    for name in ("LIST_ITEMS", "STEPS_PER_CALL"):
        monkeypatch.setattr(limits, name, getattr(limits, name) // 200)
    each = sequence("each", log.action("pay"), log.action("mail"))
    run = engine.start(
        flow_of(ForEach("payroll", "lines", each)), {"lines": [1] * limits.LIST_ITEMS}
    )
    assert run.status == "completed"


def test_the_record_of_a_list_grows_in_step_with_the_list(tmp_path, log):
    flow = flow_of(ForEach("payroll", "lines", log.action("pay")))

    def journal_bytes(lines):
        with Engine(tmp_path / str(lines)) as engine:
            engine.start(flow, {"lines": [1] * lines})
        return sum(file.stat().st_size for file in tmp_path.glob(f"{lines}/journal.*"))

    assert journal_bytes(800) < 6 * journal_bytes(200)


def test_an_expression_just_within_the_limit_can_be_explained_and_checked(engine):
    listed = ",".join(["1"] * (limits.EXPRESSION_CHARACTERS // 2 - 10))
    flow = flow_of(selector("s", Rule("listed", f"amount in [{listed}]", "approve"), Decide("no")))
    assert "approve" in str(engine.explain(engine.start(flow, {"amount": 1}).id))
    assert not check(flow)
    assert len(list(generate_cases(flow, 3))) == 3


@pytest.mark.parametrize("digits", [300, 5000])
def test_a_number_too_long_for_an_id_is_refused_before_any_case_starts(engine, digits):
    with pytest.raises(InvalidInput, match="1 to 256 characters"):
        engine.start_many(flow_of(Decide("yes")), [{"id": 1}, {"id": 10**digits}], "id")
    assert engine.sql("select count(*) from runs").fetchall() == [(0,)]
