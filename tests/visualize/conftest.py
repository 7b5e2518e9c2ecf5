import pytest

from bt_decision import Engine
from tests.chromium import browser  # noqa: F401


@pytest.fixture
def engine(clock):
    with Engine(":memory:", clock=clock) as engine:
        yield engine
