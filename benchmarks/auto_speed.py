"""Seconds for `auto`, beside a 5-fold, 3 x 3 grid search of scikit-learn's SVC on the source.

python -m benchmarks.auto_speed tasks FOLDER [--every N]
python -m benchmarks.auto_speed large [--rows N] [--give-up MULTIPLE]
"""

import argparse
import time
from itertools import product

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold
from sklearn.svm import SVC

from benchmarks.auto_tasks import load_task, task_files
from benchmarks.common import best_time, print_hardware, print_table
from kernelshift import AutoAdaptSVC
from kernelshift.arrays import dense
from kernelshift.parallel import map_threads


def grid_search_seconds(X, y, limit=np.inf):
    """On all cores, as libsvm releases the interpreter lock. Past `limit` no more fits start."""
    if sparse.issparse(X):
        X = sparse.csr_matrix(
            (X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape
        )
    gamma = 1 / (X.shape[1] * dense(X[:1000]).var())
    settings = list(product((1, 10, 100), gamma * np.array([0.25, 1, 4])))
    folds = list(KFold(5, shuffle=True, random_state=0).split(X))
    start = time.perf_counter()

    def score(job):
        (C, gamma), (train, test) = job
        if time.perf_counter() - start > limit:
            return np.nan
        return SVC(C=C, gamma=gamma).fit(X[train], y[train]).score(X[test], y[test])

    scores = np.reshape(map_threads(score, product(settings, folds)), (len(settings), -1))
    if not np.isnan(scores).any():
        C, gamma = settings[scores.mean(axis=1).argmax()]
        SVC(C=C, gamma=gamma).fit(X, y)
    return time.perf_counter() - start, int(np.isfinite(scores).sum())


def compare(name, X, y, X_target, give_up=np.inf):
    ours, model = best_time(lambda: AutoAdaptSVC().fit(X, y, X_target=X_target).model_, 1)
    theirs, fits = grid_search_seconds(X, y, give_up * ours)
    found = {"case": name, "verdict": model.report["verdict"]}
    return found | {"auto": ours, "grid search": theirs, "of its 45 fits": fits}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=("tasks", "large"))
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--every", type=int, default=1, help="take every Nth task")
    parser.add_argument("--rows", type=int, default=20_000, help="in each domain")
    parser.add_argument(
        "--give-up", type=float, default=np.inf, help="at this multiple of auto's time"
    )
    args = parser.parse_args()
    print_hardware()

    rows = args.rows if args.case == "large" else 100
    X, y = make_classification(2 * rows, 64, n_informative=16, class_sep=2, random_state=0)
    X[rows:] += 2 * X.std(axis=0) * np.random.default_rng(0).normal(size=64)
    AutoAdaptSVC().fit(X[:100], y[:100], X_target=X[-100:])  # Loads the compiled code.
    if args.case == "large":
        print_table([compare(f"{rows:,} x 64", X[:rows], y[:rows], X[rows:], args.give_up)])
        return
    tasks = map(load_task, task_files(args.folder)[:: args.every])
    results = [compare(task.name, task.X, task.y, task.X_target) for task in tasks]
    print_table(results)
    print({key: round(sum(row[key] for row in results), 1) for key in ("auto", "grid search")})


if __name__ == "__main__":
    main()
