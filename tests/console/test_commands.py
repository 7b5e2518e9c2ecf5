import json
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest
from typer.testing import CliRunner

from bt_decision import Engine
from bt_decision.cli import whole_app
from bt_decision.visualize import console
from bt_decision.visualize.console import User, Users
from tests.console import lending
from tests.support import btd

PAUSING = """
from bt_decision import Flow
from bt_decision.nodes import Decide, Sleep, sequence

flow = Flow("pausing", root=sequence("root", Sleep("pause", "50ms"), Decide("done")))
"""


def invoke(store, *args):
    return CliRunner().invoke(whole_app(), [*args, "--store", str(store)])


@contextmanager
def serving(*args):
    """Yields the first address that the command prints."""
    command = [sys.executable, "-m", "bt_decision", *map(str, args), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"http://127\.0\.0\.1:[\w/?=]+", line) for line in process.stdout)
            yield next(filter(None, found))[0]
        finally:
            process.send_signal(signal.SIGTERM)
            process.communicate(timeout=60)
    assert process.returncode == 0


def test_users_are_added_listed_and_revoked(store):
    added = invoke(store, "user", "add", "ana", "--role", "officer").stdout
    assert "ana as officer may read, answer" in added and "/signin?key=btd_" in added
    assert invoke(store, "user", "add", "ana").exit_code == 3
    assert "/signin?key=btd_" in invoke(store, "user", "link", "ana").stdout
    assert "officer" in invoke(store, "user", "list").stdout
    invoke(store, "user", "revoke", "ana")
    assert json.loads(invoke(store, "user", "list", "--json").stdout) == [
        {"name": "ana", "roles": ["officer"], "rights": ["read", "answer"], "revoked": True}
    ]
    assert invoke(store, "user", "link", "ana").exit_code == 3


def test_one_process_starts_runs_and_fires_their_timers(store, tmp_path):
    (tmp_path / "pausing.py").write_text(PAUSING)
    added = json.loads(invoke(store, "user", "add", "web", "--right", "start", "--json").stdout)
    headers = {"Authorization": f"Bearer {added['token']}"}
    with (
        serving("serve", "--flow", tmp_path / "pausing.py", "--store", store) as url,
        httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as web,
    ):
        run = web.post("/api/runs", json={"flow": "pausing", "case": {}, "id": "P"}).json()
        deadline = time.monotonic() + 60
        while run["status"] == "waiting" and time.monotonic() < deadline:
            time.sleep(0.1)
            run = web.get("/api/runs/P").json()
        assert run["outcome"] == "done"


def test_serving_notes_a_users_mistyped_role_and_no_other(store, capfd):
    invoke(store, "user", "add", "ana", "--role", "oficer", "--role", "vpn-users")
    with serving("serve", "--flow", f"{lending.__file__}:credit", "--store", store) as url:
        httpx.get(f"{url}/health", trust_env=False, timeout=60)
    said = capfd.readouterr().err
    assert 'User ana: No flow in this store has the role "oficer"' in said and "vpn" not in said


def test_the_demo_prints_a_link_to_a_filled_store(store):
    with (
        serving("demo", "--serve", "--cases", 60, "--store", store) as link,
        httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as visitor,
    ):
        assert 'href="/review/' in visitor.get(link, headers={"Sec-Fetch-Site": "none"}).text


def test_listening_beyond_loopback_needs_a_host_name(store, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("It listened."))
    Engine(store).close()
    refused = invoke(store, "serve", "--host", "0.0.0.0")
    assert refused.exit_code == 3 and "--allow-host" in refused.stderr


def test_without_the_extra_the_command_says_what_to_install(store, monkeypatch):
    monkeypatch.setattr(console, "find_spec", lambda name: None)
    assert 'pip install "bt-decision[web]"' in invoke(store, "serve").stderr


def test_a_copied_store_keeps_its_users_and_their_keys(postgres, store):
    with Engine(store) as engine:
        users = Users(engine)
        tokens = {name: users.add(name, ["officer"]) for name in ("Ana", "ben", "chi")}
        session = users.sign_in(tokens["Ana"])
        users.revoke("ben")
    with Engine(postgres) as engine:
        newer = Users(engine).add("Chi", ["manager"])
    copied = btd("copy", postgres, "--store", store)
    assert "0 steps and 2 users" in copied.stdout and "left so: chi." in copied.stderr
    with Engine(postgres) as engine:
        users, ana = Users(engine), User("Ana", ["officer"])
        assert users.holder(tokens["Ana"], "token") == users.holder(session, "session") == ana
        assert users.holder(tokens["ben"], "token") is users.holder(tokens["chi"], "token") is None
        assert users.holder(newer, "token") == User("Chi", ["manager"])
        assert [user.name for user, revoked in users.listed() if revoked] == ["ben"]
