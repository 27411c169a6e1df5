"""Rows that were copied, as by a join or by oversampling, are one observation and not several.

Equal rows that arise by chance, as in discrete data, fall into either sample. Copies stay in their
original's sample, which a permutation test would take for a shift.
"""

import numpy as np

from kernelshift.arrays import Matrix
from kernelshift.fingerprint import fingerprints

MIN_COPIED_GROUPS = 8
MIN_Z_SCORE = 3.0
# Fewer repeats than this share of the rows do no harm. More are mostly discrete data's own.
FEW_REPEATS = (0.005, 0.4)
SMALL_GROUP = 4


def independent_rows(
    X: Matrix, Y: Matrix, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Positions in X and in Y of the rows that count as observations."""
    m, n = X.shape[0], Y.shape[0]
    keys = np.concatenate([fingerprints(X), fingerprints(Y)])
    repeats = np.count_nonzero(np.diff(np.sort(keys)) == 0)
    keep = np.ones(m + n, bool)
    if repeats >= min(MIN_COPIED_GROUPS, FEW_REPEATS[0] * (m + n)):
        _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        in_x = np.bincount(group[:m], minlength=len(sizes))
        if _are_copies(sizes, in_x):
            keep = _without_copies(group[:m], group[m:], sizes, in_x)
        elif FEW_REPEATS[0] <= repeats / (m + n) <= FEW_REPEATS[1]:
            # Too few to tell. One random row of each small group is right either way.
            order = rng.permutation(m + n)
            keep[order] = (_nth_of_its_group(group[order]) == 0) | (
                sizes[group[order]] > SMALL_GROUP
            )
    x, y = np.flatnonzero(keep[:m]), np.flatnonzero(keep[m:])
    return (x, y) if min(len(x), len(y)) >= 2 else (np.arange(m), np.arange(n))


def _are_copies(sizes: np.ndarray, in_x: np.ndarray) -> bool:
    """Whether far more groups of equal rows lie within one sample than chance allows."""
    share, repeated = in_x.sum() / sizes.sum(), sizes > 1
    # Each side is judged alone: equal rows within a much larger sample are no surprise.
    chance = np.array([[share], [1 - share]]) ** sizes[repeated]
    found = np.array([np.sum(repeated & (in_x == sizes)), np.sum(repeated & (in_x == 0))])
    allowed = MIN_Z_SCORE * np.sqrt((chance * (1 - chance)).sum(axis=1))
    return bool(np.any(found - chance.sum(axis=1) > np.maximum(allowed, MIN_COPIED_GROUPS - 1)))


def _without_copies(
    x_groups: np.ndarray, y_groups: np.ndarray, sizes: np.ndarray, in_x: np.ndarray
) -> np.ndarray:
    """Count each group within one sample once.

    Shared groups and very large ones, such as a dead sensor's zeros, are real mass: they only
    shrink by the average number of copies.
    """
    one_sided = (in_x == 0) | (in_x == sizes)
    copied = one_sided & (sizes <= 5 * np.median(sizes[one_sided & (sizes > 1)]))
    kept = []
    for groups, counts in ((x_groups, in_x), (y_groups, sizes - in_x)):
        own = counts[copied & (counts > 0)]
        quota = np.where(copied, 1, np.ceil(counts / (own.mean() if len(own) else 1)))
        kept.append(_nth_of_its_group(groups) < quota[groups])
    return np.concatenate(kept)


def _nth_of_its_group(groups: np.ndarray) -> np.ndarray:
    order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
    nth = np.empty(len(groups), np.intp)
    nth[order] = np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups[order]]
    return nth
