"""The target's class shares, estimated without its labels.

Both estimates assume that each class looks the same in both domains. `fit_mixture` also tests that
assumption.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from kernelshift.parallel import map_threads, slices

MAX_ROUNDS = 2000
MAX_MATCHING_ROUNDS = 500
STRIP_ROWS = 128

Block = Callable[[slice, slice], np.ndarray]
"""Gives these rows and columns of a kernel matrix."""


def reweighted(probabilities: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Class probabilities after the odds of each class are multiplied by its factor."""
    odds = probabilities * factors + 1e-300
    return odds / odds.sum(axis=1, keepdims=True)


def towards(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The probabilities, with each class's odds scaled until they average to about `shares`."""
    return reweighted(probabilities + 1e-12, matching_factors(probabilities, shares))


def matching_factors(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The factors of `towards`.

    The means may stay a standard error away from `shares`, as the shares of these very rows would.
    """
    probabilities = probabilities.astype(np.float64) + 1e-12
    error = np.sqrt(shares * (1 - shares) / len(probabilities))
    shares = probabilities.mean(axis=0).clip(shares - error, shares + error)
    shares, factors = shares / shares.sum(), np.ones(len(shares))
    for _ in range(MAX_MATCHING_ROUNDS):
        means = factors * (1 / (probabilities @ factors) @ probabilities) / len(probabilities)
        if np.abs(means - shares).max() < 1e-4:
            break
        factors = np.maximum(factors * shares / means, 1e-12 * factors.max())
    return factors


def em_proportions(
    probabilities: np.ndarray, source_shares: np.ndarray, prior_rows: float = 0
) -> np.ndarray:
    """Maximum likelihood from the target's calibrated probabilities (Saerens et al. 2002).

    `prior_rows` imagined rows with the source's shares hold back an estimate that rests on little.
    """
    ratios = probabilities / np.where(source_shares > 0, source_shares, np.inf) + 1e-300
    shares = source_shares
    for _ in range(MAX_ROUNDS):
        counts = shares * (1 / (ratios @ shares) @ ratios) + prior_rows * source_shares
        previous, shares = shares, counts / counts.sum()
        if np.abs(shares - previous).max() < 1e-6:
            break
    return shares


class Mixture(NamedTuple):
    """The mixture of the source's classes whose kernel mean is nearest to the target's."""

    shares: np.ndarray
    z: float
    """The squared MMD that remains, in units of sampling noise. Large if the classes changed."""
    distance: float
    """The same as a share of the target's own variance, and so regardless of the sample's size."""
    explained: float
    """The share of the squared MMD between the domains that new class shares account for."""


def fit_mixture(
    block: Block,
    y: np.ndarray,
    n_target: int,
    n_classes: int,
    weight: np.ndarray | None = None,
) -> Mixture:
    """The kernel covers the source rows, of classes y, and then the target rows.

    The noise is that of a wild bootstrap, in which each row's distance from its own group's mean
    gets a random sign. This ignores that the shares were fitted, so the test is cautious.
    """
    group = np.concatenate([y, np.full(n_target, n_classes)])
    present, group = np.unique(group, return_inverse=True)
    counts = np.bincount(group)
    weight = np.append(np.ones(len(y)) if weight is None else weight, np.ones(n_target))
    totals = np.bincount(group, weight)
    part = weight / totals[group]
    dtype = block(slice(1), slice(1)).dtype
    members = np.eye(len(present), dtype=dtype)[group]
    means = members * part[:, None].astype(dtype)
    to_means, diagonal = _product_and_diagonal(block, means)
    inner = (means.T @ to_means).astype(np.float64)
    gaps = inner[:-1, :-1] - inner[:-1, -1:] - inner[-1:, :-1] + inner[-1, -1]
    values, vectors = np.linalg.eigh(gaps)
    fitted = _shortest_mixture((vectors * np.sqrt(values.clip(0))).T)

    # A group of n rows shows n - 1 rows' worth of noise.
    sizes = part * (np.append(fitted, 1) * np.sqrt(counts / np.maximum(counts - 1, 1)))[group]
    # Measuring each row from its group's mean takes A B' off the kernel matrix.
    A = np.hstack([to_means, members])
    B = np.hstack([members, to_means - inner[group]], dtype=dtype)
    noise = float(np.square(sizes) @ (diagonal - np.vecdot(A, B)))
    deviation = _deviation_under_random_signs(block, A, B, sizes.astype(dtype))

    shares = np.zeros(n_classes)
    shares[present[:-1]] = fitted
    residual = float(fitted @ gaps @ fitted - noise)
    rounding = 10 * float(np.finfo(dtype).eps * diagonal.mean())
    spread = float(diagonal[len(y) :].mean() - inner[-1, -1])
    z = residual / (deviation + rounding + 1e-300)
    unchanged = totals[:-1] / totals[:-1].sum()
    whole = float(unchanged @ gaps @ unchanged - noise)
    explained = 1 - max(residual, 0) / whole if whole > rounding else 0.0
    return Mixture(shares, z, max(residual, 0) / max(spread, rounding), explained)


def _product_and_diagonal(block: Block, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """K @ coef and K's diagonal, from its upper triangle."""
    product, diagonal = np.zeros_like(coef), np.zeros(len(coef))
    for rows in slices(len(coef), STRIP_ROWS):
        values = block(rows, slice(rows.start, None))
        product[rows] += values @ coef[rows.start :]
        product[rows.stop :] += values[:, len(values) :].T @ coef[rows]
        diagonal[rows] = values.diagonal()
    return product, diagonal


def _deviation_under_random_signs(
    block: Block, A: np.ndarray, B: np.ndarray, sizes: np.ndarray
) -> float:
    """The standard deviation of v'(K - A B')v, where v is `sizes` with random signs."""
    squares = np.square(sizes)

    def right_of_diagonal(rows: slice) -> float:
        values = A[rows] @ B[rows.start :].T
        values -= block(rows, slice(rows.start, None))
        values[:, : len(values)] = np.triu(values[:, : len(values)], 1)
        return float(squares[rows] @ np.square(values, out=values) @ squares[rows.start :])

    return 2 * float(np.sqrt(sum(map_threads(right_of_diagonal, slices(len(A), STRIP_ROWS)))))


def _shortest_mixture(A: np.ndarray) -> np.ndarray:
    """The p on the simplex that minimises |Ap|.

    Asking only softly that p sum to 1 changes its length, not its direction.
    """
    scaled = A / (np.abs(A).max() or 1.0)
    system = np.vstack([scaled, np.ones(A.shape[1])])
    p = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(system))[0]
    return p / p.sum()
