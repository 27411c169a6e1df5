"""Compiled reads of a stored kernel matrix, at unsigned positions."""

import numpy as np

from kernelshift.jit import jit

compiled = jit(fastmath={"contract"})


@compiled
def gathered(K: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> np.ndarray:
    """K[rows][:, columns], written to `out`."""
    for i in range(len(rows)):
        source, row = K[rows[i]], out[i]
        for j in range(len(columns)):
            row[j] = source[columns[j]]
    return out


@compiled
def gathered_product(
    K: np.ndarray, rows: np.ndarray, columns: np.ndarray, coef: np.ndarray
) -> np.ndarray:
    """K[rows][:, columns] @ coef for a symmetric K, summed in float64."""
    out = np.zeros(len(rows))
    if 4 * len(rows) < K.shape[1]:
        for j in range(len(columns)):
            source, weight = K[columns[j]], coef[j]
            for k in range(len(rows)):
                out[k] += weight * source[rows[k]]
        return out
    # Whole rows stream from memory faster than a good part of them can be picked out.
    whole = np.zeros(K.shape[1])
    for j in range(len(columns)):
        source, weight = K[columns[j]], coef[j]
        for k in range(len(whole)):
            whole[k] += weight * source[k]
    for k in range(len(rows)):
        out[k] = whole[rows[k]]
    return out
