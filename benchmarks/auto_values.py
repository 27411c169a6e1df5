"""`auto` on tables with numeric labels, beside CatBoost and LightGBM.

python -m benchmarks.auto_values FOLDER ... [--only PATTERN] [--store DIR] [--write]

Errors are over the standard deviation of the test labels, and means are taken within a family
first. Every third family of a folder is set aside, and is reported apart.
"""

import argparse
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.auto_tasks import (
    errors,
    load_task,
    parsed,
    results_of,
    set_aside,
    suite_of,
    task_files,
)
from benchmarks.common import print_hardware, print_table, write_table
from benchmarks.environments import peer_python
from kernelshift import AutoAdaptSVR

LABEL_COUNTS = (0, 20, 50, 100)
# The page's rows, each with its suite and number of target labels.
CASES = {
    "Natural shift": ("pair", 0),
    "20 target labels": ("pair", 20),
    "100 target labels": ("pair", 100),
    "No shift": ("same", 0),
}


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


def page_row(tasks):
    def ratios(some):
        ours, theirs = (some.groupby("family")[key].mean() for key in ("rmse", "peer rmse"))
        return f"{ours.mean() / theirs.mean():.2f} ({(ours / theirs).median():.2f})"

    by_family = tasks.groupby("family")[["coverage", "expected holds"]].mean()
    return {
        "RMSE ratio": ratios(tasks),
        "Set aside": ratios(tasks[tasks.aside]),
        "Worst": f"{(tasks['rmse'] / tasks['peer rmse']).max():.2f}",
        "Coverage": f"{by_family['coverage'].mean():.0%} ({tasks['coverage'].min():.0%})",
        "Range holds": f"{by_family['expected holds'].mean():.0%}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    args = parsed(parser)
    print_hardware()
    print("The peer is CatBoost without labels, and LightGBM on both domains with them.\n")
    pooled = []
    for folder in args.folders:
        tasks = measured(folder, args.only, args.store / folder.name)
        aside = set_aside(folder, "regression")
        is_aside = tasks.family.isin(aside)
        print_means(tasks, f"# {folder.name}, all families")
        if is_aside.any():
            print_means(tasks[is_aside], f"# {folder.name}, set aside: {aside}")
        pooled.append(tasks.assign(aside=is_aside))
    if args.write:
        groups = pd.concat(pooled).groupby(["suite", "labels"])
        rows = [{"Case": case} | page_row(groups.get_group(key)) for case, key in CASES.items()]
        write_table("Numeric labels", rows)


if __name__ == "__main__":
    main()
