"""The solver's compiled loops. With c = a .* y for the dual variables a, they minimise

    1/2 c'Kc + (p .* y)'c,    lower <= c <= upper,    sum of c fixed in each group

and keep v = -(Kc + p .* y), the negative gradient. A pair of rows in one group can improve the
objective if one can rise, the other can fall, and the first has the larger v.
"""

import numpy as np
from numba import njit

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "arcp"})

INDEX_BITS = 12
MAX_VARIABLES = 1 << INDEX_BITS
INDEX_MASK = MAX_VARIABLES - 1
LARGEST = np.iinfo(np.int64).max
MIN_CURVATURE = 1e-12


@compiled
def _ranked(value: float, index: int) -> int:
    """An integer that sorts like `value` and carries `index` in its last bits.

    A search for the largest such integer compiles to vector instructions; an argmax does not.
    """
    bits = int(np.float64(value).view(np.int64))
    return ((bits ^ ((bits >> 63) & LARGEST)) & ~INDEX_MASK) | int(np.int64(index))


@compiled
def _load_row(K: np.ndarray, index: np.ndarray, P: np.ndarray, i: int, out: np.ndarray) -> None:
    """Row i of K[index][:, index] - P'P."""
    source = K[index[i]]
    if len(P) == 0:
        for k in range(len(index)):
            out[k] = source[index[k]]
        return
    exact = np.zeros(len(index))
    for direction in P:
        for k in range(len(index)):
            exact[k] += direction[i] * direction[k]
    for k in range(len(index)):
        out[k] = source[index[k]] - exact[k]


@compiled
def optimise(
    K: np.ndarray,
    index: np.ndarray,
    P: np.ndarray,
    diagonal: np.ndarray,
    c: np.ndarray,
    v: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    group_starts: np.ndarray,
    tol: float,
    max_steps: int,
) -> int:
    """Run SMO on the kernel K[index][:, index] - P'P, changing c and v. Returns the steps taken.

    Variables are sorted by group. Pairs are chosen as in Fan, Chen and Lin (2005).
    """
    n = len(c)
    rows = np.empty((n, n), K.dtype)  # Filled from the top, as SMO touches few of them.
    slot = np.full(n, -1)
    loaded = 0
    can_rise, can_fall = c < upper, c > lower

    for step in range(max_steps):
        i, gap, first, last = -1, tol, np.uint64(0), np.uint64(0)
        for group in range(len(group_starts) - 1):
            highest, lowest = -LARGEST, LARGEST
            for k in range(group_starts[group], group_starts[group + 1]):
                rank = _ranked(v[k], k)
                highest = max(highest, rank if can_rise[k] else -LARGEST)
                lowest = min(lowest, rank if can_fall[k] else LARGEST)
            if highest > -LARGEST and lowest < LARGEST:
                spread = v[highest & INDEX_MASK] - v[lowest & INDEX_MASK]
                if spread > gap:
                    i, gap = highest & INDEX_MASK, spread
                    first, last = group_starts[group], group_starts[group + 1]
        if i < 0:
            return step

        if slot[i] < 0:
            slot[i], loaded = loaded, loaded + 1
            _load_row(K, index, P, i, rows[slot[i]])
        row_i, v_i, diagonal_i = np.uint64(slot[i]), v[i], diagonal[i]
        best = -1
        for k in range(first, last):
            slope = v_i - v[k]
            curvature = max(diagonal_i + diagonal[k] - 2.0 * rows[row_i, k], MIN_CURVATURE)
            rank = _ranked(slope * slope / curvature, k)
            best = max(best, rank if can_fall[k] & (slope > 0) else -1)
        j = best & INDEX_MASK
        if slot[j] < 0:
            slot[j], loaded = loaded, loaded + 1
            _load_row(K, index, P, j, rows[slot[j]])
        row_j = np.uint64(slot[j])

        curvature = max(diagonal_i + diagonal[j] - 2.0 * rows[row_i, j], MIN_CURVATURE)
        room_i, room_j = upper[i] - c[i], c[j] - lower[j]
        t = min((v_i - v[j]) / curvature, room_i, room_j)
        c[i] = upper[i] if t == room_i else c[i] + t
        c[j] = lower[j] if t == room_j else c[j] - t
        can_rise[i], can_fall[i] = c[i] < upper[i], c[i] > lower[i]
        can_rise[j], can_fall[j] = c[j] < upper[j], c[j] > lower[j]
        for k in range(n):
            v[k] -= t * (np.float64(rows[row_i, k]) - rows[row_j, k])
    return max_steps


@compiled
def extremes(
    c: np.ndarray, v: np.ndarray, lower: np.ndarray, upper: np.ndarray, group_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In each group, the highest v that can rise and the lowest v that can fall."""
    groups = len(group_starts) - 1
    highest, lowest = np.empty(groups), np.empty(groups)
    for group in range(groups):
        high, low = -np.inf, np.inf
        for k in range(group_starts[group], group_starts[group + 1]):
            high = max(high, v[k] if c[k] < upper[k] else -np.inf)
            low = min(low, v[k] if c[k] > lower[k] else np.inf)
        highest[group], lowest[group] = high, low
    return highest, lowest


@compiled
def violations(
    c: np.ndarray,
    v: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    group_starts: np.ndarray,
    highest: np.ndarray,
    lowest: np.ndarray,
) -> np.ndarray:
    """The steepest slope that each variable has with any partner, if it rises and if it falls."""
    slopes = np.empty((2, len(c)))
    for group in range(len(group_starts) - 1):
        high, low = highest[group], lowest[group]
        for k in range(group_starts[group], group_starts[group + 1]):
            slopes[0, k] = v[k] - low if c[k] < upper[k] else -np.inf
            slopes[1, k] = high - v[k] if c[k] > lower[k] else -np.inf
    return slopes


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
