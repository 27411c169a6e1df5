"""`auto` on real tables, beside CatBoost, LightGBM and xRFM.

python -m benchmarks.auto_tables FOLDER ... [--only PATTERN] [--store DIR] [--parts PART ...]

Every third family of a folder is set aside, and is reported apart. Means are taken within a family
first. All models aim at accuracy. Nothing else should be running, as fits are timed.
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.auto import expectations, print_verdicts
from benchmarks.auto_tasks import (
    LABEL_COUNTS,
    load_task,
    results_of,
    scored,
    set_aside,
    suite_of,
    task_files,
)
from benchmarks.common import geometric_mean, print_hardware, print_table
from benchmarks.environments import peer_python
from kernelshift import AutoAdaptSVC

PEERS = ("catboost", "lightgbm", "xrfm", "lightgbm_with_labels")
NATURAL = ("pair", "same", "rest", "large")
SUITES = {"auto_with_labels": ("pair",), "lightgbm_with_labels": ("pair",), "xrfm": ("pair",)}
SUITES |= {"catboost": NATURAL, "alone": ("pair", "rest", "shares", "split")}
FIGURES = ("accuracy", "auc", "brier")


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


def print_means(found, title):
    rows = [
        {"suite": suite_of(name), "model": model, "family": name.split(".")[1]}
        | {figure: each[figure] for figure in FIGURES}
        for model, results in found.items()
        for name, each in results.items()
    ]
    if rows:
        by_family = pd.DataFrame(rows).groupby(["suite", "model", "family"]).mean()
        means = by_family.groupby(["suite", "model"]).mean().map("{:.1f}".format)
        print(title)
        print_table(means.reset_index().to_dict("records"))


def print_pairs(found):
    pairs = {name: each for name, each in found["auto"].items() if suite_of(name) == "pair"}
    if not pairs:
        return
    behind = [
        n
        for n, each in found.get("catboost", {}).items()
        if n in pairs and pairs[n]["auc"] < each["auc"] - 3
    ]
    print(f"Over 3 AUC points behind CatBoost: {len(behind)} of {len(pairs)} pairs {behind}\n")
    print_table(
        [
            {"model": model} | expectations([results[name] for name in pairs])
            for model, results in found.items()
            if model.startswith("auto")
        ]
    )


def print_speed(found):
    ours, theirs = found["auto"], found["catboost"]
    groups = {suite: [name for name in theirs if suite_of(name) == suite] for suite in NATURAL}
    groups["over 10,000 rows"] = [name for name in groups["rest"] if ours[name]["rows"] > 10_000]
    rows = []
    for title, names in filter(lambda group: group[1], groups.items()):
        own, peer = (geometric_mean(each[n]["seconds"] for n in names) for each in (ours, theirs))
        rows.append({"tasks": f"{title} ({len(names)})", "auto, s": own, "CatBoost, s": peer})
    print_table([row | {"ratio": row["CatBoost, s"] / row["auto, s"]} for row in rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parts = ("auto", "alone", "auto_with_labels", *PEERS)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--only", default="*", help="a regular expression for task names")
    parser.add_argument("--store", type=Path, help="keep results here, and resume from them")
    args = parser.parse_args()
    store = args.store or Path(tempfile.mkdtemp())
    print_hardware()
    for folder in args.folders:
        auto(load_task(task_files(folder, "same")[0]))  # Loads the compiled code.
        found = measured(folder, args.only, dict.fromkeys(["auto", *args.parts]), store)
        aside = set_aside(folder)
        for title, families in {"all families": None, f"set aside: {aside}": aside}.items():
            some = {
                model: {
                    n: r for n, r in results.items() if not families or n.split(".")[1] in families
                }
                for model, results in found.items()
            }
            print_means(some, f"# {folder.name}, {title}")
            print_pairs(some)
        if "catboost" in found:
            print_speed(found)
        if "alone" in found:
            accuracies = {name: each["accuracy"] for name, each in found["alone"].items()}
            both = {n: found["auto"][n] | {"alone": a} for n, a in accuracies.items()}
            print_verdicts({n: each | {"auto": each["accuracy"]} for n, each in both.items()})


if __name__ == "__main__":
    main()
