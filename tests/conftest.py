from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.common import load_domain

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets. Tests that ask for it skip where it is absent."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def domain(shared_data):
    """`domain("usps/train")` gives that public data set's X and y."""
    return lambda name: load_domain(name, shared_data)
