import pytest

from kernelshift_server.platform.db import Database
from kernelshift_server.platform.migrate import migrate
from kernelshift_server.platform.storage import Storage
from kernelshift_server.settings import Settings


@pytest.fixture
def settings(tmp_path, components):
    """A service's state with nothing running on it, not even a worker."""
    return Settings(
        data_dir=tmp_path / "data", **(components.new_installation() if components else {})
    )


@pytest.fixture
def empty_database(settings):
    database = Database(settings)
    yield database
    database.close()


@pytest.fixture
def database(empty_database):
    migrate(empty_database)
    return empty_database


@pytest.fixture
def storage(settings, empty_database):
    return Storage(settings, empty_database)
