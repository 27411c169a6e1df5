"""Epsilon-insensitive regression, as an SVM's dual with two variables for each row.

One variable pulls a row's score up to its label less epsilon, and the other down to its label plus
epsilon. At most one of them is ever above zero.
"""

import numpy as np
from scipy import sparse

from kernelshift.solver.decomposition import DIRECT_SIZE, Problem, solve
from kernelshift.solver.gram import Gram, Submatrix
from kernelshift.solver.one_vs_one import Duals
from kernelshift.solver.smo import made_feasible


def both_sides(z: np.ndarray, C: np.ndarray, epsilon: float) -> tuple[np.ndarray, ...]:
    """Each variable's row, sign and margin. Rows with C = 0 have no variables."""
    used = np.flatnonzero(C)
    rows, signs = np.tile(used, 2), np.repeat([1.0, -1.0], len(used))
    return rows, signs, signs * z[rows] - epsilon


def solve_svr(
    gram: Gram, z: np.ndarray, C: np.ndarray, epsilon: float, tol: float, start: Duals | None = None
) -> Duals:
    """Fit the labels z, each row with its own bound C. `start` may come from other bounds."""
    rows, signs, margins = both_sides(z, C, epsilon)
    earlier = np.zeros(len(z)) if start is None else start.coef.toarray()[:, 0]
    problem = Problem(signs, C[rows], -margins, start=made_feasible(earlier[rows], signs, C[rows]))
    gram = gram.cached() if len(rows) <= DIRECT_SIZE else gram
    found = solve(RepeatedGram(gram, rows), problem, tol)
    coef = np.bincount(rows, signs * found.a, len(z))
    return Duals(sparse.csc_array(coef[:, None]), found.bias, found.objective)


class RepeatedGram(Gram):
    """K[index][:, index], computed once for the rows that `index` repeats."""

    def __init__(self, distinct: Gram, index: np.ndarray) -> None:
        self.distinct, self.index = distinct, index
        self.diagonal, self.rounding = distinct.diagonal[index], distinct.rounding[index]
        self.is_stored = distinct.is_stored
        self.patience = distinct.patience * len(distinct) / max(len(index), 1)

    def take(self, rows: np.ndarray) -> Gram:
        kept, index = np.unique(self.index[rows], return_inverse=True)
        return RepeatedGram(self.distinct.take(kept), index)

    def block(self, rows: np.ndarray) -> Submatrix:
        kept, index = np.unique(self.index[rows], return_inverse=True)
        K, positions, P = self.distinct.block(kept)
        return Submatrix(K, positions[index], np.ascontiguousarray(P[:, index]))

    def product(
        self, columns: np.ndarray, coef: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        if rows is None:
            return self.distinct.product(self.index[columns], coef)[self.index]
        kept, index = np.unique(self.index[rows], return_inverse=True)
        return self.distinct.product(self.index[columns], coef, kept)[index]

    def cached(self) -> Gram:
        return RepeatedGram(self.distinct.cached(), self.index)

    def precise(self) -> Gram:
        return RepeatedGram(self.distinct.precise(), self.index)
