import json
import shutil

import pytest

from bt_decision import Engine
from bt_decision.analysis.evidence import Receipt
from bt_decision.errors import Conflict, InvalidInput, StoreError
from tests.evidence.stores import case, credit, in_journal
from tests.evidence.test_replay import forge
from tests.support import Clock, btd


@pytest.fixture
def engine(filled):
    with Engine(filled, credit, clock=Clock()) as engine:
        yield engine


def test_a_receipt_is_checked_with_no_store_and_no_code(filled, anchor, tmp_path):
    made = btd("receipt", "reviewed", "--out", "r.json", "--store", filled, cwd=tmp_path)
    assert anchor in made.stdout
    shutil.rmtree(filled)
    done = btd("verify", "r.json", "--anchor", anchor, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "is completed: approve" in done.stdout
    assert "It replays exactly" in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["r.json"]


def test_it_holds_nothing_of_other_runs(engine):
    text = engine.receipt("reviewed").to_json()
    assert "secret-reviewed " * 500 in text
    assert "secret-" not in text.replace("secret-reviewed", "")
    assert not any(name in text for name in ("paid", "refused", "broken", "working"))


def test_without_a_trusted_anchor_it_says_that_its_origin_is_open(engine, anchor):
    receipt = engine.receipt("paid")
    assert "origin was not checked" in str(receipt.verify())
    assert "origin" not in str(receipt.verify(anchor))
    assert "later steps" in str(receipt.verify(anchor))


def edits(value):
    """The same JSON with each scalar changed, and each item or key removed, in turn."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield {other: v for other, v in value.items() if other != key}
            yield from (value | {key: edit} for edit in edits(part))
        yield value | {"outcome": "approve"}
    elif isinstance(value, list):
        for at, part in enumerate(value):
            yield value[:at] + value[at + 1 :]
            yield from ([*value[:at], edit, *value[at + 1 :]] for edit in edits(part))
    elif isinstance(value, int):
        yield value + 1
    else:
        yield value[:-1] + ("0" if value[-1] != "0" else "1")
        yield value + "\ud800"


def test_every_edit_is_found_but_for_the_loss_of_the_last_step(engine):
    data, passed = json.loads(engine.receipt("reviewed").to_json()), []
    for edit in edits(data):
        try:
            report = Receipt.from_json(json.dumps(edit)).verify()
        except InvalidInput:
            continue
        if report.ok:
            passed.append((edit, report))
    ((edit, report),) = passed
    assert edit == data | {"steps": data["steps"][:-1]}
    assert "is waiting" in str(report)


def test_a_forged_store_gives_receipts_that_fail_the_real_anchor_or_the_replay(filled, anchor):
    forge(filled, "reviewed", b'"ana"', b'"bob"')
    forge(filled, "refused", b"0.975", b"0.175")
    with Engine(filled) as engine:
        assert engine.receipt("reviewed").verify().ok
        assert engine.receipt("reviewed").verify(anchor).first.kind == "anchor"
        assert engine.receipt("refused").verify().first.kind == "replay"
        with pytest.raises(Conflict, match="does not give the anchor"):
            engine.receipt("reviewed", anchor)


def test_a_receipt_for_an_earlier_anchor_shows_the_run_as_it_stood(engine, anchor):
    engine.answer("waiting:1", "reject", "ana", ["officer"])
    engine.start(credit, case("new", 100), id="new")
    engine.erase("paid", by="dpo")
    assert "is waiting" in str(engine.receipt("waiting", anchor).verify(anchor))
    assert "is completed: reject" in str(engine.receipt("waiting").verify())
    for run_id, since in (("new", "began"), ("paid", "was erased")):
        with pytest.raises(Conflict, match=f"{since} after that anchor"):
            engine.receipt(run_id, anchor)


def test_a_migrated_run_brings_both_its_versions(engine):
    engine.migrate(credit.with_params(reject_at=0.1), ["waiting"])
    receipt = engine.receipt("waiting")
    assert len(receipt.specs) == 2
    assert "completed: reject" in str(receipt.verify())


def test_an_erased_runs_receipt_proves_its_outcome_and_its_erasure(engine, anchor):
    receipt = engine.receipt("gone")
    report = receipt.verify(anchor)
    assert (report.ok, report.erased, "secret" in receipt.to_json()) == (True, 1, False)
    assert "completed: approve" in str(report)
    assert "not replayed" in str(report)


def test_a_damaged_run_gets_no_receipt(filled):
    in_journal(filled, "UPDATE steps SET salt = zeroblob(16) WHERE run_id = 'paid'")
    with Engine(filled) as engine, pytest.raises(StoreError, match='run "paid", step 0'):
        engine.receipt("paid")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_may_be_laid_out_and_saved_again(engine, tmp_path, encoding):
    engine.start(credit, case("京都\u2028", 100), id="申請-1")
    data = json.loads(engine.receipt("申請-1").to_json())
    text = json.dumps(data, indent=4, sort_keys=True, ensure_ascii=False)
    (tmp_path / "r.json").write_text(text, encoding, newline="\r\n")
    assert Receipt.load(tmp_path / "r.json").verify().ok


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\xd8\xff", b"[" * 10**5, b'{"a":1,"a":2}'])
def test_other_files_are_refused_by_name(tmp_path, content):
    (tmp_path / "r.json").write_bytes(content)
    with pytest.raises(InvalidInput, match=r"r\.json is not a receipt"):
        Receipt.load(tmp_path / "r.json")
