"""`auto` on real tables, beside CatBoost, LightGBM and xRFM.

python -m benchmarks.auto_tables FOLDER ... [--only PATTERN] [--store DIR] [--parts PART ...]
    [--write]

Every third family of a folder is set aside, and is reported apart. Means are taken within a family
first. All models aim at accuracy. By default, `auto` aims at balanced accuracy where a class is
rare, which lowers plain accuracy on those pairs. A pair has up to 2,000 source rows, `same` up to
6,000 and `rest` up to 20,000. The flights of `large` are no blind test, though their family is set
aside: the mix's lookup tables were made for them. So the page leaves them out.
"""

import argparse
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.auto import expectations, verdicts
from benchmarks.auto_tasks import (
    LABEL_COUNTS,
    load_task,
    parsed,
    results_of,
    scored,
    set_aside,
    suite_of,
    task_files,
)
from benchmarks.common import print_hardware, print_table, write_table
from benchmarks.environments import peer_python
from kernelshift import AutoAdaptSVC

PEERS = ("catboost", "lightgbm", "xrfm", "lightgbm_with_labels")
NATURAL = ("pair", "same", "rest", "large")
SUITES = {"auto_with_labels": ("pair",), "lightgbm_with_labels": ("pair",), "xrfm": ("pair",)}
SUITES |= {"catboost": NATURAL, "alone": ("pair", "rest", "shares", "split")}
FIGURES = ("accuracy", "auc", "brier")
# The page's rows: the case, its suite, our model and the peer's.
CASES = (
    ("Natural shift", "pair", "auto", "catboost"),
    ("Natural shift", "pair", "auto", "lightgbm"),
    ("20 target labels", "pair", "auto, 20 labels", "lightgbm, 20 labels"),
    ("100 target labels", "pair", "auto, 100 labels", "lightgbm, 100 labels"),
    ("New class shares", "shares", "auto", "lightgbm"),
    ("No shift", "same", "auto", "catboost"),
)


def auto(task, labels=0):
    given = None
    if labels:
        given = np.where(np.arange(len(task.y_target)) < labels, task.y_target, None)
    started = time.perf_counter()
    estimator = AutoAdaptSVC(metric="accuracy")
    model = estimator.fit(task.X, task.y, X_target=task.X_target, y_target=given).model_
    found = {"seconds": time.perf_counter() - started, "rows": len(task.y)}
    probabilities = model.predict_proba(task.X_test)
    found |= {key: model.report[key] for key in ("verdict", "finding", "expected")}
    found["confidence"] = 100 * float(probabilities.max(axis=1).mean())
    return found | scored(model.classes, probabilities, task.y_test)


def auto_with_labels(task):
    return {str(count): auto(task, count) for count in LABEL_COUNTS}


def alone(task):
    model = AutoAdaptSVC(metric="accuracy").fit(task.X, task.y)
    return scored(model.classes_, model.predict_proba(task.X_test), task.y_test)


def measured(folder, pattern, parts, store):
    """Each model's results, by task name."""
    found = {}
    for part in parts:
        files = [
            p
            for p in task_files(folder, pattern)
            if suite_of(p.stem) in SUITES.get(part, [suite_of(p.stem)])
        ]
        file = store / folder.name / f"{part}.jsonl"
        if part in PEERS and files:
            names = "|".join(f"^{re.escape(path.stem)}$" for path in files)
            peer = [peer_python("trees"), "-m", "benchmarks.table_peers"]
            subprocess.run([*peer, folder, names, part, file], check=True)
        results = results_of(globals().get(part), files, file)
        if part.endswith("_with_labels"):
            for count in LABEL_COUNTS:
                title = f"{part.split('_')[0]}, {count} labels"
                found[title] = {name: each[str(count)] for name, each in results.items()}
        else:
            found[part] = results
    return found


def of_families(found, families):
    return {
        model: {name: each for name, each in results.items() if name.split(".")[1] in families}
        for model, results in found.items()
    }


def of_suite(results, suite):
    return {name: each for name, each in results.items() if suite_of(name) == suite}


def means(results):
    """Of each figure, within a family first."""
    table = pd.DataFrame.from_dict(results, orient="index")[list(FIGURES)]
    return table.groupby(lambda name: name.split(".")[1]).mean().mean()


def far_behind(ours, theirs):
    return [name for name in ours if name in theirs and ours[name]["auc"] < theirs[name]["auc"] - 3]


def beside_alone(found):
    """`auto`'s results on the shifted tasks, each with its accuracy without a target."""
    return [found["auto"][n] | {"alone": each["accuracy"]} for n, each in found["alone"].items()]


def print_means(found, title):
    rows = [
        {"suite": suite, "model": model} | means(some).map("{:.1f}".format).to_dict()
        for suite in sorted(set(map(suite_of, found["auto"])))
        for model, results in found.items()
        if (some := of_suite(results, suite))
    ]
    if rows:
        print(title)
        print_table(rows)


def print_pairs(found):
    pairs = of_suite(found["auto"], "pair")
    if not pairs:
        return
    behind = far_behind(pairs, found.get("catboost", {}))
    print(f"Over 3 AUC points behind CatBoost: {len(behind)} of {len(pairs)} pairs {behind}\n")
    print_table(
        [
            {"model": model} | expectations([results[name] for name in pairs])
            for model, results in found.items()
            if model.startswith("auto")
        ]
    )


def write_page(found, aside):
    """`found` has the results of all folders, and `aside` those of the families set aside."""

    def cell(results, suite):
        return "{accuracy:.1f} / {auc:.1f}".format(**means(of_suite(results, suite)))

    rows = []
    for case, suite, ours, peer in CASES:
        tasks = of_suite(found[ours], suite)
        rows.append(
            {
                "Case": case,
                "Peer": "CatBoost" if peer == "catboost" else "LightGBM",
                "Ours": cell(found[ours], suite),
                "Theirs": cell(found[peer], suite),
                "Ours, set aside": cell(aside[ours], suite),
                "Theirs, set aside": cell(aside[peer], suite),
                "Behind": f"{len(far_behind(tasks, found[peer]))}/{len(tasks)}",
            }
        )
    write_table("Raw tables", rows)
    write_table("Verdicts on raw tables", verdicts(beside_alone(found)))
    rows = []
    for count in (0, *LABEL_COUNTS):
        model = f"auto, {count} labels" if count else "auto"
        whole, apart = (expectations(of_suite(x[model], "pair").values()) for x in (found, aside))
        rows.append({"Labels": count} | whole | {"Holds, set aside": apart["Range holds"]})
    write_table("The expected accuracy", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    args = parsed(parser, ("auto", "alone", "auto_with_labels", *PEERS))
    print_hardware()
    pooled, all_aside = {}, []
    for folder in args.folders:
        auto(load_task(task_files(folder, "same")[0]))  # Loads the compiled code.
        found = measured(folder, args.only, dict.fromkeys(["auto", *args.parts]), args.store)
        aside = set_aside(folder)
        views = {"all families": found, f"set aside: {aside}": of_families(found, aside)}
        for title, some in views.items():
            print_means(some, f"# {folder.name}, {title}")
            print_pairs(some)
        if found.get("alone"):
            print_table(verdicts(beside_alone(found), ("verdict", "finding")))
        pooled = {model: pooled.get(model, {}) | results for model, results in found.items()}
        all_aside += aside
    if args.write:
        write_page(pooled, of_families(pooled, all_aside))


if __name__ == "__main__":
    main()
