"""Contrasts: the differences of means that an MMD constraint removes, as the columns of E.

E has the source's rows and then the target's. `weight` belongs to the source's rows.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

MIN_TARGET_ROWS_OF_A_CLASS = 2
CONDITIONAL_ROUNDS = 5

Fitted = TypeVar("Fitted")


def marginal(weight: np.ndarray, n_target: int) -> np.ndarray:
    """The source's mean minus the target's."""
    return np.append(weight / weight.sum(), np.full(n_target, -1 / n_target))[:, None]


def reweighted(y: np.ndarray, weight: np.ndarray, shares: np.ndarray, n_target: int) -> np.ndarray:
    """The same, with the source's classes weighted to the target's `shares`.

    Equal mean scores are wrong if the target has more positives: the plain difference then points
    along the very direction that separates the classes.
    """
    totals = np.bincount(y, weight)
    return marginal(weight * shares[y] / np.where(totals > 0, totals, 1)[y], n_target)


def conditional(y: np.ndarray, weight: np.ndarray, y_target: np.ndarray) -> np.ndarray:
    """The source's mean minus the target's, for each class that both sides have."""
    classes = np.flatnonzero(np.bincount(y, weight))
    source = (y[:, None] == classes) * weight[:, None]
    target = y_target[:, None] == classes
    both = target.sum(axis=0) >= MIN_TARGET_ROWS_OF_A_CLASS
    source, target = source[:, both], target[:, both]
    return np.vstack([source / source.sum(axis=0), target / -target.sum(axis=0)])


def match_classes(
    fit: Fitted,
    labels_of: Callable[[Fitted], np.ndarray],
    refit: Callable[[Fitted, np.ndarray], Fitted],
) -> Fitted:
    """Refit under the conditional contrasts of the target's predicted labels, until they settle."""
    labels = None
    for _ in range(CONDITIONAL_ROUNDS):
        previous, labels = labels, labels_of(fit)
        if previous is not None and np.array_equal(previous, labels):
            break
        fit = refit(fit, labels)
    return fit
