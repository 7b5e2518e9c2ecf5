import re
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.core.events import TYPES
from bt_decision.nodes import Condition, Decide, Finding, Signal, sequence
from tests.ledger.support import assert_same_events, flow
from tests.promises.machine import Calls, RichCalls, explore


class Tier(Enum):
    GOLD = 'go"ld}'
    RATE = Decimal("0.5")
    PAIR = (1, date(2027, 1, 1))
    NOTHING = None


class Address(BaseModel):
    city: Any = None


class Empty(BaseModel):
    pass


class Anything(BaseModel):
    value: Any
    other: Any = None


def echo(value: Any) -> Any:
    return value


BLOCKED = [Decimal(n) for n in range(100)]
values = Flow(
    "values",
    input=Anything,
    params={"blocked": BLOCKED},
    types=[Tier, Address, Empty],
    root=sequence("all", Signal("echo", echo), Condition("ok", "-1 not in blocked"), Decide("ok")),
)
AWKWARD = [
    '{"$decimal":"1"}',
    '[{"$":"tuple"},',
    "a\nb\0",
    "\\",
    "$",
    "{",
    "京都",
    "of",
    "x" * 5000,
]
SCALARS = [
    *AWKWARD,
    *Tier,
    Decimal("1.10"),
    date(2027, 1, 2),
    time(3, 4),
    datetime(2027, 1, 2, tzinfo=UTC),
    datetime(2027, 1, 2, tzinfo=ZoneInfo("Asia/Tokyo")),
    -timedelta(days=1),
    UUID(int=7),
    b"\xff",
    Empty(),
    10**30,
    0.1,
    1e-7,
    1e300,
    None,
    True,
    frozenset({1}),
    set(),
]
nested = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=2).map(tuple)
        | st.dictionaries(st.sampled_from([*AWKWARD, 1]), inner, max_size=2)
        | st.builds(Address, city=inner)
    ),
    max_leaves=6,
)


@settings(max_examples=3, phases=[Phase.generate])
@given(st.lists(nested, min_size=40, max_size=40))
def test_payloads_and_inputs_are_ordinary_json(drawn):
    with Engine(":memory:") as engine:
        runs = engine.start_many(values, [{"value": value} for value in [*SCALARS, *drawn]])
        assert_same_events(engine, *(run.id for run in runs))
        inputs = {row["run_id"]: row["input"] for row in engine.sql("from runs").dicts()}
        assert inputs == {run.id: engine.events(run.id)[0].payload["input"] for run in runs}


def test_decimals_dates_enums_and_long_text_can_be_picked_out(memory):
    for value in (Decimal("1.10"), date(2027, 1, 2), Tier.GOLD, "x" * 5000):
        memory.start(values, {"value": value})
    found = memory.sql("select input->>'value' from runs order by position").fetchall()
    assert found == [("1.10",), ("2027-01-02",), ('go"ld}',), ("x" * 5000,)]


def test_a_correction_replaces_whole_fields(engine):
    engine.start(values, {"value": None, "other": {"a": 1, "b": 10**30}}, id="A")
    engine.provide("A", {"other": {"a": None}})
    assert engine.sql("select input from runs").dicts()[0]["input"] == {
        "value": None,
        "other": {"a": None},
    }
    engine.provide("A", {"other": None})
    engine.provide("A", {"value": "y" * 5000})
    assert engine.sql("select input from runs").dicts()[0]["input"] == {
        "value": "y" * 5000,
        "other": None,
    }
    assert engine.verify().ok


def test_the_first_columns_are_fixed(memory):
    assert " ".join(memory.sql("from events").columns) == (
        "run_id seq tick ts type node payload path item step"
    )
    assert " ".join(memory.sql("from runs").columns[:9]) == (
        "run_id flow version status outcome proposed started_at finished_at input"
    )


def test_each_view_shows_a_reviewed_loan(memory, clock):
    def rows(columns, view):
        return memory.sql(f"select {columns} from {view} order by all").fetchall()

    memory.start(flow, {"amount": 600}, id="A")
    assert rows("status, outcome, proposed, finished_at", "runs") == [
        ("waiting", None, "approve", None)
    ]
    clock.advance(hours=2)
    memory.answer("A:1", "approve", by="ana", reason="Fine")
    finished = clock.now
    clock.advance(days=90)
    memory.label("A", "reject", by="bo")

    assert rows("outcome, finished_at, label", "runs") == [("approve", finished, "reject")]
    assert rows("node, number, function, function_version, args", "signals") == [
        ("risk", 0.6, "score", "1", '{"amount":600}')
    ]
    assert rows("node, held, facts", "conditions") == [
        ("large", True, '{"outcome":"approve","amount":600}'),
        ("too risky", False, '{"risk":0.6,"reject_at":0.9}'),
    ]
    assert rows("fact, value, operator, threshold", "comparisons") == [
        ("amount", 600, ">", 500),
        ("risk", 0.6, ">=", 0.9),
    ]
    assert rows("path", "boundaries") == [("assess/large",)]
    assert rows("node, source, decided_by, reason, replaces, stands", "decisions") == [
        ("approve", "rule", None, None, None, False),
        ("review", "person", ["ana"], "Fine", "approve", True),
    ]
    assert rows("boundary, status, hours, answer, answered_by, passed", "human_tasks") == [
        ("assess/large", "answered", 2, "approve", "ana", True)
    ]
    assert rows("reviewer, option, passing, hours", "votes") == [("ana", "approve", True, 2)]
    assert rows("kind, status, closed_at", "waits") == [("human", "answered", finished)]
    assert rows("node, status, args, result", "actions") == [
        ("pay", "executed", '{"amount":600}', '"paid 600"')
    ]
    assert rows("label, labelled_by", "labels") == [("reject", "bo")]
    assert rows("flow, version, params", "flow_versions") == [
        ("loan", flow.version, '{"reject_at":0.9}')
    ]
    assert rows("kind, parent, expression", "nodes where node = 'too risky'") == [
        ("Rule", "assess/policy", "risk >= reject_at")
    ]


def test_a_dry_run_shows_its_actions_as_skipped():
    with Engine(":memory:", dry_run=True) as engine:
        engine.start(flow, {"amount": 5})
        rows = engine.sql("select node, status, args from actions").fetchall()
    assert rows == [("pay", "skipped", '{"amount":5}')]


def test_a_finding_shows_its_confidence_and_model(memory):
    def judge() -> Finding[str]:
        return Finding("fraud", confidence=0.8, model="small")

    memory.start(Flow("found", input=Empty, root=Signal("intent", judge)), {})
    rows = memory.sql("select value, confidence, model from signals").fetchall()
    assert rows == [('"fraud"', 0.8, "small")]


class Compared:
    """After any calls on any flow, the views say what the engine says."""

    reopenings = 0

    def check_evidence(self):
        engine = self.engine
        runs = [engine.get(run_id) for run_id in self.runs]
        waits = [wait for run in runs for wait in run.waits]
        events = [event for run in runs for event in engine.events(run.id)]
        types = Counter(event.type for event in events)

        def rows(query):
            return sorted(engine.sql(query).fetchall())

        assert_same_events(engine, *self.runs)
        for row in engine.sql("from runs").dicts():
            run = engine.get(row["run_id"])
            for name in ("status", "outcome", "proposed", "version", "started_at"):
                assert row[name] == getattr(run, name)
            assert row["input"] == {key: run.blackboard[key] for key in run.state.program.inputs}
        assert rows("select run_id, outcome from decisions where stands") == sorted(
            (run.id, run.proposed) for run in runs if run.proposed
        )
        assert rows("select wait_id, kind, node, due from waits where status = 'open'") == sorted(
            (w.id, w.kind, w.node, w.due) for w in waits if w.kind != "action"
        )
        people = "roles, reviewers, voters, claimed_by"
        assert rows(f"select wait_id, {people} from human_tasks where status = 'open'") == sorted(
            (w.id, sorted(w.roles), sorted(w.reviewers), sorted(w.voters), w.claimed_by)
            for w in waits
            if w.kind == "human"
        )
        dispatched = {e.payload["wait"] for e in events if e.type == "action.dispatched"}
        actions = dict(rows("select wait_id, status from actions where wait_id is not null"))
        assert actions.keys() == dispatched
        assert {wait for wait, status in actions.items() if status == "pending"} == {
            w.id for w in waits if w.id in dispatched and w.kind != "effect"
        }
        assert rows("select (select count(*) from votes), count(*) from human_tasks") == [
            (
                sum(types[f"human_gate.{how}"] for how in ("approved", "rejected", "answered")),
                types["human_gate.assigned"],
            )
        ]


class AnyFlow(Compared, Calls):
    pass


class RichFlow(Compared, RichCalls):
    pass


def test_the_views_agree_with_the_engine_on_random_flows():
    explore(AnyFlow, 6, derandomize=True)
    explore(RichFlow, 8, derandomize=True)


def test_every_event_code_has_the_form_that_the_views_split_trails_by():
    assert all(re.fullmatch("[a-z]|[A-Z]{2}", code) for code in TYPES)
