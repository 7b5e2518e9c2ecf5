"""Each example runs as a script in an empty folder, and does what it says."""

import re
import runpy

import pytest

from tests.support import CHECKOUT

EXAMPLES = CHECKOUT / "examples"
PRINTS = {
    "analyse.py": [r"auto_approve +\d+", r"low confidence +\d+", "manual_review +reject", "True"],
    "compose.py": ["Nothing found", "Releasing 250,000", r"by ana \(partner\) and ben"],
    "draw.py": ["A-19: waiting", r"review \(HumanGate\).*waiting"],
    "from_py_trees.py": ["F-1 completed: stay", "F-2 waiting", "F-2 +fly, decided by ana"],
    "minimal.py": ['Waiting for an answer to "review"', "risk = 0.75", "approve, decided by ana"],
    "simulate.py": ["1,000 cases", r"Review above 0.85: [1-9]\d* reviews"],
}
WRITES = {"draw.py": {"flow.svg", "change.svg", "traffic.png", "run.html"}}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_an_example_runs_and_is_listed(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    printed = capsys.readouterr().out
    assert [pattern for pattern in PRINTS[name] if not re.search(pattern, printed)] == []
    assert {path.name for path in tmp_path.iterdir()} == WRITES.get(name, set())
    assert f"({name})" in (EXAMPLES / "README.md").read_text("utf-8")
