"""Every stored column is changed in turn. The files name their columns, so none is missed."""

import os
import shutil
import time
from itertools import count
from threading import Event, Thread

import pytest
from blake3 import blake3
from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.core.record import payload_digest
from bt_decision.nodes import AsyncAction, ForEach
from tests.evidence.stores import case, credit, fill, in_journal, in_ledger
from tests.support import Clock, btd

# A lease is renewed without a step, so the time of its end is no part of the record.
UNRECORDED = {("leases", "until")}
TEXT = "{0} || 'x'"
BY_SQLITE_TYPE = {"INTEGER": "{0} + 1000", "TEXT": TEXT, "BLOB": "CAST({0} || ' ' AS BLOB)"}
BY_DUCKDB_TYPE = {
    "VARCHAR": TEXT,
    "JSON": "'[7]'",
    "BLOB": "'x'::BLOB",
    "TIMESTAMP WITH TIME ZONE": "{0} + INTERVAL 1 MICROSECOND",
    "BOOLEAN": "NOT {0}",
}


def verified(store, anchor=None):
    with Engine(store) as engine:
        return engine.verify(anchor)


def test_a_clean_store_passes_and_says_how_far_that_goes(filled, anchor):
    alone, anchored = verified(filled), verified(filled, anchor)
    assert (alone.ok, alone.runs, alone.erased, anchored.ok) == (True, 8, 1, True)
    assert alone.steps == in_journal(filled, "SELECT count(*) FROM steps")[0][0]
    assert "Completeness was not checked" in str(alone)
    assert "Completeness" not in str(anchored)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be changed here")
def test_a_store_written_in_one_time_zone_passes_in_another(store):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(os.environ, "TZ", "Asia/Kathmandu")
            time.tzset()
            with Engine(store, clock=Clock()) as engine:
                fill(engine)
                anchor = engine.anchor()
    finally:
        time.tzset()
    done = btd(
        "verify", "--anchor", anchor, "--store", store, env=os.environ | {"TZ": "Pacific/Apia"}
    )
    assert done.returncode == 0, done.stdout


def test_a_step_from_a_process_whose_clock_is_behind_passes(filled, clock):
    clock.advance(minutes=-5)
    with Engine(filled, clock=clock) as engine:
        engine.label("paid", "approve")
    assert verified(filled).findings == ()


def journal_edits(store):
    for (table,) in in_journal(store, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        columns = in_journal(store, f"SELECT name, type, pk FROM pragma_table_info('{table}')")
        key = ", ".join(name for name, _, pk in columns if pk)
        for name, kind, _ in columns:
            if (table, name) in UNRECORDED:
                continue
            for end in ("", "DESC"):
                row = f"SELECT {key} FROM {table} WHERE {name} IS NOT NULL ORDER BY 1 {end} LIMIT 1"
                value = BY_SQLITE_TYPE[kind].format(name)
                yield f"UPDATE {table} SET {name} = {value} WHERE ({key}) = ({row})"
        yield f"DELETE FROM {table} WHERE ({key}) = (SELECT {key} FROM {table} LIMIT 1)"
        copy = ", ".join(BY_SQLITE_TYPE[t].format(n) if pk else n for n, t, pk in columns)
        if table != "steps":
            yield f"INSERT INTO {table} SELECT {copy} FROM {table} LIMIT 1"


def test_a_change_to_any_column_or_row_of_the_journal_is_found(filled, tmp_path):
    """With no ledger and no anchor to help."""
    (filled / "ledger.duckdb").unlink()
    missed, edits = [], list(journal_edits(filled))
    for number, edit in enumerate(edits):
        store = shutil.copytree(filled, tmp_path / str(number))
        assert in_journal(store, edit, "SELECT changes()") == [(1,)], edit
        if verified(store).ok:
            missed.append(edit)
    assert missed == []
    assert len(edits) > 60


def changed(name, kind):
    column = f'"{name}"'
    if kind.endswith("[]"):
        return f"list_append({column}, NULL)"
    return BY_DUCKDB_TYPE.get(kind, "{0} + 1").format(column)


def test_a_change_to_any_column_of_the_ledger_is_found(filled):
    with Engine(filled, clock=Clock()) as engine:
        engine.label("paid", "approve", by="ana")
        assert engine.verify().ok
    query = """SELECT table_name, column_name, data_type FROM duckdb_columns()
        WHERE table_oid IN (SELECT table_oid FROM duckdb_tables()) ORDER BY column_index"""
    tables = {}
    for table, column, kind in in_ledger(filled, query):
        tables.setdefault(table, []).append((column, kind))
    clean = (filled / "ledger.duckdb").read_bytes()
    # Each table gets its own finding, so a round changes a column in all. Progress gates them.
    rounds = [{"progress": column} for column in tables.pop("progress")]
    for place in range(max(map(len, tables.values()))):
        rounds.append(
            {table: columns[place] for table, columns in tables.items() if columns[place:]}
        )
    for edits in rounds:
        (filled / "ledger.duckdb").write_bytes(clean)
        statements = [
            f'UPDATE stored.{table} SET "{column}" = {changed(column, kind)} WHERE rowid = '
            f'(SELECT max(rowid) FROM stored.{table} WHERE "{column}" IS NOT NULL)'
            for table, (column, kind) in edits.items()
        ]
        in_ledger(filled, ";".join(statements))
        report = verified(filled)
        assert {finding.kind for finding in report.findings} == {"ledger"}, edits
        for table, (column, _) in edits.items():
            about = [f.problem for f in report.findings if f"stored.{table} " in f.problem]
            assert table == "progress" or (about and column in about[0]), (table, column, report)


@pytest.mark.parametrize(
    ("edit", "first"),
    [
        (
            "UPDATE steps SET head = CAST(replace(head, 'approve', 'approvE') AS BLOB)",
            'Run "paid", step 0: its bytes do not match its hash.',
        ),
        (
            "DELETE FROM steps WHERE run_id = 'reviewed' AND seq = 1",
            'Run "reviewed", step 1: it is missing, and step 2 stands in its place.',
        ),
        ("DELETE FROM steps WHERE run_id = 'refused'", "it has rows in citations, and no steps"),
        (
            "UPDATE steps SET position = -position WHERE run_id = 'paid';"
            "UPDATE steps SET position = 3 + position WHERE run_id = 'paid'",
            'Run "paid", step 1: its position is out of order.',
        ),
        (
            "INSERT INTO steps SELECT NULL, 'twin', seq, head, salt, hash, digest, payload "
            "FROM steps WHERE run_id = 'last'",
            'Run "twin", step 0: it is filed here, but is step 0 of run "last".',
        ),
        (
            "UPDATE steps SET payload = CAST(salt || payload AS BLOB), salt = x'' WHERE seq = 0",
            'Run "paid", step 0: it should have a salt and a payload',
        ),
        (
            "UPDATE steps SET head = CAST(head AS TEXT) WHERE position = 3",
            "not stored as a step is",
        ),
        ("UPDATE waits SET wake = NULL", 'Run "waiting": the table waits lacks the row'),
        ("UPDATE flows SET version = x'ff'", "is missing"),
        ("UPDATE snapshots SET content = x'31'", "has been altered"),
        ("UPDATE flows SET name = 'other'", 'is listed as "other", and its spec says "credit"'),
        ("INSERT INTO claims VALUES ('f00', 'key paid')", "the claim f00, which it does not hold"),
    ],
)
def test_the_first_damage_is_named(filled, edit, first):
    in_journal(filled, *edit.split(";"))
    report = verified(filled)
    assert first in str(report.first)
    assert str(report).startswith(f"Not verified. {report.first}")


def test_an_index_that_hides_a_wait_is_found(filled):
    ((page,),) = in_journal(
        filled, "SELECT rootpage FROM sqlite_master WHERE name = 'waits_by_wake'"
    )
    start = (page - 1) * in_journal(filled, "PRAGMA page_size")[0][0]
    content = (filled / "journal.sqlite").read_bytes()
    doctored = content[:start] + content[start:].replace(b"waiting", b"waitinG", 1)
    (filled / "journal.sqlite").write_bytes(doctored)
    assert "waits_by_wake" in str(verified(filled).first)


def test_a_well_hashed_spec_or_snapshot_that_no_run_has_is_found(filled):
    other, content = credit.with_params(reject_at=0.9), b'"planted"'
    in_journal(
        filled,
        f"INSERT INTO flows VALUES ('{other.version}', 'credit', x'{other.stored.hex()}')",
        f"INSERT INTO snapshots VALUES ('{blake3(content).hexdigest()}', x'{content.hex()}')",
    )
    assert [finding.kind for finding in verified(filled).findings] == ["spec", "snapshot"]


@pytest.mark.parametrize(("run_id", "seq"), [("last", 0), ("gone", 2)])
def test_data_removed_without_a_recorded_erasure_is_tampering(filled, anchor, run_id, seq):
    where = f"WHERE run_id = '{run_id}' AND seq = {seq}"
    digest = payload_digest(*in_journal(filled, f"SELECT salt, payload FROM steps {where}")[0])
    in_journal(
        filled, f"UPDATE steps SET salt = NULL, payload = NULL, digest = x'{digest.hex()}' {where}"
    )
    first = verified(filled, anchor).first
    assert (first.run_id, first.step, "is gone" in first.problem) == (run_id, seq, True)


def test_data_put_back_after_its_erasure_is_found(filled):
    ((salt, payload),) = in_journal(filled, "SELECT salt, payload FROM steps WHERE position = 1")
    with Engine(filled) as engine:
        engine.erase("paid", by="dpo")
    values = f"salt = x'{salt.hex()}', payload = x'{payload.hex()}', digest = NULL"
    in_journal(filled, f"UPDATE steps SET {values} WHERE position = 1")
    assert "holds data that step 2 erased" in str(verified(filled))


def test_runs_and_steps_larger_than_a_page_are_checked_to_their_ends(store):
    with Engine(store) as engine:
        engine.start_many(credit, [case(n, 8_000 + 30 * n, "") for n in range(1_100)])
        engine.start(credit, case("long", 5), id="long")
        for number in range(520):
            engine.label("long", credit.outcomes[number % 2])
        engine.label("long", None, reason="𠮷" * 20_000)
        engine.claim(engine.get("long").waits[0].id, "robot")
    (store / "ledger.duckdb").unlink()
    assert (verified(store).ok, verified(store).runs) == (True, 1_101)
    in_journal(store, "UPDATE steps SET salt = zeroblob(16) WHERE seq = 521 OR position = 900")
    assert [(f.position, f.step) for f in verified(store).findings] == [(900, 0), (1_622, 521)]


def test_a_run_too_large_for_a_whole_state_at_its_32nd_step_passes():
    class Order(BaseModel):
        lines: list[int]

    flow = Flow("order", ForEach("lines to check", "lines", AsyncAction("check", "checks")), Order)
    with Engine(":memory:") as engine:
        for wait in engine.start(flow, {"lines": [1] * 150}).waits[:35]:
            engine.complete(wait.id)
        assert engine.verify(replay=True).findings == ()


def test_a_store_in_use_passes(store):
    stop, rounds = Event(), count()

    def decide():
        with Engine(store, credit) as engine:
            while not stop.is_set():
                name = f"{next(rounds) * 7919 % 1000}-{time.time_ns()}"
                engine.start(credit, case(name, 9_000), id=name)
                engine.answer(f"{name}:1", "approve", "ana", ["officer"])

    with Engine(store) as engine:
        worker = Thread(target=decide)
        worker.start()
        try:
            sizes = set()
            while len(sizes) < 3:
                report = engine.verify(engine.anchor())
                assert report.ok, report
                sizes.add(report.steps)
        finally:
            stop.set()
            worker.join()


def test_a_commit_or_an_erasure_between_any_two_reads_is_no_finding(monkeypatch):
    """The journal is made to move just before verify's first read, then its second, and so on."""
    for moment in count():
        with Engine(":memory:", credit) as engine:
            fill(engine)
            read, reads = engine._journal.read, count()

            def interrupted(*query, read=read, reads=reads, engine=engine, moment=moment):
                if next(reads) == moment:
                    engine.answer("waiting:1", "approve", "ana", ["officer"])
                    engine.start(credit.with_params(reject_at=0.9), case("new", 9_000))
                    engine.erase(["paid", "waiting"], by="dpo")
                return read(*query)

            monkeypatch.setattr(engine._ledger, "purge", lambda: None)
            monkeypatch.setattr(engine._journal, "read", interrupted)
            assert engine.verify(replay=True).findings == (), moment
            if next(reads) <= moment:
                break
    assert moment > 20
