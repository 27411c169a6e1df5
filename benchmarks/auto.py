"""Accuracy of `auto` on a folder of task files, in points gained over a source-only SVM.

python -m benchmarks.auto FOLDER [--parts PART ...] [--only PATTERN] [--store DIR]
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.metrics import average_precision_score, balanced_accuracy_score

from benchmarks.auto_baseline import reference_svm
from benchmarks.auto_tasks import results_of, task_files
from benchmarks.common import DATA, print_table
from benchmarks.environments import peer_python
from kernelshift import AutoAdaptSVC

REVEALED = 20
RARE_SHARE = 0.02
MIN_RARE_ROWS = 3
SHIFTED = ("shift", "prior")


def percent(predicted, task):
    return 100 * float(np.mean(predicted == task.y_test))


def baseline(task):
    return percent(reference_svm(task.X, task.y, task.X_target)(task.X_test)[0], task)


def unaided(task):
    model = AutoAdaptSVC().fit(task.X, task.y, X_target=task.X_target)
    return {
        "auto": percent(model.predict(task.X_test), task),
        "alone": percent(AutoAdaptSVC().fit(task.X, task.y).predict(task.X_test), task),
        "confidence": 100 * float(model.predict_proba(task.X_test).max(axis=1).mean()),
        **{
            key: model.report_[key] for key in ("verdict", "finding", "expected", "worth_labelling")
        },
    }


def with_labels(task):
    if task.suite not in SHIFTED:
        return None
    rows = np.random.default_rng(0).choice(len(task.y_target), REVEALED, replace=False)
    stack = sparse.vstack if sparse.issparse(task.X) else np.vstack
    added = stack([task.X, task.X_target[rows]]), np.append(task.y, task.y_target[rows])
    return {
        "auto, 20 random labels": revealing(task, rows),
        "SVM with those rows added": percent(
            reference_svm(*added, task.X_target)(task.X_test)[0], task
        ),
    }


def with_suggested_labels(task):
    if task.suite not in SHIFTED:
        return None
    rows = AutoAdaptSVC().fit(task.X, task.y, X_target=task.X_target).report_["worth_labelling"]
    return {"auto, the 20 rows it lists": revealing(task, rows)}


def revealing(task, rows):
    given = np.full(len(task.y_target), None)
    given[rows] = task.y_target[rows].tolist()
    model = AutoAdaptSVC().fit(task.X, task.y, X_target=task.X_target, y_target=given)
    return percent(model.predict(task.X_test), task)


def with_shares(task):
    shares = {label: float(np.mean(task.y_target == label)) for label in np.unique(task.y).tolist()}
    model = AutoAdaptSVC(target_proportions=shares).fit(task.X, task.y, X_target=task.X_target)
    return {"auto, class shares stated": percent(model.predict(task.X_test), task)}


def rare(task):
    """Both domains thinned to 2% positives. All test rows count, weighted to the same share."""
    classes = np.unique(task.y)
    if len(classes) != 2 or task.suite not in ("shift", "same"):
        return None

    def thinned(X, y):
        negatives, positives = (np.flatnonzero(y == label) for label in classes)
        count = max(MIN_RARE_ROWS, round(len(negatives) * RARE_SHARE / (1 - RARE_SHARE)))
        rows = np.sort(np.append(negatives, positives[:count]))
        return X[rows], y[rows]

    (X, y), (X_target, _) = thinned(task.X, task.y), thinned(task.X_target, task.y_target)
    is_positive = task.y_test == classes[1]
    weight = np.where(
        is_positive, RARE_SHARE / is_positive.mean(), (1 - RARE_SHARE) / (~is_positive).mean()
    )
    model = AutoAdaptSVC().fit(X, y, X_target=X_target)
    answers = {
        "auto": (model.predict(task.X_test), model.decision_function(task.X_test)),
        "class-weighted SVM": reference_svm(X, y, X_target, balanced=True)(task.X_test),
    }
    return {
        name: {
            "PR-AUC": 100 * average_precision_score(is_positive, scores, sample_weight=weight),
            "balanced accuracy": 100 * balanced_accuracy_score(task.y_test, labels),
        }
        for name, (labels, scores) in answers.items()
    }


def grouped(values, key):
    groups = {}
    for name, value in values.items():
        groups.setdefault(key(name), []).append(value)
    return groups


def summary_row(title, gains, suites):
    by_suite = grouped(gains, lambda name: name.split(".")[0])
    row = {"": title} | {s: f"{np.mean(by_suite[s]):+.1f}" if s in by_suite else "" for s in suites}
    losses = -np.array(list(gains.values()))
    counts = {"lose over 5": (losses > 5).sum(), "over 10": (losses > 10).sum()}
    return row | counts | {"worst": f"{-losses.max():+.1f}"}


def print_details(found, gains):
    by_family = grouped({name: name for name in gains}, lambda name: name.split(".")[1])
    suites = sorted({name.split(".")[0] for name in gains}, reverse=True)
    print_table(
        [
            summary_row(family, {name: gains[name] for name in names}, suites)
            for family, names in sorted(by_family.items())
        ]
    )
    print_verdicts(found)
    if shifted := [each for name, each in found.items() if name.startswith(SHIFTED)]:
        print_table([expectations([each | {"accuracy": each["auto"]} for each in shifted])])


def print_verdicts(found):
    """What each finding gains over `auto` without a target."""
    rows = []
    findings = grouped(found, lambda name: (found[name]["verdict"], found[name]["finding"]))
    for (verdict, finding), results in sorted(findings.items()):
        gains = np.array([each["auto"] - each["alone"] for each in results])
        row = {"verdict": verdict, "finding": finding, "tasks": len(gains)}
        row |= {"gain": f"{gains.mean():+.1f}", "lose over 5": (gains < -5).sum()}
        rows.append(row | {"worst": f"{gains.min():+.1f}"})
    print_table(rows)


def expectations(results):
    """How `expected` did, in points, beside the mean confidence as an estimate."""
    truth, confidence = np.array([[each["accuracy"], each["confidence"]] for each in results]).T
    low, estimate, high = 100 * np.array(
        [[each["expected"][key] for each in results] for key in ("low", "estimate", "high")]
    )
    error, naive = np.abs(estimate - truth).mean(), np.abs(confidence - truth).mean()
    return {
        "tasks": len(results),
        "error": error,
        "of mean confidence": naive,
        "ratio": error / naive,
        "range holds, %": 100 * np.mean((low <= truth) & (truth <= high)),
        "median width": np.median(high - low),
    }


def print_rare(results):
    rows = [
        {"suite": suite, "tasks": len(found), "model": model}
        | {score: np.mean([each[model][score] for each in found]) for score in found[0][model]}
        for suite, found in grouped(results, lambda name: name.split(".")[0]).items()
        for model in found[0]
    ]
    print_table(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parts = ("gain", "labels", "suggested", "shares", "skada", "rare")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--only", default="*", help="a regular expression for task names")
    parser.add_argument("--store", type=Path, help="keep results here, and resume from them")
    args = parser.parse_args()
    files = task_files(args.folder, args.only)
    store = args.store or Path(tempfile.mkdtemp())

    def run(measure):
        return results_of(measure, files, store / f"{measure.__name__}.jsonl")

    published = DATA / "source_only.json"
    base = json.loads(published.read_text()) if published.exists() else {}
    if any(path.stem not in base for path in files):
        base = run(baseline)
    accuracies = {}

    def collect(results):
        for name, by_model in results.items():
            for model, accuracy in by_model.items():
                accuracies.setdefault(model, {})[name] = accuracy

    if "gain" in args.parts:
        found = run(unaided)
        collect({name: {"auto": each["auto"]} for name, each in found.items()})
        print_details(found, {name: each["auto"] - base[name] for name, each in found.items()})
    aided = {"labels": with_labels, "suggested": with_suggested_labels, "shares": with_shares}
    for part in filter(aided.get, args.parts):
        collect(run(aided[part]))
    if "skada" in args.parts:
        peer = [peer_python("skada"), "-m", "benchmarks.auto_skada", args.folder, args.only]
        subprocess.run([*peer, store / "skada.jsonl"], check=True)
        collect(results_of(None, files, store / "skada.jsonl"))

    suites = sorted({path.stem.split(".")[0] for path in files}, reverse=True)
    gains = {
        title: {name: value - base[name] for name, value in each.items()}
        for title, each in accuracies.items()
    }
    if gains:
        print()
        print_table([summary_row(title, each, suites) for title, each in gains.items()])
    if "rare" in args.parts:
        print_rare(run(rare))


if __name__ == "__main__":
    main()
