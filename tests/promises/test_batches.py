"""Many runs that share their commits decide as they would one at a time."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from uuid import UUID, uuid4

import pandas
import pytest
from pydantic import BaseModel, Field

from bt_decision.cases import read_cases
from bt_decision.errors import Conflict, InvalidInput
from bt_decision.nodes import Action, Boundary, Decide, HumanGate, Signal, parallel
from tests.promises.kit import PATIENCE, flow_of


class Claim(BaseModel):
    ref: str
    amount: int = 1


def claims(count):
    return [{"ref": f"C{n}", "amount": n} for n in range(count)]


def paying(pay, **options):
    large = Boundary("large", "amount >= 90", HumanGate("review"))
    on = {"approve": Action("pay", pay, **options)}
    return flow_of(Decide("approve"), large, input=Claim, on=on)


@pytest.fixture
def flow(log):
    return paying(lambda ref: log.append(ref))


def test_a_batch_gives_the_runs_and_events_of_single_starts(engine, flow):
    def story(run):
        return [(e.type, e.path, e.tick, e.step) for e in engine.events(run.id)], run.blackboard

    together = engine.start_many(flow, iter(claims(100)), "ref")
    alone = [engine.start(flow, case) for case in claims(100)]
    assert together == [engine.get(f"C{n}") for n in range(100)]
    assert list(map(story, together)) == list(map(story, alone))


def test_repeats_within_and_between_batches_are_decided_once(engine, flow, log):
    first = engine.start_many(flow, claims(30) + claims(40), "ref")
    assert engine.start_many(flow, claims(50), "ref")[:30] == first[:30] == first[30:60]
    assert log == [f"C{n}" for n in range(50)]


def test_an_invalid_case_is_named_and_no_run_is_started(engine, flow, log):
    with pytest.raises(InvalidInput, match=r"Case 95.*amount"):
        engine.start_many(flow, [*claims(95), {"ref": "bad", "amount": "lots"}], "ref")
    assert (log, engine.waits()) == ([], [])


def test_bad_cases_are_counted_and_the_first_five_are_named(engine, flow):
    cases = [{"ref": f"C{n}", "amount": "lots" if n % 2 else 1} for n in range(20)]
    with pytest.raises(InvalidInput, match=r"Of 20 cases, 10 .*Case 1:.*Case 9:.* And 5 more\.$"):
        engine.start_many(flow, cases, "ref")
    engine.start_many(flow, cases[::2], "ref")
    with pytest.raises(Conflict, match=r'Of 10 cases, 10 .*"C0".*"C8".* And 5 more\.$'):
        engine.start_many(flow, [case | {"amount": 2} for case in cases[::2]], "ref")


def test_an_id_with_other_content_is_a_conflict_that_costs_no_other_case(engine, flow, log):
    engine.start(flow, {"ref": "C7", "amount": 99}, "C7")
    with pytest.raises(Conflict, match="C7"):
        engine.start_many(flow, claims(20), "ref")
    assert len(log) == 19


def test_a_stream_reports_each_bad_case_in_its_place(engine, flow):
    good = [(case["ref"], case) for case in claims(12)]
    bad = [("B", {"ref": "B", "amount": "lots"}), ("", {"ref": "x"}), ("C1", {"ref": "other"})]
    stream = [*good, *bad, ("B", {"ref": "B"}), good[0], (7, {"ref": "7"})]
    fates = [(type(s.error), s.repeated) for s in engine.start_each(flow, stream)][12:]
    errors = InvalidInput, InvalidInput, Conflict, type(None), type(None), type(None)
    assert fates == [(error, n == 4) for n, error in enumerate(errors)]


def test_a_fault_in_one_run_stops_only_that_run(engine):
    flow = flow_of(
        Signal("a", lambda amount: 1 / (amount - 7)), Action("b", lambda amount: 1 / (amount - 9))
    )
    runs = engine.start_many(flow, [{"amount": n} for n in range(30)])
    assert [n for n, run in enumerate(runs) if run.status != "completed"] == [7, 9]
    assert len(engine.errors()) == 2


def test_actions_side_by_side_each_run_once_in_a_batch(engine, log):
    flow = flow_of(parallel("both", log.action("a"), log.action("b")), log.action("c"))
    assert {run.status for run in engine.start_many(flow, [{}] * 30)} == {"completed"}
    assert [len(set(log.keys[name])) for name in "abc"] == [30] * 3 and len(log) == 90


def test_one_batch_cannot_pay_an_invoice_twice(engine, log):
    flow = paying(lambda amount: log.append(amount), once_per="amount")
    engine.start_many(flow, [{"ref": "x", "amount": n // 2} for n in range(60)])
    assert log == list(range(30))


def test_a_run_that_is_cancelled_in_mid_batch_costs_no_other_result(open_engine, log):
    elsewhere = open_engine()

    def pay(ref: str) -> None:
        log.append(ref)
        if ref == "C12":
            elsewhere.cancel(ref)

    runs = open_engine().start_many(paying(pay), claims(30), "ref")
    assert [run.id for run in runs if run.status != "completed"] == ["C12"]
    assert (len(log), [run for run in runs if run.waits]) == (30, [])


def test_processes_racing_through_one_file_decide_each_case_once(open_engine, flow, log):
    together = Barrier(3, timeout=PATIENCE)

    def decide(engine):
        together.wait()
        return len(engine.start_many(flow, claims(90), "ref"))

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(decide, [open_engine() for _ in range(3)])) == [90] * 3
    assert sorted(log) == sorted(case["ref"] for case in claims(90))


def test_an_interrupted_batch_is_finished_by_running_it_again(open_engine, clock, log):
    def pay(ref: str) -> None:
        log.append(ref)
        if len(log) == 12:
            raise KeyboardInterrupt

    with open_engine() as engine, pytest.raises(KeyboardInterrupt):
        engine.start_many(paying(pay), claims(40), "ref")
    clock.advance(minutes=1)
    runs = open_engine().start_many(paying(pay), claims(40), "ref")
    assert [run.id for run in runs if run.status != "completed"] == ["C11"]
    assert sorted(log) == sorted(case["ref"] for case in claims(40))


def test_a_source_that_breaks_off_leaves_no_effect_half_done(engine, flow, log):
    def source():
        yield from ((case["ref"], case) for case in claims(30))
        raise OSError("the share went away")

    acknowledged = []
    with pytest.raises(OSError, match="share"):
        acknowledged.extend(started.id for started in engine.start_each(flow, source()))
    assert log == acknowledged != []
    assert {engine.get(ref).status for ref in log} == {"completed"}


@pytest.mark.files
def test_batches_take_the_rows_of_a_file_and_a_data_frame(engine, tmp_path):
    flow, file = flow_of(Decide("approve")), tmp_path / "orders.csv"
    file.write_text("amount,risk\n1,0.5\n2,\nmany,0.1\n")
    with pytest.raises(InvalidInput, match=r'No run was started.*line 4, column "amount"'):
        engine.start_many(flow, read_cases(file, flow.input))
    *good, bad = engine.start_each(flow, read_cases(file, flow.input))
    assert "line 4" in str(bad.error)
    file.write_text("amount,risk\n1,0.5\n2,\n")
    assert engine.start_many(flow, read_cases(file, flow.input)) == [one.run for one in good]
    runs = engine.start_many(flow, pandas.read_csv(file))
    assert [run.blackboard["risk"] for run in runs] == [0.5, None]


@pytest.mark.files
def test_a_batch_says_what_it_takes(engine):
    flow = flow_of(Decide("approve"), input=Claim)
    with pytest.raises(InvalidInput, match=r"\(id, case\) pairs"):
        list(engine.start_each(flow, claims(1)))
    with pytest.raises(InvalidInput, match=r'has no "Ref". Did you mean "ref"'):
        engine.start_many(flow, claims(1), "Ref")


@pytest.mark.files
def test_a_repeat_compares_a_made_up_field_only_where_it_was_given(engine):
    class Stamped(BaseModel):
        ref: str
        token: UUID = Field(default_factory=uuid4)

    flow = flow_of(Decide("approve"), input=Stamped)
    (run,) = engine.start_many(flow, [{"ref": "A"}], "ref")
    assert engine.start_many(flow, [Stamped(ref="A")], "ref") == [run]
    with pytest.raises(Conflict, match="another token"):
        engine.start_many(flow, [{"ref": "A", "token": uuid4()}], "ref")


@pytest.mark.files
def test_an_instance_keeps_its_defaults_as_a_mapping_would(engine):
    class Loose(BaseModel):
        age: int = None

    flow = flow_of(Decide("approve"), input=Loose)
    assert [dict(run.blackboard) for run in engine.start_many(flow, [{}, Loose()])] == [
        {"age": None}
    ] * 2
