"""A head start for SMO on the linear kernel: dual coordinate descent (Hsieh et al., 2008).

A step costs only the row's nonzeros, since w is kept explicitly. The constraint that the c sum to
zero is met by an augmented Lagrangian, whose multiplier is the bias.
"""

import numpy as np
from scipy import sparse

from kernelshift.jit import jit
from kernelshift.kernels.rows import Rows
from kernelshift.solver.loops import csr_parts

MAX_PASSES = 100


def descend(
    rows: Rows, P: np.ndarray, diagonal: np.ndarray, y: np.ndarray, C: np.ndarray, tol: float
) -> np.ndarray:
    """Nearly the SVM's c = a .* y, for the kernel `rows rows' - P P'`. They sum to nearly zero."""
    tail = sparse.csr_array((len(rows), 1)) if rows.tail is None else rows.tail
    return _descend(
        np.ascontiguousarray(rows.head, np.float64),
        *csr_parts(tail.astype(np.float64, copy=False)),
        tail.shape[1],
        np.ascontiguousarray(P),
        diagonal,
        y,
        C,
        tol,
    )


@jit(fastmath={"contract", "reassoc"})
def _descend(
    head: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    tail_width: int,
    P: np.ndarray,
    diagonal: np.ndarray,
    y: np.ndarray,
    C: np.ndarray,
    tol: float,
) -> np.ndarray:
    n = len(y)
    c, order = np.zeros(n), np.arange(n)
    w_head, w_tail, w_removed = np.zeros(head.shape[1]), np.zeros(tail_width), np.zeros(P.shape[1])
    penalty = max(0.1 * diagonal.mean(), 1e-12)
    multiplier, total = 0.0, 0.0
    active, worst_before, visits, random = n, np.inf, 0, 1

    while visits < MAX_PASSES * n:
        for place in range(active):
            random = random * 48271 % 2147483647
            other = place + random % (active - place)
            order[place], order[other] = order[other], order[place]
        visits += max(active, n // 20)
        worst, kept = 0.0, 0
        for place in range(active):
            i = order[place]
            score = multiplier + penalty * total
            for k in range(len(w_head)):
                score += head[i, k] * w_head[k]
            for k in range(starts[i], starts[i + 1]):
                score += values[k] * w_tail[columns[k]]
            for k in range(len(w_removed)):
                score -= P[i, k] * w_removed[k]
            slope = y[i] - score
            lower, upper = min(0.0, y[i] * C[i]), max(0.0, y[i] * C[i])
            blocked = c[i] >= upper if slope > 0 else c[i] <= lower
            # A row pressed firmly against its bound sits out until the others have converged.
            if not (blocked and abs(slope) > worst_before):
                order[kept], order[place] = order[place], order[kept]
                kept += 1
            if blocked:
                continue
            worst = max(worst, abs(slope))
            new = min(max(c[i] + slope / (max(diagonal[i], 0.0) + penalty), lower), upper)
            step, c[i] = new - c[i], new
            total += step
            for k in range(len(w_head)):
                w_head[k] += step * head[i, k]
            for k in range(starts[i], starts[i + 1]):
                w_tail[columns[k]] += step * values[k]
            for k in range(len(w_removed)):
                w_removed[k] += step * P[i, k]
        multiplier += penalty * total
        if max(worst, 10 * penalty * abs(total)) > tol / 4 and kept:
            active, worst_before = kept, worst
        elif active < n:
            active, worst_before = n, np.inf
        else:
            break
    return c
