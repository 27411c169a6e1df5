"""The default test: several kernels under the same permutations, fused by a soft maximum.

This follows MMD-FUSE (Biggs, Schrab & Gretton, 2023). Beside RBF kernels of several widths, it
fuses kernels with explicit features, which see what a kernel on whole rows dilutes: one column
among many, or a correlation. Everything is chosen from the pooled rows without knowing their
samples, so the fused statistic needs no correction.
"""

import numpy as np
from scipy import sparse

from kernelshift.parallel import map_threads
from kernelshift.shift.columns import MAX_SPARSE_OUTPUTS, output_chunks
from kernelshift.shift.per_column import ColumnTests
from kernelshift.shift.permutations import evidence, soft_maximum
from kernelshift.shift.pooled import Pooled
from kernelshift.shift.pooled_kernels import Ladder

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
CORRELATION_ROWS = 5000
MAX_CORRELATED_OUTPUTS = 512
MAX_PAIRS = 1024
SHRINKAGE = 0.02


def fuse(pooled: Pooled, by_kernel: np.ndarray) -> np.ndarray:
    """One statistic for each split, given the MMD^2 of the kernels on whole rows."""
    tests, columns = pooled.column_tests, pooled.column_tests.columns
    if len(tests.scores) == MAX_SPARSE_OUTPUTS < pooled.samples.columns.widths.size:
        # Rarely filled columns get no test of their own, but a kernel sees which are filled.
        filled = Ladder(sparse.csr_array(pooled.rows() != 0, dtype=np.float32), at_most=1)
        by_kernel = np.concatenate([by_kernel, pooled.splits.mmd2(filled.blocks)])
    # A text's thousand words must not drown a number's one output.
    share = (columns.widths[columns.owner] ** -0.5).astype(np.float32)
    single = columns.widths[columns.owner] == 1
    parts = {
        "means": np.einsum("o,os,os->s", share, tests.location, tests.location),
        "one column": tests.evidence.max(axis=0),
        "spreads": np.einsum("o,os,os->s", share, tests.spread, tests.spread),
        "overall spread": np.square(single.astype(np.float32) @ tests.spread),
        "rows": by_kernel,
    } | _dependence(tests)

    statistics = [np.atleast_2d(part) for part in parts.values()]
    counts = np.array([len(part) for part in statistics])
    weights = np.repeat(np.array([WEIGHTS[name] for name in parts]) / counts, counts)
    return soft_maximum(evidence(np.concatenate(statistics)), weights)


def _dependence(tests: ColumnTests) -> dict[str, np.ndarray]:
    """The statistics that use how outputs vary together."""
    scores, columns = tests.scores, tests.columns
    sample = scores[:, :CORRELATION_ROWS]
    deviations = np.sqrt(np.vecdot(sample, sample) / sample.shape[1])  # Scores are centred.
    # Numbers come before the levels of a category, and those before words.
    preferred = np.lexsort((-deviations, columns.widths[columns.owner]))
    outputs = preferred[np.ptp(sample, axis=1)[preferred] > 0][:MAX_CORRELATED_OUTPUTS]
    if len(outputs) < 2:
        return {}
    correlation = _correlations(sample[outputs])
    # Hotelling's statistic finds a small move across closely related columns.
    precision = np.linalg.inv(correlation + SHRINKAGE * np.eye(len(outputs))).astype(np.float32)
    moves = tests.location[outputs]
    parts = {"whitened means": np.sum(moves * (precision @ moves), axis=0)}

    # A correlation in one sample shows in the pooled rows, so those pairs go first.
    first, second = np.nonzero(np.triu(columns.owner[outputs, None] != columns.owner[outputs]))
    if not len(first):
        return parts
    weakness = -np.abs(correlation[first, second])
    pairs = np.argpartition(weakness, min(MAX_PAIRS, len(first)) - 1)[:MAX_PAIRS]
    rho = correlation[first[pairs], second[pairs], None]
    first, second = outputs[first[pairs]], outputs[second[pairs]]

    def squared_z_scores(chunk: slice) -> np.ndarray:
        a, b = (scores[side[chunk]] for side in (first, second))
        a /= deviations[first[chunk], None]
        b /= deviations[second[chunk], None]
        # The derivative of a bivariate normal's log density with respect to rho, up to constants.
        feature = (a - rho[chunk] * b) * (b - rho[chunk] * a)
        return np.square(tests.splits.z_scores(feature))

    z2 = np.concatenate(map_threads(squared_z_scores, output_chunks(len(pairs), scores.shape[1])))
    return parts | {"correlations": z2.sum(axis=0), "one correlation": z2.max(axis=0)}


def _correlations(outputs: np.ndarray) -> np.ndarray:
    """`np.corrcoef` in float32. It overwrites its argument."""
    outputs -= outputs.mean(axis=1, keepdims=True)
    outputs /= np.sqrt(np.vecdot(outputs, outputs))[:, None]
    return outputs @ outputs.T
