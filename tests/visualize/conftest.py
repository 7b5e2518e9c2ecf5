import pytest

from bt_decision import Engine


@pytest.fixture
def engine(clock):
    with Engine(":memory:", clock=clock) as engine:
        yield engine
