"""Reasons beside `shap`'s model-agnostic explainers, on the same model and background rows.

pip install -r benchmarks/peers/shap.txt && python -m benchmarks.explain

The peers' samples grow until their error is within a tenth of ours, or four rows take over two
seconds. The error is relative to the mean of 50 sampled runs. For `svm`, whose values are exact, it
is that mean's own.
"""

import time
from functools import partial

import numpy as np
import shap

from benchmarks.common import print_hardware, print_table
from kernelshift.model.shapley import Players
from kernelshift.tables import as_table
from kernelshift.training import train

ROWS, REFERENCE_DRAWS, MOST_SECONDS = 4, 50, 2
CASES = [("auto", 10), ("auto", 30), ("svm", 10), ("svm", 30)]


def problem(rows, width, seed):
    """Columns act alone, in pairs and in threes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    value = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + np.prod(X[:, 4:7] > -0.5, axis=1)
    return X, value + X[:, 7:].sum(axis=1) / 4 > rng.logistic(0.3, 0.2, rows)


def timed(task):
    started = time.perf_counter()
    return task(), time.perf_counter() - started


def compare(method, width):
    X, y = problem(2000, width, 0)
    table = as_table({f"x{i}": column for i, column in enumerate(X.T)} | {"y": y}, label="y")
    model, rows = train(method, {}, [table], None), problem(ROWS, width, 1)[0]
    players, encoded = model.explainer.players, model.encoder.transform(rows)

    def score(X):
        return model.scorer.scores(X.astype(encoded.dtype), model.head.scores)

    def drawn(seed):
        again = Players(players.owners, players.background, np.random.default_rng(seed))
        return [again.by_scoring(score, encoded[[row]]).mean(axis=0) for row in range(ROWS)]

    truth = np.mean([drawn(seed) for seed in range(1, REFERENCE_DRAWS + 1)], axis=0)

    def error(found):
        return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))

    masker = shap.maskers.Independent(players.background)
    peers = {
        "Kernel": lambda count: shap.KernelExplainer(score, players.background).shap_values(
            encoded, nsamples=count, l1_reg=False, silent=True
        ),
        "Permutation": lambda count: (
            shap.PermutationExplainer(score, masker, seed=0)(
                encoded, max_evals=count, silent=True
            ).values
        ),
    }
    runs = [timed(lambda: model.explain(rows).contributions) for _ in range(4)]
    ours, seconds = error(runs[0][0]), min(seconds for _, seconds in runs)
    result = {"Model": f"`{method}`, {width} columns", "Error %": 100 * ours}
    result["ms a row"] = 1000 * seconds / ROWS
    for name, explain in peers.items():
        explain(count := 2 * width + 2)  # This compiles its loops.
        # Its samples grow until it is about as close to the truth as we are.
        run = timed(partial(explain, count))
        while error(run[0]) > 1.1 * ours and run[1] < MOST_SECONDS:
            run = timed(partial(explain, count := int(1.5 * count)))
        result |= {
            f"{name}: error %": 100 * error(run[0]),
            f"{name}: times slower": run[1] / seconds,
        }
    return result


if __name__ == "__main__":
    print_hardware()
    print_table([compare(*case) for case in CASES])
