"""The three experiments of Chen and Lengelle (2017).

    python -m benchmarks.chen_lengelle

The paper gives no generator, sample sizes, C or lambda, so those here are ours. Target labels
only score. The linear Gaussians and USPS are reproduced, and the banana and orange only in part:
if the target moves along the axis that separates the classes, the constraint removes that axis.
"""

import numpy as np

from benchmarks.common import load_domain, print_table
from kernelshift import MMDSVC

METHODS = {"SVM": {"strength": 0}, "LM": {"penalty": 10.0}, "SVM-MMD": {}}
C = 10.0
DRAWS = 50
# The paper does not say which way its target is moved, and the result depends on it.
MOVES = {"towards the banana": (1.4, 0), "sideways": (0, 1.4), "away from the banana": (-1.4, 0)}


def gaussians(rng, rows=150):
    y = np.arange(rows) % 2
    source, target = (rng.normal(0, 0.5, (rows, 2)) + np.outer(y, [2.2, 1.6]) for _ in range(2))
    return source, y, target + np.array([2.6, -1.2]), y


def banana_and_orange(rng, move, rows=200):
    """The target is stretched, turned a little and moved."""
    y = np.arange(rows) % 2

    def domain():
        angle = rng.uniform(-1.3, 1.3, rows)
        banana = 2.5 * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(
            0, 0.3, (rows, 2)
        )
        return np.where(y[:, None], banana, rng.normal(0, 0.55, (rows, 2)))

    return domain(), y, domain() @ np.array([[1.1, 0.15], [-0.1, 0.9]]) + move, y


def usps_task():
    """Source: 4 against 7 from the training split. Target: 4 against 9 from the test split."""
    (X, y), (target, y_target) = load_domain("usps/train"), load_domain("usps/test")
    old, new = np.isin(y, [4, 7]), np.isin(y_target, [4, 9])
    return X[old], y[old] == 4, target[new], y_target[new] == 4


def fits(task, **settings):
    X, y, target, _ = task
    return {
        name: MMDSVC(C, **own, **settings).fit(X, y, X_target=target)
        for name, own in METHODS.items()
    }


def accuracies(task, sigma):
    models = fits(task, gamma=None if sigma is None else 0.5 / sigma**2)
    return [100 * model.score(*task[2:]) for model in models.values()]


def by_bandwidth(title, tasks, sigmas):
    """Each method's mean accuracy at the median sigma, and at the best of `sigmas`."""
    mean = np.mean([[accuracies(task, s) for s in [*sigmas, None]] for task in tasks], axis=0)
    leads = np.bincount(mean[:-1].argmax(axis=1), minlength=len(METHODS))
    return [
        {
            "Data": title,
            "Method": name,
            "At the median sigma, %": mean[-1, i],
            "At its best sigma, %": mean[:-1, i].max(),
            "Sigmas where it leads": f"{leads[i]} of {len(sigmas)}",
        }
        for i, name in enumerate(METHODS)
    ]


def main():
    rng = np.random.default_rng(0)
    linear = gaussians(rng)
    models = fits(linear, kernel="linear")
    shift = linear[0].mean(axis=0) - linear[2].mean(axis=0)
    for name, model in models.items():
        w = model.decision_function(np.eye(2)) - model.decision_function(np.zeros((1, 2)))
        cosine = w @ shift / np.linalg.norm(w) / np.linalg.norm(shift)
        print(f"{name}: cos(w, shift) {cosine:.1e}, accuracy {model.score(*linear[2:]):.1%}")

    rows = by_bandwidth("USPS", [usps_task()], np.arange(1.0, 16.1))
    for name, move in MOVES.items():
        tasks = [banana_and_orange(rng, move) for _ in range(DRAWS)]
        rows += by_bandwidth(f"Moved {name}", tasks, np.arange(0.25, 4.6, 0.25))
    print_table(rows)


if __name__ == "__main__":
    main()
