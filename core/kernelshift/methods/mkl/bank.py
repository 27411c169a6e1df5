"""A bank of kernel matrices K_m on the same rows, and what the algorithms ask of one.

No K_m is held whole: its tiles are computed when needed, those of several bandwidths from one tile
of distances, so memory grows with the rows and not with their square.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from kernelshift.arrays import Matrix, dense, sample_indices
from kernelshift.errors import InvalidInput
from kernelshift.kernels import Kernel, Linear
from kernelshift.kernels.base import TILE_COLUMNS, TILE_ROWS
from kernelshift.kernels.combined import Parallel
from kernelshift.kernels.composite import Product, Sum, columns_of, shared_measures, unwrapped
from kernelshift.methods.mkl.sums import CompiledSum, StoredBasis, compiled_sum
from kernelshift.model.scaling import Scaling
from kernelshift.model.term import Term
from kernelshift.parallel import map_threads, slices
from kernelshift.solver import Gram, KernelGram
from kernelshift.solver.gram import CACHE_BYTES

# A kernel whose variance is below this share of its diagonal is constant up to rounding.
CONSTANT = 1e-10
VARIANCE_ROWS = 1000
# With more outputs than this, most of a row's coefficients are zero.
MAX_DENSE_OUTPUTS = 200
SQUARE_TILE = 384
MAX_QUICK_STORED_ROWS = 5000
# Kernels whose scale is further from 1 could overflow float32, once multiplied.
MAX_FLOAT32_DECADES = 8


class QuickGram(KernelGram):
    """Stores only small parts. Each round has a new matrix, and reads a large one too seldom."""

    def cached(self) -> Gram:
        return super().cached() if len(self) <= MAX_QUICK_STORED_ROWS else self


@dataclass(frozen=True)
class Tiles:
    """The same tile of every kernel, without the kernels' scales."""

    basis: CompiledSum
    left: Parallel
    right: Parallel

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each with its kernel's number."""
        return ((member.number, tile) for member, tile in self.basis.each(self.left, self.right))

    def total(self) -> np.ndarray:
        return self.basis.block(self.left, self.right)

    def row_sums(self, factors: np.ndarray) -> np.ndarray:
        return self.basis.row_sums(self.left, self.right, factors)


@dataclass(eq=False, kw_only=True)
class Bank(ABC):
    """K_m = scales[m] k_m. `rows` and `columns` are integer positions."""

    scales: np.ndarray
    dtype: DTypeLike
    tol: float
    """The rounding error that a score may have."""

    def __len__(self) -> int:
        return len(self.scales)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @abstractmethod
    def make_basis(self, dtype: DTypeLike) -> CompiledSum: ...

    @abstractmethod
    def subset(self, numbers: np.ndarray) -> Self:
        """The bank with these kernels only."""

    @abstractmethod
    def multiplied(self) -> Self:
        """A bank of one kernel: the elementwise product of these, without their scales."""

    @abstractmethod
    def terms(self, weights: np.ndarray, coef: Matrix, **options: Any) -> list[Any]:
        """sum_m weights[m] K_m(x, rows) @ coef as a model's terms, with `Term.of`'s options."""

    @cached_property
    def basis(self) -> CompiledSum:
        return self.make_basis(self.dtype)

    @property
    def precise_basis(self) -> CompiledSum:
        return self.basis if self.dtype == np.float64 else self._float64_basis

    @cached_property
    def _float64_basis(self) -> CompiledSum:
        return self.make_basis(np.float64)

    @property
    def n_rows(self) -> int:
        return len(self.basis.rows)

    @property
    def uniform(self) -> np.ndarray:
        return np.full(len(self), 1 / len(self))

    @cached_property
    def rounding(self) -> np.ndarray:
        """Each row's error in the kernels' mean, which float64 would remove."""
        return self.gram(self.uniform).rounding

    def separate_terms(self, rows: np.ndarray, coef: np.ndarray) -> list[Any]:
        """sum_m K_m(x, rows) @ coef[m] as a model's terms."""
        spread = sparse.eye_array(self.n_rows, format="csc")[:, rows]
        return [
            term
            for alone, own in zip(np.eye(len(self)), coef, strict=True)
            if own.any()
            for term in self.terms(alone, spread @ sparse.csr_array(own))
        ]

    def keep_distances(self) -> None:
        """Store what takes longer to compute than to look up, if it fits. Call it before loops."""
        measures = list(self.basis.measures)
        room = CACHE_BYTES // (self.n_rows**2 * self.basis.dtype.itemsize)
        costly = [place for place, measure in enumerate(measures) if measure.costly]
        for place in costly[:room]:
            measure = measures[place]
            measures[place] = StoredBasis(
                measure.square(measure.rows), measure.dtype, measure.rounding(measure.rows)
            )
        self.basis = compiled_sum(measures, self.basis.members)

    def normalised(self, count: int, rng: np.random.Generator) -> tuple[Self, np.ndarray]:
        """The bank scaled to mean(diag) - mean(all) = 1 on a sample of the first `count` rows.

        Constant kernels are dropped, so the numbers of the others are returned too.
        """
        rows = sample_indices(count, VARIANCE_ROWS, rng)

        def sums(a: slice, b: slice, tiles: Tiles) -> np.ndarray:
            out = np.zeros((2, len(self)))
            for number, tile in tiles:
                out[:, number] = tile.trace() if a == b else 0, tile.sum()
            return out

        with np.errstate(all="ignore"):
            diagonal, total = self.sum_over_tiles(rows, sums, precise=True) / len(rows)
        if not np.isfinite(total).all():
            raise InvalidInput("A kernel's values overflow. Scale the features or lower gamma.")
        variance = diagonal - total / len(rows)
        varying = np.flatnonzero(variance > CONSTANT * np.abs(diagonal))
        if not len(varying):  # Nothing tells the rows apart; the model will be its bias.
            varying, variance = np.arange(1), np.ones(1)
        bank = self if len(varying) == len(self) else self.subset(varying)
        scales = 1 / variance[varying]
        in_range = (np.abs(np.log10(scales)) < MAX_FLOAT32_DECADES).all()
        return replace(bank, scales=scales, dtype=self.dtype if in_range else np.float64), varying

    def gram(self, weights: np.ndarray, precise: bool = False) -> Gram:
        """sum_m weights[m] K_m."""
        basis = (self.precise_basis if precise else self.basis).weighted(weights * self.scales)
        finer = None if basis.dtype == np.float64 else cache(lambda: self.gram(weights, True))
        return (QuickGram if basis.is_quick else KernelGram)(basis, basis.rows, finer)

    def values(
        self, rows: np.ndarray, columns: np.ndarray, dtype: DTypeLike = np.float64
    ) -> np.ndarray:
        """K_m[rows][:, columns], of shape (rows, kernels, columns)."""
        basis = self.precise_basis
        out, right = np.empty((len(rows), len(self), len(columns)), dtype), basis.rows[columns]

        def fill(part: slice) -> None:
            for member, tile in basis.each(basis.rows[rows[part]], right):
                out[part, member.number] = self.scales[member.number] * tile

        map_threads(fill, slices(len(rows), TILE_ROWS))
        return out

    def products(self, rows: np.ndarray, coef: np.ndarray, precise: bool = False) -> np.ndarray:
        """K_m[rows][:, rows] @ coef for every m, where coef is a vector."""
        # Shuffled, as long runs of one sign cost float32 digits.
        order = np.random.default_rng(0).permutation(len(rows))
        shuffled = coef[order].astype(np.float64 if precise else self.dtype)
        basis = self.precise_basis if precise else self.basis
        prepared, used = basis.rows[rows[order]], np.flatnonzero(shuffled)
        tiles = [
            (prepared[used[part]], shuffled[used[part]]) for part in slices(len(used), TILE_COLUMNS)
        ]
        out = np.zeros((len(self), len(rows)))

        def fill(part: slice) -> None:
            strip = prepared[part]
            for right, factors in tiles:
                out[:, order[part]] += basis.row_sums(strip, right, factors[None])

        map_threads(fill, slices(len(rows), TILE_ROWS))
        return self.scales[:, None] * out

    def squared_norms(self, coef: sparse.csc_array) -> np.ndarray:
        """c'K_m c for every m, summed over the columns c of `coef`, which cover the first rows."""
        rows, c = self.support(coef)

        def sums(a: slice, b: slice, tiles: Tiles) -> np.ndarray:
            if c.shape[1] == 1:
                return tiles.row_sums(c[b].T) @ c[a, 0]
            return tiles.row_sums(dense(c[a] @ c[b].T)).sum(axis=1)

        return self.scales * self.sum_over_tiles(rows, sums, c.dtype == np.float64)

    def support(self, coef: sparse.csc_array) -> tuple[np.ndarray, Matrix]:
        """The nonzero rows of `coef`, shuffled, and their values in a precision that suffices."""
        rows = np.random.default_rng(0).permutation(np.unique(coef.indices))
        c = coef.tocsr()[rows]
        coarse = (c.power(2).T @ np.square(self.rounding[rows])).max() > self.tol**2
        c = c.astype(np.float64 if coarse else self.dtype)
        return rows, c.toarray() if c.shape[1] <= MAX_DENSE_OUTPUTS else c

    def sum_over_tiles(
        self,
        rows: np.ndarray,
        function: Callable[[slice, slice, Tiles], np.ndarray],
        precise: bool = False,
    ) -> np.ndarray:
        """The sum of a symmetric function of the tiles [a, b] of the K_m on `rows`."""
        basis = self.precise_basis if precise else self.basis
        parts = slices(len(rows), SQUARE_TILE) or [slice(0)]
        pieces = [(part, basis.rows[rows[part]]) for part in parts]

        def one(pair: Any) -> np.ndarray:
            (a, left), (b, right) = pair
            return function(a, b, Tiles(basis, left, right)) * (1 if a == b else 2)

        pairs = combinations_with_replacement(pieces, 2)
        return np.array(map_threads(one, pairs), np.float64).sum(axis=0)


@dataclass(eq=False, kw_only=True)
class RowBank(Bank):
    """Kernel functions on the scaled rows Z."""

    kernels: tuple[Any, ...]
    Z: Matrix
    scaling: Scaling
    """The scaling of the rows to be predicted."""

    def make_basis(self, dtype: DTypeLike) -> CompiledSum:
        return compiled_sum(*shared_measures(self.kernels, self.Z, dtype))

    def subset(self, numbers: np.ndarray) -> Self:
        kernels = tuple(self.kernels[number] for number in numbers)
        return replace(self, kernels=kernels, scales=self.scales[numbers])

    def only(self, kernel: Kernel) -> Self:
        """A bank of one other kernel on the same rows."""
        return replace(self, kernels=(kernel,), scales=np.ones(1))

    def multiplied(self) -> Self:
        return self.only(Product(self.kernels) if len(self) > 1 else self.kernels[0])

    def terms(self, weights: np.ndarray, coef: Matrix, **options: Any) -> list[Term]:
        kernels, factors, linear = [], [], np.zeros(self.Z.shape[1])
        for kernel, factor in zip(self.kernels, weights * self.scales, strict=True):
            inner, spans = unwrapped(kernel)
            if isinstance(inner, Linear):
                linear[columns_of(spans, len(linear))] += factor
            elif factor:
                kernels.append(kernel)
                factors.append(factor)

        def term(kernel: Kernel, factor: float = 1.0) -> Term:
            extra = dict(options)
            if "low_rank" in extra:
                extra["low_rank"] = (extra["low_rank"][0], factor * extra["low_rank"][1])
            return Term.of(kernel, self.scaling, self.Z, factor * coef, tol=self.tol, **extra)

        terms = []
        if linear.any():
            # All the linear kernels collapse to one weight vector.
            whole = term(Linear())
            terms.append(replace(whole, centres=whole.centres * linear))
        if len(kernels) == 1:
            terms.append(term(kernels[0], factors[0]))
        elif kernels:
            terms.append(term(Sum(tuple(kernels), tuple(factors))))
        return terms
