"""One real service for a module's tests, as starting one takes seconds."""

import sys
from types import SimpleNamespace

import pytest

from kernelshift_server import cli
from kernelshift_server.client import Client
from tests.server.keys import KEY
from tests.server.models import csv_text, mixed_model, records, register
from tests.server.process import running


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("service"), api_key=KEY, max_body_bytes=2**20) as server:
        server.key = KEY
        register(server.http, "mixed", mixed_model())
        yield server


@pytest.fixture
def api(service):
    with Client(service.url, KEY) as client:
        yield client


@pytest.fixture
def run_cli(monkeypatch, capfd):
    """Run a command line as the script does. No output may ever hold the key."""
    monkeypatch.setenv("KERNELSHIFT_API_KEY", KEY)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["kernelshift", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        assert KEY not in out + err
        return SimpleNamespace(out=out, err=err, text=" ".join(out.split()))

    return run


@pytest.fixture
def run(run_cli, service, monkeypatch):
    """`run_cli` for the service. In its result, `text` is `out` as one line."""
    monkeypatch.setenv("KERNELSHIFT_URL", service.url)
    return run_cli


@pytest.fixture
def write(tmp_path):
    """`write("a.csv", rows)` saves a list of records as CSV, and returns its path."""

    def write(name, rows):
        path = tmp_path / name
        path.write_text(csv_text({key: [row[key] for row in rows] for key in rows[0]}), "utf-8")
        return path

    return write


@pytest.fixture
def source():
    return [row | {"y": "long" if row["length"] > 0 else "short"} for row in records()]


@pytest.fixture
def target():
    """Like `source`, with labels, but each length reads 3 too high."""
    rows = records(seed=1)
    return [
        r | {"length": r["length"] + 3, "y": "long" if r["length"] > 0 else "short"} for r in rows
    ]
