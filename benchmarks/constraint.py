"""What the MMD constraint costs and gains.

python -m benchmarks.constraint

The target has as many rows as the source. A constrained fit is set against an allowance of two
plain fits and one pass over the kernel, which is its product with a vector, without using symmetry.
"""

import multiprocessing
import sys

import numpy as np

from benchmarks.cases import STANDARD, synthetic
from benchmarks.chen_lengelle import usps_task
from benchmarks.common import (
    best_time,
    geometric_mean,
    peak_memory_mib,
    print_hardware,
    print_table,
)
from kernelshift import MMDSVC
from kernelshift.arrays import stack_rows
from kernelshift.learners.svm.dual import DualSVM


def shift_of(X):
    """Moves each column by about a quarter of its spread; for text, changes the scale."""
    if not isinstance(X, np.ndarray):
        return lambda rows: rows * 0.9
    direction = np.random.default_rng(0).normal(size=X.shape[1]).astype(X.dtype)
    return lambda rows: rows + 0.25 * direction * X.std(axis=0)


def cost(name, case):
    """The allowance is two plain fits and one pass over the kernel of the rows in the direction."""
    target = shift_of(case.X)(case.X)
    kernel = MMDSVC().fit(case.X[:1000], case.y[:1000]).kernel_
    model = MMDSVC(case.C, gamma=kernel.gamma)
    plain, _ = best_time(lambda: model.fit(case.X, case.y))
    constrained, _ = best_time(lambda: model.fit(case.X, case.y, X_target=target))
    limit = DualSVM.max_direction_rows
    rows, direction = (
        stack_rows([case.X, target[:limit]]),
        stack_rows([case.X[:limit], target[:limit]]),
    )
    ones = np.ones(direction.shape[0])
    one_pass, _ = best_time(lambda: kernel.product(rows, direction, ones, np.float32))
    return {
        "Case": name,
        "plain, ms": 1000 * plain,
        "one pass, ms": 1000 * one_pass,
        "constrained, ms": 1000 * constrained,
        "share of allowance": constrained / (2 * plain + one_pass),
    }


def effect_of_sampling(rows):
    case = synthetic(rows, 64, test_rows=rows + 10_000)
    moved = shift_of(case.X)(case.X_test)
    target, test, y_test = moved[:rows], moved[rows:], case.y_test[rows:]
    result = {"Rows a domain": f"{rows:,}"}
    default = DualSVM.max_direction_rows
    for name, limit in {"all rows, %": sys.maxsize, "sampled, %": default}.items():
        DualSVM.max_direction_rows = limit
        accuracy = MMDSVC().fit(case.X, case.y, X_target=target).score(test, y_test)
        result[name] = f"{100 * accuracy:.2f}"
    return result


def peak_memory():
    case = synthetic(50_000, 64)
    MMDSVC().fit(case.X, case.y, X_target=shift_of(case.X)(case.X)).predict_proba(case.X_test)
    return peak_memory_mib()


def main():
    print_hardware()
    costs = [cost(name, make()) for name, make in STANDARD.items()]
    print_table(costs)
    print(f"Geometric mean: {geometric_mean(row['share of allowance'] for row in costs):.2f}\n")
    print_table([effect_of_sampling(rows) for rows in (20_000, 50_000)])
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        print(f"Peak memory, 50,000 + 50,000 x 64, calibrated: {fresh.apply(peak_memory):.0f} MiB")
    X, y, target, y_target = usps_task()
    for strength in (0, 1):
        model = MMDSVC(scaling="source", strength=strength).fit(X, y, X_target=target)
        print(f"USPS 4-vs-7 to 4-vs-9, strength {strength}: {model.score(target, y_target):.1%}")


if __name__ == "__main__":
    main()
