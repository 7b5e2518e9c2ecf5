import os
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from tests.postgres_server import PostgresServer, find_programs
from tests.support import SHARED_DATA, Clock

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def postgres_server():
    if find_programs() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres(postgres_server, tmp_path, monkeypatch):
    """The URL of an empty store."""
    monkeypatch.setenv("BTD_LEDGERS", str(tmp_path / "ledgers"))
    return f"{postgres_server.url}?schema=s{uuid4().hex}"


def pytest_generate_tests(metafunc):
    """The contract suite: tests of the promises run against both journals."""
    is_contract = metafunc.definition.path.parent.name in ("core", "promises")
    about_files = metafunc.definition.get_closest_marker("files")
    if "store" in metafunc.fixturenames and is_contract and not about_files:
        metafunc.parametrize("store", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def store(request, tmp_path):
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("postgres")
    return tmp_path / "store"


@pytest.fixture
def impatient(monkeypatch):
    """The ledger gives up on another program at once, but still waits for its own streaming."""
    monkeypatch.setattr("bt_decision.ledger.storage._PATIENCE_WITH_OTHERS", 0)


@pytest.fixture
def german_credit():
    path = SHARED_DATA / "german_credit.csv"
    if not path.exists():
        pytest.skip("the German Credit data is not beside this checkout")
    return path
