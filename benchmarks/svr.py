"""Epsilon-SVR beside scikit-learn's and scikit-learn-intelex's, with the same settings.

python -m benchmarks.svr [FOLDER ...]

It needs benchmarks/peers/intelex.txt. Each folder of table tasks adds its largest source of each
family with numeric labels. Columns and labels are standardised. Nothing else should be running.
"""

import sys
from functools import partial

from sklearn.datasets import make_friedman1, make_regression
from sklearn.svm import SVR

from benchmarks.auto_tasks import errors, load_task, task_files
from benchmarks.common import geometric_mean, print_hardware, print_table
from benchmarks.wide.svm import timed
from kernelshift import MMDSVR
from kernelshift.model.scaling import Scaling
from kernelshift.tables import Encoder, as_table


def made(make, rows, C, **options):
    X, y = make(rows + 2000, random_state=0, **options)
    return X[:rows], y[:rows], X[rows:], y[rows:], C


def cases(folders):
    yield "Friedman", made(make_friedman1, 1000, 1, noise=1)
    yield "Friedman", made(make_friedman1, 5000, 10, noise=1)
    yield "Friedman", made(make_friedman1, 20_000, 1, noise=1, n_features=20)
    yield "Linear", made(make_regression, 8000, 1, noise=50, n_features=200)
    for folder in folders:
        tasks = sorted(
            map(load_task, task_files(folder, "same|rest", "regression")), key=lambda t: len(t.y)
        )
        for family, task in {task.family: task for task in tasks}.items():
            X, X_test = map(Encoder.fit(as_table(task.X)).transform, (task.X, task.X_test))
            yield family, (X, task.y, X_test, task.y_test, 1)


def compared(X, y, X_test, y_test, C):
    from sklearnex.svm import SVR as IntelSVR

    X, X_test = map(Scaling.standardising(X).apply, (X, X_test))
    y, y_test = ((each - y.mean()) / y.std() for each in (y, y_test))
    settings = {"C": C, "epsilon": 0.1, "tol": 1e-3, "gamma": 1 / X.shape[1]}
    models = {"ours": MMDSVR(**settings), "intelex": IntelSVR(**settings), "SVR": SVR(**settings)}
    seconds = {name: timed(partial(model.fit, X, y)).seconds for name, model in models.items()}
    rmse = (errors(model.predict(X_test), y_test)["rmse"] for model in models.values())
    return {
        "Rows x columns": f"{len(X):,} x {X.shape[1]}",
        "Fit, ms": 1000 * seconds["ours"],
        **{f"x {peer}": seconds[peer] / seconds["ours"] for peer in ("intelex", "SVR")},
        "RMSE: ours, intelex, SVR": ", ".join(f"{each:.3f}" for each in rmse),
    }


if __name__ == "__main__":
    print_hardware()
    rows = [{"Data": name} | compared(*case) for name, case in cases(sys.argv[1:])]
    print_table(rows)
    for ratio in ("x intelex", "x SVR"):
        print(f"Geometric mean, {ratio}: {geometric_mean(row[ratio] for row in rows):.1f}")
