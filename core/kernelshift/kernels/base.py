"""What a kernel must supply, and the tiled, threaded operations built on that."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kernelshift.arrays import Matrix
from kernelshift.kernels.loops import Loops
from kernelshift.parallel import map_threads, slices

# A float32 tile stays in the processor's cache from the product, through exp, to the sum.
TILE_ROWS = 256
TILE_COLUMNS = 1024
# glibc hands freed tiles back to the system, and each new one then costs its page faults, until
# it has once seen a larger array freed. See M_MMAP_THRESHOLD in mallopt(3).
np.empty(2**24, np.uint8)


class Kernel(ABC):
    """A kernel function. Instances are small, immutable values."""

    @property
    def size(self) -> int:
        """How many simple kernels one value takes."""
        return 1

    @abstractmethod
    def basis(self, Z: Matrix, dtype: DTypeLike = np.float64) -> "Basis":
        """Get ready to evaluate blocks of `dtype` against rows of Z."""

    def matrix(self, X: Matrix, Z: Matrix = None, dtype: DTypeLike = np.float64) -> np.ndarray:
        """k(X, Z) as one array, or k(X, X) without Z."""
        if Z is None:
            basis = self.basis(X, dtype)
            return basis.square(basis.rows)
        basis = self.basis(Z, dtype)
        return basis.matrix(basis.prepare(X), basis.rows)

    def product(
        self, X: Matrix, Z: Matrix, coef: np.ndarray, dtype: DTypeLike = np.float64
    ) -> np.ndarray:
        """k(X, Z) @ coef, without holding k(X, Z)."""
        basis = self.basis(Z, dtype)
        return basis.product(basis.prepare(X), basis.rows, coef)


class Basis(ABC):
    """A kernel tied to the rows Z, held as `rows` in the form that makes blocks fastest.

    The arguments `a` and `b` below are such prepared rows: `rows`, a result of `prepare`, or a
    slice or selection of either. Tiles depend on sizes alone, so results do not depend on threads.
    """

    rows: Any
    dtype: np.dtype
    costly: bool = True
    """Whether computing a value takes longer than copying it across a matrix's diagonal."""
    loops = Loops()

    @abstractmethod
    def prepare(self, X: Matrix) -> Any:
        """Other rows in the form of `rows`: something with a length that can be indexed."""

    @abstractmethod
    def block(self, a: Any, b: Any) -> np.ndarray:
        """k(a, b) in one piece, on this thread."""

    @abstractmethod
    def diagonal(self, a: Any) -> np.ndarray:
        """k(x, x) for each row x."""

    def rounding(self, a: Any) -> np.ndarray:
        """The typical absolute error of each row's kernel values."""
        return np.finfo(self.dtype).eps * np.abs(self.diagonal(a))

    def matrix(self, a: Any, b: Any) -> np.ndarray:
        """k(a, b)."""
        out = np.empty((len(a), len(b)), self.dtype)
        tiles = split(b, TILE_COLUMNS)

        def fill(rows: slice) -> None:
            strip = a[rows]
            for columns, tile in tiles:
                out[rows, columns] = self.block(strip, tile)

        map_threads(fill, strips(len(a)))
        return out

    def square(self, a: Any) -> np.ndarray:
        """k(a, a), with an exact diagonal."""
        if len(a) <= TILE_ROWS:
            out = self.block(a, a)
        elif not self.costly:
            out = self.matrix(a, a)
        else:
            out = np.empty((len(a), len(a)), self.dtype)
            # Tiles on the diagonal are computed whole, so a small matrix gets small ones.
            tiles = split(a, TILE_ROWS if len(a) < 12 * TILE_ROWS else 2 * TILE_ROWS)

            def fill(first: int) -> None:
                rows, strip = tiles[first]
                for columns, tile in tiles[first:]:
                    out[rows, columns] = values = self.block(strip, tile)
                    if columns != rows:
                        out[columns, rows] = values.T

            map_threads(fill, range(len(tiles)))
        np.fill_diagonal(out, self.diagonal(a))
        return out

    def product(self, a: Any, b: Any, coef: np.ndarray) -> np.ndarray:
        """k(a, b) @ coef in float64, for coef of shape (len(b),) or (len(b), outputs)."""
        out = np.zeros((len(a), *coef.shape[1:]))
        coef = coef.astype(self.dtype)
        tiles = split(b, TILE_COLUMNS)

        def fill(rows: slice) -> None:
            strip = a[rows]
            for columns, tile in tiles:
                out[rows] += self.block(strip, tile) @ coef[columns]

        map_threads(fill, strips(len(a), TILE_ROWS * (TILE_COLUMNS // max(len(b), 1))))
        return out

    def square_product(self, a: Any, coef: np.ndarray) -> np.ndarray:
        """k(a, a) @ coef in float64, from the upper triangle alone."""
        coef = coef.astype(self.dtype)
        tiles = split(a, 2 * TILE_ROWS)
        lanes = min(len(tiles), 8)

        def lane_sum(lane: int) -> np.ndarray:
            out = np.zeros(coef.shape)
            for first in range(lane, len(tiles), lanes):
                rows, strip = tiles[first]
                for columns, tile in tiles[first:]:
                    values = self.block(strip, tile)
                    out[rows] += values @ coef[columns]
                    if columns != rows:
                        out[columns] += values.T @ coef[rows]
            return out

        return sum(map_threads(lane_sum, range(lanes)), np.zeros(coef.shape))


def strips(rows: int, worthwhile: int = 0, at_most: int | None = None) -> list[slice]:
    """Rows in pieces for the threads, `worthwhile` high or more.

    BLAS copies the other side for each strip, so strips are tall if there are still a few of them.
    """
    height = max(TILE_ROWS, worthwhile, min(-(-rows // 4), 4 * TILE_ROWS))
    return slices(rows, height if at_most is None else min(height, at_most))


def split(rows: Any, size: int) -> list[tuple[slice, Any]]:
    """Prepared rows in pieces of at most `size`, each with its position."""
    if len(rows) <= size:
        return [(slice(0, len(rows)), rows)]
    return [(part, rows[part]) for part in slices(len(rows), size)]
