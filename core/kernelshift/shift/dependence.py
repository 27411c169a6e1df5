"""What keeps a monitor quiet on rows that depend on their neighbours.

A window of such rows strays further from the reference than one of independent rows. Two things
allow for that: the dependence measured in the stream, and the stretches of an ordered reference.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

MIN_Z_SCORE = 3.5
# The slowest directions stray further than the average one, and decide the alarms.
MARGIN = 1.25
MEMORY_WINDOWS = 20
STRETCHES_PER_WINDOW = 5
MAX_STRETCHES = 256


@dataclass(frozen=True)
class Lags:
    """Sums and counts of the kernel between rows that are 1, 2, ... window - 1 apart."""

    sums: np.ndarray
    counts: np.ndarray

    @classmethod
    def none(cls, window: int) -> Self:
        return cls(np.zeros(window - 1), np.zeros(window - 1))

    def including(self, K: np.ndarray, new: int) -> "Lags":
        """With the pairs that end in the last `new` rows of K. Older pairs fade."""
        later = np.arange(len(K) - new, len(K))[:, None]
        earlier = later - np.arange(1, len(self.sums) + 1)
        exists, kept = earlier >= 0, 1 - 1 / MEMORY_WINDOWS
        return Lags(
            kept * self.sums + (K[later, earlier] * exists).sum(axis=0),
            kept * self.counts + exists.sum(axis=0),
        )

    def inflation(self, noise: float) -> float:
        """The variance of a window's mean, relative to that for independent rows.

        Near rows are compared with far ones of the same stream, so a lasting shift does not pass
        for dependence. `noise` is the standard error of a correlation from one independent pair.
        """
        window = len(self.sums) + 1
        near = slice(0, (window - 1) // 2)
        far = self.sums[near.stop :].sum() / max(self.counts[near.stop :].sum(), 1)
        if not self.counts[-1] or far > 1 - 1e-4:  # Stuck rows are a fault to report.
            return 1.0
        counts = self.counts[near]
        correlations = (self.sums[near] / counts - far) / (1 - far)
        first = correlations[:4]
        z = np.cumsum(first) * np.sqrt(counts[0] / np.arange(1, len(first) + 1)) / noise
        if z.max() < MIN_Z_SCORE:
            return 1.0
        # Up to the lag that gives the most: beyond it, the correlations are noise.
        sums = np.cumsum(2 * (1 - np.arange(1, near.stop + 1) / window) * correlations)
        return 1 + MARGIN * max(float(sums.max()), 0)


@dataclass(frozen=True)
class Stretches:
    """Runs of consecutive reference rows. A window that resembles one of them is nothing new."""

    weights: np.ndarray
    """Shape (reference rows, stretches): averages the rows of each."""
    within: np.ndarray
    """The mean kernel value between each stretch's rows."""
    limit: float
    """The largest MMD^2 between a stretch and the nearest one that it does not overlap."""

    @classmethod
    def of(cls, K: np.ndarray, window: int) -> Self:
        count = min(MAX_STRETCHES, STRETCHES_PER_WINDOW * len(K) // window)
        starts = np.linspace(0, len(K) - window, count).round()
        offsets = np.arange(len(K))[:, None] - starts
        weights = ((offsets >= 0) & (offsets < window)).astype(K.dtype) / window
        between = weights.T @ K @ weights
        within = (window * between.diagonal() - 1) / (window - 1)
        mmd2 = within[:, None] + within - 2 * between
        mmd2[np.abs(starts[:, None] - starts) < window] = np.inf
        return cls(weights, within, float(mmd2.min(axis=1).max()))
