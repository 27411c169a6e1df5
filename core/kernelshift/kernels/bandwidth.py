"""Bandwidths from the data, and kernels from their names."""

from typing import Literal

import numpy as np

from kernelshift.arrays import Matrix, sample_rows, stack_rows
from kernelshift.errors import InvalidInput
from kernelshift.kernels.rows import squared_norms
from kernelshift.kernels.standard import (
    RBF,
    DifferenceBasis,
    Laplace,
    Linear,
    Polynomial,
    SquaredDistanceBasis,
)

MEDIAN_ROWS = 1000
KernelName = Literal["rbf", "linear", "poly", "laplace"]


def pairwise_distances(X: Matrix, norm: Literal["l2", "l1"] = "l2") -> np.ndarray:
    """The nonzero distances between rows of X, each pair once. For a sample: it is quadratic."""
    above = ~np.tri(X.shape[0], dtype=bool)
    if norm == "l1":
        l1 = DifferenceBasis(X, np.float64, 1.0, "cityblock")
        distances = l1.distances(l1.rows, l1.rows)[above]
        return distances[distances > 0]
    l2 = SquaredDistanceBasis(X, np.float64)
    squared = l2.square(l2.rows)
    # Between equal rows, cancellation leaves a remainder in proportion to their norm.
    above &= squared > 100 * l2.rounding(l2.rows)[:, None]
    return np.sqrt(squared[above])


def median_distance(X: Matrix, rng: np.random.Generator, norm: Literal["l2", "l1"] = "l2") -> float:
    """The median nonzero distance among at most 1,000 random rows; 1 if there is none."""
    distances = pairwise_distances(sample_rows(X, MEDIAN_ROWS, rng), norm)
    return float(np.median(distances, overwrite_input=True)) if len(distances) else 1.0


def make_kernel(
    name: KernelName,
    domains: list[Matrix],
    rng: np.random.Generator,
    *,
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
) -> RBF | Linear | Polynomial | Laplace:
    """The kernel of that name. Without `gamma`, it is set from the pooled rows of `domains`."""
    if name == "linear":
        return Linear()
    if gamma is None:
        pooled = stack_rows([sample_rows(X, MEDIAN_ROWS, rng) for X in domains])
        with np.errstate(all="ignore"):
            if name == "poly":
                # With a mean, one outlying row would flatten the kernel for all others.
                lengths = squared_norms(pooled.astype(np.float64))
                gamma = 1 / np.median(lengths[lengths > 0]) if lengths.any() else 1.0
            elif name == "laplace":
                gamma = 1 / median_distance(pooled, rng, "l1")
            else:
                gamma = 0.5 / np.square(median_distance(pooled, rng))
        if not 0 < gamma < np.inf:
            raise InvalidInput("The values are too large or too small for a kernel. Rescale them.")
    if name == "poly":
        return Polynomial(gamma, degree, coef0)
    return Laplace(gamma) if name == "laplace" else RBF(gamma)
