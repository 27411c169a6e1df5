"""Where the solver gets its kernel values: a stored matrix, or rows and a kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kernelshift.arrays import Matrix
from kernelshift.kernels import Basis, Kernel, Linear
from kernelshift.kernels.rows import Rows
from kernelshift.kernels.standard import LinearBasis
from kernelshift.parallel import slices
from kernelshift.solver.loops import COMPILED
from kernelshift.solver.stored import gathered, gathered_product

CACHE_BYTES = 768 * 2**20
# A linear kernel's products are cheaper than a larger matrix, unless the rows are wide.
MAX_STORED_LINEAR_ROWS = 512
# Below this many rows, float32 saves no time worth having.
MIN_FLOAT32_ROWS = 256
MIN_FLOAT32_TOL = 1e-4
MAX_GATHERED = 2**18
# Up to this rank, P P' is subtracted from only those rows that SMO visits.
MAX_LOOP_RANK = 32


class Submatrix(NamedTuple):
    """The square `K[index][:, index] - P'P`, in the form that the compiled loop reads."""

    K: np.ndarray
    positions: np.ndarray
    P: np.ndarray


class Gram(ABC):
    """A symmetric, positive semidefinite matrix K. `rows` and `columns` are integer positions."""

    diagonal: np.ndarray
    rounding: np.ndarray
    """Each row's typical error that `precise` would remove; zero if there is none."""
    is_stored = False
    """Whether values are looked up, not computed."""
    patience = 2.0
    """The share of its rows to compute on demand before storing all of them is the better bet."""

    def __len__(self) -> int:
        return len(self.diagonal)

    @abstractmethod
    def take(self, rows: np.ndarray) -> "Gram":
        """K[rows][:, rows]."""

    @abstractmethod
    def block(self, rows: np.ndarray) -> Submatrix:
        """K[rows][:, rows] for a few rows, as numbers."""

    @abstractmethod
    def product(
        self, columns: np.ndarray, coef: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """K[rows][:, columns] @ coef in float64, on all rows by default. coef is 1-D or 2-D."""

    def times(self, coef: np.ndarray) -> np.ndarray:
        """K @ coef. Rows where coef is zero cost nothing."""
        used = _nonzero_rows(coef)
        return self.product(used, coef[used])

    def as_block(self) -> Submatrix | None:
        """All of K, if that takes no computing or copying."""
        return None

    def cached(self) -> "Gram":
        """The same matrix, stored if that is possible within CACHE_BYTES and of any use."""
        return self

    def precise(self) -> "Gram":
        """The same matrix, with values computed in float64."""
        return self

    def linear_form(self) -> tuple[Rows, np.ndarray] | None:
        """Rows X and a matrix P such that K = X X' - P P', if the kernel is linear."""
        return None

    def minus(self, P: np.ndarray) -> "Gram":
        """K - P @ P.T."""
        return LowRankDifference(self, P) if P.shape[1] else self


def _nonzero_rows(coef: np.ndarray) -> np.ndarray:
    return np.flatnonzero(coef if coef.ndim == 1 else coef.any(axis=1))


def training_dtype(kernel: Kernel, rows: int, tol: float) -> type[np.floating]:
    # Products with a linear kernel sum over all rows at once, which float32 does poorly.
    precise = isinstance(kernel, Linear) or rows < MIN_FLOAT32_ROWS or tol < MIN_FLOAT32_TOL
    return np.float64 if precise else np.float32


class MatrixGram(Gram):
    """A float32 or float64 matrix in memory. Selections share it."""

    is_stored = True

    def __init__(
        self, K: np.ndarray, positions: np.ndarray | None = None, origin: Gram | None = None
    ) -> None:
        """`origin`, if given, is what K was computed from, and can compute it more precisely."""
        self.K = np.ascontiguousarray(K)
        # Unsigned, so that the compiled loops need not check for negative positions.
        self.positions = np.arange(len(K), dtype=np.uint32) if positions is None else positions
        self.origin = origin
        self.diagonal = K.diagonal()[self.positions].astype(np.float64)
        self.rounding = origin.rounding[self.positions] if origin else np.zeros(len(self))

    def take(self, rows: np.ndarray) -> Gram:
        return MatrixGram(self.K, self.positions[rows], self.origin)

    def block(self, rows: np.ndarray) -> Submatrix:
        return Submatrix(self.K, self.positions[rows], np.empty((0, len(rows))))

    def product(
        self, columns: np.ndarray, coef: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        left = self.positions if rows is None else self.positions[rows]
        right = self.positions[columns]
        if coef.ndim == 1:
            return gathered_product(self.K, left, right, np.ascontiguousarray(coef, float))
        out = np.zeros((len(left), coef.shape[1]))
        for part in slices(len(right), MAX_GATHERED // max(len(left), 1)):
            values = np.empty((len(coef[part]), len(left)))
            out += gathered(self.K, right[part], left, values).T @ coef[part]
        return out

    def as_block(self) -> Submatrix:
        return self.block(np.arange(len(self)))

    def precise(self) -> Gram:
        return self.origin.precise().take(self.positions) if self.origin else self


class KernelGram(Gram):
    """The kernel matrix of some rows, computed block by block when asked."""

    def __init__(self, basis: Basis, rows: Any, precise: Callable[[], Gram] | None) -> None:
        self.basis = basis
        self.rows = rows
        self._precise = precise
        if isinstance(basis, LinearBasis):
            self.patience = 10.0  # Its products need no kernel values.
        elif basis.costly:
            self.patience = 0.1  # Storing computes only one triangle.
        self.diagonal = basis.diagonal(rows).astype(np.float64)
        self.rounding = basis.rounding(rows) if precise else np.zeros(len(rows))

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix, dtype: DTypeLike = np.float32) -> "KernelGram":
        """k(X, X). From float32, the solver moves to float64 by itself where rounding matters."""
        basis = kernel.basis(X, dtype)
        basis.loops = COMPILED
        if basis.dtype == np.float64:
            return cls(basis, basis.rows, None)
        return cls(basis, basis.rows, cache(lambda: cls.of(kernel, X, np.float64)))

    def take(self, rows: np.ndarray) -> Gram:
        precise = self._precise and (lambda: self.precise().take(rows))
        return type(self)(self.basis, self.rows[rows], precise)

    def block(self, rows: np.ndarray) -> Submatrix:
        return MatrixGram(self.basis.square(self.rows[rows])).block(np.arange(len(rows)))

    def product(
        self, columns: np.ndarray, coef: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        left = self.rows if rows is None else self.rows[rows]
        return self.basis.product(left, self.rows[columns], coef)

    def times(self, coef: np.ndarray) -> np.ndarray:
        if isinstance(self.basis, LinearBasis):  # Picking rows would cost more than using all.
            return self.basis.square_product(self.rows, coef)
        used = _nonzero_rows(coef)
        unused = np.delete(np.arange(len(self)), used)
        out = np.empty(coef.shape)
        out[used] = self.basis.square_product(self.rows[used], coef[used])
        out[unused] = self.product(used, coef[used], unused)
        return out

    def cached(self) -> Gram:
        too_large = len(self) ** 2 * self.basis.dtype.itemsize > CACHE_BYTES
        is_cheap = isinstance(self.basis, LinearBasis) and not self.basis.costly
        if too_large or (is_cheap and len(self) > MAX_STORED_LINEAR_ROWS):
            return self
        return MatrixGram(self.basis.square(self.rows), origin=self)

    def precise(self) -> Gram:
        return self._precise() if self._precise else self

    def linear_form(self) -> tuple[Rows, np.ndarray] | None:
        is_linear = isinstance(self.basis, LinearBasis)
        return (self.rows, np.zeros((len(self), 0))) if is_linear else None


class LowRankDifference(Gram):
    """K - P P', subtracted in float64."""

    def __init__(self, whole: Gram, P: np.ndarray) -> None:
        self.whole = whole
        self.P = P
        self.diagonal = whole.diagonal - np.einsum("ij,ij->i", P, P)
        self.rounding = whole.rounding
        self.is_stored = whole.is_stored
        self.patience = whole.patience

    def take(self, rows: np.ndarray) -> Gram:
        return LowRankDifference(self.whole.take(rows), self.P[rows])

    def block(self, rows: np.ndarray) -> Submatrix:
        K, positions, earlier = self.whole.block(rows)
        P = np.ascontiguousarray(np.vstack([earlier, self.P[rows].T]))
        if len(P) <= MAX_LOOP_RANK:
            return Submatrix(K, positions, P)
        return MatrixGram(K[positions][:, positions] - P.T @ P).block(np.arange(len(rows)))

    def product(
        self, columns: np.ndarray, coef: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        left = self.P if rows is None else self.P[rows]
        return self.whole.product(columns, coef, rows) - left @ (self.P[columns].T @ coef)

    def as_block(self) -> Submatrix | None:
        whole = self.whole.as_block()
        if whole is None or len(whole.P) + self.P.shape[1] > MAX_LOOP_RANK:
            return None
        return self.block(np.arange(len(self)))

    def cached(self) -> Gram:
        if self.P.shape[1] > MAX_LOOP_RANK and len(self) ** 2 * 8 * 3 <= CACHE_BYTES:
            return MatrixGram(self.block(np.arange(len(self))).K, origin=self)
        return LowRankDifference(self.whole.cached(), self.P)

    def precise(self) -> Gram:
        return LowRankDifference(self.whole.precise(), self.P)

    def linear_form(self) -> tuple[Rows, np.ndarray] | None:
        form = self.whole.linear_form()
        return form and (form[0], np.hstack([form[1], self.P]))
