"""A 64-bit number for each row, equal for equal rows, whether dense or sparse."""

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix
from kernelshift.parallel import map_threads, slices

BLOCK_VALUES = 2**16


def fingerprints(X: Matrix) -> np.ndarray:
    """Model files store these, so the function must never change."""
    if sparse.issparse(X):
        terms = _spread(X.data) * _column_factors(X.indices)
        totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
        return np.diff(totals[X.indptr])
    factors = _column_factors(np.arange(X.shape[1]))
    parts = slices(len(X), BLOCK_VALUES // max(X.shape[1], 1)) or [slice(0)]
    return np.concatenate(map_threads(lambda rows: _spread(X[rows]) @ factors, parts))


def _spread(values: np.ndarray) -> np.ndarray:
    """The values' bits, folded down: whole numbers differ only in their top bits. 0 stays 0."""
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # Adding 0 turns -0 into 0.
    bits ^= bits >> 32
    bits ^= bits >> 16
    return bits


def _column_factors(columns: np.ndarray) -> np.ndarray:
    """An odd pseudo-random number for each column."""
    factors = columns.astype(np.uint64) + 1
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        factors *= np.uint64(multiplier)
        factors ^= factors >> 31
    return factors | 1
