"""Checking the file against the journal, and taking erased data out of it."""

import os
import shutil

import pytest

from bt_decision import Engine
from bt_decision.errors import StoreBusy
from bt_decision.journal import open_journal
from bt_decision.ledger import Ledger
from tests.ledger.support import flow, held_by_another_program, in_file, start

CHANGED = {
    "VARCHAR": "{0} || 'x'",
    "JSON": "'7'",
    "BLOB": "'x'",
    "VARCHAR[]": "list_append({0}, '1')",
    "TIMESTAMP WITH TIME ZONE": "{0} + interval 1 microsecond",
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    store = tmp_path_factory.mktemp("clean")
    with Engine(store) as engine:
        start(engine, 20)
        engine.start(flow, {"amount": 5, "note": "long " * 1000})
        engine.label("R1", "reject")
    return store


@pytest.fixture
def differences(clean, store):
    shutil.copytree(clean, store)
    journal = open_journal(store)
    ledger = Ledger(journal)

    def after(change):
        shutil.copy(clean / "ledger.duckdb", store)
        in_file(store, change, write=True)
        return ledger.verify()

    yield after
    ledger.close()
    journal.close()


def test_a_change_in_any_stored_column_is_found(clean, differences):
    assert differences("select 1") == []
    columns = in_file(
        clean,
        "select table_name, column_name, data_type from duckdb_columns() "
        "semi join duckdb_tables() using (table_oid) order by table_name, column_index",
    )
    tables = {table: [c[1:] for c in columns if c[0] == table] for table, _, _ in columns}
    assert len(columns) > 40
    for nth in range(max(map(len, tables.values()))):  # One column of every table at a time.
        chosen = {table: own[nth] for table, own in tables.items() if nth < len(own)}
        progress = chosen.pop("progress", None)
        for changed in (chosen, {"progress": progress} if progress else {}):
            if changed:
                found = differences(";".join(update(t, *column) for t, column in changed.items()))
                assert len(found) == len(changed), (changed, found)


def update(table, column, kind):
    change = "[{{reference: 'a', content: 'b'}}]" if "STRUCT" in kind else "{0} + 1"
    name = f'"{column}"'
    return f"update stored.{table} set {name} = {CHANGED.get(kind, change).format(name)}"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            "update stored.runs set proposed = 'x' where run_id >= 'R7'",
            'proposed, first at run_id "R7"',
        ),
        ("delete from stored.steps where run_id = 'R3' and step = 1", 'run_id "R3", step "1"'),
        ("insert into stored.runs from stored.runs limit 1", "22 rows, and should have 21"),
        ("insert into stored.runs (run_id) values (null)", "22 rows, and should have 21"),
        ("create or replace view labels as from votes", 'view "main.labels" has been changed'),
        ("drop view waits", 'lost its view "main.waits"'),
        ("create or replace macro stored.hours(since, until) as 0", '"stored.hours" has been'),
        ("create macro epoch_us(x) as 0", '"main.epoch_us" that bt_decision did not make'),
    ],
)
def test_the_first_difference_is_named(differences, change, said):
    assert said in differences(change)[0]


def holds(store, secret):
    """Compression hides text from a search, so the tables and the file's identity tell more."""
    tables = in_file(store, "select table_name from duckdb_tables()")
    query = " union all ".join(f"select t::varchar from stored.{name} t" for (name,) in tables)
    return any(secret in row for (row,) in in_file(store, query))


def test_erasure_replaces_the_file_even_in_a_ledger_that_catches_up_later(store, impatient):
    file = store / "ledger.duckdb"
    with Engine(store) as engine:
        engine.start(flow, {"amount": 5, "note": "secret " * 1000}, id="gone")
        engine.start(flow, {"amount": 6, "note": "public " * 1000}, id="kept")
        engine.label("gone", "reject", reason="secret")
    assert holds(store, "secret")
    left_by_a_crash = shutil.copytree(store, store.parent / "copy").rename(store / "ledger.tmp-1")
    holder = held_by_another_program(store, read_only=True)
    with holder, Engine(store) as engine, pytest.raises(StoreBusy, match="PID"):
        engine.erase("gone", by="dpo")
    old = store.parent / "old"
    os.link(file, old)
    with Engine(store) as engine:
        rows = engine.sql("select run_id, outcome, label, input->>'amount' from runs order by 1")
        assert rows.fetchall() == [("gone", "approve", None, None), ("kept", "approve", None, "6")]
        assert engine.verify().ok
    assert not file.samefile(old)
    assert not left_by_a_crash.exists()
    assert holds(store, "public")
    assert not holds(store, "secret")


def test_a_ledger_in_memory_forgets_what_is_erased(memory):
    memory.start(flow, {"amount": 5}, id="A")
    assert memory.sql("select input->>'amount' from runs").fetchall() == [("5",)]
    memory.erase("A", by="dpo")
    assert memory.sql("select input from runs").fetchall() == [(None,)]
