"""Every method's accuracy with a job's defaults.

    python -m benchmarks.methods FOLDER_OF_TASKS [--store DIR] [--only NAME ... | --write]

It takes one pair of domains from each family of data: the one that has a `same` task. With
`--write`, it runs only the methods that the page shows.

Differences of a point or two mean little, and one pair is a tenth of each mean: from MNIST to USPS,
`product` and `gmkl` fail where `svm` and `lp` get half of the rows right.
"""

import argparse
import re
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.auto_tasks import results_of, task_files
from benchmarks.common import print_table, write_table
from kernelshift.methods import METHODS
from kernelshift.methods.mkl import ALGORITHMS
from kernelshift.tables import as_table
from kernelshift.training import train

SUITES = {"same": "No shift", "shift": "Shift", "prior": "Shift, unequal classes"}
ENTRIES = (
    {name: (name, {}) for name in METHODS if name != "mkl"}
    | {"svm_mmd conditional": ("svm_mmd", {"constraint": "conditional"})}
    # These tasks' rows are not pairs.
    | {name: ("mkl", {"algorithm": name}) for name in ALGORITHMS if name != "pairwise"}
    | {f"{name} adapt": ("mkl", {"algorithm": name, "adapt": True}) for name in ("lp", "gmkl")}
)
# The entries that the page shows, and its names for them.
ON_THE_PAGE = {
    "auto": "`auto`",
    "svm": "`svm`",
    "svm_mmd": "`svm_mmd`",
    "svm_mmd conditional": "`svm_mmd`, `constraint=conditional`",
    "lm": "`lm`",
    "kmm": "`kmm`",
    "multi_ftl_svm": "`multi_ftl_svm`",
    "lp": "`mkl`",
    "lp adapt": "`mkl`, `adapt=true`",
    "mean": "`mkl`, `algorithm=mean`",
}


def accuracy(entry, task):
    model = train(*ENTRIES[entry], [as_table(task.X, labels=task.y)], as_table(task.X_target))
    return 100 * float(np.mean(model.predict(task.X_test) == task.y_test))


def accuracies(entries, folder, store):
    pairs = [path.name.removeprefix("same") for path in task_files(folder, "same.*")]
    files = [Path(folder, suite + pair) for suite in SUITES for pair in pairs]
    for entry in entries:
        file = store and store / (re.sub(r"\W", "_", entry) + ".jsonl")
        results = results_of(partial(accuracy, entry), files, file)
        means = np.reshape(list(results.values()), (len(SUITES), -1)).mean(axis=1)
        yield {"Method": entry} | dict(
            zip(SUITES.values(), map("{:.1f}".format, means), strict=True)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--store", type=Path, help="keeps results, so that a run can be resumed")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--only", nargs="+", default=list(ENTRIES), choices=ENTRIES)
    either.add_argument("--write", action="store_true", help="renew the table of accuracy.md")
    arguments = parser.parse_args()
    if arguments.write:
        rows = accuracies(ON_THE_PAGE, arguments.folder, arguments.store)
        write_table("Named methods", [row | {"Method": ON_THE_PAGE[row["Method"]]} for row in rows])
    else:
        print_table(list(accuracies(arguments.only, arguments.folder, arguments.store)))


if __name__ == "__main__":
    main()
