import pytest

from bt_decision import Engine


@pytest.fixture
def engine(clock):
    with Engine(":memory:", clock=clock) as engine:
        yield engine


@pytest.fixture
def answer(engine):
    """Answer a run's open gate, as someone who may."""

    def answer(run, option, **more):
        wait = run.waits[0]
        return engine.answer(wait.id, option, "kim", wait.roles, "Checked", **more)

    return answer


@pytest.fixture
def happened(engine):
    """The nodes at which a run has events of one type."""
    return lambda run, kind: [event.node for event in engine.events(run.id) if event.type == kind]
