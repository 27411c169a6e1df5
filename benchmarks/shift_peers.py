"""The peers of the shift benchmarks, each run in an environment of its own.

`call("alibi", alibi_seconds, X, Y, 3)` runs that function of this file with the packages of
`benchmarks/peers/alibi.txt`.
"""

import json
import statistics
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


def _median_seconds(test, X, Y, runs):
    """The median time of `test(X, Y)`, after a warm-up on a few rows, and its last verdict."""
    test(X[:50], Y[:50])
    verdicts = []
    seconds = [_seconds(lambda: verdicts.append(test(X, Y))) for _ in range(runs)]
    return statistics.median(seconds), verdicts[-1]


def evidently_seconds(X, Y, runs):
    """Its drift report, computed and not rendered. The verdict is the number of drifted columns."""
    import pandas as pd
    from evidently import DataDefinition, Dataset, Report
    from evidently.presets import DataDriftPreset

    names = [f"x{i}" for i in range(X.shape[1])]
    definition = DataDefinition(numerical_columns=names)  # It need not infer the kinds.

    def test(X, Y):
        old, new = (Dataset.from_pandas(pd.DataFrame(Z, columns=names), definition) for Z in (X, Y))
        report = Report([DataDriftPreset()]).run(new, old)
        return f"columns: {report.dict()['metrics'][0]['value']['count']:.0f}"

    return _median_seconds(test, X, Y, runs)


def alibi_seconds(X, Y, runs):
    """Its MMD test with its default 100 permutations, and its Kolmogorov-Smirnov tests."""
    from alibi_detect.cd import KSDrift, MMDDrift

    def test(X, Y):
        whole = MMDDrift(X, backend="pytorch", device="cpu").predict(Y)["data"]
        columns = KSDrift(X).predict(Y)["data"]
        drifted = np.sum(columns["p_val"] < columns["threshold"])
        return f"p = {whole['p_val']:.2g}; columns: {drifted}"

    return _median_seconds(test, X.astype(np.float32), Y.astype(np.float32), runs)


def frouros_seconds(X, Y, runs):
    """Its MMD test with 20 permutations on all cores, and its Kolmogorov-Smirnov tests."""
    from frouros.callbacks import PermutationTestDistanceBased
    from frouros.detectors.data_drift import MMD, KSTest
    from frouros.utils.kernels import rbf_kernel
    from scipy.spatial.distance import pdist

    def compared(detector, X, Y):
        detector.fit(X)
        return detector.compare(Y)

    def test(X, Y):
        callback = PermutationTestDistanceBased(20, num_jobs=-1, random_state=0, name="test")
        kernel = partial(rbf_kernel, sigma=float(np.median(pdist(X[:200]))))
        _, logs = compared(MMD(kernel=kernel, callbacks=[callback]), X, Y)
        columns = [compared(KSTest(), x, y)[0].p_value for x, y in zip(X.T, Y.T, strict=True)]
        drifted = np.sum(np.array(columns) < 0.05 / len(columns))
        return f"p = {logs['test']['p_value']:.2g}; columns: {drifted}"

    return _median_seconds(test, X, Y, runs)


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
