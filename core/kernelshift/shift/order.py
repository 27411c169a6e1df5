"""Rows that depend on their neighbours, as a sensor's do, are permuted in blocks.

Two stretches of one steady stream differ more than two sets of independent rows. Blocks that
outlast the dependence are exchangeable again. A file that is merely sorted, by its label or by a
column, has like neighbours too, and must not lose the test its power.
"""

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix
from kernelshift.shift.columns import normal_scores

FEWEST_ROWS = 40
SCREENED_ROWS, MEASURED_ROWS = 2000, 50_000
SCREENED_SPARSE_OUTPUTS, MEASURED_OUTPUTS = 256, 24
MIN_Z_SCORE = 3.0
SPANS_PER_BLOCK = 3
FEWEST_BLOCKS = 6
"""Each sample has at least so many blocks, so that a gross shift is found in a slow stream."""
FADING_SHARE = 0.03
"""Dependence that has halved within this share of the rows is a stream's, and no sorting's."""
SMOOTH_LAG, SMOOTH_SHARE = 8, 0.65


def blocks_for(X: Matrix, x: np.ndarray, Y: Matrix, y: np.ndarray) -> tuple[int, int]:
    """How many consecutive rows make a block, of the rows at x in X and at y in Y, and its gap.

    The gap's rows end the block and are left out, so that it hardly depends on the next.
    """
    span = max(_span(X, x), _span(Y, y))
    block = min(round(SPANS_PER_BLOCK * span), min(len(x), len(y)) // FEWEST_BLOCKS)
    if span == 1 or block < 2:
        return 1, 0
    return block, min(round(span), 3 * block // 4)


def _span(X: Matrix, rows: np.ndarray) -> float:
    """How many rows of the slowest column count as one independent row."""
    if len(rows) < FEWEST_ROWS:
        return 1
    outputs = _dependent_outputs(X, rows[:SCREENED_ROWS])
    if not len(outputs):
        return 1
    values = X[rows[:MEASURED_ROWS]][:, outputs]
    scores = normal_scores(values.toarray() if sparse.issparse(values) else values)
    count = scores.shape[1]
    spectrum = np.abs(np.fft.rfft(scores, 2 * count)) ** 2
    covariances = np.fft.irfft(spectrum)[:, : count // 2]
    correlations = covariances[:, 1:] / covariances[:, :1]

    far = max(SMOOTH_LAG, int(FADING_SHARE * count))
    fades = correlations[:, far - 1] < correlations[:, 0] / 2
    # A slow stream hardly fades, but unlike a sorted file it creeps from row to row.
    near, later = (np.abs(scores[:, lag:] - scores[:, :-lag]) for lag in (1, SMOOTH_LAG))
    near = near[:, : later.shape[1]]
    closer, farther = (near < later).sum(axis=1), (near > later).sum(axis=1)
    steps = np.diff(scores, axis=1)
    turns = np.minimum((steps > 0).sum(axis=1), (steps < 0).sum(axis=1))
    creeps = (closer > SMOOTH_SHARE * (closer + farther)) & (turns > FADING_SHARE * count)
    # The correlations count up to the first that is not positive.
    spans = 1 + 2 * (correlations * np.minimum.accumulate(correlations > 0, axis=1)).sum(axis=1)
    is_stream = fades | creeps
    return float(spans[is_stream].max()) if is_stream.mean() >= 0.5 else 1


def _dependent_outputs(X: Matrix, rows: np.ndarray) -> np.ndarray:
    """The outputs that stay longest on one side of their median, if longer than by chance."""
    values = X[: len(rows)] if rows[-1] == len(rows) - 1 else X[rows]
    outputs = np.arange(X.shape[1])
    if sparse.issparse(values):
        filled = np.bincount(values.indices, minlength=X.shape[1])
        outputs = np.argsort(-filled, kind="stable")[:SCREENED_SPARSE_OUTPUTS]
        values = values[:, outputs].toarray()
    few = np.sort(values[:: len(values) // 15], axis=0)
    median = few[len(few) // 2]
    # Where the median is the greatest value, the other side is the one that tells.
    above = values > np.where(median < few[-1], median, few[0] / 2 + median / 2)
    share, both = above.mean(axis=0), (above[1:] & above[:-1]).mean(axis=0)
    variance = share * (1 - share)
    is_judged = variance * len(rows) > 10
    z = (both - share**2) / np.where(is_judged, variance, np.inf) * np.sqrt(len(rows))
    # Among many columns, one stands out by chance. Many may each depend a little, though.
    limit = MIN_Z_SCORE + np.sqrt(np.log(max(is_judged.sum(), 1)))
    if z.sum() > MIN_Z_SCORE * is_judged.sum() ** 0.75:
        limit = 0
    strongest = np.argsort(-z, kind="stable")[:MEASURED_OUTPUTS]
    return outputs[strongest[z[strongest] > limit]]
