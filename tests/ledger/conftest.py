import pytest

from bt_decision import Engine
from bt_decision.ledger import ledger
from tests.ledger.support import flow


@pytest.fixture
def engine(store, clock):
    with Engine(store, flow, clock=clock) as engine:
        yield engine


@pytest.fixture
def memory(clock):
    with Engine(":memory:", flow, clock=clock) as engine:
        yield engine


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(ledger, "QUERY_SECONDS", 0.2)
    monkeypatch.setattr(ledger, "STREAM_SECONDS", 0.05)
