"""Writes tasks from data families that are not among the main tasks.

python -m benchmarks.auto_other_families OUT_DIR

It uses the task writer that comes with the public data, so the four suites are the same.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.common import DATA

WRITER = runpy.run_path(str(DATA.parent / "tasks.py"))


def real_pairs():
    named = {
        (
            "gas_standardised",
            "gas_drift_standardized",
        ): "batch01-batch07 batch06-batch10 batch07-batch10",
        ("spam_b", "spam"): "b_u00-b_u01 b_u02-b_u03 b_public-b_u04",
    }
    for (family, folder), names in named.items():
        for name in names.split():
            yield (
                family,
                name,
                *(WRITER["load"](DATA / folder / f"{n}.npz") for n in name.split("-")),
            )

    tables = {n: pd.read_csv(DATA / "sentences" / f"{n}.csv") for n in ("amazon", "imdb", "yelp")}
    words = CountVectorizer(dtype=np.float32).fit(pd.concat(tables.values())["text"])
    reviews = {n: (words.transform(t["text"]), t["label"].to_numpy()) for n, t in tables.items()}
    for source, target in [("amazon", "imdb"), ("imdb", "yelp"), ("yelp", "amazon")]:
        yield "sentences", f"{source}-{target}", reviews[source], reviews[target]

    X, progression = datasets.load_diabetes(return_X_y=True, scaled=False)
    y = (progression > np.median(progression)).astype(int)
    yield "diabetes", "sex", *split(np.delete(X, 1, axis=1), y, X[:, 1] == 1)
    yield "diabetes", "age", *split(X[:, 1:], y, X[:, 0] < 50)


def distorted_pairs(rng):
    def halves(X, y, distort):
        source, (X_target, y_target) = split(X, y, rng.random(len(y)) < 0.5)
        return source, (distort(X_target), y_target)

    def on_images(function):
        return lambda X: function(X.reshape(-1, 8, 8)).reshape(-1, 64)

    def recalibrated(X):
        gain, offset = rng.normal(size=(2, X.shape[1]))
        return X * np.exp(0.15 * gain) + 0.5 * X.std(axis=0) * offset

    digits = datasets.load_digits(return_X_y=True)
    rotated = on_images(lambda images: ndimage.rotate(images, 20, (1, 2), reshape=False, order=1))
    yield "digits", "rotated", *halves(*digits, rotated)
    yield "digits", "faded", *halves(*digits, lambda X: 0.4 * X + 5)
    yield "digits", "noisy", *halves(*digits, lambda X: X + rng.normal(scale=4, size=X.shape))

    X, y = datasets.load_breast_cancer(return_X_y=True)
    yield "cancer", "recalibrated", *halves(X, y, recalibrated)
    yield "cancer", "texture", *split(X, y, X[:, 1] < np.median(X[:, 1]))
    yield "cultivars", "recalibrated", *halves(*datasets.load_wine(return_X_y=True), recalibrated)

    X, y = datasets.make_classification(
        6400, 8, n_informative=4, class_sep=0.8, flip_y=0.1, random_state=1
    )
    bias = X @ rng.normal(size=8)
    yield "overlapping", "biased", *split(X, y, bias / bias.std() > 0.5 * rng.logistic(size=len(y)))
    yield "overlapping", "recalibrated", *halves(X, y, recalibrated)
    X, score = datasets.make_friedman1(6400, 6, noise=2, random_state=2)
    yield "overlapping", "extrapolated", *split(X, (score > 14).astype(int), X[:, 3] < 0.5)

    cos, sin = np.cos(np.radians(30)), np.sin(np.radians(30))
    moons = datasets.make_moons(3200, noise=0.15, random_state=3)
    yield "moons", "rotated", *halves(*moons, lambda X: X @ np.array([[cos, sin], [-sin, cos]]))


def split(X, y, in_source):
    return (X[in_source], y[in_source]), (X[~in_source], y[~in_source])


if __name__ == "__main__":
    WRITER["write"]([*real_pairs(), *distorted_pairs(np.random.default_rng(0))], Path(sys.argv[1]))
