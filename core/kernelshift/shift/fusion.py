"""The default test: several kernels under the same permutations, fused by a soft maximum.

This follows MMD-FUSE (Biggs, Schrab & Gretton, 2023). Beside RBF kernels of several widths, it
fuses kernels with explicit features, which see what a kernel on whole rows dilutes: one column
among many, or a correlation. Everything is chosen from the pooled rows without knowing their
samples, so the fused statistic needs no correction.
"""

import numpy as np

from kernelshift.arrays import Matrix
from kernelshift.kernels import RBF, SquaredDistance
from kernelshift.kernels.bandwidth import pairwise_distances
from kernelshift.kernels.standard import LOWEST_EXPONENT
from kernelshift.parallel import map_threads
from kernelshift.shift.columns import Columns, output_chunks
from kernelshift.shift.per_column import ColumnTests
from kernelshift.shift.permutations import Splits, evidence, soft_maximum

# Each kind of change gets about this share of the false-alarm rate.
WEIGHTS = {
    "means": 0.55,
    "whitened means": 0.08,
    "one column": 0.09,
    "spreads": 0.02,
    "overall spread": 0.03,
    "correlations": 0.04,
    "one correlation": 0.04,
    "rows": 0.15,
}
MAX_BANDWIDTHS = 4
BANDWIDTH_ROWS = 400
CORRELATION_ROWS = 5000
MAX_CORRELATED_OUTPUTS = 512
MAX_PAIRS = 1024
SHRINKAGE = 0.02


def bandwidth_ladder(rows: Matrix) -> list[RBF]:
    """RBF kernels from the median distance down to half its 1% quantile, for shuffled rows."""
    distances = pairwise_distances(rows[:BANDWIDTH_ROWS])
    if not len(distances):
        return [RBF(0.5)]
    near, median = np.quantile(distances, [0.01, 0.5])
    narrowest = max(near / 2, median / 100)
    count = min(MAX_BANDWIDTHS, 1 + int(np.ceil(np.log(median / narrowest) / np.log(3))))
    return [RBF(0.5 / sigma**2) for sigma in np.geomspace(median, narrowest, count)]


def ladder_mmd2(rows: Matrix, kernels: list[RBF], splits: Splits) -> np.ndarray:
    """MMD^2 for each kernel and split, from one pass over the distances."""
    basis = SquaredDistance().basis(rows, np.float32)

    def blocks(first: slice, second: slice) -> list[np.ndarray]:
        distances = basis.block(basis.rows[first], basis.rows[second])
        farthest = float(distances.max())
        exponents = [distances * -kernel.gamma for kernel in kernels]
        for kernel, exponent in zip(kernels, exponents, strict=True):
            if -kernel.gamma * farthest < LOWEST_EXPONENT:
                np.maximum(exponent, LOWEST_EXPONENT, out=exponent)
        return [np.exp(exponent, out=exponent) for exponent in exponents]

    return splits.mmd2(blocks)


def fuse(
    scores: np.ndarray, columns: Columns, splits: Splits, tests: ColumnTests, by_kernel: np.ndarray
) -> np.ndarray:
    """One statistic for each split."""
    # A text's thousand words must not drown a number's one output.
    share = (columns.widths[columns.owner] ** -0.5).astype(np.float32)
    single = columns.widths[columns.owner] == 1
    parts = {
        "means": share @ np.square(tests.location),
        "one column": tests.evidence.max(axis=0),
        "spreads": share @ np.square(tests.spread),
        "overall spread": np.square(tests.spread[single].sum(axis=0)),
        "rows": by_kernel,
    } | _dependence(scores, columns, splits, tests.location)

    statistics = [np.atleast_2d(part) for part in parts.values()]
    counts = np.array([len(part) for part in statistics])
    weights = np.repeat(np.array([WEIGHTS[name] for name in parts]) / counts, counts)
    return soft_maximum(evidence(np.concatenate(statistics)), weights)


def _dependence(
    scores: np.ndarray, columns: Columns, splits: Splits, location: np.ndarray
) -> dict[str, np.ndarray]:
    """The statistics that use how outputs vary together."""
    sample = scores[:, :CORRELATION_ROWS]
    deviations = sample.std(axis=1)
    # Numbers come before the levels of a category, and those before words.
    preferred = np.lexsort((-deviations, columns.widths[columns.owner]))
    outputs = preferred[deviations[preferred] > 0][:MAX_CORRELATED_OUTPUTS]
    if len(outputs) < 2:
        return {}
    correlation = np.corrcoef(sample[outputs])
    # Hotelling's statistic finds a small move across closely related columns.
    root = np.linalg.cholesky(correlation + SHRINKAGE * np.eye(len(outputs)))
    whitened = np.linalg.inv(root).astype(np.float32) @ location[outputs]
    parts = {"whitened means": np.square(whitened).sum(axis=0)}

    # A correlation in one sample shows in the pooled rows, so those pairs go first.
    first, second = np.nonzero(np.triu(columns.owner[outputs, None] != columns.owner[outputs]))
    pairs = np.argsort(-np.abs(correlation[first, second]), kind="stable")[:MAX_PAIRS]
    if not len(pairs):
        return parts
    rho = correlation[first[pairs], second[pairs], None].astype(np.float32)
    first, second = outputs[first[pairs]], outputs[second[pairs]]

    def squared_z_scores(chunk: slice) -> np.ndarray:
        a, b = (scores[side[chunk]] for side in (first, second))
        a /= deviations[first[chunk], None]
        b /= deviations[second[chunk], None]
        # The derivative of a bivariate normal's log density with respect to rho, up to constants.
        feature = (a - rho[chunk] * b) * (b - rho[chunk] * a)
        return np.square(splits.z_scores(feature))

    z2 = np.concatenate(map_threads(squared_z_scores, output_chunks(len(pairs), scores.shape[1])))
    return parts | {"correlations": z2.sum(axis=0), "one correlation": z2.max(axis=0)}
