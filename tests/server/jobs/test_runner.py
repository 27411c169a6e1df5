"""With a real training process. tests/server/faults does it harm."""

import subprocess
import sys

import pytest

from kernelshift.errors import InvalidInput
from kernelshift_server.jobs.broker import Broker
from kernelshift_server.settings import Settings
from tests.server.backends import embedded_only
from tests.server.training import finish, predict, quick_job, submit


def test_jobs_run_in_the_background_and_a_failure_stops_no_other(client):
    body = quick_job(client)
    bad, good = submit(client, body, weight="x3"), submit(client, body)

    assert "negative" in finish(client, bad, "failed")["error"]
    assert finish(client, good)["attempts"] == 1
    assert predict(client)["labels"] == [0, 1]


def test_a_broker_url_without_a_scheme_is_refused():
    with pytest.raises(InvalidInput, match="must read redis://"):
        Broker(Settings(broker_url="redis.invalid:6379"), database=None)


@pytest.mark.slow
@embedded_only
def test_compiled_code_goes_to_the_data_folder_if_nothing_else_can_be_written(
    make_client, tmp_path, monkeypatch
):
    # Root can write beside the code whatever its mode, so numba is told not to try.
    monkeypatch.setenv("NUMBA_CACHE_LOCATOR_CLASSES", "UserWideCacheLocator")
    monkeypatch.setenv("HOME", "")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    client = make_client()
    finish(client, submit(client, quick_job(client)))
    assert list(tmp_path.glob("data/cache/numba/*/*.nbc"))


@pytest.mark.slow
def test_the_warm_up_leaves_nothing_to_compile():
    """If it fails, pass the compiled function arrays of fewer types, or add to the practice."""
    program = [sys.executable, "-m", "tests.server.jobs.after_warm_up"]
    assert subprocess.check_output(program, text=True).splitlines() == []
