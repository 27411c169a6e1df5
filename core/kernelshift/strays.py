"""Values such as 9999999 among incomes, which must not set their column's scale."""

import numpy as np

SAMPLE_ROWS = 256
FEWEST_VALUES = 10
REACH = 10
"""A stray lies this many times as far from the median as nine in ten of the values that differ
from it. For a normal distribution, that is 16 standard deviations."""
LEAP = 5
"""It is also this many times as far out as the value before it. A long tail has no such leap."""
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
    is_far = (X.min(axis=0) < bounds[0]) | (X.max(axis=0) > bounds[1])
    reach = np.full(len(median), UNBOUNDED)
    for column in np.flatnonzero(is_far & (differing >= FEWEST_VALUES)):
        far = np.abs(X[:, column] - median[column])
        far = np.sort(far[far >= usual[column]])
        leaps = (far[1:] > LEAP * far[:-1]) & (far[1:] > REACH * usual[column])
        if leaps.any():
            reach[column] = max(far[leaps.argmax()], REACH * usual[column])
    if (reach == UNBOUNDED).all():
        return None
    return np.where(reach < UNBOUNDED, median, 0) + np.outer([-1, 1], reach)
