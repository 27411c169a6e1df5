"""The linear, polynomial, RBF, exponential and Laplace kernels."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, FiniteFloat, PositiveInt
from pydantic.dataclasses import dataclass
from scipy import sparse

from kernelshift.arrays import Matrix, dense
from kernelshift.kernels.base import Basis, Kernel
from kernelshift.kernels.loops import LOWEST_EXPONENT
from kernelshift.kernels.rows import Layout, Rows, squared_norms
from kernelshift.parallel import map_threads, slices

Gamma = Annotated[FiniteFloat, Field(gt=0)]

# Rows are prepared in pieces that stay in the processor's cache.
PREPARE_VALUES = 2**16
# The exponential kernel is exp(TIP - sqrt(TIP^2 + gamma |x - z|^2)). Model files depend on this.
TIP = 0.125


@dataclass(frozen=True)
class Linear(Kernel):
    """x'z"""

    name: Literal["linear"] = "linear"

    def basis(self, Z: Matrix, dtype: DTypeLike = np.float64) -> Basis:
        return LinearBasis(Z, dtype)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(gamma x'z + coef0)^degree"""

    gamma: Gamma
    degree: PositiveInt = 3
    coef0: FiniteFloat = 1.0
    name: Literal["poly"] = "poly"

    def basis(self, Z: Matrix, dtype: DTypeLike = np.float64) -> Basis:
        return PolynomialBasis(self, Z, dtype)


@dataclass(frozen=True)
class RBF(Kernel):
    """exp(-gamma |x - z|^2), where gamma = 1 / (2 sigma^2)"""

    gamma: Gamma
    name: Literal["rbf"] = "rbf"

    def basis(self, Z: Matrix, dtype: DTypeLike = np.float64) -> Basis:
        basis = RBFBasis(Z, dtype, self.gamma)
        if basis.dtype == np.float64 and basis.reach > 1e7 and not sparse.issparse(Z):
            # So many bandwidths from the centre, |x|^2 + |z|^2 - 2x'z cancels even in float64.
            return DifferenceBasis(Z, dtype, self.gamma, "sqeuclidean")
        return basis


@dataclass(frozen=True)
class Exponential(Kernel):
    """exp(-sqrt(gamma |x - z|^2)), with its tip rounded so that float32 resolves it."""

    gamma: Gamma
    name: Literal["exponential"] = "exponential"

    def basis(self, Z: Matrix, dtype: DTypeLike = np.float64) -> Basis:
        return ExponentialBasis(Z, dtype, self.gamma)


@dataclass(frozen=True)
class Laplace(Kernel):
    """exp(-gamma |x - z|_1), where gamma = 1 / sigma"""

    gamma: Gamma
    name: Literal["laplace"] = "laplace"

    def basis(self, Z: Matrix, dtype: DTypeLike = np.float64) -> Basis:
        return DifferenceBasis(Z, dtype, self.gamma, "cityblock")


class SquaredDistance(Kernel):
    """|x - z|^2. Not a kernel, but computed like one: several bandwidths can share it."""

    def basis(self, Z: Matrix, dtype: DTypeLike = np.float64) -> Basis:
        return SquaredDistanceBasis(Z, dtype)


class InnerProductBasis(Basis):
    def __init__(self, Z: Matrix, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self.layout = Layout(Z)
        self.costly = self.layout.is_sparse or Z.shape[1] > 200
        self.rows = self.prepare(Z)

    def prepare(self, X: Matrix) -> Rows:
        head, tail = self.layout.split(X, self.dtype)
        return Rows(np.ascontiguousarray(head, self.dtype), tail)

    def block(self, a: Rows, b: Rows) -> np.ndarray:
        return a.inner(b, self.loops)

    def diagonal(self, a: Rows) -> np.ndarray:
        return squared_norms(a.head) + (0 if a.tail is None else squared_norms(a.tail))


class LinearBasis(InnerProductBasis):
    def product(self, a: Rows, b: Rows, coef: np.ndarray) -> np.ndarray:
        """(A B') coef = A (B' coef), which needs no kernel values at all."""
        coef = coef.astype(self.dtype)
        out = a.head @ (b.head.T @ coef)
        if a.tail is not None and b.tail is not None:
            out += a.tail @ (b.tail.T @ coef)
        return out.astype(np.float64)

    def square_product(self, a: Rows, coef: np.ndarray) -> np.ndarray:
        return self.product(a, a, coef)


class PolynomialBasis(InnerProductBasis):
    def __init__(self, kernel: Polynomial, Z: Matrix, dtype: DTypeLike) -> None:
        super().__init__(Z, dtype)
        self.kernel = kernel

    def block(self, a: Rows, b: Rows) -> np.ndarray:
        return self._raise(a.inner(b, self.loops))

    def diagonal(self, a: Rows) -> np.ndarray:
        return self._raise(super().diagonal(a))

    def _raise(self, inner: np.ndarray) -> np.ndarray:
        inner *= self.kernel.gamma
        inner += self.kernel.coef0
        power = inner.copy()
        for _ in range(self.kernel.degree - 1):  # Far faster than a general power.
            power *= inner
        return power


class RBFBasis(InnerProductBasis):
    """The RBF kernel on rows held as [u, 1, -|u|^2 / 2], with u = sqrt(2 gamma) (x - origin).

    Swap the last two columns on one side, and a single product gives -gamma |x - z|^2.
    """

    def __init__(self, Z: Matrix, dtype: DTypeLike, gamma: float) -> None:
        self.dtype = np.dtype(dtype)
        self.layout = Layout(Z)
        self.costly = self.layout.is_sparse or Z.shape[1] > 200
        self.factor = float(np.sqrt(2 * gamma))
        # Centring keeps the norms small. A median of a few rows does it, and ignores outliers.
        few, _ = self.layout.split(Z[:: max(1, Z.shape[0] // 31)], self.dtype)
        median = np.sort(few, axis=0)[len(few) // 2] if len(few) else np.zeros(few.shape[1])
        self.origin = median.astype(np.float64)
        self.farthest = float(np.finfo(self.dtype.name).max) ** 0.4 / self.factor
        self.rows = self.prepare(Z)
        self.reach = _reach(self.rows)

    def prepare(self, X: Matrix) -> Rows:
        head, tail = self.layout.split(X, np.float64)
        out = np.empty((len(head), head.shape[1] + 2), self.dtype)
        if head.size <= 2 * PREPARE_VALUES:
            self._fill(head, out)
        else:
            parts = slices(len(head), PREPARE_VALUES // head.shape[1])
            map_threads(lambda rows: self._fill(head[rows], out[rows]), parts)
        if tail is not None:
            tail.data = self._in_bandwidths(tail.data).astype(self.dtype)
            out[:, -1] -= 0.5 * squared_norms(tail)
        return Rows(out, tail)

    def _fill(self, head: np.ndarray, out: np.ndarray) -> None:
        # Subtract before rounding to dtype, or rows far from zero would lose their digits.
        u = self._in_bandwidths(np.subtract(head, self.origin, dtype=np.float64))
        out[:, :-2] = u
        out[:, -2] = 1
        out[:, -1] = np.vecdot(u, u) * -0.5

    def _in_bandwidths(self, offsets: np.ndarray) -> np.ndarray:
        """Scale in place, and clip what would overflow: a row so far out has kernel value 0."""
        offsets.clip(-self.farthest, self.farthest, out=offsets)
        offsets *= self.factor
        return offsets

    def exponent(self, a: Rows, b: Rows) -> np.ndarray:
        """-gamma |a - b|^2, up to rounding that can leave it just above zero."""
        if len(a) <= len(b):
            return swap_norms(a).inner(b, self.loops)
        return a.inner(swap_norms(b), self.loops)

    def block(self, a: Rows, b: Rows) -> np.ndarray:
        out = self.exponent(a, b)
        # Near the origin nothing needs clipping, and for a large block it pays to find that out.
        in_range = (
            out.size >= self.loops.min_unclipped and 2 * (_reach(a) + _reach(b)) <= -LOWEST_EXPONENT
        )
        return self.loops.exp(out, in_range)

    def diagonal(self, a: Rows) -> np.ndarray:
        return np.ones(len(a))

    def rounding(self, a: Rows) -> np.ndarray:
        return np.finfo(self.dtype).eps * (1 - a.head[:, -1].astype(np.float64))


def _reach(rows: Rows) -> float:
    """The largest gamma |x - origin|^2."""
    return -float(rows.head[:, -1].min(initial=0))


def swap_norms(rows: Rows) -> Rows:
    head = rows.head.copy()
    head[:, -2], head[:, -1] = rows.head[:, -1], 1
    return Rows(head, rows.tail)


class ExponentialBasis(RBFBasis):
    def block(self, a: Rows, b: Rows) -> np.ndarray:
        out = self.exponent(a, b)
        np.sqrt(np.abs(np.subtract(TIP**2, out, out=out), out=out), out=out)
        in_range = out.size >= self.loops.min_unclipped and _reach(a) + _reach(b) <= 1000
        return self.loops.exp(np.subtract(TIP, out, out=out), in_range)

    def rounding(self, a: Rows) -> np.ndarray:
        return super().rounding(a) / (2 * TIP)


class SquaredDistanceBasis(RBFBasis):
    def __init__(self, Z: Matrix, dtype: DTypeLike) -> None:
        super().__init__(Z, dtype, gamma=1.0)

    def block(self, a: Rows, b: Rows) -> np.ndarray:
        out = self.exponent(a, b)
        return np.maximum(np.negative(out, out=out), 0, out=out)

    def diagonal(self, a: Rows) -> np.ndarray:
        return np.zeros(len(a))

    def rounding(self, a: Rows) -> np.ndarray:
        return -np.finfo(self.dtype).eps * a.head[:, -1].astype(np.float64)


class DifferenceBasis(Basis):
    """exp(-gamma distance), with the distance summed from coordinate differences."""

    def __init__(self, Z: Matrix, dtype: DTypeLike, gamma: float, metric: str) -> None:
        self.dtype = np.dtype(dtype)
        self.gamma = gamma
        self.metric = metric
        self.is_sparse = sparse.issparse(Z)
        self.rows = self.prepare(Z)

    def prepare(self, X: Matrix) -> Rows:
        if self.is_sparse:
            return Rows(np.empty((X.shape[0], 0)), sparse.csr_array(X, dtype=np.float64))
        return Rows(np.ascontiguousarray(dense(X), np.float64))

    def distances(self, a: Rows, b: Rows) -> np.ndarray:
        if not len(a) or not len(b):
            return np.empty((len(a), len(b)))
        if a.tail is None or b.tail is None:
            return self.loops.distances(a.head, b.head, self.metric)
        from sklearn.metrics.pairwise import manhattan_distances  # Slow, and few models need it.

        return manhattan_distances(_int32_indexed(a.tail), _int32_indexed(b.tail))

    def block(self, a: Rows, b: Rows) -> np.ndarray:
        out = self.distances(a, b)
        out *= -self.gamma
        clipped = np.maximum(out, LOWEST_EXPONENT, out=out).astype(self.dtype, copy=False)
        return self.loops.exp(clipped, in_range=True)

    def diagonal(self, a: Rows) -> np.ndarray:
        return np.ones(len(a))


def _int32_indexed(X: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array((X.data, *sparse.safely_cast_index_arrays(X)), shape=X.shape)
