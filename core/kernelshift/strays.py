"""Values such as 9999999 among incomes, which must not set their column's scale."""

import numpy as np

SAMPLE_ROWS = 256
FEWEST_VALUES = 10
REACH = 10
"""A stray lies this many times as far from the median as nine in ten of the values that differ
from it. For a normal distribution, that is 16 standard deviations."""
UNBOUNDED = np.finfo(np.float64).max


def stray_bounds(X: np.ndarray) -> np.ndarray | None:
    """For each column, the least and the greatest value that is no stray; None without strays."""
    if len(X) < FEWEST_VALUES:
        return None
    sample = np.sort(np.array(X[:: 1 + len(X) // SAMPLE_ROWS].T, np.float64, order="C"))
    median = sample[:, sample.shape[1] // 2]
    with np.errstate(over="ignore"):
        distances = np.sort(np.abs(sample - median[:, None]))
        differing = np.count_nonzero(distances, axis=1)
        usual = distances[np.arange(len(distances)), -1 - (differing + 9) // 10]
        bounds = median + np.outer([-REACH, REACH], usual)
    has_strays = (X.min(axis=0) < bounds[0]) | (X.max(axis=0) > bounds[1])
    has_strays &= differing >= FEWEST_VALUES
    if not has_strays.any():
        return None
    return np.where(has_strays, bounds, [[-UNBOUNDED], [UNBOUNDED]])
