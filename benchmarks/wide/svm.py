"""Plain fits and predictions, and how much of the machine's arithmetic the kernels use."""

import time
import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, LinearSVC

from benchmarks.cases import STANDARD, WIDE, drawn, synthetic
from benchmarks.common import geometric_mean
from benchmarks.wide.harness import Table, measure
from kernelshift import MMDSVC
from kernelshift.kernels import RBF
from kernelshift.solver import KernelGram

BATCH = 2000
FEATURES = 256
# BLAS and intelex keep their threads spinning for a while, which would slow whoever is next.
SETTLE_SECONDS = 0.15


def timed(function, budget=0.3):
    time.sleep(SETTLE_SECONDS)
    return measure(function, budget=budget)


def contenders(case):
    from sklearnex.svm import SVC as IntelSVC

    kernel = MMDSVC(kernel=case.kernel).fit(case.X[:1000], case.y[:1000]).kernel_
    settings = {"C": case.C, "kernel": case.kernel, "tol": 1e-3, "coef0": 1.0}
    settings["gamma"] = getattr(kernel, "gamma", 1.0)
    models = {"ours": MMDSVC(**settings), "intelex": IntelSVC(**settings), "SVC": SVC(**settings)}
    if case.kernel == "linear":
        models["liblinear"] = LinearSVC(C=case.C, loss="hinge", tol=1e-3)
    return models


def compared(case):
    """One row of a table."""
    tested = np.arange(BATCH) % len(case.y_test)
    batch, models = case.X_test[tested], contenders(case)
    tenth = max(len(case.y) // 10, 20)
    small = timed(partial(models["ours"].fit, case.X[:tenth], case.y[:tenth]), 0.1)
    fits, predictions, accuracy, remark = {}, {}, {}, ""
    for name, model in models.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            fits[name] = timed(partial(model.fit, case.X, case.y))
        if any(each.category is ConvergenceWarning for each in caught):
            remark = f"; {name} stopped short"
        predictions[name] = timed(partial(model.predict, batch), 0.1)
        accuracy[name] = f"{100 * np.mean(predictions[name].result == case.y_test[tested]):.1f}"
    ours = fits.pop("ours")
    predict = predictions.pop("ours").seconds
    return (
        {"Fit, ms": 1000 * ours.seconds}
        | {f"x {name}": "" for name in ("intelex", "SVC", "liblinear")}
        | {f"x {name}": fit.seconds / ours.seconds for name, fit in fits.items()}
        | {"Peak MiB": round(ours.mib), "Growth": ours.seconds / small.seconds}
        | {"Predict, ms": 1000 * predict}
        | {"x fastest peer": min(each.seconds for each in predictions.values()) / predict}
        | {"Accuracy, %": " / ".join(accuracy.values()) + remark}
    )


def compared_on(cases, wanted):
    rows = []
    for name, make in cases.items():
        if wanted(name):
            try:
                case = make()
            except FileNotFoundError:  # A public data set is not in BENCHMARK_DATA.
                continue
            rows.append({"Case": name} | compared(case))
            yield rows[-1]
    if rows:
        ratios = ("x intelex", "x SVC", "x fastest peer")
        means = {ratio: geometric_mean(row[ratio] for row in rows) for ratio in ratios}
        yield {"Case": "**Geometric mean**"} | means


def fit(wanted):
    """`MMDSVC` without a target, beside scikit-learn-intelex, scikit-learn's `SVC` and, for the
    linear kernel, liblinear (`LinearSVC` with the hinge loss). All get the same kernel at the
    median bandwidth, C (1 unless stated; 10 for the many-class RBF cases) and tolerance 0.001, and
    none computes probabilities. liblinear's problem is an easier one: it penalises the bias, and
    fits each class against the rest. Growth is our time over that for a tenth of the rows.
    Prediction is of 2,000 rows. Accuracies are ours, and then the peers' in the columns' order.
    """
    yield from compared_on(STANDARD | WIDE, wanted)


def fit_drawn(wanted):
    """The same, on shapes and settings drawn at random (`benchmarks.cases.drawn`)."""
    yield from compared_on(dict(drawn(12)), wanted)


def kernels(wanted):
    """RBF kernel values on 256 float32 features, counted as 512 operations each. The baseline is
    numpy's float32 matrix product on all cores, at the better of two shapes, measured just before
    each row. Prediction includes checking and scaling the input.
    """
    case = synthetic(8000, FEATURES, test_rows=20_000)
    model = MMDSVC().fit(case.X, case.y)
    served, centres = model.model_, len(model.model_.scorer.terms[-1].centres)
    kernel, rows, coef = RBF(model.kernel_.gamma), case.X_test, np.ones(len(case.y))
    gram, everything = KernelGram.of(kernel, case.X), np.arange(len(case.y))
    work = {
        "Training's blocks, 8,000 x 8,000": (partial(gram.product, everything, coef), 8000 * 8000),
        "`Kernel.product`, 20,000 x 8,000": (
            partial(kernel.product, rows, case.X, coef, np.float32),
            len(rows) * 8000,
        ),
        "`predict`, 20,000 rows": (partial(model.predict, rows), len(rows) * centres),
        "`predict`, 2,000 rows": (partial(model.predict, rows[:BATCH]), BATCH * centres),
        "`Model.infer`, 20,000 rows": (partial(served.infer, rows), len(rows) * centres),
    }
    for name, (function, values) in work.items():
        if wanted(name):
            gemm = max(gemm_rate(4000, FEATURES), gemm_rate(2000, 2000))
            rate = 2 * FEATURES * values / timed(function, 1.0).seconds / 1e9
            yield {
                "Work": name,
                "GFLOP/s": rate,
                "GEMM, GFLOP/s": gemm,
                "Share, %": 100 * rate / gemm,
            }


def gemm_rate(size, depth):
    A, B = np.random.default_rng(0).normal(size=(2, size, depth)).astype(np.float32)
    out = np.empty((size, size), np.float32)
    return 2 * depth * size**2 / timed(partial(np.matmul, A, B.T, out=out)).seconds / 1e9


TABLES = {
    "fit": Table("Plain fits", fit),
    "fit_drawn": Table("Plain fits on random shapes", fit_drawn),
    "kernels": Table("Kernel blocks and batch prediction", kernels),
}
