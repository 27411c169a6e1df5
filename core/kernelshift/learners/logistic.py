"""Penalised logistic regression on given features, fitted to all rows and to each fold at once.

Least squares does the costly part, in closed form: it chooses the penalty by cross-validation, and
its normal matrix makes the logistic loss so well conditioned that a few gradient steps solve it.
Two classes have one output, the logit of the second. More have one output each. Numeric labels have
one output too, and stop after least squares.
"""

from collections import deque
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from kernelshift.learners import lapack
from kernelshift.learners.least_squares import damped_factor
from kernelshift.parallel import map_threads, slices

PENALTIES = 4.0 ** np.arange(-5, 7)
"""These are tried for features whose rows have a mean squared length of 1."""
FIRST_PENALTY, LEAST_LOGISTIC_PENALTY = 6, 2
"""These are positions in PENALTIES."""
MAX_STEPS, MEMORY = 30, 8
STRIP_VALUES = 2**20
"""So many features stay in the processor's cache from the logits to the gradient."""
SETTLED = 2e-4
"""The steps end when one lowers the objective by less than this share."""


class LinearFit(NamedTuple):
    coef: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray
    """The outputs of the rows that have a fold, each from the fit without that fold."""


def targets_of(y: np.ndarray, n_classes: int) -> np.ndarray:
    """The 0/1 value that each output predicts."""
    return (y[:, None] == np.arange(n_classes == 2, n_classes)).astype(np.float32)


def fit_linear(
    F: np.ndarray, Y: np.ndarray, weight: np.ndarray, folds: np.ndarray, *, is_numeric: bool = False
) -> LinearFit:
    """Fit float32 features F, which are overwritten, to the targets Y.

    Rows are sorted by their fold. Those of fold -1 come first, and are never held out.
    """
    weight, root = weight.astype(np.float32), np.sqrt(weight, dtype=np.float32)[:, None]
    mean, shares = weight @ F / weight.sum(), weight @ Y / weight.sum()
    F -= mean
    F *= root
    length = float(np.sqrt(np.vecdot(F, F).sum(dtype=np.float64) / weight.sum())) or 1.0
    F /= length
    edges = np.flatnonzero(np.diff(folds, prepend=-2, append=-2))
    parts = list(map(slice, edges[:-1], edges[1:]))
    grams = map_threads(lambda part: F[part].T @ F[part], parts)
    pulls = [F[part].T @ ((Y[part] - shares) * root[part]) for part in parts]
    gram, pull = sum(grams[1:], grams[0]), sum(pulls[1:], pulls[0])
    held = [i for i, part in enumerate(parts) if folds[part][0] >= 0]
    without = [(gram - grams[i], pull - pulls[i]) for i in held]

    def solved(penalty: float, system: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        return lapack.solve(damped_factor(system[0], penalty), system[1])

    @cache
    def ridge(step: int) -> tuple[float, list[np.ndarray]]:
        """The held-out squared error under this penalty, up to a constant, and the folds' fits."""
        fits = map_threads(partial(solved, PENALTIES[step]), without)
        errors = (np.vdot(w, grams[i] @ w - 2 * pulls[i]) for i, w in zip(held, fits, strict=True))
        return float(sum(errors)), fits

    step, lowest = FIRST_PENALTY, 0 if is_numeric else LEAST_LOGISTIC_PENALTY
    way = 1 if ridge(step + 1)[0] < ridge(step)[0] else -1
    while lowest <= step + way < len(PENALTIES) and ridge(step + way)[0] < ridge(step)[0]:
        step += way
    # The last of these fits has all rows.
    factor = damped_factor(gram, PENALTIES[step])
    W = np.stack([*ridge(step)[1], lapack.solve(factor, pull)], axis=1)
    B = np.tile(shares, (W.shape[1], 1))
    if not is_numeric:
        trains = np.ones((len(F), W.shape[1], 1), np.float32)
        for number, i in enumerate(held):
            trains[parts[i], number] = 0
        W, B = _logistic(F, root, Y, trains, factor, PENALTIES[step], W, shares)
    held_out = [F[parts[i]] @ W[:, k] / root[parts[i]] + B[k] for k, i in enumerate(held)]
    coef = W[:, -1].astype(np.float64) / length
    return LinearFit(coef, B[-1] - mean @ coef, np.concatenate(held_out).astype(np.float64))


def _logistic(
    F: np.ndarray,
    root: np.ndarray,
    Y: np.ndarray,
    trains: np.ndarray,
    factor: np.ndarray,
    penalty: float,
    start: np.ndarray,
    shares: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The weights (features, fits, outputs) and biases of all fits, by one L-BFGS on their sum.

    F has each row times `root` of its weight, and `trains` marks the rows of each fit. `factor`
    is that of the least squares fit to all rows.
    """
    shares = shares.clip(1e-4, 1 - 1e-4)
    is_binary, curvature = len(shares) == 1, float(np.mean(shares * (1 - shares)))
    prior = np.log(shares / (1 - shares) if is_binary else shares)
    weights = np.square(root)[:, :, None] * trains
    penalty, shape = float(penalty) * curvature, start.shape
    strips = slices(len(F), STRIP_VALUES // F.shape[1])

    def of_strip(x: np.ndarray, rows: slice) -> tuple[float, np.ndarray]:
        """The loss of these rows, and its gradient."""
        strip, own, weight = F[rows], Y[rows, None], weights[rows]
        logits = (strip @ x[:-1] / root[rows] + x[-1]).reshape(len(strip), *shape[1:])
        top = np.maximum(logits, 0) if is_binary else logits.max(axis=2, keepdims=True)
        odds = np.exp(np.maximum(logits - top, -30))
        total = odds + np.exp(-np.minimum(top, 30)) if is_binary else odds.sum(2, keepdims=True)
        losses = top + np.log(total) - np.vecdot(logits, own)[:, :, None]
        misses = ((odds / total - own) * weight).reshape(len(strip), -1)
        gradient = np.vstack([((misses / root[rows]).T @ strip).T, misses.sum(axis=0)])
        return (losses * weight).sum(dtype=np.float64), gradient

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        losses, gradients = zip(*map_threads(partial(of_strip, x), strips), strict=True)
        gradient = np.sum(gradients, axis=0)
        gradient[:-1] += penalty * x[:-1]
        return float(sum(losses) + penalty / 2 * np.vdot(x[:-1], x[:-1])), gradient

    def precondition(gradient: np.ndarray) -> np.ndarray:
        step = lapack.solve(factor, gradient[:-1])
        return np.vstack([step, gradient[-1] / np.vdot(root, root)]) / curvature

    x = np.vstack([start.reshape(len(start), -1) / curvature, np.tile(prior, shape[1])])
    x = minimise(objective, precondition, x)
    return x[:-1].reshape(shape), x[-1].reshape(shape[1:])


def minimise(objective: Callable, precondition: Callable, x: np.ndarray) -> np.ndarray:
    """L-BFGS that starts from a guess at the inverse Hessian, which scipy's cannot take."""
    (value, gradient), history = objective(x), deque[tuple[np.ndarray, ...]](maxlen=MEMORY)
    for _ in range(MAX_STEPS):
        direction, factors = gradient.copy(), []
        for moved, change, product in reversed(history):
            factors.append(np.vdot(moved, direction) / product)
            direction -= factors[-1] * change
        direction = precondition(direction)
        if history:
            _, change, product = history[-1]
            direction *= product / np.vdot(change, precondition(change))
        for moved, change, product in history:
            direction += (factors.pop() - np.vdot(change, direction) / product) * moved
        while not (found := objective(x - direction))[0] <= value:
            direction /= 4
            if not np.vdot(direction, gradient) > SETTLED * value:
                return x
        if (product := np.vdot(direction, gradient - found[1])) > 0:
            history.append((-direction, found[1] - gradient, product))
        x, gain, (value, gradient) = x - direction, value - found[0], found
        if gain < SETTLED * value:
            break
    return x
