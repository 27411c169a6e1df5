"""A test for each column, under the same permutations as the overall test."""

from dataclasses import dataclass

import numpy as np

from kernelshift.parallel import map_threads
from kernelshift.shift.columns import Columns, output_chunks
from kernelshift.shift.permutations import Splits, evidence, p_values, soft_maximum

# How much a change of location, of spread, and of shape (two waves) is expected.
VIEW_WEIGHTS = np.array([0.6, 0.3, 0.05, 0.05], np.float32)
SCORE_BINS = np.linspace(-5, 5, 161)


@dataclass(frozen=True)
class ColumnShift:
    name: str
    mmd2: float
    p_value: float
    """Corrected for testing all columns."""
    shifted: bool


class ColumnTests:
    """Compares four features of each output's normal scores: s, s^2, sin 2s and cos 2.5s.

    Attributes
    ----------
    location, spread : ndarray of shape (outputs, splits)
        z-scores of the mean of s and of s^2.
    evidence : ndarray of shape (columns, splits)
        Roughly -log p.
    """

    def __init__(self, scores: np.ndarray, columns: Columns, splits: Splits) -> None:
        self.scores, self.columns, self.splits = scores, columns, splits
        (width, rows), count = scores.shape, len(splits.marks)
        self.location, self.spread, by_output = np.empty((3, width, count), np.float32)

        def fill(outputs: slice) -> None:
            z = _z_scores(scores[outputs], splits)
            self.location[outputs], self.spread[outputs] = z[:2]
            by_output[outputs] = soft_maximum(_normal_evidence(z), VIEW_WEIGHTS)

        map_threads(fill, output_chunks(width, max(rows, 4 * count)))

        self.evidence = by_output[columns.starts] if len(columns.starts) < width else by_output
        for column in np.flatnonzero(columns.widths > 1):
            # Either a few of its levels or words changed much, or many changed a little.
            own = slice(columns.starts[column], columns.starts[column] + columns.widths[column])
            both = np.array([by_output[own].max(axis=0), np.square(self.location[own]).sum(axis=0)])
            self.evidence[column] = soft_maximum(evidence(both), np.array([0.5, 0.5]))
        self.evidence[columns.totals(np.ptp(scores, axis=1)) == 0] = -1e3

    def shifts(self, alpha: float) -> list[ColumnShift]:
        """Most shifted first.

        Each column is held against every permutation's most extreme one (Westfall & Young, 1993).
        """
        corrected = p_values(self.evidence[:, 0], self.evidence.max(axis=0))
        mmd2 = self.columns.totals(_output_mmd2(self.scores, self.splits.in_x))
        order = np.lexsort((-mmd2, corrected))
        return [
            ColumnShift(self.columns.name(i), float(mmd2[i]), p, p <= alpha)
            for i, p in zip(order, corrected[order].tolist(), strict=True)
        ]


def _features(s: np.ndarray) -> np.ndarray:
    return np.array([s, s * s, np.sin(2 * s), np.cos(2.5 * s)])


def _z_scores(s: np.ndarray, splits: Splits) -> np.ndarray:
    """The z scores, of shape (features, outputs, splits)."""
    low, high = s.min(axis=1, keepdims=True), s.max(axis=1, keepdims=True)
    if ((s == low) | (s == high)).all():
        # On two values, as a word or a level has, every feature is linear in the first.
        return np.sign(_features(high) - _features(low)) * splits.z_scores(s)
    return splits.z_scores(_features(s).reshape(-1, s.shape[1])).reshape(4, len(s), -1)


def _normal_evidence(z: np.ndarray) -> np.ndarray:
    """Close to -log P(|Z| > |z|) for a standard normal Z."""
    return z * z / 2 + np.log1p(np.abs(z))


def _output_mmd2(scores: np.ndarray, in_x: np.ndarray) -> np.ndarray:
    """Each output's unbiased MMD^2, with an RBF kernel of width 1 on its binned normal scores."""
    bins, low, step = len(SCORE_BINS), float(SCORE_BINS[0]), float(SCORE_BINS[1] - SCORE_BINS[0])
    K = np.exp(-np.square(SCORE_BINS[:, None] - SCORE_BINS) / 2)
    m, n, side = int(in_x.sum()), int((~in_x).sum()), bins * in_x

    def compute(outputs: slice) -> np.ndarray:
        cells = np.clip((scores[outputs] - low) / step + 0.5, 0, bins - 1).astype(np.intp)
        cells += side
        cells += 2 * bins * np.arange(len(cells))[:, None]
        counts = np.bincount(cells.ravel(), minlength=2 * bins * len(cells)).reshape(-1, 2, bins)
        y, x = counts[:, 0], counts[:, 1]
        xx, yy, xy = np.vecdot(x @ K, x) - m, np.vecdot(y @ K, y) - n, np.vecdot(x @ K, y)
        return xx / (m * (m - 1)) + yy / (n * (n - 1)) - 2 * xy / (m * n)

    return np.concatenate(map_threads(compute, output_chunks(*scores.shape)))
