"""A state machine that makes the same calls on two engines. One never stops; the other is reopened.

For a long hunt: `python -m tests.promises.machine EXAMPLES [SEED]`.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from py_trees.common import Status

from bt_decision import BTError, Engine
from tests import random_flows
from tests.random_flows import EVENTS, FIELDS, OPTIONS, ROLES, Crash, Effects, build, cases
from tests.support import Clock

FINISHED = ("completed", "failed", "cancelled")
RICH_FLOWS = (
    """Flow('random', sequence('root',
        Signal('risk', double),
        selector('policy', Rule('too risky', 'risk > 3', 'reject'), Decide('approve')),
        Boundary('large', "outcome == 'approve' and a > 0", then=HumanGate(
            'review', role='officer', quorum=2, deadline='5h', notify=tell,
            escalate=[Escalation('1h'), Escalation('2h', role='manager')],
            ask_again={'more': sequence('ask', Action('write', act), WaitEvent('reply', 'paid'))})),
        ), input=Case, params={'limit': 2},
        on={'approve': Retry('try', Action('pay', flaky, once_per='a'), 2, '1h')},
        always=AsyncAction('archive', 'couriers', '2h', on_timeout=Action('shelve', act)))""",
    """Flow('random', sequence('root',
        Action('reserve', upsert, idempotent=True),
        selector('route',
            sequence('hold', Condition('flagged', 'flag'), SignOff('fraud', show=['flag'])),
            Deadline('in time', '5h', parallel('deliver',
                ForEach('parcels', 'lines', AsyncAction('ship', 'couriers', on_cancel=tell)),
                First('settled', WaitEvent('paid', 'paid'), Sleep('grace', '4h')),
                Condition('insured', 'b > 0')), on_timeout=Decide('late')),
            memory=False),
        HumanGate('close')), input=Case, params={'limit': 2})""",
)
people = st.sampled_from(("ana", "ben", "chi"))
choices = st.integers(0, 7)


class Side:
    def __init__(self, store, clock, source):
        self.store, self.clock, self.effects = store, clock, Effects()
        self.open(source)

    def open(self, *sources):
        self.flows = [build(source, self.effects) for source in sources]
        self.engine = Engine(self.store, *self.flows, clock=self.clock, lease="10m")

    def attempt(self, call):
        try:
            return call(self)
        except (BTError, Crash) as error:
            return error


class Calls(RuleBasedStateMachine):
    sources = random_flows.sources(agents=True)
    # Each reopening costs a ledger's opening and closing, so an example has only so many.
    reopenings = 2

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.clock, self.sides, self.runs, self.seen_waits = Clock(), [], {}, []
        self.repeatable = set()

    @initialize(data=st.data(), case=cases())
    def open(self, data, case):
        self.deployed = [data.draw(self.sources, label="flow")]
        self.on_disk = self.reopenings > 0
        stores = ":memory:", Path(self.folder.name) / "store" if self.on_disk else ":memory:"
        self.sides = [Side(store, self.clock, self.deployed[0]) for store in stores]
        self.start(case)

    def teardown(self):
        try:
            if self.sides and sys.exc_info()[0] is None:
                self.check_evidence()
        finally:
            for side in self.sides:
                side.engine.close()
            self.folder.cleanup()

    @property
    def engine(self):
        return self.sides[0].engine

    def call(self, method, *args, **options):
        self.trace(f"engine.{method}(*{args}, **{options})")
        return self.on_both(lambda side: getattr(side.engine, method)(*args, **options))

    def trace(self, line):
        note(f"  {line}")

    def on_both(self, call):
        steady, reopened = (side.attempt(call) for side in self.sides)
        assert type(steady) is type(reopened), (steady, reopened)
        self.check()
        if hasattr(steady, "blackboard"):
            assert summary(steady) == summary(self.runs[steady.id])
        return steady

    def a_run(self, choice, *statuses):
        ids = [run.id for run in self.runs.values() if run.status in statuses] or list(self.runs)
        return ids[choice % len(ids)]

    def open_waits(self, *kinds):
        return [wait for run in self.runs.values() for wait in run.waits if wait.kind in kinds]

    def a_wait(self, choice, *kinds):
        waits = self.open_waits(*kinds)
        return waits[choice % len(waits)]

    @precondition(lambda self: sum(run.status == "waiting" for run in self.runs.values()) < 2)
    @rule(case=cases())
    def start(self, case):
        run_id = f"R{len(self.runs)}"
        self.runs[run_id] = None
        self.trace(f"engine.start(flow, {case}, {run_id!r})")

        def start(side):
            if side is self.sides[0]:
                return side.engine.start(side.flows[-1], case, run_id)
            return side.engine.start_many(side.flows[-1], [case | {"id": run_id}], "id")[0]

        assert not isinstance(self.on_both(start), BTError)

    @precondition(lambda self: self.open_waits("human"))
    @rule(choice=choices, option=st.sampled_from(("approve", "approve", *OPTIONS)), by=people)
    def answer(self, choice, option, by):
        wait = self.a_wait(choice, "human")
        if "apply" in wait.options:
            option = "apply" if option == "approve" else "skip"
        self.call("answer", wait.id, option, by, ROLES)

    @precondition(lambda self: self.open_waits("human", "task"))
    @rule(choice=choices, method=st.sampled_from(("claim", "release", "reassign")), by=people)
    def hand_over(self, choice, method, by):
        wait = self.a_wait(choice, "human", "task").id
        if method == "reassign":
            self.call(method, wait, [by, "ana"], by="boss")
        else:
            self.call(method, wait, by, *([ROLES] if method == "claim" else []))

    @precondition(lambda self: self.open_waits("task"))
    @rule(choice=choices, succeeds=st.sampled_from((True, True, False)))
    def finish_task(self, choice, succeeds):
        wait = self.a_wait(choice, "task").id
        self.call(*(("complete", wait, 2) if succeeds else ("fail", wait, "no courier")))

    @precondition(lambda self: self.open_waits("effect"))
    @rule(choice=choices, happened=st.booleans())
    def settle(self, choice, happened):
        wait = self.a_wait(choice, "effect")
        if not happened:
            self.repeatable.add(wait.idempotency_key)
        self.call("settle", wait.id, happened=happened, by="ops")

    @precondition(lambda self: self.seen_waits)
    @rule(choice=st.integers(0, 30), method=st.sampled_from(("answer", "complete", "fail")))
    def address_any_wait(self, choice, method):
        arguments = ("approve", "dee", ROLES) if method == "answer" else ("late",)
        self.call(method, self.seen_waits[choice % len(self.seen_waits)], *arguments)

    @precondition(lambda self: "WaitEvent" in self.deployed[-1])
    @rule(choice=choices, event=st.sampled_from(EVENTS), key=st.sampled_from((None, "k1", "k2")))
    def send(self, choice, event, key):
        self.call("send", self.a_run(choice, "waiting"), event, 2, key)

    @precondition(lambda self: any(run.status not in FINISHED for run in self.runs.values()))
    @rule(choice=choices, field=st.sampled_from(tuple(FIELDS)), case=cases())
    def provide(self, choice, field, case):
        self.call("provide", self.a_run(choice, "waiting", "error"), {field: case[field]}, "clerk")

    @precondition(lambda self: any(run.status == "error" for run in self.runs.values()))
    @rule(choice=choices)
    def retry(self, choice):
        self.call("retry", self.a_run(choice, "error"), "ops")

    @rule(choice=choices, really=st.sampled_from((False, False, True)))
    def cancel(self, choice, really):
        if really:
            self.call("cancel", self.a_run(choice, "waiting", "error"), "ops")

    @rule(hours=st.sampled_from((1, 0, 2, 6)), sweep=st.sampled_from((True, True, False)))
    def pass_time(self, hours, sweep):
        self.trace(f"clock.advance(hours={hours})")
        self.clock.advance(hours=hours)
        if sweep and not isinstance(self.call("sweep"), Crash):
            for wait in self.open_waits("human", "task", "timer"):
                assert wait.due is None or wait.due > self.clock.now, wait

    @precondition(lambda self: not self.sides[0].effects.crash_next)
    @rule()
    def crash_in_the_next_effect(self):
        self.trace("effects.crash_next = True")
        for side in self.sides:
            side.effects.crash_next = True

    @precondition(lambda self: len(self.deployed) < 2)
    @rule(data=st.data(), change=st.sampled_from(("param", "insert", "rewrite")))
    def migrate(self, data, change):
        old = self.deployed[0]
        if change == "rewrite":
            new = data.draw(self.sources, label="next version")
        elif change == "param":
            new = old.replace("'limit': 2", "'limit': 1")
        else:
            new = old.replace("sequence('root',", "sequence('root', SignOff('compliance'),")
        self.deployed.append(new)
        self.trace(f"flow = build({new!r}, effects); engine.migrate(flow)")
        for side in self.sides:
            side.flows.append(build(new, side.effects))
        self.on_both(lambda side: side.engine.migrate(side.flows[-1], by="ops"))

    @precondition(lambda self: self.reopenings)
    @rule()
    def reopen(self):
        self.reopenings -= 1
        self.sides[1].engine.close()
        self.sides[1].open(*self.deployed)
        self.check()

    def check(self):
        steady, reopened = self.sides
        for run_id, before in self.runs.items():
            run = self.runs[run_id] = self.engine.get(run_id)
            events = self.engine.events(run_id)
            assert events == reopened.engine.events(run_id)
            assert summary(run) == summary(reopened.engine.get(run_id))
            if before is not None and before.status in FINISHED:
                assert (run.status, run.outcome) == (before.status, before.outcome)
            self.check_status(run)
            check_record(run, events)
            self.seen_waits += [wait.id for wait in run.waits if wait.id not in self.seen_waits]
        listed = [w for run in self.runs.values() for w in run.waits if w.kind != "action"]
        in_error = {run.id for run in self.runs.values() if run.status == "error"}
        for side in self.sides:
            assert sorted(side.engine.waits(), key=by_id) == sorted(listed, key=by_id)
            assert {run.id for run in side.engine.errors()} == in_error
        assert steady.effects.done == reopened.effects.done
        repeated = {key for key, times in steady.effects.done.items() if times > 1}
        assert repeated <= steady.effects.repeatable | self.repeatable

    def check_status(self, run):
        assert run.status != "waiting" or run.waits, "it waits for nothing"
        assert (run.error is not None) == (run.status == "error")
        assert run.status == "completed" or run.outcome is None
        if run.status in FINISHED:
            assert not [wait for wait in run.waits if wait.kind not in ("action", "effect", "code")]
            assert not [node.name for node in run.tree().iterate() if node.status is Status.RUNNING]

    def check_evidence(self):
        engine = self.sides[1].engine
        for run_id in self.runs:
            report = engine.replay(run_id)
            assert report.ok, report
        if self.on_disk:
            report = engine.verify()
            assert report.ok, report


class RichCalls(Calls):
    sources = st.sampled_from(RICH_FLOWS)


def by_id(wait):
    return wait.id


def summary(run):
    return run.status, run.proposed, run.error, dict(run.blackboard), run.waits, run.version


def check_record(run, events):
    assert [event.seq for event in events] == list(range(len(events)))
    count = Counter((event.type, event.payload.get("wait")) for event in events)
    unclosed = {wait for (kind, wait), n in count.items() if kind == "wait.opened"}
    unclosed = {w for w in unclosed if count["wait.opened", w] > count["wait.closed", w]}
    assert unclosed <= {wait.id for wait in run.waits}, "a wait vanished without a record"
    ends = ("flow.completed", "flow.failed", "flow.cancelled")
    assert sum(event.type in ends for event in events) == (run.status in FINISHED)

    running, refusal = set(), None
    for event in events:
        place, in_root = (event.path, event.item), (event.path or "").startswith("root")
        if event.type in ("node.started", "node.resumed", "node.waiting"):
            running.add(place)
        elif event.type == "node.cancelled":
            was_moved = any(earlier.type == "flow.migrated" for earlier in events[: event.seq])
            assert place in running or was_moved, f"{event.path} was cancelled while not running"
            running.discard(place)
        elif event.type in ("node.succeeded", "node.failed"):
            running.discard(place)
        elif event.type in ("human_gate.rejected", "human_gate.expired") and in_root:
            refusal = event.payload.get("option", "expired")
        elif event.type == "flow.restarted":
            refusal = None
    assert refusal is None or run.proposed == refusal, "no is no"


def explore(machine, examples, steps=25, **options):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        **options,
    )
    run_state_machine_as_test(machine, settings=chosen)


if __name__ == "__main__":
    for each in (Calls, RichCalls):
        explore(seed(int(sys.argv[-1]))(each), int(sys.argv[1]), steps=40)
