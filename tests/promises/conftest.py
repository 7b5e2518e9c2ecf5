import pytest

from bt_decision import Engine
from bt_decision.ledger import Ledger
from tests.promises.kit import Log


@pytest.fixture(autouse=True)
def _idle_ledger(monkeypatch):
    """The ledger catches up only for a query. Creating its file costs more than most tests do."""
    monkeypatch.setattr(Ledger, "notify", lambda ledger, steps: None)


@pytest.fixture
def log():
    return Log()


@pytest.fixture
def open_engine(store, clock):
    """Opens one more engine on the test's store, as another process or a later deploy would."""
    engines = []

    def open_one(*flows, **options):
        engines.append(Engine(store, *flows, **{"clock": clock, **options}))
        return engines[-1]

    yield open_one
    for engine in engines:
        engine.close()


@pytest.fixture
def engine(open_engine):
    return open_engine()
