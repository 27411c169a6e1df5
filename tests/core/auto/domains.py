"""Small domains whose best classifier is known."""

import numpy as np


def blobs(rows, seed, shares=(1 / 3, 1 / 3, 1 / 3), gap=5.0, offset=0.0, columns=6):
    """Unit Gaussians whose centres are `gap` apart, with `offset` added to the first column."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), rows, p=shares)
    X = np.eye(columns)[y] * gap / np.sqrt(2) + rng.normal(size=(rows, columns))
    X[:, 0] += offset
    return X, y


def hidden_but(y, rows):
    given = np.full(len(y), np.nan)
    given[rows] = y[rows]
    return given


def few_labels(y, count):
    return hidden_but(y, np.arange(count))
