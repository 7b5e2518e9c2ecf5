"""What holds for every ready-made flow."""

import ast
from pathlib import Path

import pytest

from bt_decision import Engine, check, prove, trees
from bt_decision.cli.playing import fill_store
from tests.support import CHECKOUT

OUTCOMES = {
    "application": {"approve", "auto_approve", "hold", "reject", "request_additional_info"},
    "credit": {"approve", "reject"},
    "editorial": {"publish", "revise", "reject"},
    "fraud": {"approve", "hold", "reject"},
    "manufacturing": {"continue", "warn", "pause", "inspect", "escalate"},
    "reconciliation": {"reconciled", "partially_reconciled", "validation_failed"},
    "retail": {"keep", "reorder", "transfer", "markdown"},
    "support": {"auto_reply", "clarify", "operator", "escalate", "refund", "contract"},
}


@pytest.fixture(params=trees.names())
def tree(request):
    return trees.load(request.param)


def test_check_finds_nothing(tree):
    assert not list(check(tree.flow))


def test_cases_follow_from_the_seed(tree):
    assert len(tree.cases(30)) == 30
    assert tree.cases(30, 1) == tree.cases(30, 1) != tree.cases(30, 2)


def test_the_demo_reaches_the_outcomes_without_a_fault_and_every_run_replays(tree, tmp_path):
    recent = fill_store(tree, str(tmp_path / "demo"), 100)

    with Engine(tmp_path / "demo") as engine:
        runs = [engine.get(f"{recent[0][0]}-{number}") for number in range(1, 101)]
        assert {run.status for run in runs if run.id not in recent} == {"completed"}
        assert {run.status for run in runs} <= {"completed", "waiting"}
        assert {run.outcome for run in runs} >= OUTCOMES[tree.flow.name]
        assert [run.id for run in runs if not engine.replay(run.id).ok] == []


@pytest.mark.parametrize("name", sorted(set(OUTCOMES) - {"editorial"}))
def test_guarantees_are_declared_and_are_about_paths_that_exist(name):
    flow = trees.load(name).flow
    assert flow.guarantees
    for claim in flow.guarantees:
        proof = prove(flow, claim.node, only_after=claim.only_after, assuming=claim.assuming)
        assert proof.holds and not proof.is_vacuous


def test_it_has_a_page_and_a_diagram_of_this_version(tree):
    name, docs = tree.flow.name, CHECKOUT / "docs"
    assert f"({name}.md)" in (docs / "trees/README.md").read_text("utf-8")
    assert f"images/trees/{name}.svg" in (docs / f"trees/{name}.md").read_text("utf-8")
    drawn = (docs / f"images/trees/{name}.svg").read_text("utf-8")
    assert tree.flow.version[:8] in drawn, "run python docs/images/make.py"


def test_it_uses_the_public_api_only(tree):
    source = ast.parse(Path(tree.__file__).read_text("utf-8"))
    imported = {node.module for node in ast.walk(source) if isinstance(node, ast.ImportFrom)}
    parts = {name.split(".")[1] for name in imported if name.startswith("bt_decision.")}
    assert parts <= {"nodes", "llm", "trees"}
