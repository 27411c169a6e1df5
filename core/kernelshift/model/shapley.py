"""Shapley values of groups of features, against background rows.

A coalition's worth is the mean score of the background rows, once the coalition's features have
been set to those of the explained row (Lundberg and Lee, 2017).
"""

from collections.abc import Callable
from functools import cached_property
from math import comb

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix
from kernelshift.kernels import RBF, Laplace, Linear
from kernelshift.model.scorer import Scorer
from kernelshift.model.term import Term
from kernelshift.parallel import slices

MOST_ENUMERATED = 6
"""Up to so many players, every coalition is scored."""
MOST_NODES = 16
"""Gauss-Legendre nodes integrate the product of twice as many factors exactly."""
BLOCK_VALUES = 2**20


class Players:
    """Groups of features. `owners` has each feature's group, and the groups are in order."""

    def __init__(self, owners: np.ndarray, background: Matrix, rng: np.random.Generator) -> None:
        self.owners, self.background = owners, background
        self.count = int(owners[-1]) + 1
        # Each background row has an order of its own, and the same one for every explained row.
        self.ranks = rng.random((background.shape[0], self.count)).argsort(axis=1)

    @property
    def evaluations(self) -> int:
        """How many scores `by_scoring` takes for one row."""
        each = 2**self.count if self.count <= MOST_ENUMERATED else 2 * (self.count + 1)
        return each * self.background.shape[0]

    def by_scoring(self, score: Callable[[Matrix], np.ndarray], x: Matrix) -> np.ndarray:
        """The values against each background row: exact for few players, and otherwise sampled.

        x is one row, or has one for each background row.

        Each background row turns into x along its order and along the reverse. That is exact for
        what single players and pairs of them add.
        """
        rows, count = self.background.shape[0], self.count
        if count <= MOST_ENUMERATED:
            members, weights = self._coalitions
            worths = self._scores(score, x, np.tile(members, (rows, 1)))
            return worths.reshape(rows, -1) @ weights
        ranks = np.stack([self.ranks, count - 1 - self.ranks], axis=1)
        members = ranks[:, :, None, :] < np.arange(count + 1)[:, None]
        worths = self._scores(score, x, members.reshape(-1, count)).reshape(rows, 2, -1)
        return np.take_along_axis(np.diff(worths), ranks, axis=2).mean(axis=1)

    @cached_property
    def _coalitions(self) -> tuple[np.ndarray, np.ndarray]:
        """Each coalition's members, and what its worth counts in each player's value."""
        count = self.count
        members = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
        by_others = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
        others = members.sum(axis=1, keepdims=True) - members
        return members, np.where(members, 1, -1) * by_others[others]

    def _scores(
        self, score: Callable[[Matrix], np.ndarray], x: Matrix, members: np.ndarray
    ) -> np.ndarray:
        """The score of each coalition. The background rows have equal runs of them, in order."""
        of_row = np.arange(len(members)) // (len(members) // self.background.shape[0])
        width = x[:1].nnz + self.background[:1].nnz if sparse.issparse(x) else x.shape[1]
        parts = slices(len(members), max(BLOCK_VALUES // (width + 1), 1))
        return np.concatenate(
            [score(self._mixed(x, of_row[part], members[part])) for part in parts]
        )

    def _mixed(self, x: Matrix, rows: np.ndarray, members: np.ndarray) -> Matrix:
        own, others = x[rows % x.shape[0]], self.background[rows]
        if not sparse.issparse(x):
            return np.where(members[:, self.owners], own, others)
        for part, kept in ((own, members), (others, ~members)):
            part.data *= kept[
                np.repeat(np.arange(len(rows)), np.diff(part.indptr)), self.owners[part.indices]
            ]
        return own + others

    def by_terms(self, scorer: Scorer, direction: np.ndarray, x: Matrix) -> np.ndarray:
        """The exact values of `outputs @ direction`, for a scorer that `is_exact`."""
        values = np.zeros(self.count)
        for term in filter(_counts, scorer.terms):
            columns = term.scaling.columns
            owners = self.owners if columns is None else self.owners[columns]
            own, others = term.scaling.apply(x), term.scaling.apply(self.background)
            if term.segments:
                values += self._of_product(
                    term, term.segments[0].coef @ direction, owners, own, others
                )
            else:
                change = np.asarray(own.sum(axis=0) - others.mean(axis=0))
                values += np.bincount(owners, change * (direction @ term.centres), self.count)
        return values

    def _of_product(
        self, term: Term, coef: np.ndarray, owners: np.ndarray, own: Matrix, others: Matrix
    ) -> np.ndarray:
        """The kernel has a factor for each player: a from the row, and b from a background row.

        A player's value is its a - b, times the integral over t from 0 to 1 of the product of all
        other players' t a + (1 - t) b (Owen, 1972).
        """
        rows = (
            sparse.vstack([own, others], format="csr")
            if sparse.issparse(own)
            else np.vstack([own, others])
        )
        nodes, weights = np.polynomial.legendre.leggauss(min(-(-self.count // 2), MOST_NODES))
        values = np.zeros(self.count)
        for part in slices(len(coef), max(BLOCK_VALUES // 8 // self.count // rows.shape[0], 16)):
            centres = term.centres[part]
            factors = np.ones((self.count, rows.shape[0], len(coef[part])))
            for player in np.unique(owners):
                features = np.flatnonzero(owners == player)
                factors[player] = term.kernel.matrix(rows[:, features], centres[:, features])
            b = np.maximum(factors[:, 1:], 1e-100)
            rise = np.maximum(factors[:, :1], 1e-100) - b
            for t, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
                between = b + t * rise
                worth = between.prod(axis=0) * (weight * coef[part])
                values += (
                    np.divide(rise, between, out=between).reshape(self.count, -1) @ worth.ravel()
                )
        return values / others.shape[0]


def is_exact(scorer: Scorer) -> bool:
    """Whether each term is a sum or a product of a part for each feature."""
    return scorer.fading is None and all(
        isinstance(term.kernel, Linear | RBF | Laplace)
        and not (term.scaling.unit_rows or term.scaling.unit_input)
        and all(segment.outputs is None for segment in term.segments)
        for term in filter(_counts, scorer.terms)
    )


def _counts(term: Term) -> bool:
    """The term that only measures familiarity has no coefficients."""
    return not term.segments or any(segment.coef.size for segment in term.segments)
