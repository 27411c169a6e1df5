"""Compiled loops for a bank's tiles. Training spends most of its time on exponentials.

Scaling, exp and summing in one pass take a fifth of the time of numpy's four. Prediction keeps to
numpy, as serving does not load numba.
"""

from math import factorial, log

import numpy as np
from numba import njit
from numpy.typing import DTypeLike

from kernelshift.arrays import Matrix
from kernelshift.kernels.base import Basis
from kernelshift.kernels.combined import Member, Parallel, SumBasis
from kernelshift.kernels.standard import LOWEST_EXPONENT

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath=True)

LOWEST_POWER = np.float32(LOWEST_EXPONENT / log(2))
# Taylor's series of 2^u, highest term first. For |u| <= 1/2 it is exact to float32's precision.
SERIES = tuple(np.float32(log(2) ** k / factorial(k)) for k in range(7, -1, -1))


class CompiledSum(SumBasis):
    def block(self, a: Parallel, b: Parallel) -> np.ndarray:
        if self.dtype != np.float32:
            return super().block(a, b)
        total = np.zeros((len(a), len(b)), self.dtype)
        for family, values in self.measured(a, b):
            if family[0].ratio is None:
                values *= family[0].weight
                total += values
            else:
                weights = np.array([member.weight for member in family], np.float32)
                _add_powers(values, _rates(family), weights, total)
        return total

    def row_sums(self, a: Parallel, b: Parallel, factors: np.ndarray) -> np.ndarray:
        """Of each member's block times `factors`, which is as large or a single row."""
        out = np.empty((sum(map(len, self.members)), len(a)))
        for family, values in self.measured(a, b):
            if family[0].ratio is None or self.dtype != np.float32:
                for member, tile in self.members_of(family, values):
                    out[member.number] = np.vecdot(tile, factors)
            else:
                numbers = [member.number for member in family]
                out[numbers] = _power_sums(values, _rates(family), factors)
        return out


class StoredBasis(Basis):
    """Looks values up in a matrix. Prepared rows are positions in it."""

    costly = False

    def __init__(self, K: np.ndarray, dtype: DTypeLike, rounding: np.ndarray) -> None:
        self.K = K
        self.dtype = np.dtype(dtype)
        self.errors = rounding
        # Unsigned, so that the compiled loop need not check for negative positions.
        self.rows = np.arange(len(K), dtype=np.uint32)

    def prepare(self, X: Matrix) -> np.ndarray:
        return X

    def block(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        out = np.empty((len(a), len(b)), self.dtype)
        _gather(self.K, a, b, out)
        return out

    def diagonal(self, a: np.ndarray) -> np.ndarray:
        return self.K.diagonal()[a]

    def rounding(self, a: np.ndarray) -> np.ndarray:
        return self.errors[a]


def _rates(family: list[Member]) -> np.ndarray:
    return (np.array([member.ratio for member in family]) / log(2)).astype(np.float32)


@compiled
def _power(x: np.float32) -> np.float32:
    """2^x for x <= 0. Unlike a call to exp, this compiles to vector instructions."""
    x = min(max(x, LOWEST_POWER), np.float32(0))
    whole = np.rint(x)
    value = np.float32(0)
    for coefficient in SERIES:
        value = value * (x - whole) + coefficient
    # Adding to the bits of its exponent multiplies it by 2^whole.
    bits = np.float32(value).view(np.int32) + (np.int32(whole) << np.int32(23))
    return np.int32(bits).view(np.float32)


@compiled
def _add_powers(
    values: np.ndarray, rates: np.ndarray, weights: np.ndarray, total: np.ndarray
) -> None:
    """total += sum_m weights[m] 2^(rates[m] values)."""
    for i in range(len(values)):
        row, out = values[i], total[i]
        for m in range(len(rates)):
            rate, weight = rates[m], weights[m]
            for j in range(len(row)):
                out[j] += weight * _power(rate * row[j])


@compiled
def _power_sums(values: np.ndarray, rates: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """For each rate, the row sums of 2^(rate values) .* factors."""
    out = np.empty((len(rates), len(values)))
    for i in range(len(values)):
        row, own = values[i], factors[i % len(factors)]
        for m in range(len(rates)):
            rate, total = rates[m], np.float32(0)
            for j in range(len(row)):
                total += own[j] * _power(rate * row[j])
            out[m, i] = total
    return out


@compiled
def _gather(K: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        source, row = K[rows[i]], out[i]
        for j in range(len(columns)):
            row[j] = source[columns[j]]
