"""`auto` on tables with numeric labels, beside CatBoost and LightGBM.

python -m benchmarks.auto_values FOLDER ... [--only PATTERN] [--store DIR]

Errors are over the standard deviation of the test labels, and means are taken within a family
first. Every third family of a folder is set aside, and is reported apart.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.auto_tasks import errors, load_task, results_of, set_aside, suite_of, task_files
from benchmarks.common import print_hardware, print_table
from benchmarks.environments import peer_python
from kernelshift import AutoAdaptSVR

LABEL_COUNTS = (0, 20, 50, 100)


def auto(task, labels):
    given = np.where(np.arange(len(task.y_target)) < labels, task.y_target, np.nan)
    started = time.perf_counter()
    model = AutoAdaptSVR().fit(task.X, task.y, X_target=task.X_target, y_target=given).model_
    seconds, truth = time.perf_counter() - started, task.y_test
    values, (low, high) = model.predict(task.X_test), model.predict_interval(task.X_test).T
    mae, expected = np.abs(values - truth).mean(), model.report["expected"]
    return errors(values, truth) | {
        "seconds": seconds,
        "coverage": float(np.mean((low <= truth) & (truth <= high))),
        "width": float(np.mean(high - low) / truth.std()),
        "expected holds": bool(expected["low"] <= mae <= expected["high"]),
        "expected over true": expected["estimate"] / mae,
        "finding": model.report["finding"],
    }


def measure(task):
    return {str(n): auto(task, n) for n in (LABEL_COUNTS if task.suite == "pair" else [0])}


def measured(folder, pattern, store):
    """A row for each task and number of labels, with the RMSE and seconds of the peer for it."""
    files, peers = task_files(folder, pattern, "regression"), {}
    for peer in ("catboost", "lightgbm_with_labels"):
        names, file = "|".join(f"^{path.stem}$" for path in files), store / f"{peer}.jsonl"
        command = [peer_python("trees"), "-m", "benchmarks.table_peers", folder, names, peer, file]
        subprocess.run(command, check=True)
        peers[peer] = results_of(None, files, file)
    auto(load_task(files[0]), 20)  # Loads the compiled code.
    rows = []
    for name, by_labels in results_of(measure, files, store / "auto.jsonl").items():
        for labels, own in by_labels.items():
            peer = ({"0": peers["catboost"][name]} | peers["lightgbm_with_labels"][name]).get(
                labels, {}
            )
            rows.append(
                {"suite": suite_of(name), "labels": int(labels), "family": name.split(".")[1]}
                | own
                | {f"peer {figure}": peer.get(figure, np.nan) for figure in ("rmse", "seconds")}
            )
    return pd.DataFrame(rows)


def print_means(tasks, title):
    keys = ["suite", "labels"]
    by_family = tasks.drop(columns="finding").groupby([*keys, "family"]).mean()
    means = by_family.groupby(keys).mean()
    means.insert(0, "rmse over peer", means["rmse"] / means["peer rmse"])
    means.insert(
        1, "median family", (by_family["rmse"] / by_family["peer rmse"]).groupby(keys).median()
    )
    means["worst coverage"] = tasks.groupby(keys)["coverage"].min()
    print(title)
    print_table(means.map("{:.3f}".format).reset_index().to_dict("records"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", default="*", help="a regular expression for task names")
    parser.add_argument("--store", type=Path, help="keep results here, and resume from them")
    args = parser.parse_args()
    store = args.store or Path(tempfile.mkdtemp())
    print_hardware()
    print("The peer is CatBoost without labels, and LightGBM on both domains with them.\n")
    for folder in args.folders:
        tasks, aside = (
            measured(folder, args.only, store / folder.name),
            set_aside(folder, "regression"),
        )
        print_means(tasks, f"# {folder.name}, all families")
        if tasks.family.isin(aside).any():
            print_means(tasks[tasks.family.isin(aside)], f"# {folder.name}, set aside: {aside}")


if __name__ == "__main__":
    main()
