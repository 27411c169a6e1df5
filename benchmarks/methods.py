"""Every method with a job's defaults: accuracy on task files, and time on synthetic rows.

    python -m benchmarks.methods accuracy FOLDER [--store DIR] [--only NAME ...]
    python -m benchmarks.methods time [--only NAME ...]

Accuracy takes one pair of domains from each family of data: the one that has a `same` task.
"""

import argparse
import re
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.auto_tasks import results_of, task_files
from benchmarks.cases import synthetic
from benchmarks.common import best_time, print_hardware, print_table
from kernelshift import InvalidInput
from kernelshift.methods import METHODS
from kernelshift.mkl.algorithms import ALGORITHMS

SUITES = ("same", "shift", "prior")
TIMED_ROWS = (1000, 10_000)
ENTRIES = (
    {name: (name, {}) for name in METHODS if name != "mkl"}
    | {"svm_mmd conditional": ("svm_mmd", {"constraint": "conditional"})}
    | {name: ("mkl", {"algorithm": name}) for name in ALGORITHMS}
    | {f"{name} adapt": ("mkl", {"algorithm": name, "adapt": True}) for name in ("lp", "gmkl")}
)


def fitted(entry, X, y, X_target):
    name, params = ENTRIES[entry]
    method = METHODS[name]
    return method.build(method.params.checked(params), seed=0).fit(X, y, X_target=X_target)


def accuracy(entry, task):
    model = fitted(entry, task.X, task.y, task.X_target)
    return 100 * float(np.mean(model.predict(task.X_test) == task.y_test))


def accuracies(entries, folder, store):
    pairs = [path.name.removeprefix("same") for path in task_files(folder, "same.*")]
    files = [Path(folder, suite + pair) for suite in SUITES for pair in pairs]
    for entry in entries:
        if entry != "pairwise":  # These rows are not pairs.
            file = store and store / (re.sub(r"\W", "_", entry) + ".jsonl")
            results = results_of(partial(accuracy, entry), files, file)
            means = np.reshape(list(results.values()), (len(SUITES), -1)).mean(axis=1)
            yield {"Method": entry} | dict(zip(SUITES, means, strict=True))


def times(entries):
    cases = {rows: synthetic(rows, 20, test_rows=rows) for rows in (300, *TIMED_ROWS)}
    for entry in entries:
        row = {"Method": entry}
        for rows, case in cases.items():
            fit = partial(fitted, entry, case.X, case.y, case.X_test + 0.3)
            try:
                seconds = best_time(fit, repeats=1)[0]
            except InvalidInput:
                seconds = "refused"
            if rows in TIMED_ROWS:  # The first size loads the compiled code.
                row[f"{rows:,} rows, s"] = seconds
        print(row, file=sys.stderr)
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "time"])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--store", type=Path, help="keeps results, so that a run can be resumed")
    parser.add_argument("--only", nargs="+", default=list(ENTRIES), choices=ENTRIES)
    arguments = parser.parse_args()
    if arguments.part == "time":
        print_hardware()
        print_table(list(times(arguments.only)))
    else:
        print_table(list(accuracies(arguments.only, arguments.folder, arguments.store)))


if __name__ == "__main__":
    main()
