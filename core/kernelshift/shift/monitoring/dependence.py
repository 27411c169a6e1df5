"""What keeps a monitor quiet on rows that depend on their neighbours.

A window of such rows strays further from the reference than one of independent rows. Two things
allow for that: the dependence measured in the stream, and the stretches of an ordered reference.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

MIN_Z_SCORE = 3.5
# A reference is judged once, and one that is wrongly taken as ordered dulls its monitor for good.
ORDERED_Z_SCORE = 5.5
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

    def including(self, K: np.ndarray) -> "Lags":
        """These sums with the pairs that end in new rows added. Older pairs fade.

        K is the kernel between the new rows and the stream's last rows, which end with them.
        """
        later = np.arange(len(K))[:, None]
        earlier = later + (K.shape[1] - len(K)) - np.arange(1, len(self.sums) + 1)
        exists, kept = earlier >= 0, 1 - 1 / MEMORY_WINDOWS
        return Lags(
            kept * self.sums + (K[later, earlier] * exists).sum(axis=0),
            kept * self.counts + exists.sum(axis=0),
        )

    def inflation(self, noise: float, min_z_score: float = MIN_Z_SCORE) -> float:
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
        if z.max() < min_z_score:
            return 1.0
        # Up to the lag that gives the most: beyond it, the correlations are noise.
        sums = np.cumsum(2 * (1 - np.arange(1, near.stop + 1) / window) * correlations)
        return 1 + MARGIN * max(float(sums.max()), 0)


def is_ordered(K: np.ndarray, window: int, noise: float) -> bool:
    """Whether neighbours among a reference's rows are alike."""
    return Lags.none(window).including(K).inflation(noise, ORDERED_Z_SCORE) > 1


class Stretches:
    """Runs of consecutive reference rows. A window that resembles one of them is nothing new.

    Attributes
    ----------
    within : ndarray
        The mean kernel value between each stretch's rows.
    limit : float
        The largest MMD^2 between a stretch and the nearest one that it does not overlap.
    """

    def __init__(self, K: np.ndarray, window: int) -> None:
        count = min(MAX_STRETCHES, STRETCHES_PER_WINDOW * len(K) // window)
        starts = np.linspace(0, len(K) - window, count).round().astype(int)
        # The stretches' ends cut the rows into pieces, of which each stretch is a run.
        self._window, self._cuts = window, np.union1d(starts, starts + window)[:-1]
        self._first = self._cuts.searchsorted(starts)
        self._last = self._cuts.searchsorted(starts + window) - 1

        between = self.means(self.means(K).T)
        self.within = (window * between.diagonal() - 1) / (window - 1)
        mmd2 = self.within[:, None] + self.within - 2 * between
        mmd2[np.abs(starts[:, None] - starts) < window] = np.inf
        self.limit = float(mmd2.min(axis=1).max())

    def means(self, K: np.ndarray) -> np.ndarray:
        """The means over each stretch, along the last axis, which has the reference's rows."""
        pieces = np.add.reduceat(K, self._cuts, axis=-1)
        totals = pieces.cumsum(axis=-1, dtype=float)
        before = (totals - pieces).take(self._first, axis=-1)
        return (totals.take(self._last, axis=-1) - before) / self._window
