"""The witness function w(x) = mean k(X, x) - mean k(Y, x): where one sample outweighs the other.

It is built on evenly spaced rows of each sample, so the pooled rows must be shuffled.
"""

from functools import reduce

import numpy as np

from kernelshift.parallel import map_threads, slices
from kernelshift.shift.pooled_kernels import PooledKernels, evenly

MAX_CENTRES = 1000
STRIP_ROWS = 256
PAIRED_Z_SCORE = 3.5


def some_of_each(in_x: np.ndarray, count: int) -> list[np.ndarray]:
    """Positions of a random `count` rows of X, and of Y."""
    return [rows[evenly(len(rows), count)] for rows in map(np.flatnonzero, (in_x, ~in_x))]


def witness(kernels: PooledKernels, in_x: np.ndarray, at: np.ndarray | None = None) -> np.ndarray:
    """The first kernel's witness at those positions or at all, without a row's own term."""
    x, y = some_of_each(in_x, MAX_CENTRES)
    membership = np.zeros((len(in_x), 2))
    membership[x, 0] = membership[y, 1] = 1
    centres = np.concatenate([x, y])
    basis = kernels.first.basis(kernels.rows[centres], kernels.dtype)
    rows = basis.prepare(kernels.rows if at is None else kernels.rows[at])
    own = membership if at is None else membership[at]
    sums = basis.product(rows, basis.rows, membership[centres])
    sums -= own * basis.diagonal(rows)[:, None]
    return (sums / ([len(x), len(y)] - own)) @ np.array([1.0, -1.0])


def separability(kernels: PooledKernels, in_x: np.ndarray) -> float:
    """The witness's AUC on rows that it was not built on: 0.5 for no shift, 1 for no overlap.

    Half of the rows build it and the other half score it, and then the reverse. With several
    kernels, it is that of their sum.
    """
    a, b = _halves(kernels, in_x)
    of_a, of_b = (np.column_stack([in_x[h], ~in_x[h]]).astype(kernels.dtype) for h in (a, b))

    def strip_sums(strip: slice) -> tuple[np.ndarray, np.ndarray]:
        K = reduce(np.add, kernels.blocks(a[strip], b))
        return K @ of_b, K.T @ of_a[strip]

    at_a, at_b = zip(*map_threads(strip_sums, slices(len(a), STRIP_ROWS)), strict=True)
    areas = [
        _auc(np.concatenate(at_a, dtype=float) / of_b.sum(axis=0), in_x[a]),
        _auc(np.sum(at_b, axis=0, dtype=float) / of_a.sum(axis=0), in_x[b]),
    ]
    return max(0.5, float(np.mean(areas)))  # Anything lower is noise.


def _halves(kernels: PooledKernels, in_x: np.ndarray) -> list[np.ndarray]:
    """Positions of two sets of rows, each with half of either sample.

    Twins, such as one record before and after a change, stay together. Across the halves, each
    would draw the other towards the wrong sample.
    """
    used = np.sort(np.concatenate(some_of_each(in_x, 2 * MAX_CENTRES)))
    twins = _twins(kernels, used, in_x[used])
    is_single = np.ones(len(used), bool)
    is_single[twins] = False
    x, y = used[is_single & in_x[used]], used[is_single & ~in_x[used]]
    halves = []
    for half in (0, 1):
        pairs = used[twins[1 - half :: 2]].ravel()
        halves.append(np.concatenate([x[half::2], y[half::2], pairs]))
    return halves


def _twins(kernels: PooledKernels, used: np.ndarray, in_x: np.ndarray) -> np.ndarray:
    """Pairs of a row of X and one of Y that are nearest to each other, if rows pair up at all."""

    def to_others(strip: slice) -> np.ndarray:
        distances = kernels.distances(used[strip], used)
        np.fill_diagonal(distances[:, strip], np.inf)
        return distances

    strips = slices(len(in_x), STRIP_ROWS)
    if not _pair_up(to_others(strips[0]), in_x):
        return np.empty((0, 2), np.intp)
    nearest = np.concatenate(map_threads(lambda strip: to_others(strip).argmin(axis=1), strips))
    x = np.flatnonzero(in_x & ~in_x[nearest] & (nearest[nearest] == np.arange(len(in_x))))
    return np.column_stack([x, nearest[x]])


def _pair_up(distances: np.ndarray, in_x: np.ndarray) -> bool:
    """Whether the first rows' nearest neighbours are of the other sample far too often.

    Among independent rows, a shift only makes that rarer. `distances` is overwritten.
    """
    probed, nearest = np.arange(len(distances)), distances.argmin(axis=1)
    least = distances[probed, nearest]
    distances[probed, nearest] = np.inf
    second = distances.min(axis=1)
    # A twin is much nearer than the next row, so a few twins show among many single rows.
    weights = (second - least) / np.where(second > 0, second, 1)
    chance = np.where(in_x[probed], np.sum(~in_x), np.sum(in_x)) / (len(in_x) - 1)
    excess = weights @ ((in_x[nearest] != in_x[probed]) - chance)
    return bool(excess > PAIRED_Z_SCORE * np.sqrt(np.square(weights) @ (chance * (1 - chance))))


def _auc(mean_kernels: np.ndarray, in_x: np.ndarray) -> float:
    """The AUC of the witness, from each row's mean kernel value with X and with Y."""
    values = mean_kernels[:, 0] - mean_kernels[:, 1]
    higher, lower = values[in_x], np.sort(values[~in_x])
    beaten = np.searchsorted(lower, higher, "left") + np.searchsorted(lower, higher, "right")
    return float(beaten.mean() / (2 * len(lower)))
