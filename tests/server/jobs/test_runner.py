"""With a real training process. tests/server/faults does it harm."""

import subprocess
import sys

import pytest

from tests.server.training import finish, predict, quick_job, submit


def test_jobs_run_in_the_background_and_a_failure_stops_no_other(client):
    body = quick_job(client)
    bad, good = submit(client, body, weight="x3"), submit(client, body)

    assert "negative" in finish(client, bad, "failed")["error"]
    assert finish(client, good)["attempts"] == 1
    assert predict(client)["labels"] == [0, 1]


@pytest.mark.slow
def test_the_warm_up_leaves_nothing_to_compile():
    """If it fails, pass the compiled function arrays of fewer types, or add to the practice."""
    program = [sys.executable, "-m", "tests.server.jobs.after_warm_up"]
    assert subprocess.check_output(program, text=True).splitlines() == []
