"""The kernels of a test, ready to be evaluated between any of its pooled rows."""

from typing import Any, Protocol

import numpy as np

from kernelshift.arrays import Matrix
from kernelshift.errors import InvalidInput
from kernelshift.kernels import RBF, Kernel, SquaredDistance
from kernelshift.kernels.bandwidth import pairwise_distances
from kernelshift.kernels.loops import LOWEST_EXPONENT, Loops
from kernelshift.shift.permutations import MAX_FOLD_ROWS

MAX_BANDWIDTHS = 4
BANDWIDTH_ROWS, PRECISION_ROWS = 256, 128
HELD_WIDTH = 400
TOO_LARGE = "The values are too large for this kernel. Rescale them."


class PooledKernels(Protocol):
    rows: Matrix
    """Shuffled, and as the kernels see them."""
    first: Kernel
    """The one that the reported MMD^2 and the witness's values use."""
    dtype: type[np.floating]

    def blocks(self, a: Any, b: Any) -> list[np.ndarray]:
        """A fresh block of each kernel, between the rows at two slices or arrays of positions."""

    def distances(self, a: Any, b: Any) -> np.ndarray:
        """A fresh block of squared distances, as the kernels measure them."""


class OneKernel(PooledKernels):
    def __init__(self, rows: Matrix, kernel: Kernel) -> None:
        self.rows, self.first, self.dtype = rows, kernel, _precision(kernel, rows[:PRECISION_ROWS])
        self._values = _Values(kernel, rows, self.dtype)

    def blocks(self, a: Any, b: Any) -> list[np.ndarray]:
        return [self._values.between(a, b)]

    def distances(self, a: Any, b: Any) -> np.ndarray:
        own = self._values.diagonal
        return np.maximum(own[a, None] + own[b] - 2 * self._values.between(a, b), 0)


class Ladder(PooledKernels):
    """RBF kernels from the median distance down to half its 1% quantile."""

    def __init__(self, rows: Matrix, at_most: int = MAX_BANDWIDTHS) -> None:
        few = rows[evenly(rows.shape[0], BANDWIDTH_ROWS)]
        self._gammas = (0.5 / _bandwidths(few)[:at_most] ** 2).tolist()
        self.rows, self.first, self.dtype = rows, RBF(self._gammas[0]), np.float32
        self._values = _Values(SquaredDistance(), rows, self.dtype)

    def blocks(self, a: Any, b: Any) -> list[np.ndarray]:
        distances = self.distances(a, b)
        # Clipping costs a pass over the block, and only narrow kernels need it.
        farthest = float(distances.max())
        return [
            Loops().exp(distances * -gamma, in_range=-gamma * farthest >= LOWEST_EXPONENT)
            for gamma in self._gammas
        ]

    def distances(self, a: Any, b: Any) -> np.ndarray:
        return self._values.between(a, b)


class _Values:
    """A kernel between pooled rows.

    The test and the effect size ask for the same values, so those of one fold of wide rows are
    computed once and held.
    """

    def __init__(self, kernel: Kernel, rows: Matrix, dtype: type[np.floating]) -> None:
        self._basis = basis = kernel.basis(rows, dtype)
        self.diagonal = basis.diagonal(basis.rows).astype(dtype)
        is_wide = isinstance(rows, np.ndarray) and rows.shape[1] >= HELD_WIDTH
        self._held = basis.square(basis.rows) if is_wide and len(rows) <= MAX_FOLD_ROWS else None

    def between(self, a: Any, b: Any) -> np.ndarray:
        if self._held is None:
            return self._basis.block(self._basis.rows[a], self._basis.rows[b])
        return self._held[a, b].copy() if isinstance(b, slice) else self._held[a].take(b, axis=1)


def evenly(count: int, at_most: int) -> np.ndarray:
    """Evenly spaced positions among pooled rows, of which neighbours may share a bundle."""
    taken = min(count, at_most)
    return np.arange(taken) * count // taken


def _bandwidths(rows: Matrix) -> np.ndarray:
    distances = pairwise_distances(rows)
    if not len(distances):
        return np.ones(1)
    near, median = np.sort(distances)[[len(distances) // 100, len(distances) // 2]]
    narrowest = max(near / 2, median / 100)
    count = min(MAX_BANDWIDTHS, 1 + int(np.ceil(np.log(median / narrowest) / np.log(3))))
    return np.geomspace(median, narrowest, count)


def _precision(kernel: Kernel, rows: Matrix) -> type[np.floating]:
    """float32, unless its rounding is large beside the differences between kernel values."""
    with np.errstate(all="ignore"):
        exact, rough = (kernel.matrix(rows, rows, kind) for kind in (np.float64, np.float32))
        if not np.isfinite(np.square(exact).sum()):
            raise InvalidInput(TOO_LARGE)
        others = exact[~np.eye(len(exact), dtype=bool)]
        safe = np.abs(rough - exact).max() <= 1e-4 * others.std() < 1e12
    return np.float32 if safe else np.float64
