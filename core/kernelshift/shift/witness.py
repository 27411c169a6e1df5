"""The witness function w(x) = mean k(X, x) - mean k(Y, x): where one sample outweighs the other."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from kernelshift.arrays import Matrix
from kernelshift.kernels import Kernel

MAX_CENTRES = 1000


def witness(
    rows: Matrix,
    in_x: np.ndarray,
    kernel: Kernel,
    *,
    own_terms: bool = False,
    dtype: DTypeLike = np.float64,
) -> np.ndarray:
    """The witness at every row, built on the first rows of each sample, which must be shuffled."""
    sides = [np.flatnonzero(side)[:MAX_CENTRES] for side in (in_x, ~in_x)]
    basis = kernel.basis(rows, dtype)
    centres = basis.rows[np.concatenate(sides)]
    counts = np.tile([float(len(side)) for side in sides], (rows.shape[0], 1))
    membership = np.repeat(np.eye(2), [len(side) for side in sides], axis=0)
    sums = basis.product(basis.rows, centres, membership)
    if not own_terms:
        for index, side in enumerate(sides):
            sums[side, index] -= basis.diagonal(basis.rows[side])
            counts[side, index] -= 1
    return (sums / counts) @ np.array([1.0, -1.0])


def separability(
    rows: Matrix, in_x: np.ndarray, kernels: Sequence[Kernel], dtype: DTypeLike = np.float32
) -> float:
    """The witness's AUC on rows that it was not built on: 0.5 for no shift, 1 for no overlap.

    Half of the shuffled rows build it and the other half score it, and then the reverse. With
    several kernels, it is that of their sum.
    """
    x, y = (np.flatnonzero(side)[: 2 * MAX_CENTRES] for side in (in_x, ~in_x))
    halves = [np.concatenate([x[start::2], y[start::2]]) for start in (0, 1)]
    areas = []
    for built_on, scored in (halves, halves[::-1]):
        membership = np.column_stack([in_x[built_on], ~in_x[built_on]])
        sums = [
            kernel.product(rows[scored], rows[built_on], membership, dtype) for kernel in kernels
        ]
        means = np.sum(sums, axis=0) / membership.sum(axis=0)
        values = means[:, 0] - means[:, 1]
        areas.append(_auc(values[in_x[scored]], values[~in_x[scored]]))
    return max(0.5, float(np.mean(areas)))  # Anything lower is noise.


def _auc(higher: np.ndarray, lower: np.ndarray) -> float:
    lower = np.sort(lower)
    beaten = np.searchsorted(lower, higher, "left") + np.searchsorted(lower, higher, "right")
    return float(beaten.mean() / (2 * len(lower)))
