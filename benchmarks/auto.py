"""Accuracy of `auto` on numeric matrices, in points gained over a source-only SVM.

python -m benchmarks.auto MAIN [OTHER] [--parts PART ...] [--only PATTERN] [--store DIR] [--write]

MAIN has the tasks that `auto` was designed on, and OTHER those of `auto_other_families`. A task has
at most 800 rows a domain. The domains differ in the suites `shift` and `prior`, and are one in
`same` and `label`. In `prior` and `label`, the target's classes are made unequal, 4 to 1.

No family is a blind test, as all have informed the rules. The rule for following a vote was fixed
without gas_drift, office_caltech_surf and usps, and gained 6 to 8 points there under shift. That is
the fairer guess for new data of these kinds. Many of OTHER's tasks are so small that one test row
is over a point.

A source-only SVM of word counts is tuned more cautiously under shift, so the verdict `source_only`
can differ a little from `auto` without a target.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.metrics import average_precision_score, balanced_accuracy_score

from benchmarks.auto_baseline import reference_svm
from benchmarks.auto_tasks import parsed, results_of, suite_of, task_files
from benchmarks.common import DATA, print_table, write_table
from benchmarks.environments import peer_python
from kernelshift import AutoAdaptSVC

REVEALED = 20
RARE_SHARE = 0.02
MIN_RARE_ROWS = 3
SHIFTED = ("shift", "prior")
# The models that the page shows, and its names for them.
ON_THE_PAGE = {
    "auto": "`auto`",
    "auto, class shares stated": "`auto`, given the class shares",
    "auto, 20 random labels": "`auto`, 20 target labels",
    "SVM with those rows added": "The SVM, 20 target labels",
    "linear OT mapping": "skada, optimal transport",
    "CORAL": "skada, CORAL",
}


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


def losses(gains):
    return {"Lose over 5": sum(gain < -5 for gain in gains), "Worst": f"{min(gains):+.1f}"}


def summary_row(title, gains, suites):
    by_suite = grouped(gains, suite_of)
    row = {"": title} | {s: f"{np.mean(by_suite[s]):+.1f}" if s in by_suite else "" for s in suites}
    return row | losses(gains.values())


def print_details(found, gains):
    by_family = grouped({name: name for name in gains}, lambda name: name.split(".")[1])
    suites = sorted({name.split(".")[0] for name in gains}, reverse=True)
    print_table(
        [
            summary_row(family, {name: gains[name] for name in names}, suites)
            for family, names in sorted(by_family.items())
        ]
    )
    print_table(verdicts(found.values(), ("verdict", "finding")))
    if shifted := [each for name, each in found.items() if name.startswith(SHIFTED)]:
        print_table([expectations(shifted)])


def verdicts(results, keys=("verdict",)):
    """What each verdict gains over `auto` without a target, and how its expected range holds."""
    rows = []
    for group in sorted({tuple(each[key] for key in keys) for each in results}):
        some = [each for each in results if tuple(each[key] for key in keys) == group]
        gains = [each["accuracy"] - each["alone"] for each in some]
        row = {key.capitalize(): f"`{value}`" for key, value in zip(keys, group, strict=True)}
        row |= {"Tasks": len(some), "Gain": f"{np.mean(gains):+.1f}"} | losses(gains)
        expected = expectations(some)
        rows.append(row | {key: expected[key] for key in ("Range holds", "Width")})
    return rows


def expectations(results):
    """How `expected` did, in points, beside the mean confidence as an estimate."""
    truth, confidence = np.array([[each["accuracy"], each["confidence"]] for each in results]).T
    low, estimate, high = 100 * np.array(
        [[each["expected"][key] for each in results] for key in ("low", "estimate", "high")]
    )
    return {
        "Error": f"{np.abs(estimate - truth).mean():.1f}",
        "Error of confidence": f"{np.abs(confidence - truth).mean():.1f}",
        "Width": f"{np.median(high - low):.0f}",
        "Range holds": f"{np.mean((low <= truth) & (truth <= high)):.0%}",
    }


def print_rare(results):
    rows = [
        {"suite": suite, "tasks": len(found), "model": model}
        | {score: np.mean([each[model][score] for each in found]) for score in found[0][model]}
        for suite, found in grouped(results, lambda name: name.split(".")[0]).items()
        for model in found[0]
    ]
    print_table(rows)


def measured(folder, pattern, parts, store):
    """Prints a folder's tables. Returns `auto`'s results and each model's gains, by task name."""
    files = task_files(folder, pattern)

    def run(measure):
        return results_of(measure, files, store / f"{measure.__name__}.jsonl")

    published = DATA / "source_only.json"
    base = json.loads(published.read_text()) if published.exists() else {}
    if any(path.stem not in base for path in files):
        base = run(baseline)
    found, accuracies = {}, {}

    def collect(results):
        for name, by_model in results.items():
            for model, accuracy in by_model.items():
                accuracies.setdefault(model, {})[name] = accuracy

    if "gain" in parts:
        found = {name: each | {"accuracy": each["auto"]} for name, each in run(unaided).items()}
        collect({name: {"auto": each["auto"]} for name, each in found.items()})
        print_details(found, {name: each["auto"] - base[name] for name, each in found.items()})
    aided = {"labels": with_labels, "suggested": with_suggested_labels, "shares": with_shares}
    for part in filter(aided.get, parts):
        collect(run(aided[part]))
    if "skada" in parts:
        peer = [peer_python("skada"), "-m", "benchmarks.auto_skada", folder, pattern]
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
    if "rare" in parts:
        print_rare(run(rare))
    return found, gains


def page_row(title, main, other):
    """One model's gains on the two folders."""
    columns = {
        "Shift, main": ([main], "shift"),
        "Shift, other": ([other], "shift"),
        "Shift, unequal classes": ([main, other], "prior"),
        "No shift": ([main, other], "same"),
    }
    row = {"Model": title}
    for column, (folders, suite) in columns.items():
        gains = [gain for each in folders for n, gain in each.items() if suite_of(n) == suite]
        row[column] = f"{np.mean(gains):+.1f}" if gains else ""
    return row | losses([*main.values(), *other.values()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    args = parsed(parser, ("gain", "labels", "suggested", "shares", "skada", "rare"))
    if args.write and len(args.folders) != 2:
        parser.error("--write needs the two folders MAIN and OTHER")
    results, gains = [], []
    for folder in args.folders:
        print(f"# {folder.name}")
        found, gained = measured(folder, args.only, args.parts, args.store / folder.name)
        results += found.values()
        gains.append(gained)
    if args.write:
        rows = [page_row(title, *(each[m] for each in gains)) for m, title in ON_THE_PAGE.items()]
        write_table("Images, sensors and words", rows)
        write_table("Verdicts on images, sensors and words", verdicts(results))


if __name__ == "__main__":
    main()
