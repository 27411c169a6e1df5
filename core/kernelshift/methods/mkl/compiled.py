"""Compiled loops for a bank's tiles. Training spends most of its time on exponentials.

Scaling, exp and summing in one pass take a fifth of the time of numpy's four. Prediction keeps to
numpy, as serving does not load numba.
"""

from typing import NamedTuple

import numpy as np

from kernelshift.jit import jit
from kernelshift.solver.loops import power_of_two

compiled = jit(fastmath=True)

# The inner products of this many rows with a tile's columns stay in the processor's cache.
STRIP_ROWS = 32
# This many values stay in the fastest cache while all their bandwidths pass.
RUN = 2048


class Packed(NamedTuple):
    """Kernels whose measures are inner products, between some columns of `left` and of `right`."""

    left: np.ndarray
    right: np.ndarray
    measures: np.ndarray
    """A row each: where its columns start and stop, its first kernel, and its number of rates."""
    rates: np.ndarray
    weights: np.ndarray
    """`rates` and `weights` have an entry for each kernel."""


@compiled
def add_powers(
    values: np.ndarray, rates: np.ndarray, weights: np.ndarray, total: np.ndarray
) -> None:
    """total += sum_m weights[m] 2^(rates[m] values). With no rate, weights[0] values."""
    flat, out = values.reshape(-1), total.reshape(-1)
    for start in range(0, len(flat), RUN):
        run, sums = flat[start : start + RUN], out[start : start + RUN]
        if not len(rates):
            weight = weights[0]
            for j in range(len(run)):
                sums[j] += weight * run[j]
        for m in range(len(rates)):
            rate, weight = rates[m], weights[m]
            for j in range(len(run)):
                sums[j] += weight * power_of_two(rate * run[j])


@compiled
def power_sums(values: np.ndarray, rates: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The row sums of 2^(rate values) .* factors for each rate, or else of values .* factors.

    `factors` is as large as `values`, or a single row.
    """
    out = np.empty((max(len(rates), 1), len(values)))
    for i in range(len(values)):
        row, own = values[i], factors[i % len(factors)]
        if not len(rates):
            total = np.float32(0)
            for j in range(len(row)):
                total += own[j] * row[j]
            out[0, i] = total
        for m in range(len(rates)):
            rate, total = rates[m], np.float32(0)
            for j in range(len(row)):
                total += own[j] * power_of_two(rate * row[j])
            out[m, i] = total
    return out


@compiled
def _transposed(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    out = np.empty((X.shape[1], len(rows)), X.dtype)
    for j in range(len(rows)):
        for k in range(X.shape[1]):
            out[k, j] = X[rows[j], k]
    return out


@compiled
def fused_block(bank: Packed, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The weighted sum of the kernels between these rows and columns."""
    right, out = _transposed(bank.right, columns), np.zeros((len(rows), len(columns)), np.float32)
    scratch = np.empty((STRIP_ROWS, len(columns)), np.float32)
    for top in range(0, len(rows), STRIP_ROWS):
        left = _transposed(bank.left, rows[top : top + STRIP_ROWS])
        values, total = scratch[: left.shape[1]], out[top : top + STRIP_ROWS]
        for start, stop, first, n_rates in bank.measures:
            np.dot(left[start:stop].T, right[start:stop], values)
            add_powers(values, bank.rates[first : first + n_rates], bank.weights[first:], total)
    return out


@compiled
def fused_row_sums(
    bank: Packed, rows: np.ndarray, columns: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """The row sums of each kernel's values times `factors`, as in `power_sums`."""
    right, out = _transposed(bank.right, columns), np.empty((len(bank.rates), len(rows)))
    scratch = np.empty((STRIP_ROWS, len(columns)), np.float32)
    for top in range(0, len(rows), STRIP_ROWS):
        left = _transposed(bank.left, rows[top : top + STRIP_ROWS])
        values = scratch[: left.shape[1]]
        own = factors if len(factors) == 1 else factors[top : top + STRIP_ROWS]
        for start, stop, first, n_rates in bank.measures:
            np.dot(left[start:stop].T, right[start:stop], values)
            sums = power_sums(values, bank.rates[first : first + n_rates], own)
            for m in range(len(sums)):
                for i in range(len(values)):
                    out[first + m, top + i] = sums[m, i]
    return out
