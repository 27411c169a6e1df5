"""A linear SVM in the primal, for many rows of few features, where SMO is slow.

    min 1/2 |w|^2 + sum_i C_i hinge(1 - y_i (f_i'w + b))

The hinge's corner is rounded over a band of margins, which makes Newton's method apply (Chapelle,
2007), and the band is narrowed in stages. Only rows inside it add curvature, so late steps are
cheap. A band of width h leaves optimality violated by at most h, like SMO's tolerance.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import linalg, optimize

from kernelshift.parallel import map_threads, slices

WIDEST_BAND = 4.0
NARROWING = 4.0
# A stage ends when a step moves the scores by less than this share of the band.
SETTLED = 0.02
MAX_STAGE_STEPS = 200
# Curvature is estimated from at most this many rows for each feature.
CURVATURE_ROWS_PER_FEATURE = 5
MIN_CURVATURE_ROWS = 10_000
STEPS_PER_CURVATURE = 3
# Each lane holds a matrix of features by features. A fixed number keeps the sums reproducible.
CURVATURE_LANES = 2


class Features(Protocol):
    """A matrix F, which need not be stored. `rows` are integer positions."""

    @property
    def width(self) -> int: ...

    def times(self, w: np.ndarray) -> np.ndarray:
        """F @ w."""

    def weighted_sum(self, rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """F[rows].T @ weight."""

    def matrix(self, rows: np.ndarray) -> np.ndarray:
        """F[rows]."""

    def take(self, rows: np.ndarray) -> "Features":
        """F[rows], in the same form as F."""


@dataclass(frozen=True)
class StoredFeatures:
    F: np.ndarray

    @property
    def width(self) -> int:
        return self.F.shape[1]

    def times(self, w: np.ndarray) -> np.ndarray:
        return self.F @ w

    def weighted_sum(self, rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return self.F[rows].T @ weight

    def matrix(self, rows: np.ndarray) -> np.ndarray:
        return self.F[rows]

    def take(self, rows: np.ndarray) -> "StoredFeatures":
        return StoredFeatures(self.F[rows])


@dataclass(frozen=True)
class Shrinkage:
    """The map T = I - Q diag(loss) Q', with orthonormal Q. The SVM is fitted on features F T."""

    Q: np.ndarray
    loss: np.ndarray

    @classmethod
    def removing(cls, V: np.ndarray) -> "Shrinkage":
        """T T = I - V V', so that the kernel of F T is F F' - (F V)(F V)'."""
        Q, lengths, _ = np.linalg.svd(V, full_matrices=False)
        left = 1 - np.square(lengths)
        # The square root would turn a hard constraint's rounding error into a visible remainder.
        return cls(Q, 1 - np.sqrt(np.where(left > 1e-12, left, 0)))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """The vectors after the map, which acts along the last axis."""
        return vectors - (vectors @ self.Q * self.loss) @ self.Q.T if len(self.loss) else vectors


def solve_primal(
    features: Features,
    y: np.ndarray,
    C: np.ndarray,
    shrink: Shrinkage,
    band: float,
    start: np.ndarray | None = None,
    margins: np.ndarray | float = 1.0,
) -> np.ndarray:
    """[u, b], where w = shrink(u), with a final band of width `band`. y is +1 or -1.

    `margins` take the place of the 1 in the hinge.
    """
    if not (y > 0).any() or not (y < 0).any():
        return np.append(np.zeros(features.width), y[:1].sum())
    point = np.zeros(features.width + 1) if start is None else start.copy()
    shortfall = margins - y * (features.times(shrink(point[:-1])) + point[-1])
    # The sum of a_i y_i f_i, kept up to date from the few rows whose a changes.
    a, pull = np.zeros(len(y)), np.zeros(features.width)
    width = WIDEST_BAND if start is None else max(band, WIDEST_BAND / NARROWING**2)
    sample_size = max(MIN_CURVATURE_ROWS, CURVATURE_ROWS_PER_FEATURE * features.width)
    while True:
        for number in range(MAX_STAGE_STEPS):
            change = hinge_duals(shortfall, C, width) - a
            moved = np.flatnonzero(change)
            a += change
            pull += features.weighted_sum(moved, (change * y)[moved])
            gradient = np.append(point[:-1] - shrink(pull), -a @ y)

            inside = np.flatnonzero(np.abs(shortfall) < width / 2)
            stride = 1 + len(inside) // sample_size
            # A well-filled band's curvature hardly changes from one step to the next.
            if stride == 1 or number % STEPS_PER_CURVATURE == 0:
                inside = inside[::stride]
                root = _curvature(features, inside, C[inside] * stride / width, shrink)
            step = -linalg.cho_solve((root, True), gradient, check_finite=False)
            gain = y * (features.times(shrink(step[:-1])) + step[-1])
            length = _best_length(point[:-1], step[:-1], shortfall, gain, C, width)
            point += length * step
            shortfall -= length * gain
            # A step cut short by a row that enters the band is not yet a sign of convergence.
            if length == 0 or max(length, 1) * np.sqrt(np.mean(np.square(gain))) < SETTLED * width:
                break
        if width <= band:
            return point
        width = max(band, width / NARROWING)


def hinge_duals(shortfall: np.ndarray, C: np.ndarray, width: float) -> np.ndarray:
    """The rounded hinge's slope, times C."""
    a = shortfall / width
    a += 0.5
    return np.multiply(a.clip(0, 1, out=a), C, out=a)


def _curvature(
    features: Features, rows: np.ndarray, weight: np.ndarray, shrink: Shrinkage
) -> np.ndarray:
    """The Cholesky factor of the Hessian in [u, b], where the loss of `rows` curves by `weight`."""

    size = features.width + 1
    parts = slices(len(rows), max(1024, 2**20 // size))

    def moments(lane: int) -> np.ndarray:
        total = None
        for part in parts[lane::CURVATURE_LANES]:
            F = features.matrix(rows[part])
            scaled = np.column_stack([F, np.ones(len(F), F.dtype)])
            scaled *= np.sqrt(weight[part], dtype=F.dtype)[:, None]
            total = scaled.T @ scaled if total is None else np.add(total, scaled.T @ scaled, total)
        return np.asarray(total)

    hessian, diagonal = np.zeros((size, size)), np.diag_indices(size)
    for total in map_threads(moments, range(min(len(parts), CURVATURE_LANES))):
        hessian += total
        # Beside very large features, rounding could make the matrix indefinite.
        hessian[diagonal] += size * np.finfo(total.dtype).eps * total.diagonal()
    if len(shrink.loss):
        for side in (hessian, hessian.T):
            side[:, :-1] -= (side[:, :-1] @ shrink.Q * shrink.loss) @ shrink.Q.T
        hessian[diagonal] += size * np.finfo(float).eps * hessian.max()
    # The bias is not penalised, so an empty band would leave it without curvature.
    hessian[diagonal] += np.append(np.ones(size - 1), 1e-6)
    return linalg.cholesky(hessian.T, lower=True, overwrite_a=True, check_finite=False)


def _best_length(
    u: np.ndarray,
    step: np.ndarray,
    shortfall: np.ndarray,
    gain: np.ndarray,
    C: np.ndarray,
    width: float,
) -> float:
    """Where, up to twice the Newton step, the objective is least."""
    near, far = hinge_duals(shortfall, C, width), hinge_duals(shortfall - 2 * gain, C, width)
    at_start = u @ step - near @ gain
    if at_start >= 0:
        return 0.0
    changing = np.flatnonzero(near != far)
    shortfall, gain, C, near = shortfall[changing], gain[changing], C[changing], near[changing]
    curvature = step @ step

    def slope(length: float) -> float:
        eased = near - hinge_duals(shortfall - length * gain, C, width)
        return at_start + length * curvature + eased @ gain

    return 2.0 if slope(2) <= 0 else optimize.brentq(slope, 0, 2, xtol=1e-14, rtol=1e-3)
