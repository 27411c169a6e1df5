"""The service in this process (`client`) and as a real one (`server`), on the test's own data."""

from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from kernelshift_server.main import create_app
from kernelshift_server.settings import Settings
from tests.server.backends import backend, components  # noqa: F401
from tests.server.keys import bearer
from tests.server.process import Server


@pytest.fixture
def base_settings(tmp_path, backend):  # noqa: F811
    return {"data_dir": tmp_path / "data", **backend}


@pytest.fixture
def make_client(base_settings):
    """`make_client(max_rows=10)` starts an app. All of one test's apps share their data."""
    with ExitStack() as running:

        def make(**overrides):
            app = create_app(Settings(**base_settings | overrides))
            headers = bearer(overrides.get("api_key"))
            return running.enter_context(
                TestClient(app, "http://127.0.0.1", headers=headers, client=("127.0.0.1", 50000))
            )

        yield make


@pytest.fixture
def client(make_client):
    """`client.app.services` has `settings`, `database` and `storage`."""
    return make_client()


@pytest.fixture
def make_server(base_settings, tmp_path):
    """`make_server("--workers", "2", job_processes=2)` starts `kernelshift serve`."""
    servers = []

    def make(*arguments, **overrides):
        log = tmp_path / f"server-{len(servers)}.log"
        servers.append(Server(log, *arguments, **base_settings | overrides))
        return servers[-1].start()

    yield make
    for server in servers:
        server.close()


@pytest.fixture
def server(make_server):
    return make_server()
