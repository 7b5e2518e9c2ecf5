import pytest

from bt_decision import Engine
from tests.ledger.support import flow


@pytest.fixture
def engine(store, clock):
    with Engine(store, flow, clock=clock) as engine:
        yield engine


@pytest.fixture
def memory(clock):
    with Engine(":memory:", flow, clock=clock) as engine:
        yield engine
