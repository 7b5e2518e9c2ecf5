import json
import sys

import pytest
from pygraphviz import AGraph
from typer.testing import CliRunner

from bt_decision import Engine
from bt_decision.cli import whole_app
from tests import support
from tests.visualize.flows import LARGE, answer, credit

SOURCE = "from tests.visualize.flows import credit\nflow = credit()\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delenv("BTD_STORE", raising=False)
    (tmp_path / "loans.py").write_text(SOURCE)
    return tmp_path


@pytest.fixture
def decided():
    with Engine("decisions") as engine:
        for run_id in ("A-19", "credit", "cases.csv:2"):
            engine.start(credit(), LARGE, id=run_id)
        answer(engine, "A-19")


def draw(*args, exit=0):
    result = CliRunner().invoke(whole_app(), ["draw", *args], catch_exceptions=False)
    assert result.exit_code == exit, result.output
    return result.output


def test_a_flow_prints_as_a_tree_and_makes_no_store(folder):
    assert "too risky (Rule)  risk >= reject_at; reject_at = 0.7" in draw("loans.py")
    assert draw("credit", "--format", "mermaid").startswith("flowchart LR")
    assert json.loads(draw("credit", "--format", "svg", "--json"))["diagram"].startswith("<svg")
    assert not (folder / "decisions").exists()


def test_printed_dot_is_a_graph():
    assert len(AGraph(string=draw("loans.py", "--format", "dot"))) == 9


def test_a_run_is_found_by_its_id_and_needs_no_code(decided):
    assert draw("A-19").startswith("A-19: completed, approve")
    assert draw("cases.csv:2").startswith("cases.csv:2: waiting")
    assert draw("--run", "credit").startswith("credit: waiting")
    assert "[▶ waiting]" in draw("A-19", "--tick", "1")


def test_a_runs_page_and_a_picture_are_written(decided, folder):
    assert json.loads(draw("A-19", "--out", "run.html", "--json")) == {"file": "run.html"}
    assert "Tick 3" in (folder / "run.html").read_text(encoding="utf-8")
    draw("A-19", "-o", "run.pdf")
    assert (folder / "run.pdf").read_bytes().startswith(b"%PDF")


def test_traffic_and_changes_work_on_stored_versions(decided):
    version = credit().version[:8]
    assert "[3 reached: 1 passed · 2 waiting]" in draw(version, "--traffic")
    changed = draw("loans.py", "--set", "reject_at=0.6", "--before", version)
    assert "was: reject_at = 0.7; reject_at = 0.6" in changed
    assert f"Name a version that has some: {version}" in draw("credit", "--traffic", exit=3)


def test_mistakes_name_their_cause(decided):
    assert "Nor is it a run" in draw("A-91", exit=3)
    assert "--tick is for a run" in draw("loans.py", "--tick", "1", exit=3)
    assert "are for a flow" in draw("A-19", "--traffic", exit=3)
    assert "names no format" in draw("A-19", "--out", "run.jpg", exit=3)
    assert "Name a flow or a run" in draw(exit=2)


def test_saving_a_png_prints_no_warning(tmp_path):
    saved = support.btd("draw", "credit", "--out", tmp_path / "credit.png")
    assert (saved.returncode, saved.stderr) == (0, "")
