"""The target's class shares, estimated without its labels.

Both estimates assume that each class looks the same in both domains. `fit_mixture` also tests that
assumption.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

MAX_ROUNDS = 2000
MAX_MATCHING_ROUNDS = 500
BOOTSTRAP_DRAWS = 200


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
    K: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    rng: np.random.Generator,
    weight: np.ndarray | None = None,
) -> Mixture:
    """K is the kernel over the source rows, of classes y, and then the target rows.

    The noise comes from a wild bootstrap: each row's distance from its own group's mean gets a
    random sign. This ignores that the shares were fitted, so the test is on the cautious side.
    """
    group = np.concatenate([y, np.full(len(K) - len(y), n_classes)])
    present, group = np.unique(group, return_inverse=True)
    counts = np.bincount(group)
    weight = np.append(np.ones(len(y)) if weight is None else weight, np.ones(len(K) - len(y)))
    totals = np.bincount(group, weight)
    part = weight / totals[group]
    means = (np.eye(len(present))[group] * part[:, None]).astype(K.dtype)
    inner = (means.T @ (K @ means)).astype(np.float64)
    gaps = inner[:-1, :-1] - inner[:-1, -1:] - inner[-1:, :-1] + inner[-1, -1]
    values, vectors = np.linalg.eigh(gaps)
    fitted = _shortest_mixture((vectors * np.sqrt(values.clip(0))).T)

    signs = rng.choice(np.array([-1, 1], K.dtype), (len(K), BOOTSTRAP_DRAWS))
    # A group of n rows shows n - 1 rows' worth of noise.
    signs *= (part * (np.append(fitted, 1) * np.sqrt(counts / np.maximum(counts - 1, 1)))[group])[
        :, None
    ]
    signs -= means @ (np.sign(means).T @ signs)
    noise = np.einsum("ij,ij->j", signs, K @ signs, dtype=np.float64)

    shares = np.zeros(n_classes)
    shares[present[:-1]] = fitted
    residual = float(fitted @ gaps @ fitted - noise.mean())
    rounding = 10 * float(np.finfo(K.dtype).eps * K.diagonal().mean())
    spread = float(K.diagonal()[len(y) :].mean() - inner[-1, -1])
    z = residual / (float(noise.std()) + rounding + 1e-300)
    unchanged = totals[:-1] / totals[:-1].sum()
    whole = float(unchanged @ gaps @ unchanged - noise.mean())
    explained = 1 - max(residual, 0) / whole if whole > rounding else 0.0
    return Mixture(shares, z, max(residual, 0) / max(spread, rounding), explained)


def _shortest_mixture(A: np.ndarray) -> np.ndarray:
    """The p on the simplex that minimises |Ap|.

    Asking only softly that p sum to 1 changes its length, not its direction.
    """
    scaled = A / (np.abs(A).max() or 1.0)
    system = np.vstack([scaled, np.ones(A.shape[1])])
    p = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(system))[0]
    return p / p.sum()
