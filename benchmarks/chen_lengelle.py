"""The three experiments of Chen and Lengelle (2017), with their plots.

    python -m benchmarks.chen_lengelle [FOLDER FOR THE PLOTS]

The paper gives no generator, sample sizes, C or lambda, so those here are ours. Target labels
only score.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.common import load_domain, print_table
from kernelshift import MMDSVC

METHODS = {"SVM": {"strength": 0}, "LM": {"penalty": 10.0}, "SVM-MMD": {}}
COLOURS = {"SVM": "#777777", "LM": "#d98200", "SVM-MMD": "#1f62b5"}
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


def draw_boundaries(axes, task, models):
    X, y, target, y_target = task
    for rows, labels, marker, name in ((X, y, "o", "source"), (target, y_target, "x", "target")):
        colours = np.where(labels, "#b03060", "#2e8b57")
        axes.scatter(*rows.T, c=colours, marker=marker, s=14, alpha=0.55, label=name)
    grid = np.meshgrid(np.linspace(*axes.get_xlim(), 150), np.linspace(*axes.get_ylim(), 150))
    for name in ("SVM", "SVM-MMD"):
        scores = models[name].decision_function(np.column_stack([part.ravel() for part in grid]))
        axes.contour(*grid, scores.reshape(150, 150), [0], colors=COLOURS[name])
        axes.plot(
            [], [], color=COLOURS[name], label=f"{name}, {models[name].score(target, y_target):.0%}"
        )
    axes.set_aspect("equal")
    axes.legend(fontsize=8)


def draw_curves(axes, title, tasks, sigmas):
    """Accuracy against the bandwidth. Returns the rows for the table."""
    results = np.array([[accuracies(task, sigma) for sigma in [*sigmas, None]] for task in tasks])
    mean, spread = results.mean(axis=0), results.std(axis=0)
    median = np.sqrt(0.5 / fits(tasks[0])["SVM"].kernel_.gamma)
    for i, (name, colour) in enumerate(COLOURS.items()):
        curve, band = mean[:-1, i], spread[:-1, i]
        axes.plot(sigmas, curve, color=colour, label=name)
        axes.fill_between(sigmas, curve - band, curve + band, color=colour, alpha=0.15, linewidth=0)
        axes.plot(median, mean[-1, i], "D", color=colour)
    axes.set(
        xlabel="sigma (diamonds: the median heuristic)", ylabel="target accuracy, %", title=title
    )
    axes.legend(fontsize=8)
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


def main(folder):
    import matplotlib.pyplot as plt

    rng = np.random.default_rng(0)
    figure, panels = plt.subplots(4, 2, figsize=(10, 14), layout="constrained")

    linear = gaussians(rng)
    models = fits(linear, kernel="linear")
    draw_boundaries(panels[0, 0], linear, models)
    panels[0, 0].set_title("Gaussians, linear kernel")
    shift = linear[0].mean(axis=0) - linear[2].mean(axis=0)
    for name, model in models.items():
        w = model.decision_function(np.eye(2)) - model.decision_function(np.zeros((1, 2)))
        cosine = w @ shift / np.linalg.norm(w) / np.linalg.norm(shift)
        print(f"{name}: cos(w, shift) {cosine:.1e}, accuracy {model.score(*linear[2:]):.1%}")

    rows = draw_curves(panels[0, 1], "USPS", [usps_task()], np.arange(1.0, 16.1))
    for (name, move), (left, right) in zip(MOVES.items(), panels[1:], strict=True):
        tasks = [banana_and_orange(rng, move) for _ in range(DRAWS)]
        draw_boundaries(left, tasks[0], fits(tasks[0]))
        left.set_title("One draw, at the median sigma")
        rows += draw_curves(right, f"Moved {name}", tasks, np.arange(0.25, 4.6, 0.25))
    print_table(rows)
    figure.savefig(folder / "chen-lengelle.png", dpi=80)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "docs/images"))
