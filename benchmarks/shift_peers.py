"""The peers of the shift benchmarks, each run in an environment of its own.

`call("alibi", alibi_seconds, X, Y, 100)` runs that function of this file with the packages of
`benchmarks/peers/alibi.txt`.
"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.environments import peer_python


def call(peer, function, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "in.npz", *arguments)
        subprocess.run([peer_python(peer), "-m", __name__, function.__name__, folder], check=True)
        return json.loads((Path(folder) / "out.json").read_text())


def _seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def alibi_p_values(Xs, Ys):
    import torch
    from alibi_detect.cd import MMDDrift

    torch.manual_seed(0)
    detect = partial(MMDDrift, backend="pytorch", device="cpu")
    return [detect(X).predict(Y)["data"]["p_val"] for X, Y in zip(Xs, Ys, strict=True)]


def evidently_drifted_columns(Xs, Ys):
    """What `DataDriftPreset` counts, without rendering a report for each draw."""
    import pandas as pd
    from evidently.legacy.calculations.stattests.registry import get_stattest
    from evidently.legacy.core import ColumnType

    def drifted(x, y):
        x, y = pd.Series(x), pd.Series(y)
        test = get_stattest(x, y, ColumnType.Numerical, None)
        return bool(test(x, y, ColumnType.Numerical, None).drifted)

    return [sum(map(drifted, X.T, Y.T)) for X, Y in zip(Xs, Ys, strict=True)]


def alibi_seconds(X, Y, permutations):
    from alibi_detect.cd import MMDDrift

    def test(rows, count):
        MMDDrift(X[:rows], backend="pytorch", device="cpu", n_permutations=count).predict(Y[:rows])

    test(100, 20)
    return _seconds(partial(test, len(X), int(permutations)))


def frouros_seconds(X, Y, permutations):
    from frouros.callbacks import PermutationTestDistanceBased
    from frouros.detectors.data_drift import MMD
    from frouros.utils.kernels import rbf_kernel

    def test():
        callback = PermutationTestDistanceBased(int(permutations), num_jobs=-1, random_state=0)
        detector = MMD(kernel=partial(rbf_kernel, sigma=10.0), callbacks=[callback])
        detector.fit(X)
        detector.compare(Y)

    return _seconds(test)


def alibi_monitor_seconds(run_length, *cases):
    """For each reference, stream and window: seconds to calibrate, and to observe the stream."""
    from alibi_detect.cd import MMDDriftOnline

    def seconds(reference, stream, window):
        options = {"backend": "pytorch", "device": "cpu", "n_bootstraps": 500, "verbose": False}
        start = time.perf_counter()
        detector = MMDDriftOnline(reference, int(run_length), int(window), **options)
        set_up = time.perf_counter() - start
        rounds = [_seconds(lambda: [detector.predict(row) for row in stream]) for _ in range(2)]
        return set_up, min(rounds)

    cases = [values.astype(np.float32) for values in cases]  # It is faster in these.
    return list(map(seconds, cases[::3], cases[1::3], cases[2::3]))


if __name__ == "__main__":
    _, name, folder = sys.argv
    with np.load(Path(folder) / "in.npz") as file:
        result = globals()[name](*file.values())
    (Path(folder) / "out.json").write_text(json.dumps(result))
