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


TRAIN_AFTER_WARM_UP = """
import sys
import numpy as np
from numba.core import event
from kernelshift.methods import METHODS
from kernelshift.tables import as_table
from kernelshift.training import train
from kernelshift_server.jobs.warm_up import warm_up_steps

for step in warm_up_steps():
    step()
rng = np.random.default_rng(1)
with event.install_recorder("numba:compiler_lock") as recorder:
    for classes in (2, 4):
        y = np.arange(700) % classes
        X, X_target = rng.normal(y, size=(9, 700)).T, rng.normal(y + 1, size=(9, 700)).T
        for method in {"svm", "svm_mmd", "auto"} & METHODS.keys():
            train(method, {}, [as_table(X, labels=y)], as_table(X_target))
sys.exit(len(recorder.buffer) and "numba compiled or loaded code after the warm-up")
"""


@pytest.mark.slow
def test_the_warm_up_leaves_nothing_to_compile():
    subprocess.run([sys.executable, "-c", TRAIN_AFTER_WARM_UP], check=True)
