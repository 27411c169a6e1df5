"""Compiled versions of `kernels.loops`, in which training spends most of its time."""

from math import factorial, log

import numpy as np
from scipy import sparse

from kernelshift.jit import jit
from kernelshift.kernels.loops import LOG2_E, LOWEST_EXPONENT, Loops

compiled = jit(fastmath={"contract", "reassoc", "nnan", "nsz"})

LOWEST_POWER = np.float32(LOWEST_EXPONENT / log(2))
# Taylor's series of 2^u, highest term first. For |u| <= 1/2 it is exact to float32's precision.
SERIES = tuple(np.float32(log(2) ** k / factorial(k)) for k in range(7, -1, -1))


class CompiledLoops(Loops):
    min_unclipped = np.inf

    def exp(self, values: np.ndarray, in_range: bool = False) -> np.ndarray:
        if values.dtype != np.float32 or not values.flags.c_contiguous:
            return super().exp(values, in_range)
        _exp(values.ravel())
        return values

    def add_product(self, out: np.ndarray, A: sparse.csr_array, B: sparse.csr_array) -> None:
        _add_product(out, *csr_parts(A), *csr_parts(B))

    def distances(self, A: np.ndarray, B: np.ndarray, metric: str) -> np.ndarray:
        if metric != "cityblock":
            return super().distances(A, B, metric)
        return _cityblock(A.copy(), B.T.copy())


COMPILED = CompiledLoops()


def csr_parts(X: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Values, columns and row starts. Unsigned positions spare a loop the check for negatives."""
    return X.data, X.indices.astype(np.uint32), X.indptr.astype(np.uint64)


@compiled
def power_of_two(x: np.float32) -> np.float32:
    """2^x for x <= 0. Unlike a call to exp, this compiles to vector instructions.

    Loops of other modules call it too, and numba's cache keeps their old copy if it is changed.
    """
    x = min(max(x, LOWEST_POWER), np.float32(0))
    whole = np.rint(x)
    value = np.float32(0)
    for coefficient in SERIES:
        value = value * (x - whole) + coefficient
    # Adding to the bits of its exponent multiplies it by 2^whole.
    bits = np.float32(value).view(np.int32) + (np.int32(whole) << np.int32(23))
    return np.int32(bits).view(np.float32)


@compiled
def _exp(values: np.ndarray) -> None:
    for k in range(len(values)):
        values[k] = power_of_two(values[k] * LOG2_E)


@compiled
def _add_product(
    out: np.ndarray,
    a_values: np.ndarray,
    a_columns: np.ndarray,
    a_starts: np.ndarray,
    b_values: np.ndarray,
    b_columns: np.ndarray,
    b_starts: np.ndarray,
) -> None:
    for i in range(len(out)):
        row = out[i]
        for entry in range(a_starts[i], a_starts[i + 1]):
            value, inner = a_values[entry], a_columns[entry]
            for k in range(b_starts[inner], b_starts[inner + 1]):
                row[b_columns[k]] += value * b_values[k]


@compiled
def _cityblock(A: np.ndarray, B_transposed: np.ndarray) -> np.ndarray:
    out = np.zeros((len(A), B_transposed.shape[1]))
    # These many columns of B stay in the processor's cache while all of A passes.
    for first in range(0, A.shape[1], 32):
        for i in range(len(A)):
            row = out[i]
            for column in range(first, min(first + 32, A.shape[1])):
                value, others = A[i, column], B_transposed[column]
                for j in range(len(row)):
                    row[j] += abs(value - others[j])
    return out
