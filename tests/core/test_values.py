import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, field_validator

from bt_decision import Engine, Flow
from bt_decision.errors import InvalidInput, MissingCode
from bt_decision.nodes import Condition, HumanGate, Signal, sequence


class Tier(Enum):
    GOLD = "gold"


class Level(IntEnum):
    HIGH = 3


class Address(BaseModel):
    city: str
    tier: Tier


@dataclass(frozen=True)
class Point:
    x: Decimal


class Pair(NamedTuple):
    left: int
    right: date


class Case(BaseModel):
    price: Decimal = Field(gt=0)
    born: date
    seen: datetime
    homes: list[Address]
    note: str | None = None


CASE = Case(
    price=Decimal("1.10"),
    born=date(1990, 2, 3),
    seen=datetime(2027, 1, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo")),
    homes=[Address(city="京都", tier=Tier.GOLD)],
)


def through_a_store(value):
    flow = Flow("f", Signal("v", lambda: value), types=[Address, Level, Point, Pair])
    with Engine(":memory:", flow) as engine:
        return engine.get(engine.start(flow, {}).id)


@pytest.mark.parametrize(
    "value",
    [
        Decimal("1.10"),
        Decimal("1E+2"),
        2**70,
        -0.0,
        1.0,
        (1, [2, (3,)]),
        {1: "a", (2, 3): "b"},
        {"z": 1, "a": 2},
        {"$decimal": "not one"},
        [{"$": "tuple"}, 1],
        {frozenset({1})},
        b"\x00\xff",
        "a\x00b",
        time(9, 30),
        timedelta(days=-1, microseconds=1),
        UUID(int=7),
        datetime(2027, 1, 1),
        datetime(2027, 1, 1, tzinfo=UTC),
        datetime(2027, 1, 1, tzinfo=timezone(timedelta(hours=-3))),
        datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
        Level.HIGH,
        Point(Decimal(1)),
        Pair(1, date(2027, 1, 1)),
        [Address(city="x" * 10_000, tier=Tier.GOLD)],
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_value_comes_back_as_it_went_in(value):
    back = through_a_store(value).blackboard["v"]
    assert (back, repr(back)) == (value, repr(value))


scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(),
    st.sampled_from(["$", "$snapshot", "tuple"]),
    st.dates(),
    st.decimals(allow_nan=False, allow_infinity=False, places=3),
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(scalars, inner)
)


@given(values)
def test_any_nesting_of_values_comes_back_as_it_went_in(value):
    assert repr(through_a_store(value).blackboard["v"]) == repr(value)


def endless():
    loop = []
    loop.append(loop)
    return loop


def doubling():
    value = [0]
    for _ in range(60):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [1, float("nan")]}, '"v.a[1]" cannot be saved: nan is not a finite number'),
        (Decimal("Infinity"), "not a finite number"),
        ({"f": open}, '"v.f" cannot be saved'),
        ("\ud800", "not valid Unicode"),
        (10**2000, "digits"),
        (Enum("Other", "A").A, "does not know the class Other"),
        ("x" * (17 << 20), "larger than 16 MiB"),
        (endless(), "nested more than"),
        (doubling(), "items"),
    ],
    ids=range(9),
)
def test_a_value_that_would_not_come_back_is_refused_by_its_path(value, message):
    run = through_a_store(value)
    assert run.status == "error"
    assert message in run.error
    assert "v" not in run.blackboard


def test_a_case_comes_back_with_its_classes_and_as_plain_data_without_them(store):
    flow = Flow("f", HumanGate("review"), input=Case)
    with Engine(store, flow) as engine:
        engine.start(flow, CASE.model_dump(), id="1")
    with Engine(store, flow) as engine:
        assert repr(dict(engine.get("1").blackboard)) == repr(dict(CASE))
    with Engine(store) as engine:
        board = engine.get("1").blackboard
        assert (board["price"], board["seen"]) == (CASE.price, CASE.seen)
        assert (board["homes"][0].city, board["homes"][0].tier.value) == ("京都", "gold")


def test_facts_are_validated_from_the_stored_schema_without_the_code(store):
    flow = Flow("f", Condition("c", "note == 'ok' and price == 2.5"), input=Case)
    with Engine(store, flow) as engine:
        engine.start(flow, CASE, id="1")
    with Engine(store) as engine:
        with pytest.raises(InvalidInput, match="price: Input should be greater than 0"):
            engine.provide("1", {"price": "-1"})
        assert engine.provide("1", {"price": "2.50", "note": "ok"}).status == "completed"
    with Engine(store, flow) as engine:
        assert engine.get("1").blackboard["homes"] == CASE.homes


class InCents(BaseModel):
    amount: int
    note: str | None = None

    @field_validator("amount")
    @classmethod
    def to_cents(cls, amount):
        return amount * 100


def test_a_models_own_validators_are_neither_skipped_nor_applied_twice(store):
    flow = Flow("f", Condition("c", "note == 'ok'"), input=InCents)
    with Engine(store, flow) as engine:
        engine.start(flow, {"amount": 5}, id="1")
    with Engine(store) as engine, pytest.raises(MissingCode, match="validators"):
        engine.provide("1", {"note": "ok"})
    with Engine(store, flow) as engine:
        assert engine.provide("1", {"note": "ok"}).blackboard["amount"] == 500


def test_a_function_cannot_change_the_blackboard_through_its_arguments():
    root = sequence(
        "s", Signal("a", lambda homes: homes.clear()), Signal("n", lambda homes: len(homes))
    )
    with Engine(":memory:") as engine:
        assert engine.start(Flow("f", root, input=Case), CASE).blackboard["n"] == 1


def test_equal_blackboards_have_one_snapshot_id_and_a_large_value_is_stored_once(tmp_path, clock):
    flow = Flow("f", Signal("copy", lambda note: note), input=Case)
    large = CASE.model_copy(update={"note": "z" * 1_000_000})
    with Engine(tmp_path, clock=clock) as engine:
        first = engine.start(flow, large)
        clock.advance(days=1)
        second, other = (
            engine.start(flow, large),
            engine.start(flow, CASE.model_copy(update={"note": ""})),
        )
    assert first.snapshot == second.snapshot != other.snapshot
    assert first.blackboard["copy"] == large.note
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM snapshots").fetchall() == [(1,)]
    assert (tmp_path / "journal.sqlite").stat().st_size < 1_300_000


def test_a_misspelt_optional_field_is_not_silently_left_out():
    flow = Flow("f", HumanGate("review"), input=Case)
    case = CASE.model_dump(exclude={"note"})
    with Engine(":memory:") as engine:
        assert engine.start(flow, case | {"branch": 7}).status == "waiting"
        with pytest.raises(
            InvalidInput, match=r'"Notes", which is not a field\. Did you mean "note"'
        ):
            engine.start(flow, case | {"Notes": "urgent"})
