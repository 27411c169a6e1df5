"""How the kernels of `composite` are evaluated."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from kernelshift.arrays import Matrix, stack_rows
from kernelshift.kernels.base import Basis, Kernel
from kernelshift.kernels.loops import LOWEST_EXPONENT, Loops
from kernelshift.kernels.standard import DifferenceBasis, LinearBasis, RBFBasis, swap_norms
from kernelshift.parallel import slices


class Parallel:
    """The same rows, as prepared by each of several bases."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, index: Any) -> "Parallel":
        return Parallel([part[index] for part in self.parts])


class CompositeBasis(Basis):
    """Made of other bases, to which it passes on a choice of loops."""

    bases: list[Basis]

    @property
    def loops(self) -> Loops:
        return self.bases[0].loops

    @loops.setter
    def loops(self, loops: Loops) -> None:
        for basis in self.bases:
            basis.loops = loops


class ViewBasis(CompositeBasis):
    """A kernel on the given columns, each multiplied by its entry of `stretch`."""

    def __init__(
        self,
        kernel: Kernel,
        Z: Matrix,
        dtype: DTypeLike,
        columns: np.ndarray,
        stretch: np.ndarray | None = None,
    ) -> None:
        self.columns = None if np.array_equal(columns, np.arange(Z.shape[1])) else columns
        self.stretch = stretch
        self.inner: Any = kernel.basis(self._view(Z), dtype)
        self.bases = [self.inner]
        self.rows, self.dtype, self.costly = self.inner.rows, self.inner.dtype, self.inner.costly

    def _view(self, X: Matrix) -> Matrix:
        if self.columns is not None:
            X = X[:, self.columns]
        if self.stretch is None:
            return X
        if not sparse.issparse(X):
            return X * self.stretch
        return sparse.csr_array((X.data * self.stretch[X.indices], X.indices, X.indptr), X.shape)

    def prepare(self, X: Matrix) -> Any:
        return self.inner.prepare(self._view(X))

    def block(self, a: Any, b: Any) -> np.ndarray:
        return self.inner.block(a, b)

    def diagonal(self, a: Any) -> np.ndarray:
        return self.inner.diagonal(a)

    def rounding(self, a: Any) -> np.ndarray:
        return self.inner.rounding(a)


class ExponentBasis(ViewBasis):
    """The logarithm of an RBF or Laplace kernel, from which every bandwidth follows."""

    def block(self, a: Any, b: Any) -> np.ndarray:
        if isinstance(self.inner, DifferenceBasis):
            return (-self.inner.gamma * self.inner.distances(a, b)).astype(self.dtype)
        return self.inner.exponent(a, b)

    def diagonal(self, a: Any) -> np.ndarray:
        return np.zeros(len(a))


def dense_factors(measure: Basis) -> tuple[np.ndarray, np.ndarray] | None:
    """A and B such that the measure on its own rows is A B', if they are dense and narrow."""
    inner = measure.inner if isinstance(measure, ViewBasis) else measure
    if inner.costly:
        return None
    if isinstance(inner, LinearBasis):
        return inner.rows.head, inner.rows.head
    if isinstance(measure, ExponentBasis) and isinstance(inner, RBFBasis):
        return inner.rows.head, swap_norms(inner.rows).head
    return None


class Member(NamedTuple):
    """One kernel of a sum: exp(ratio * measure), or without a ratio the measure itself."""

    number: int
    ratio: float | None = None
    weight: float = 1.0


class SumBasis(CompositeBasis):
    """Each measure is computed once, for all of its `members`."""

    def __init__(self, measures: list[Basis], members: list[list[Member]]) -> None:
        self.bases = self.measures = measures
        self.members = members
        self.dtype = measures[0].dtype
        self.rows = Parallel([measure.rows for measure in measures])

    def weighted(self, weights: np.ndarray) -> Self:
        """This sum with other weights, by the members' numbers. Weight 0 leaves a member out."""
        families = [
            [m._replace(weight=float(weights[m.number])) for m in family if weights[m.number]]
            for family in self.members
        ]
        kept = [place for place, family in enumerate(families) if family]
        return type(self)([self.measures[i] for i in kept], [families[i] for i in kept])

    def prepare(self, X: Matrix) -> Parallel:
        return Parallel([measure.prepare(X) for measure in self.measures])

    def measured(self, a: Parallel, b: Parallel) -> Iterator[tuple[list[Member], np.ndarray]]:
        """Each measure's members, with its block."""
        for measure, family, left, right in zip(
            self.measures, self.members, a.parts, b.parts, strict=True
        ):
            yield family, measure.block(left, right)

    def members_of(
        self, family: list[Member], values: np.ndarray
    ) -> Iterator[tuple[Member, np.ndarray]]:
        """The members' unweighted blocks, from their measure's. Each may overwrite the last."""
        if family[0].ratio is None:
            yield family[0], values
            return
        lowest = float(values.min(initial=0))
        out = np.empty_like(values) if len(family) > 1 else values
        for member in family:
            assert member.ratio is not None
            np.multiply(values, member.ratio, out=out)
            yield member, self.loops.exp(out, in_range=lowest * member.ratio >= LOWEST_EXPONENT)

    def each(self, a: Parallel, b: Parallel) -> Iterator[tuple[Member, np.ndarray]]:
        for family, values in self.measured(a, b):
            yield from self.members_of(family, values)

    def block(self, a: Parallel, b: Parallel) -> np.ndarray:
        total = np.zeros((len(a), len(b)), self.dtype)
        for member, values in self.each(a, b):
            values *= member.weight
            total += values
        return total

    def diagonal(self, a: Parallel) -> np.ndarray:
        total = np.zeros(len(a))
        for measure, family, rows in zip(self.measures, self.members, a.parts, strict=True):
            values = measure.diagonal(rows) if family[0].ratio is None else 1.0
            total += sum(member.weight for member in family) * values
        return total

    def rounding(self, a: Parallel) -> np.ndarray:
        total, limits = np.zeros(len(a)), np.finfo(self.dtype)
        for measure, family, rows in zip(self.measures, self.members, a.parts, strict=True):
            error = measure.rounding(rows).astype(np.float64) + limits.tiny
            for _, ratio, weight in family:
                total += abs(weight) * (error if ratio is None else limits.eps + ratio * error)
        return total


class ProductBasis(CompositeBasis):
    def __init__(self, factors: list[Basis]) -> None:
        self.bases = self.factors = factors
        self.dtype = factors[0].dtype
        self.rows = Parallel([factor.rows for factor in factors])

    def prepare(self, X: Matrix) -> Parallel:
        return Parallel([factor.prepare(X) for factor in self.factors])

    def block(self, a: Parallel, b: Parallel) -> np.ndarray:
        triples = zip(self.factors, a.parts, b.parts, strict=True)
        return reduce(np.multiply, (factor.block(left, right) for factor, left, right in triples))

    def diagonal(self, a: Parallel) -> np.ndarray:
        pairs = zip(self.factors, a.parts, strict=True)
        return np.prod([factor.diagonal(rows) for factor, rows in pairs], axis=0, dtype=float)

    def rounding(self, a: Parallel) -> np.ndarray:
        shares = [
            factor.rounding(rows) / np.maximum(factor.diagonal(rows), np.finfo(self.dtype).tiny)
            for factor, rows in zip(self.factors, a.parts, strict=True)
        ]
        return self.diagonal(a) * np.sum(shares, axis=0)


class PairwiseBasis(CompositeBasis):
    """Prepared rows are the pairs' first members beside their second members."""

    def __init__(
        self, kernel: Kernel, Z: Matrix, dtype: DTypeLike, first: np.ndarray, second: np.ndarray
    ) -> None:
        self.columns = first, second
        self.inner = kernel.basis(stack_rows([Z[:, first], Z[:, second]]), dtype)
        self.bases, self.dtype = [self.inner], self.inner.dtype
        self.rows = Parallel([self.inner.rows[: Z.shape[0]], self.inner.rows[Z.shape[0] :]])

    def prepare(self, X: Matrix) -> Parallel:
        return Parallel([self.inner.prepare(X[:, columns]) for columns in self.columns])

    def block(self, a: Parallel, b: Parallel) -> np.ndarray:
        k, (a1, a2), (b1, b2) = self.inner.block, a.parts, b.parts
        return k(a1, b1) * k(a2, b2) + k(a1, b2) * k(a2, b1)

    def diagonal(self, a: Parallel) -> np.ndarray:
        first, second = a.parts
        within = np.empty(len(a))
        for part in slices(len(a), 128):
            within[part] = self.inner.block(first[part], second[part]).diagonal()
        return self.inner.diagonal(first) * self.inner.diagonal(second) + np.square(within)

    def rounding(self, a: Parallel) -> np.ndarray:
        (first, second), k = a.parts, self.inner
        return 2 * (k.rounding(first) * k.diagonal(second) + k.rounding(second) * k.diagonal(first))
