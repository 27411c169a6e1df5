"""What the weights find: one informative kernel among nine of noise, and a bandwidth for the MMD.

python -m benchmarks.mkl_weights [--only NAME ...]
"""

import argparse

import numpy as np

from benchmarks.common import print_table
from kernelshift import MKLClassifier
from kernelshift.mkl.algorithms import ALGORITHMS

ROWS, GROUP, DRAWS = 200, 4, 10
KERNELS = [{"columns": range(GROUP * k, GROUP * (k + 1))} for k in range(10)]
WEIGHING = [name for name in ALGORITHMS if name not in ("mean", "product", "pairwise")]


def draw(rows, informative, rng):
    """Two Gaussian classes, 1.2 apart in each column of one group."""
    y = rng.integers(2, size=rows)
    X = rng.normal(size=(rows, 10 * GROUP))
    X[:, KERNELS[informative]["columns"]] += 1.2 * y[:, None]
    return X, y


def ranking(algorithm):
    firsts, shares, accuracies = [], [], []
    for informative in range(DRAWS):
        rng = np.random.default_rng(informative)
        (X, y), (new, truth) = draw(ROWS, informative, rng), draw(2000, informative, rng)
        model = MKLClassifier(algorithm, kernels=KERNELS).fit(X, y, X_target=new[:ROWS])
        weights = model.kernel_weights_
        firsts.append(weights[informative] > np.delete(weights, informative).max())
        shares.append(weights[informative] / weights.sum())
        accuracies.append(100 * model.score(new[ROWS:], truth[ROWS:]))
    return {
        "Algorithm": f"`{algorithm}`",
        "Ranked first": f"{sum(firsts)} of {DRAWS}",
        "Its share of the weight": f"{np.mean(shares):.2f}",
        "Accuracy, %": np.mean(accuracies),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["mean", *WEIGHING], choices=ALGORITHMS)
    print_table([ranking(algorithm) for algorithm in parser.parse_args().only])


if __name__ == "__main__":
    main()
