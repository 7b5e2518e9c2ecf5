import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bt_decision.cli import whole_app


class Terminal:
    """Runs btd in this process, and checks its exit code."""

    def __call__(self, *args, exit=0):
        result = CliRunner().invoke(whole_app(), list(map(str, args)), catch_exceptions=False)
        assert result.exit_code == exit, result.output
        return result

    def json(self, *args, exit=0):
        return json.loads(self(*args, "--json", exit=exit).stdout)

    def start(self, flow, *options, exit=0, **case):
        """Start the run A."""
        Path("one.json").write_text(json.dumps([{"ref": "A", "amount": 100, **case}]))
        return self("run", flow, "one.json", "--id", "ref", *options, exit=exit)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """A terminal in an empty folder that holds shop.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in ("BTD_STORE", "BTD_FLOW"):
        monkeypatch.delenv(name, raising=False)
    shutil.copy(Path(__file__).with_name("shop.py"), tmp_path)
    yield Terminal()
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def spawn(cli):
    """Start btd in a process of its own, and return once a function of shop.py is holding it."""
    processes = []

    def start(*args):
        Path("hold").touch()
        command = [sys.executable, "-m", "bt_decision", *args]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        processes.append(process)
        deadline = time.monotonic() + 60
        while not Path("held").exists():
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def paid():
    return Path("paid").read_text().split() if Path("paid").exists() else []


def read_until(stream, text):
    assert any(text in line for line in iter(stream.readline, ""))
