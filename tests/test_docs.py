"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from bt_decision.flow import flow_schema
from tests.support import CHECKOUT, btd

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]


def program_of(page):
    """Its python blocks, in order. A fragment that cannot run is marked py instead."""
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


def run(page, folder):
    (folder / "example.py").write_text(program_of(page), "utf-8")
    result = subprocess.run(
        [sys.executable, "example.py"], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("page", list(filter(program_of, PAGES[1:])), ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path):
    run(page, tmp_path)


def test_the_readmes_example_pays_once_after_the_review(tmp_path):
    printed = run(PAGES[0], tmp_path)
    assert printed.count("paying 12000") == 1
    assert "Payslips match" in printed
    assert re.search(r"approve\W+1\b", printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tutorials_commands_do_what_it_says(tmp_path):
    page = CHECKOUT / "docs" / "tutorial.md"
    text = page.read_text("utf-8")
    (tmp_path / "expenses.py").write_text(program_of(page), "utf-8")
    (tmp_path / "claims.csv").write_text(re.search(r"```csv\n(.*?)```", text, re.S)[1])
    printed = ""
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).splitlines():
        result = btd(*shlex.split(line)[1:], cwd=tmp_path)
        assert result.returncode == 0, (line, result.stderr)
        printed += result.stdout
    assert re.findall(r"paying \S+ for (\S+)", printed) == ["E-1", "E-2", "E-4"]
    assert "Conference week" in printed
    assert (tmp_path / "E-2.svg").exists()


def test_the_published_schema_is_the_current_one():
    published = (CHECKOUT / "docs" / "flow.schema.json").read_text("utf-8")
    assert json.loads(published) == flow_schema(), "Run: btd flow --schema > docs/flow.schema.json"
