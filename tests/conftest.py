import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def german_credit():
    path = SHARED_DATA / "german_credit.csv"
    if not path.exists():
        pytest.skip("the German Credit data is not beside this checkout")
    return path
