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


@dataclass(frozen=True)
class ColumnTests:
    location: np.ndarray
    """z-scores of each output's mean, of shape (outputs, splits)."""
    spread: np.ndarray
    """The same for its square."""
    evidence: np.ndarray
    """Roughly -log p of each column, of shape (columns, splits)."""


def column_tests(scores: np.ndarray, columns: Columns, splits: Splits) -> ColumnTests:
    """Compare four features of each output's normal scores: s, s^2, sin 2s and cos 2.5s."""
    width, rows = scores.shape
    location, spread, by_output = np.empty((3, width, len(splits.marks)), np.float32)

    def fill(outputs: slice) -> None:
        s = scores[outputs]
        features = np.concatenate([s, s * s, np.sin(2 * s), np.cos(2.5 * s)])
        z = splits.z_scores(features).reshape(4, len(s), -1)
        location[outputs], spread[outputs] = z[:2]
        by_output[outputs] = soft_maximum(normal_evidence(z), VIEW_WEIGHTS)

    map_threads(fill, output_chunks(width, max(rows, 4 * len(splits.marks))))

    by_column = by_output[columns.starts]
    for column in np.flatnonzero(columns.widths > 1):
        # Either a few of its levels or words changed much, or many changed a little.
        outputs = slice(columns.starts[column], columns.starts[column] + columns.widths[column])
        pooled = [by_output[outputs].max(axis=0), np.square(location[outputs]).sum(axis=0)]
        by_column[column] = soft_maximum(evidence(np.array(pooled)), np.array([0.5, 0.5]))
    by_column[columns.totals(np.ptp(scores, axis=1)) == 0] = -1e3
    return ColumnTests(location, spread, by_column)


def column_shifts(
    scores: np.ndarray, columns: Columns, splits: Splits, tests: ColumnTests, alpha: float
) -> list[ColumnShift]:
    """Most shifted first.

    Each column is held against every permutation's most extreme one (Westfall & Young, 1993).
    """
    corrected = p_values(tests.evidence[:, 0], tests.evidence.max(axis=0))
    mmd2 = column_mmd2(scores, columns, splits.in_x)
    order = np.lexsort((-mmd2, corrected))
    return [
        ColumnShift(columns.name(i), float(mmd2[i]), p, p <= alpha)
        for i, p in zip(order, corrected[order].tolist(), strict=True)
    ]


def normal_evidence(z: np.ndarray) -> np.ndarray:
    """Close to -log P(|Z| > |z|) for a standard normal Z."""
    return z * z / 2 + np.log1p(np.abs(z))


def column_mmd2(scores: np.ndarray, columns: Columns, in_x: np.ndarray) -> np.ndarray:
    """Each column's unbiased MMD^2, with an RBF kernel of width 1 on its binned normal scores."""
    bins, step = len(SCORE_BINS), SCORE_BINS[1] - SCORE_BINS[0]
    K = np.exp(-np.square(SCORE_BINS[:, None] - SCORE_BINS) / 2)
    m, n = int(in_x.sum()), int((~in_x).sum())

    def compute(outputs: slice) -> np.ndarray:
        cells = np.clip((scores[outputs] - SCORE_BINS[0]) / step + 0.5, 0, bins - 1).astype(np.intp)
        cells += bins * (in_x + 2 * np.arange(len(cells))[:, None])
        counts = np.bincount(cells.ravel(), minlength=2 * bins * len(cells)).reshape(-1, 2, bins)
        y, x = counts[:, 0], counts[:, 1]
        xx, yy, xy = np.vecdot(x @ K, x) - m, np.vecdot(y @ K, y) - n, np.vecdot(x @ K, y)
        return xx / (m * (m - 1)) + yy / (n * (n - 1)) - 2 * xy / (m * n)

    return columns.totals(np.concatenate(map_threads(compute, output_chunks(*scores.shape))))
