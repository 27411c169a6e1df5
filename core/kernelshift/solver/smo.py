"""The solver's compiled loops. With c = a .* y for the dual variables a, they minimise

    1/2 c'Kc + (p .* y)'c,    lower <= c <= upper,    sum of c fixed in each group

and keep v = -(Kc + p .* y), the negative gradient. A pair of rows in one group can improve the
objective if one can rise, the other can fall, and the first has the larger v.

They call each other, so they share a file: numba's cache does not notice changes in another. They
spell out their loops, as numba takes seconds to compile array assignments and fancy indexing.
"""

from typing import NamedTuple

import numpy as np

from kernelshift.jit import jit

compiled = jit(fastmath={"contract", "arcp", "nsz"})

INDEX_BITS = 12
MAX_VARIABLES = 1 << INDEX_BITS
INDEX_MASK = MAX_VARIABLES - 1
LARGEST = np.iinfo(np.int64).max
MIN_CURVATURE = 1e-12
# Variables that rest at a bound are set aside (shrinking) once under this share is active,
SHRINK_WHEN_ACTIVE = 0.6
# and are checked again when the gap of the others has fallen to this share.
SHRUNK_PROGRESS = 0.05
MIN_STEPS_BETWEEN_CHECKS = 200


class Square(NamedTuple):
    """The matrix `K[positions][:, positions] - P'P`, and its diagonal."""

    K: np.ndarray
    positions: np.ndarray
    P: np.ndarray
    diagonal: np.ndarray


class Variables(NamedTuple):
    """The variables, by group. Group g is `group_starts[g]:group_starts[g + 1]` (unsigned)."""

    c: np.ndarray
    v: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    group_starts: np.ndarray


@compiled
def _pick(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    out = np.empty(len(chosen), values.dtype)
    for k in range(len(chosen)):
        out[k] = values[chosen[k]]
    return out


@compiled
def take(variables: Variables, chosen: np.ndarray) -> Variables:
    """A copy of the variables at these sorted positions."""
    c, v, lower, upper, group_starts = variables
    starts, before = np.empty(len(group_starts), np.uint64), 0
    for group in range(len(starts)):
        while before < len(chosen) and chosen[before] < group_starts[group]:
            before += 1
        starts[group] = before
    return Variables(
        _pick(c, chosen), _pick(v, chosen), _pick(lower, chosen), _pick(upper, chosen), starts
    )


@compiled
def _take_square(square: Square, chosen: np.ndarray) -> Square:
    P = np.empty((len(square.P), len(chosen)))
    for direction in range(len(P)):
        for k in range(len(chosen)):
            P[direction, k] = square.P[direction, chosen[k]]
    return Square(square.K, _pick(square.positions, chosen), P, _pick(square.diagonal, chosen))


@compiled
def _sortable(bits: int) -> int:
    """An integer that sorts like the float64 with these bits. The map is its own inverse.

    A search for the largest such integer compiles to vector instructions; one of floats does not.
    """
    return bits ^ ((bits >> 63) & LARGEST)


@compiled
def _ranked(value: float, index: int) -> int:
    """An integer that sorts like `value` and carries `index` in its last bits."""
    return (_sortable(np.float64(value).view(np.int64)) & ~INDEX_MASK) | int(np.int64(index))


@compiled
def _load_row(square: Square, i: int, out: np.ndarray) -> None:
    K, positions, P, _ = square
    source = K[positions[i]]
    if len(P) == 0:
        for k in range(len(out)):
            out[k] = source[positions[k]]
        return
    exact = np.empty(len(out))
    for k in range(len(out)):
        exact[k] = source[positions[k]]
    for direction in P:
        for k in range(len(out)):
            exact[k] -= direction[i] * direction[k]
    for k in range(len(out)):
        out[k] = exact[k]


@compiled
def _subtract_product(square: Square, coef: np.ndarray, v: np.ndarray) -> None:
    """v -= square @ coef."""
    K, positions, P, _ = square
    for i in range(len(v)):
        source, weight = K[positions[i]], coef[i]
        if weight != 0:
            for k in range(len(v)):
                v[k] -= weight * source[positions[k]]
    for direction in P:
        along = 0.0
        for k in range(len(v)):
            along += direction[k] * coef[k]
        for k in range(len(v)):
            v[k] += along * direction[k]


@compiled
def _pair_steps(
    square: Square, rows: np.ndarray, slot: np.ndarray, variables: Variables, tol: float, limit: int
) -> int:
    """Pairs are chosen as in Fan, Chen and Lin (2005). Row i, once loaded, is `rows[slot[i]]`."""
    c, v, lower, upper, group_starts = variables
    diagonal, loaded = square.diagonal, 0
    can_rise, can_fall = np.empty(len(c), np.bool_), np.empty(len(c), np.bool_)
    for k in range(len(c)):
        can_rise[k], can_fall[k] = c[k] < upper[k], c[k] > lower[k]
        loaded += slot[k] >= 0

    for step in range(limit):
        i, gap, first, last = int(np.int64(-1)), tol, np.uint64(0), np.uint64(0)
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
            _load_row(square, i, rows[slot[i]])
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
            _load_row(square, j, rows[slot[j]])
        row_j = np.uint64(slot[j])

        curvature = max(diagonal_i + diagonal[j] - 2.0 * rows[row_i, j], MIN_CURVATURE)
        room_i, room_j = upper[i] - c[i], c[j] - lower[j]
        t = min((v_i - v[j]) / curvature, room_i, room_j)
        c[i] = upper[i] if t == room_i else c[i] + t
        c[j] = lower[j] if t == room_j else c[j] - t
        can_rise[i], can_fall[i] = c[i] < upper[i], c[i] > lower[i]
        can_rise[j], can_fall[j] = c[j] < upper[j], c[j] > lower[j]
        for k in range(len(v)):
            v[k] -= t * (np.float64(rows[row_i, k]) - rows[row_j, k])
    return limit


@compiled
def _empty_cache(square: Square) -> tuple[np.ndarray, np.ndarray]:
    """It is filled from the top, as SMO touches few of the rows."""
    n = len(square.positions)
    return np.empty((n, n), square.K.dtype), np.full(n, -1)


@compiled
def optimise(square: Square, variables: Variables, tol: float, limit: int) -> int:
    """Run SMO on at most MAX_VARIABLES variables, changing c and v. Returns the steps taken."""
    c, v = variables.c, variables.v
    rows, slot = _empty_cache(square)
    steps, batch = 0, max(len(c) // 2, MIN_STEPS_BETWEEN_CHECKS)
    while steps < limit:
        taken = _pair_steps(square, rows, slot, variables, tol, min(batch, limit - steps))
        steps += taken
        if taken < batch:
            break
        gap, _, active = violations(variables)
        if gap > tol and len(active) < SHRINK_WHEN_ACTIVE * len(c):
            inner, part = _take_square(square, active), take(variables, active)
            inner_rows, inner_slot = _empty_cache(inner)
            goal = max(tol, SHRUNK_PROGRESS * gap)
            steps += _pair_steps(inner, inner_rows, inner_slot, part, goal, limit - steps)
            change = np.zeros(len(c))
            for k in range(len(active)):
                change[active[k]], c[active[k]] = part.c[k] - c[active[k]], part.c[k]
            _subtract_product(square, change, v)
            batch = MIN_STEPS_BETWEEN_CHECKS
    return steps


@compiled
def _extremes(variables: Variables, group: int) -> tuple[float, float]:
    """The highest v that can rise and the lowest v that can fall; infinite if there is none."""
    c, v, lower, upper, group_starts = variables
    infinity = np.float64(np.inf).view(np.int64)
    highest, lowest = ~infinity, infinity
    for k in range(group_starts[group], group_starts[group + 1]):
        rank = _sortable(np.float64(v[k]).view(np.int64))
        highest = max(highest, rank if c[k] < upper[k] else ~infinity)
        lowest = min(lowest, rank if c[k] > lower[k] else infinity)
    high, low = np.int64(_sortable(highest)), np.int64(_sortable(lowest))
    return float(high.view(np.float64)), float(low.view(np.float64))


@compiled
def violations(variables: Variables) -> tuple[float, np.ndarray, np.ndarray]:
    """The steepest slope of any pair, and of each variable if it rises and if it falls. Last, the
    active variables: those whose better slope is not negative."""
    c, v, lower, upper, group_starts = variables
    gap, slopes = -np.inf, np.empty((2, len(c)))
    rising, falling = slopes[0], slopes[1]
    for group in range(len(group_starts) - 1):
        high, low = _extremes(variables, group)
        gap = max(gap, high - low)
        for k in range(group_starts[group], group_starts[group + 1]):
            rising[k] = v[k] - low if c[k] < upper[k] else -np.inf
            falling[k] = high - v[k] if c[k] > lower[k] else -np.inf
    active, count = np.empty(len(c), np.intp), 0
    for k in range(len(c)):
        active[count] = k
        count += max(rising[k], falling[k]) >= 0
    return gap, slopes, active[:count]


@compiled
def settle(variables: Variables) -> np.ndarray:
    """Each group's bias: its mean v over free variables, or else the middle of the range allowed.

    First, variables that rounding left beside a bound are put on it, or they would count as free.
    """
    c, v, lower, upper, group_starts = variables
    noise, biases = 0.0, np.empty(len(group_starts) - 1)
    for value in c:
        noise = max(noise, 1e-10 * abs(value))
    for group in range(len(biases)):
        total, count = 0.0, 0
        for k in range(group_starts[group], group_starts[group + 1]):
            if c[k] - lower[k] <= noise or upper[k] - c[k] <= noise:
                c[k] = lower[k] if c[k] - lower[k] <= upper[k] - c[k] else upper[k]
            else:
                total, count = total + v[k], count + 1
        if not count:
            for limit in _extremes(variables, group):
                if np.isfinite(limit):
                    total, count = total + limit, count + 1
        biases[group] = total / max(count, 1)
    return biases


@compiled
def made_feasible(c: np.ndarray, y: np.ndarray, C: np.ndarray) -> np.ndarray:
    """The a nearby that is within the bounds and gives both classes the same sum."""
    a, excess = np.empty(len(c)), 0.0
    for k in range(len(a)):
        a[k] = min(max(c[k] * y[k], 0.0), C[k])
        excess += a[k] * y[k]
    heavier, left = 1.0 if excess > 0 else -1.0, abs(excess)
    # Taking it from as few rows as possible, and free ones first, leaves the rest at their bounds.
    for also_bounded in (False, True):
        for k in range(len(a)):
            if left > 0 and y[k] == heavier and (also_bounded or a[k] < C[k]):
                cut = min(left, a[k])
                a[k], left = a[k] - cut, left - cut
    return a


@compiled
def optimise_pairs(
    square: Square,
    starts: np.ndarray,
    rows: np.ndarray,
    y: np.ndarray,
    C: np.ndarray,
    c: np.ndarray,
    tol: float,
    limit: int,
) -> np.ndarray:
    """Solve SVMs on parts of one square, from c as a start and into it.

    Pair d has the entries `starts[d]:starts[d + 1]` of rows, y, C and c. Returns a row for each:
    its bias, its objective and the steps taken.
    """
    results = np.zeros((len(starts) - 1, 3))
    for pair in range(len(results)):
        own = slice(starts[pair], starts[pair + 1])
        coef, signs, bounds = c[own], y[own], C[own]
        a, n = made_feasible(coef, signs, bounds), len(coef)
        v, lower, upper, one_group = np.empty(n), np.empty(n), np.empty(n), np.empty(2, np.uint64)
        one_group[0], one_group[1] = 0, n
        for k in range(n):
            coef[k], v[k] = a[k] * signs[k], signs[k]
            lower[k], upper[k] = min(signs[k] * bounds[k], 0.0), max(signs[k] * bounds[k], 0.0)
        part = _take_square(square, rows[own])
        variables = Variables(coef, v, lower, upper, one_group)
        _subtract_product(part, coef, v)
        results[pair, 2] = optimise(part, variables, tol, limit)
        results[pair, 0] = settle(variables)[0]
        for k in range(n):
            results[pair, 1] -= coef[k] * (v[k] + signs[k]) / 2
    return results
