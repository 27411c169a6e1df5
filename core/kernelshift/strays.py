"""Values such as 9999999 among incomes, which must not set their column's scale."""

import numpy as np

SAMPLE_ROWS = 256
FEWEST_VALUES = 10
REACH = 10
"""A stray lies this many times as far from the median as nine in ten of the other values. For a
normal distribution, that is 16 standard deviations."""
LEAP = 5
"""It is also this many times as far out as the value before it. A long tail has no such leap."""
MOST_STRAYS, STRAY_SHARE = 3, 0.002
"""A column has at most so many different strays, as a rare class's readings vary more."""
UNBOUNDED = np.finfo(np.float64).max


def stray_bounds(X: np.ndarray) -> np.ndarray | None:
    """Each column's least and greatest value that is no stray; None without strays."""
    if len(X) < FEWEST_VALUES:
        return None
    sample = np.sort(np.array(X[:: 1 + len(X) // SAMPLE_ROWS].T, np.float64, order="C"))
    median = sample[:, sample.shape[1] // 2]
    with np.errstate(over="ignore"):
        distances = np.sort(np.abs(sample - median[:, None]))
        # Each distance counts once, as a code may be in more than one row of ten.
        ranks = np.cumsum(np.diff(distances, prepend=0) > 0, axis=1)
        usual = (distances * (ranks <= 0.9 * ranks[:, -1:])).max(axis=1)
        farthest = np.maximum(X.max(axis=0) - median, median - X.min(axis=0))
        is_judged = (np.count_nonzero(distances, axis=1) >= FEWEST_VALUES) & (usual > 0)
        reach = np.full(len(median), UNBOUNDED)
        for column in np.flatnonzero(is_judged & (farthest > REACH * usual)):
            reach[column] = _reach(np.abs(X[:, column] - median[column]), usual[column])
    if (reach == UNBOUNDED).all():
        return None
    return np.where(reach < UNBOUNDED, median, 0) + np.outer([-1, 1], reach)


def _reach(distances: np.ndarray, usual: float) -> float:
    """The distance from the median beyond which a column's values are strays."""
    most = max(MOST_STRAYS, int(STRAY_SHARE * len(distances)))
    far = np.unique(distances[distances >= usual])[-most - 1 :]
    leaps = (far[1:] > LEAP * far[:-1]) & (far[1:] > REACH * usual)
    return max(far[leaps.argmax()], REACH * usual) if leaps.any() else UNBOUNDED
