"""Representative sets of approximate extreme points (AESVM; Nandan et al., 2014).

In feature space, every row is within a small distance of a convex combination of its block's
representatives, and hands its weight over to them in those proportions.
"""

import numpy as np
from scipy import sparse

from kernelshift.jit import jit
from kernelshift.parallel import map_threads
from kernelshift.solver import Gram, MatrixGram, Problem, solve

compiled = jit(fastmath={"contract", "reassoc", "arcp"})

BLOCK_ROWS = 1000
# A row whose case is not clear after this many steps becomes a representative.
MAX_STEPS = 200
MIN_CURVATURE = 1e-12


def representation(gram: Gram, blocks: list[np.ndarray], tol: float) -> sparse.csr_array:
    """Gamma', of shape (rows, rows): column i holds the shares that row i hands over.

    So `representation(...) @ weight` gives the new weights, which are zero but for representatives.
    A row's squared distance from its combination is at most `tol` times the mean k(x, x).
    """
    eps = tol * gram.diagonal.mean()

    def entries(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        members, shares = _represent(gram.take(rows), eps)
        member, row = np.nonzero(shares)
        return shares[member, row], rows[members[member]], rows[row]

    shares, takers, givers = map(np.concatenate, zip(*map_threads(entries, blocks), strict=True))
    return sparse.csr_array((shares, (takers, givers)), shape=(len(gram), len(gram)))


def nearby_blocks(gram: Gram, kinds: np.ndarray) -> list[np.ndarray]:
    """All rows, in blocks of at most BLOCK_ROWS that lie close together and are of one kind."""
    order = np.argsort(kinds, kind="stable")
    pending, blocks = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1), []
    while pending:
        rows = pending.pop()
        if len(rows) <= BLOCK_ROWS:
            blocks.append(rows)
            continue
        # From an anchor at the edge, the median distance cuts across the rows, not around it.
        anchor = rows[_distances(gram, rows[0], rows).argmax()]
        half = len(rows) // 2
        pending += np.split(rows[np.argpartition(_distances(gram, anchor, rows), half)], [half])
    return blocks


def _distances(gram: Gram, anchor: int, rows: np.ndarray) -> np.ndarray:
    """Squared distances in feature space, up to a constant."""
    return gram.diagonal[rows] - 2 * gram.product(np.array([anchor]), np.ones(1), rows)


def _represent(gram: Gram, eps: float) -> tuple[np.ndarray, np.ndarray]:
    """A block's representatives, and the shares of shape (representatives, rows)."""
    count = len(gram)
    K, positions, _ = gram.precise().block(np.arange(count))
    if len(K) > count or (positions != np.arange(count)).any():
        K = K[np.ix_(positions, positions)]
    stored = MatrixGram(K)
    # The smallest enclosing ball. Its gradient is minus half the distance from the centre.
    problem = Problem(
        np.ones(count), np.ones(count), -stored.diagonal / 2, start=np.eye(1, count)[0]
    )
    ball = solve(stored, problem, max(eps, np.finfo(float).tiny))
    on_ball = np.flatnonzero(ball.a)
    order = _coarse_to_fine(stored.K, stored.diagonal, on_ball)
    return _sweep(stored.K, stored.diagonal, order, len(on_ball), eps)


@compiled
def _coarse_to_fine(K: np.ndarray, diagonal: np.ndarray, first: np.ndarray) -> np.ndarray:
    """All rows: `first`, and then always the one furthest from those before it.

    Most rows then find representatives on every side. Nandan et al. go from the outside inwards,
    where a row has them on one side only, and several times as many are kept.
    """
    order, distance = np.empty(len(K), np.uint32), np.full(len(K), np.inf)
    for place in range(len(K)):
        row = first[place] if place < len(first) else distance.argmax()
        order[place], distance[row] = row, -np.inf
        values = K[row]
        for other in range(len(K)):
            distance[other] = min(
                distance[other], diagonal[row] + diagonal[other] - 2 * values[other]
            )
    return order


@compiled
def _sweep(
    K: np.ndarray, diagonal: np.ndarray, order: np.ndarray, on_ball: int, eps: float
) -> tuple[np.ndarray, np.ndarray]:
    """The first `on_ball` rows are representatives, as is each later one that they cannot reach."""
    members, size = np.empty(len(order), np.uint32), 0
    shares = np.zeros((64, len(order)))
    for place, row in enumerate(order):
        if place >= on_ball:
            mix = _combination(K, diagonal, members[:size], row, eps)
            if len(mix):
                shares[:size, row] = mix
                continue
        if size == len(shares):
            shares = np.vstack((shares, np.zeros_like(shares)))
        members[size], shares[size, row] = row, 1.0
        size += 1
    return members[:size], shares[:size]


@compiled
def _combination(
    K: np.ndarray, diagonal: np.ndarray, members: np.ndarray, row: int, eps: float
) -> np.ndarray:
    """Shares m on the simplex with |phi(row) - sum m phi(member)|^2 <= eps; empty if none exist.

    These are SMO's steps, but they end as soon as the answer is clear, mostly after a few.
    """
    own, similarity = diagonal[members], K[row][members]
    nearest = np.argmin(own - 2 * similarity)
    mix, v = np.zeros(len(members)), similarity - K[members[nearest]][members]
    mix[nearest] = 1.0
    for _ in range(MAX_STEPS):
        along, residual, rising = 0.0, diagonal[row], v.argmax()
        for k in range(len(mix)):
            along += mix[k] * v[k]
            residual -= mix[k] * (similarity[k] + v[k])
        if residual <= eps:
            return mix
        # The residual is convex, so no combination lies below its tangent.
        if residual - 2 * (v[rising] - along) > eps:
            break
        to_rising, falling, step, gain = K[members[rising]], rising, 0.0, 0.0
        for k in range(len(mix)):
            if mix[k] > 0:
                curvature = max(own[rising] + own[k] - 2 * to_rising[members[k]], MIN_CURVATURE)
                slope = v[rising] - v[k]
                if slope * slope / curvature > gain:
                    falling, step, gain = k, min(slope / curvature, mix[k]), slope**2 / curvature
        mix[rising] += step
        mix[falling] -= step
        to_falling = K[members[falling]]
        for k in range(len(mix)):
            v[k] -= step * (to_rising[members[k]] - to_falling[members[k]])
    return mix[:0]
