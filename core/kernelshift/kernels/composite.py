"""Kernels made of other kernels, and the union of all that a model file can hold."""

from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, FiniteFloat, NonNegativeInt
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Many, Matrix
from kernelshift.kernels.base import Basis, Kernel
from kernelshift.kernels.combined import (
    ExponentBasis,
    Member,
    PairwiseBasis,
    ProductBasis,
    SumBasis,
    ViewBasis,
)
from kernelshift.kernels.standard import RBF, Exponential, Laplace, Linear, Polynomial

MAX_KERNELS = 128

Spans = Many[tuple[NonNegativeInt, NonNegativeInt]]
"""Runs of columns, each as (start, stop)."""
Standard = Annotated[RBF | Laplace | Linear | Polynomial, Field(discriminator="name")]


def spans_of(columns: np.ndarray) -> Spans:
    runs = np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1)
    return tuple((int(run[0]), int(run[-1]) + 1) for run in runs)


def columns_of(spans: Spans | None, width: int) -> np.ndarray:
    """The positions in `spans`; all, for None."""
    if spans is None:
        return np.arange(width)
    inside = all(start < stop <= width for start, stop in spans)
    if not inside or not 0 < sum(stop - start for start, stop in spans) <= width:
        raise ValueError(f"a kernel's columns do not fit {width} features")
    return np.concatenate([np.arange(*span) for span in spans])


@dataclass(frozen=True)
class OnColumns(Kernel):
    """A kernel that sees some of the columns only."""

    kernel: Standard
    columns: Spans
    name: Literal["columns"] = "columns"

    def basis(self, Z: Matrix, dtype: DTypeLike = np.float64) -> Basis:
        return ViewBasis(self.kernel, Z, dtype, columns_of(self.columns, Z.shape[1]))


Single = Annotated[
    RBF | Exponential | Laplace | Linear | Polynomial | OnColumns, Field(discriminator="name")
]
Singles = Annotated[Many[Single], Field(min_length=1, max_length=MAX_KERNELS)]


def unwrapped(kernel: Kernel) -> tuple[Any, Spans | None]:
    """The kernel without its choice of columns, and that choice."""
    return (kernel.kernel, kernel.columns) if isinstance(kernel, OnColumns) else (kernel, None)


def on_columns(kernel: Standard, columns: Spans | None) -> Single:
    return kernel if columns is None else OnColumns(kernel, columns)


@dataclass(frozen=True)
class Sum(Kernel):
    """sum_m weights[m] kernels[m](x, z). Bandwidths on the same columns share their distances."""

    kernels: Singles
    weights: Many[FiniteFloat]
    name: Literal["sum"] = "sum"

    @property
    def size(self) -> int:
        return len(self.kernels)

    def basis(self, Z: Matrix, dtype: DTypeLike = np.float64) -> Basis:
        return SumBasis(*shared_measures(self.kernels, Z, dtype)).weighted(np.array(self.weights))


def shared_measures(
    kernels: tuple[Kernel, ...], Z: Matrix, dtype: DTypeLike
) -> tuple[list[Basis], list[list[Member]]]:
    """What a `SumBasis` of these kernels is made of, with every weight 1."""
    families: dict[object, list[int]] = {}
    for number, (kernel, spans) in enumerate(map(unwrapped, kernels)):
        key = (kernel.name, spans) if isinstance(kernel, RBF | Laplace) else number
        families.setdefault(key, []).append(number)

    measures: list[Basis] = []
    members = []
    for numbers in families.values():
        family = [unwrapped(kernels[number])[0] for number in numbers]
        first, spans = unwrapped(kernels[numbers[0]])
        if isinstance(first, RBF | Laplace):
            narrowest = max(family, key=lambda kernel: kernel.gamma)
            measures.append(ExponentBasis(narrowest, Z, dtype, columns_of(spans, Z.shape[1])))
            ratios = [kernel.gamma / narrowest.gamma for kernel in family]
        elif isinstance(first, Product) and first.is_rbf:
            measures.append(ExponentBasis(RBF(1.0), Z, dtype, *first.stretches(Z.shape[1])))
            ratios = [1.0]
        else:
            measures.append(kernels[numbers[0]].basis(Z, dtype))
            ratios = [None]
        members.append(list(map(Member, numbers, ratios)))
    return measures, members


@dataclass(frozen=True)
class Product(Kernel):
    """prod_m kernels[m](x, z)"""

    kernels: Singles
    name: Literal["product"] = "product"

    @property
    def size(self) -> int:
        return 1 if self.is_rbf else len(self.kernels)

    @property
    def is_rbf(self) -> bool:
        return all(isinstance(unwrapped(kernel)[0], RBF) for kernel in self.kernels)

    def stretches(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The columns used, and their factors. Exponents add, so RBF kernels multiply to one."""
        gammas = np.zeros(width)
        for kernel, spans in map(unwrapped, self.kernels):
            gammas[columns_of(spans, width)] += kernel.gamma
        used = np.flatnonzero(gammas)
        return used, np.sqrt(gammas[used])

    def basis(self, Z: Matrix, dtype: DTypeLike = np.float64) -> Basis:
        if self.is_rbf:
            return ViewBasis(RBF(1.0), Z, dtype, *self.stretches(Z.shape[1]))
        return ProductBasis([kernel.basis(Z, dtype) for kernel in self.kernels])


@dataclass(frozen=True)
class Pairwise(Kernel):
    """k(a, c) k(b, d) + k(a, d) k(b, c), for rows (a, b) and (c, d) (Ben-Hur and Noble, 2005)."""

    kernel: Sum
    first: Spans
    second: Spans
    name: Literal["pairwise"] = "pairwise"

    @property
    def size(self) -> int:
        return 4 * self.kernel.size

    def basis(self, Z: Matrix, dtype: DTypeLike = np.float64) -> Basis:
        first, second = (columns_of(spans, Z.shape[1]) for spans in (self.first, self.second))
        return PairwiseBasis(self.kernel, Z, dtype, first, second)


AnyKernel = Annotated[
    RBF | Exponential | Laplace | Linear | Polynomial | OnColumns | Sum | Product | Pairwise,
    Field(discriminator="name"),
]
