"""The steps of docs/gas-sensors.md against a real server: alarm, retrain, compare, promote.

python -m benchmarks.shift_walkthrough [--old 1] [--new 2] [--file-order] [--chart FILE]
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.common import load_domain, print_table
from tests.server.models import upload
from tests.server.process import Server, wait_until
from tests.server.training import finish

# Each of 16 sensors gives 8 features.
NAMES = [f"sensor{i // 8 + 1}_{i % 8 + 1}" for i in range(128)]


def call(http, method, path, body=None):
    return http.request(method, f"/v1/{path}", json=body).raise_for_status().json()


def labelled(http, X, y):
    return upload(http, dict(zip(NAMES, X.T, strict=True)) | {"gas": y}, label="gas")


def stream(http, X):
    """Predict the rows, and return the monitor once it has seen them."""
    total = call(http, "GET", "monitors/gas")["seen"] + len(X)
    call(http, "POST", "models/gas/predict", {"rows": X.tolist()})
    return wait_until(lambda: (m := call(http, "GET", "monitors/gas"))["seen"] == total and m)


def walk(http, old, new, file_order):
    rng = np.random.default_rng(0)
    (X, y), (X_new, y_new) = (load_domain(f"gas_drift/batch{n:02}") for n in (old, new))
    trains = np.arange(len(X)) % 3 > 0
    # The new batch is dealt into live rows, labelled rows to compare on, and later live rows.
    live, check, later = (np.flatnonzero(np.arange(len(X_new)) % 4 == k) for k in (0, 1, 2))
    live = np.union1d(live, np.arange(3, len(X_new), 4))
    arrange = np.asarray if file_order else rng.permutation

    source = labelled(http, X[trains], y[trains])
    job = call(http, "POST", "jobs", {"model": "gas", "sources": [source], "method": "svm"})
    finish(http, job["id"])
    settings = {"name": "gas", "model": "gas", "retrain": True}
    call(http, "POST", "monitors", settings)
    monitor = stream(http, arrange(X[~trains]))
    print(f"{trains.sum()} rows train; after {monitor['seen']} more: {monitor['state']}")

    monitor = stream(http, arrange(X_new[live]))
    print(f"After {len(live)} rows of batch {new}: {monitor['state']}")
    if not monitor["alarms"]:
        return monitor
    alarm = monitor["alarms"][0]
    print({name: alarm[name] for name in ("seen", "mmd2", "threshold")}, alarm["columns"][:4])
    if monitor["collected"] is not None and monitor["collected"] < monitor["retrain_rows"]:
        print(f"Only {monitor['collected']} rows have been collected")
        return monitor
    alarm = wait_until(lambda: (a := call(http, "GET", "monitors/gas")["alarms"][0])["job"] and a)
    test = call(http, "POST", "mmd", {"a": {"model": "gas"}, "b": {"dataset": alarm["dataset"]}})
    print({name: test[name] for name in ("p_value", "separability")}, test["impact"]["summary"])

    finish(http, alarm["job"])
    print(call(http, "GET", "models/gas@candidate")["report"]["summary"], "\n")
    body = {"dataset": labelled(http, X_new[check], y_new[check])}
    refs = ("gas", "gas@candidate")
    scores = {ref: call(http, "POST", f"models/{ref}/evaluate", body)["accuracy"] for ref in refs}
    print_table(
        [{"version": ref, f"accuracy on {len(check)} rows": a} for ref, a in scores.items()]
    )

    call(http, "PUT", "models/gas/aliases/production", {"version": 2})
    monitor = stream(http, arrange(X_new[later]))
    print(f"After promotion and {len(later)} more rows: {monitor['state']}")
    return monitor


def draw(monitor, file):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 2.8), layout="constrained")
    seen = [point["seen"] for point in monitor["history"]]
    for name, label, style in (("mmd2", "MMD²", "o-"), ("threshold", "threshold", "--")):
        axes.plot(seen, [point[name] for point in monitor["history"]], style, ms=3, label=label)
    axes.axvline(monitor["alarms"][0]["seen"], color="tab:red", label="alarm")
    promoted = max(point["seen"] for point in monitor["history"] if point["version"] == 1)
    axes.axvspan(promoted, seen[-1], color="tab:green", alpha=0.12, label="version 2")
    axes.set(xlabel="rows seen")
    axes.legend(loc="upper right")
    figure.savefig(file, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=int, default=1)
    parser.add_argument("--new", type=int, default=2)
    parser.add_argument("--file-order", action="store_true", help="do not shuffle the streams")
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with closing(Server(folder / "log", data_dir=folder / "data").start()) as server:
            final = walk(server.http, arguments.old, arguments.new, arguments.file_order)
    if arguments.chart:
        draw(final, arguments.chart)
