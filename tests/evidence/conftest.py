import shutil

import pytest

from bt_decision import Engine
from tests.evidence.stores import fill
from tests.support import Clock


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A closed store with a row in every table, and its anchor."""
    folder = tmp_path_factory.mktemp("evidence") / "store"
    with Engine(folder, clock=Clock()) as engine:
        fill(engine)
        return folder, engine.anchor()


@pytest.fixture
def filled(original, store):
    return shutil.copytree(original[0], store)


@pytest.fixture
def anchor(original):
    return original[1]
