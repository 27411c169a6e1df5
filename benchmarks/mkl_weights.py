"""What the weights find: one informative kernel among nine of noise, and a bandwidth for the MMD.

python -m benchmarks.mkl_weights [--parts ranking bandwidth]

`unsupervised` can only find classes that form clusters. `lp` keeps every kernel by design, so it
ranks them well but gains nothing from that. A learned bandwidth is not always the best: where the
target moves sideways, the widest kernel is far better, which the source's labels cannot reveal.
"""

import argparse

import numpy as np

from benchmarks import chen_lengelle
from benchmarks.common import print_table
from kernelshift import MMDSVC, MKLClassifier
from kernelshift.methods.mkl import ALGORITHMS
from kernelshift.methods.mkl.params import DEFAULT_WIDTHS

ROWS, GROUP, DRAWS = 200, 4, 10
KERNELS = [{"columns": range(GROUP * k, GROUP * (k + 1))} for k in range(10)]
OVERLAPPING, CLUSTERED = 1.2, 3.0


def draw(rows, informative, apart, rng):
    """Two Gaussian classes, `apart` in each column of one group."""
    y = rng.integers(2, size=rows)
    X = rng.normal(size=(rows, 10 * GROUP))
    X[:, KERNELS[informative]["columns"]] += apart * y[:, None]
    return X, y


def ranking(algorithm, apart):
    firsts, shares, accuracies = [], [], []
    for informative in range(DRAWS):
        rng = np.random.default_rng(informative)
        (X, y), (new, truth) = (draw(rows, informative, apart, rng) for rows in (ROWS, 2000))
        model = MKLClassifier(algorithm, kernels=KERNELS).fit(X, y, X_target=new[:ROWS])
        weights = model.kernel_weights_
        firsts.append(weights[informative] > np.delete(weights, informative).max())
        shares.append(weights[informative] / weights.sum())
        accuracies.append(100 * model.score(new[ROWS:], truth[ROWS:]))
    return {
        "Algorithm": f"`{algorithm}`" + (", classes 3 apart" if apart == CLUSTERED else ""),
        "Ranked first": f"{sum(firsts)} of {DRAWS}",
        "Its share of the weight": f"{np.mean(shares):.2f}",
        "Accuracy, %": f"{np.mean(accuracies):.1f}",
    }


def rankings():
    names = [name for name in ALGORITHMS if name not in ("product", "pairwise")]
    return [ranking(name, OVERLAPPING) for name in names] + [ranking("unsupervised", CLUSTERED)]


def constrained_accuracies(task):
    """At each of the bank's bandwidths alone, and then with learned weights."""
    X, y, target, truth = task
    C, bank = chen_lengelle.C, [{"widths": DEFAULT_WIDTHS}]
    learned = [
        MKLClassifier(name, kernels=bank, C=C, adapt=True).fit(X, y, X_target=target)
        for name in ("lp", "simple_mkl")
    ]
    alone = [
        MMDSVC(C * scale, gamma=kernel.gamma).fit(X, y, X_target=target)
        for kernel, scale in zip(learned[0].kernels_, learned[0].kernel_scales_, strict=True)
    ]
    return [100 * model.score(target, truth) for model in alone + learned]


def bandwidths():
    rng = np.random.default_rng(0)
    suites = {
        f"Banana, moved {name}": [chen_lengelle.banana_and_orange(rng, move) for _ in range(DRAWS)]
        for name, move in chen_lengelle.MOVES.items()
    } | {"USPS": [chen_lengelle.usps_task()]}
    titles = [*(f"x{width:g}" for width in DEFAULT_WIDTHS), "`lp`", "`simple_mkl`"]
    means = (np.mean(list(map(constrained_accuracies, tasks)), axis=0) for tasks in suites.values())
    return [
        {"Data": name} | {title: f"{value:.1f}" for title, value in zip(titles, row, strict=True)}
        for name, row in zip(suites, means, strict=True)
    ]


def main():
    parts = {"ranking": rankings, "bandwidth": bandwidths}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    for name in parser.parse_args().parts:
        print_table(parts[name]())


if __name__ == "__main__":
    main()
