"""MultiSourceSVC on the multi-source tasks, beside SVMs that ignore the domains.

    python -m benchmarks.multi_source accuracy DATA_SET [FIRST LAST]
    python -m benchmarks.multi_source time

The data sets are newsgroups20, amazon and spam. FIRST and LAST choose some of a set's tasks.

The plain SVMs each get the C that is best on the labelled target rows, out of fold. Each source in
turn also has all its labels flipped. It is then set aside, so what it could have taught is lost.
The defaults were chosen on other draws from these sets, so this is no test on unseen kinds of data.

The figures of Gao, Wu and Li (2021) are not comparable with these. The paper does not give its
subgroups, class labels or bandwidth, its vocabularies differ, and we lack its spam target.
"""

import sys
from functools import partial
from itertools import islice

import numpy as np
from scipy import sparse
from sklearn.svm import SVC

from benchmarks.common import best_time, print_hardware, print_table
from benchmarks.multi_source_tasks import tasks
from kernelshift import MMDSVC, MultiSourceSVC
from kernelshift.learners.folds import stratified_folds
from kernelshift.solver import KernelGram, solve_svm

COSTS = (0.1, 1, 10, 100)


def coupled(task, y, **params):
    return MultiSourceSVC(**params).fit(
        task.X, y, domains=task.domains, X_target=task.X_target, y_target=task.y_target
    )


def pooled_rows(task):
    """The labelled target rows, and then the sources'."""
    labelled = np.flatnonzero(~np.isnan(task.y_target))
    X = sparse.vstack([task.X_target[labelled], task.X], format="csr")
    return X, np.append(task.truth[labelled], task.y), len(labelled)


class Baselines:
    """Plain SVMs, each with the C that is best on the labelled target rows, out of fold."""

    def __init__(self, task, kernel):
        X, self.y, self.n_labelled = pooled_rows(task)
        self.task, self.gram = task, KernelGram.of(kernel, X).cached()
        self.K_target = kernel.matrix(task.X_target, X, np.float32)
        self.in_target = np.arange(len(self.y)) < self.n_labelled
        self.folds = np.full(len(self.y), -1)
        self.folds[self.in_target] = stratified_folds(
            self.y[self.in_target], np.arange(self.n_labelled), np.random.default_rng(0)
        )

    def best_costs(self, used):
        """Each row's C, which is 0 where not `used`."""
        return max((C * used for C in COSTS), key=self._merit)

    def accuracy(self, C, y=None):
        duals = solve_svm(self.gram, self.y if y is None else y, C, 2)
        coef = duals.coef.toarray()[:, 0].astype(np.float32)
        return self.task.accuracy(self.K_target @ coef + duals.bias > 0)

    def _merit(self, C):
        """Held-out accuracy, with ties broken by the hinge loss."""
        y, margins = self.y, []
        fit = solve_svm(self.gram, y, C, 2, tol=0.01)
        for fold in range(self.folds.max() + 1):
            rows = np.flatnonzero(self.folds == fold)
            duals = solve_svm(self.gram, y, C * (self.folds != fold), 2, tol=0.01, start=fit)
            margins.extend(duals.outputs(self.gram, y, rows)[:, 0] * (2 * y[rows] - 1))
        return np.mean(np.greater(margins, 0)), np.minimum(margins, 1).mean()


def accuracies(task):
    def accuracy(model):
        return task.accuracy(model.predict(task.X_target))

    default = coupled(task, task.y)
    plain = Baselines(task, default.kernel_)
    pooled = plain.best_costs(np.ones(len(plain.y)))
    flips = [task.y ^ (task.domains == source) for source in np.unique(task.domains)]
    flipped = [accuracy(coupled(task, y)) for y in flips]
    return {
        "target only": plain.accuracy(plain.best_costs(plain.in_target)),
        "source only": plain.accuracy(plain.best_costs(~plain.in_target)),
        "pooled": plain.accuracy(pooled),
        "search": accuracy(coupled(task, task.y, search=True)),
        "default": accuracy(default),
        "default, one flipped": np.mean(flipped),
        "default, worst flip": min(flipped),
        "pooled, one flipped": np.mean(
            [plain.accuracy(pooled, np.append(plain.y[plain.in_target], y)) for y in flips]
        ),
    }


def accuracy_table(data_set, first=0, last=None):
    results = {task.name: accuracies(task) for task in islice(tasks(data_set), first, last)}
    rows = list(results.values())
    results["mean"] = {column: np.mean([row[column] for row in rows]) for column in rows[0]}
    print_table(
        [
            {"target": name} | {column: f"{value:.2f}" for column, value in row.items()}
            for name, row in results.items()
        ]
    )


def time_table():
    table = []
    for data_set in ("newsgroups20", "amazon", "spam"):
        task = next(tasks(data_set))
        X, y, n = pooled_rows(task)
        gamma = coupled(task, task.y).kernel_.gamma
        X.indices, X.indptr = sparse.safely_cast_index_arrays(X)
        plain = MMDSVC(C=10, gamma=gamma)
        fits = {
            "target only": partial(plain.fit, X[:n], y[:n]),
            "source only": partial(plain.fit, X[n:], y[n:]),
            "pooled": partial(plain.fit, X, y),
            "fixed coupling": partial(coupled, task, task.y, coupling=100),
            "default": partial(coupled, task, task.y),
            "search": partial(coupled, task, task.y, search=True),
        }
        row = {"data": data_set, "rows": f"{len(y):,}"}
        row |= {name: best_time(fit, 2)[0] for name, fit in fits.items()}
        row["pooled, scikit-learn"], _ = best_time(partial(SVC(C=10, gamma=gamma).fit, X, y), 1)
        table.append(row)
    print_table(table)


if __name__ == "__main__":
    print_hardware()
    if sys.argv[1] == "time":
        time_table()
    else:
        accuracy_table(sys.argv[2], *map(int, sys.argv[3:]))
