"""Plain fits and predictions beside scikit-learn's SVC and scikit-learn-intelex.

    python -m benchmarks.svm [--wide] [--repeats 3] [PART OF A CASE'S NAME ...]

Needs `pip install -r benchmarks/peers/intelex.txt`. All three get the same C, gamma and tolerance.
"""

import argparse
import sys

import numpy as np
from sklearn.svm import SVC
from sklearnex.svm import SVC as IntelSVC

from benchmarks.cases import STANDARD, TEST_ROWS, WIDE
from benchmarks.common import best_time, geometric_mean, print_hardware, print_table
from kernelshift import MMDSVC

PEERS = {"intelex": IntelSVC, "SVC": SVC}


def measure(case, repeats):
    """For each contender: seconds to fit, seconds to predict, and accuracy."""
    kernel = MMDSVC(kernel=case.kernel).fit(case.X[:1000], case.y[:1000]).kernel_
    settings = {"C": case.C, "kernel": case.kernel, "tol": 1e-3, "coef0": 1.0}
    settings["gamma"] = getattr(kernel, "gamma", 1.0)
    batch = case.X_test[np.arange(TEST_ROWS) % len(case.y_test)]
    results = {}
    for name, estimator in {"ours": MMDSVC, **PEERS}.items():
        model = estimator(**settings)
        fit, _ = best_time(lambda model=model: model.fit(case.X, case.y), repeats)
        predict, labels = best_time(lambda model=model: model.predict(batch), repeats)
        known = min(TEST_ROWS, len(case.y_test))
        print(f"{case.X.shape} {name}: {fit:.4f} s, {predict:.4f} s", file=sys.stderr)
        results[name] = fit, predict, 100 * np.mean(labels[:known] == case.y_test[:known])
    return results


def print_times(title, results, step):
    rows = [
        {title: name, "ours, ms": 1000 * result["ours"][step]}
        | {f"{peer}, ms": 1000 * result[peer][step] for peer in PEERS}
        | {f"x {peer}": result[peer][step] / result["ours"][step] for peer in PEERS}
        for name, result in results.items()
    ]
    means = {f"x {peer}": geometric_mean(row[f"x {peer}"] for row in rows) for peer in PEERS}
    print_table([*rows, dict.fromkeys(rows[0], "") | {title: "geometric mean"} | means])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--wide", action="store_true", help="unusual shapes and settings")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    results = {
        name: measure(make(), arguments.repeats)
        for name, make in (WIDE if arguments.wide else STANDARD).items()
        if any(part in name for part in arguments.names)
    }
    print_hardware()
    print_times("Fit", results, 0)
    print_times(f"Predict {TEST_ROWS:,} rows", results, 1)
    print_table(
        [
            {"Test accuracy, %": name} | {who: f"{each[2]:.2f}" for who, each in result.items()}
            for name, result in results.items()
        ]
    )


if __name__ == "__main__":
    main()
