"""Rows that were copied, as by a join or by oversampling, are one observation and not several."""

import numpy as np

from kernelshift.arrays import Matrix
from kernelshift.fingerprint import fingerprints

MIN_COPIED_ROWS = 8
MIN_Z_SCORE = 3.0


def independent_rows(X: Matrix, Y: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Positions in X and in Y of the rows that count as observations.

    Equal rows that arise by chance, as in discrete data, fall into either sample, and all count.
    Copies stay in their original's sample, which a permutation test would take for a shift. So
    when far more groups of equal rows lie within one sample than chance allows, each such group
    counts once. Shared groups and very large ones, such as a dead sensor's zeros, are real mass:
    they only shrink by the average number of copies.
    """
    m, n = X.shape[0], Y.shape[0]
    everything = np.arange(m), np.arange(n)
    keys = np.concatenate([fingerprints(X), fingerprints(Y)])
    if np.count_nonzero(np.diff(np.sort(keys)) == 0) < MIN_COPIED_ROWS:
        return everything

    _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    in_x = np.bincount(group[:m], minlength=len(sizes))
    repeated, one_sided = sizes > 1, (in_x == 0) | (in_x == sizes)
    # Each side is judged alone: equal rows within a much larger sample are no surprise.
    chance = (np.array([[m], [n]]) / (m + n)) ** sizes[repeated]
    found = np.array([np.sum(repeated & (in_x == sizes)), np.sum(repeated & (in_x == 0))])
    excess = found - chance.sum(axis=1)
    allowed = MIN_Z_SCORE * np.sqrt((chance * (1 - chance)).sum(axis=1))
    if not np.any(excess > np.maximum(allowed, MIN_COPIED_ROWS - 1)):
        return everything

    copied = one_sided & (sizes <= 5 * np.median(sizes[repeated & one_sided]))
    kept = []
    for side, counts in ((group[:m], in_x), (group[m:], sizes - in_x)):
        own = counts[copied & (counts > 0)]
        quota = np.where(copied, 1, np.ceil(counts / (own.mean() if len(own) else 1)))
        order = np.argsort(side, kind="stable")
        nth = np.arange(len(side)) - (np.cumsum(counts) - counts)[side[order]]
        kept.append(np.sort(order[nth < quota[side[order]]]))
    return (kept[0], kept[1]) if min(map(len, kept)) >= 2 else everything
