"""Folds and samples that keep every class, and held-out scores from them."""

from collections.abc import Callable

import numpy as np

from kernelshift import progress
from kernelshift.model.calibration import HeldOut
from kernelshift.model.data import TrainingData

FOLDS = 5
# Once this many rows have held-out scores, with enough of each class, more folds add little.
ENOUGH_ROWS = 4000
ENOUGH_OF_A_CLASS = 100


def stratified_folds(
    y: np.ndarray, groups: np.ndarray, rng: np.random.Generator, count: int = FOLDS
) -> np.ndarray:
    """Each row's fold. Groups stay whole, and each class is spread over the folds."""
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        return stratified_folds(y, np.arange(len(y)), rng, count) if len(y) > 1 else groups
    # A group counts as its rarest class. Dealing out the large ones first evens the folds.
    rarity = np.argsort(np.argsort(np.bincount(y)))
    rarest = np.full(len(sizes), len(rarity))
    np.minimum.at(rarest, groups, rarity[y])
    order = np.lexsort((rng.random(len(sizes)), -sizes, rarest))
    folds = np.empty(len(sizes), np.intp)
    folds[order] = np.arange(len(sizes)) % count
    return folds[groups]


def stratified_sample(
    y: np.ndarray, at_most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted positions of about `at_most` rows, and how many rows each stands for.

    A quarter of the sample is shared equally among the classes, so rare ones are not lost.
    """
    if len(y) <= at_most:
        return np.arange(len(y)), np.ones(len(y))
    sizes = np.bincount(y)
    even = np.minimum(sizes, max(1, at_most // (4 * int(np.count_nonzero(sizes)))))
    rest = sizes - even
    quota = even + rest * max(0, at_most - even.sum()) // max(rest.sum(), 1)
    shuffled = rng.permutation(len(y))
    order = shuffled[np.argsort(y[shuffled], kind="stable")]
    place_in_class = np.arange(len(y)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    rows = np.sort(order[place_in_class < quota[y[order]]])
    return rows, sizes[y[rows]] / quota[y[rows]]


def cross_validate(
    data: TrainingData, score_fold: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> HeldOut:
    """Held-out scores of source rows.

    `score_fold(is_held_out)` trains on the other rows and returns class scores of the marked ones.
    """
    folds = stratified_folds(data.y, data.groups, rng)
    wanted = np.minimum(np.bincount(data.y), ENOUGH_OF_A_CLASS)
    scores, rows = [], np.empty(0, np.intp)
    for fold in np.unique(folds):
        progress.report("cross-validating", fold / FOLDS)
        scores.append(score_fold(folds == fold))
        rows = np.append(rows, np.flatnonzero(folds == fold))
        if (
            len(rows) >= ENOUGH_ROWS
            and (np.bincount(data.y[rows], None, len(wanted)) >= wanted).all()
        ):
            break
    return HeldOut(np.concatenate(scores), data.y[rows], data.weight[rows])
