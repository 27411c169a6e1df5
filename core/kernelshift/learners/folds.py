"""Folds and samples that keep every class, and held-out scores from them."""

from collections.abc import Callable

import numpy as np

from kernelshift import progress
from kernelshift.learners.data import TrainingData
from kernelshift.model.calibration import HeldOut
from kernelshift.parallel import map_threads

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


FoldScorer = Callable[[np.ndarray], np.ndarray]
"""Takes a mask of held-out rows, trains on the others, and returns the scores of the marked."""


def out_of_fold(
    folds: np.ndarray,
    score_fold: FoldScorer,
    *,
    is_enough: Callable[[np.ndarray], bool] = lambda scored: False,
    side_by_side: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows that were held out, and their scores. Fold -1 never is.

    The folds run on several threads if `side_by_side`, and otherwise until `is_enough(mask)`.
    """
    masks = [folds == fold for fold in np.unique(folds[folds >= 0])]
    parts = map_threads(score_fold, masks) if side_by_side else []
    while len(parts) < len(masks) and not (parts and is_enough(np.any(masks[: len(parts)], 0))):
        parts.append(score_fold(masks[len(parts)]))
    rows = np.concatenate([np.flatnonzero(mask) for mask in masks[: len(parts)]])
    return np.sort(rows), np.concatenate(parts)[np.argsort(rows)]


def cross_validate(data: TrainingData, score_fold: FoldScorer, rng: np.random.Generator) -> HeldOut:
    """Held-out scores of source rows, from as many stratified folds as a calibration needs."""
    wanted = np.minimum(np.bincount(data.y), ENOUGH_OF_A_CLASS)

    def is_enough(scored: np.ndarray) -> bool:
        progress.report("cross-validating", float(scored.mean()))
        return bool(scored.sum() >= ENOUGH_ROWS and (np.bincount(data.y, scored) >= wanted).all())

    folds = stratified_folds(data.y, data.groups, rng)
    rows, scores = out_of_fold(folds, score_fold, is_enough=is_enough)
    return HeldOut(scores, data.labels[rows], data.weight[rows], rows)
