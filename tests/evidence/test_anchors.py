import pytest
from blake3 import blake3

from bt_decision import Engine
from bt_decision.analysis.evidence import merkle, tree
from bt_decision.analysis.evidence.merkle import Anchor
from bt_decision.errors import InvalidInput
from tests.evidence.stores import case, credit, fill, in_journal
from tests.support import Clock


def split(hashes):
    """The largest power of two below their number, as in RFC 9162, section 2.1.1."""
    return 1 << (len(hashes) - 1).bit_length() - 1


def tree_hash(hashes):
    if len(hashes) < 2:
        return blake3(b"\0" + hashes[0] if hashes else b"").digest()
    k = split(hashes)
    return blake3(b"\1" + tree_hash(hashes[:k]) + tree_hash(hashes[k:])).digest()


def path(index, hashes):
    if len(hashes) == 1:
        return []
    k = split(hashes)
    if index < k:
        return [*path(index, hashes[:k]), tree_hash(hashes[k:])]
    return [*path(index - k, hashes[k:]), tree_hash(hashes[:k])]


def test_anchors_and_proofs_follow_the_recursive_definition_at_every_size(monkeypatch):
    monkeypatch.setattr(tree, "BLOCK", 4)
    with Engine(":memory:") as engine:
        hashes = []
        for size in range(22):
            anchor = engine.anchor()
            assert anchor == f"btd1-{size}-{tree_hash(hashes).hex()}"
            for index in range(size):
                (step,) = engine.receipt(str(index)).steps
                proof = [bytes.fromhex(node) for node in step.proof]
                assert proof == path(index, hashes)
                fits = [
                    position
                    for position in range(size + 2)
                    if merkle.includes(Anchor.parse(anchor), position, hashes[index], proof)
                ]
                assert fits == [index + 1]
            hashes.append(engine.start(credit, case(size, 39_000, ""), id=str(size)).state.hash)


def test_later_honest_steps_and_erasures_pass(filled, anchor):
    with Engine(filled, credit, clock=Clock()) as engine:
        engine.answer("waiting:1", "approve", "ana", ["officer"])
        engine.erase("paid", by="dpo")
        report = engine.verify(anchor)
        assert (report.ok, report.anchor) == (True, anchor)
        assert f"the first {anchor.split('-')[1]} " in str(report)
        assert engine.anchor() != anchor


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM steps WHERE run_id = 'last'",
        # Two runs change places.
        "UPDATE steps SET position = -position WHERE position IN (3, 4);"
        "UPDATE steps SET position = 7 + position WHERE position < 0",
    ],
)
def test_what_only_an_anchor_can_show(filled, anchor, edit):
    in_journal(filled, *edit.split(";"))
    with Engine(filled) as engine:
        assert engine.verify().first.kind == "ledger"
        (filled / "ledger.duckdb").unlink()
        assert engine.verify().ok
        assert engine.verify(anchor).first.kind == "anchor"


def test_a_run_deleted_without_a_trace_is_found_after_the_store_has_grown_again(filled, anchor):
    in_journal(filled, "DELETE FROM steps WHERE run_id = 'last'")
    with Engine(filled) as engine:
        engine.start_many(credit, [case(number, 39_000) for number in range(3)])
        assert "do not give this anchor" in str(engine.verify(anchor))


def test_a_store_rewritten_as_a_whole_is_found(store, anchor):
    with Engine(store, clock=Clock()) as engine:
        fill(engine)
        assert engine.anchor().split("-")[1] == anchor.split("-")[1]
        assert engine.verify(anchor).first.kind == "anchor"


def test_an_engine_that_made_the_anchor_still_reads_the_store_to_check_it(filled, monkeypatch):
    monkeypatch.setattr(tree, "BLOCK", 4)
    with Engine(filled) as engine:
        anchor = engine.anchor()
        in_journal(
            filled,
            "UPDATE steps SET position = -position WHERE position IN (3, 4)",
            "UPDATE steps SET position = 7 + position WHERE position < 0",
        )
        assert engine.verify(anchor).first.kind == "anchor"


def test_an_anchor_survives_being_mailed_and_other_text_is_refused(filled, anchor):
    with Engine(filled) as engine:
        assert engine.verify(f" {anchor[:40].upper()}\r\n{anchor[40:]}\n").ok
        for text in ("", anchor[:-1], "btd1-x-" + "0" * 64, 7):
            with pytest.raises(InvalidInput, match="is not an anchor"):
                engine.verify(text)
