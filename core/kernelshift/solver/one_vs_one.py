"""An SVM for any number of classes: one binary problem, a duel, for each pair of them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from kernelshift.parallel import map_threads, single_threaded_blas
from kernelshift.solver import coordinate
from kernelshift.solver.decomposition import DIRECT_SIZE, WORKING_SET, Problem, Solution, solve
from kernelshift.solver.gram import Gram


@dataclass(frozen=True)
class Duals:
    """Duels are ordered (0, 1), (0, 2), ..., (1, 2), ...; a positive score is for the second."""

    coef: sparse.csc_array
    """a .* y, of shape (rows, duels). The scores are K @ coef + bias."""
    bias: np.ndarray
    objective: float
    """Summed over the duels."""

    def outputs(self, gram: Gram, classes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Every duel's score for these rows of `gram`."""
        coef = self.coef.tocsr()
        is_support = np.diff(coef.indptr) > 0
        out = np.tile(self.bias, (len(rows), 1))
        for label in np.unique(classes[is_support]):
            support = np.flatnonzero(is_support & (classes == label))
            duels = np.unique(coef[support].indices)
            out[:, duels] += gram.product(support, coef[support][:, duels].toarray(), rows)
        return out


def solve_svm(
    gram: Gram,
    classes: np.ndarray,
    C: np.ndarray,
    n_classes: int,
    *,
    tol: float = 1e-3,
    start: Duals | None = None,
) -> Duals:
    """Fit rows of `classes` (numbered from 0), each with its own bound C.

    A row with C = 0 takes no part, which is how a fold is held out. A class without rows loses
    its duels. `start` may come from another kernel or other bounds; it is made feasible here.
    """
    members = [np.flatnonzero((classes == label) & (C > 0)) for label in range(n_classes)]
    pairs = list(combinations(members, 2))
    # Duels this small need most of their matrix, and each class's block serves all its duels.
    small = WORKING_SET if gram.linear_form() else DIRECT_SIZE
    if n_classes > 2 and 2 * len(gram) <= n_classes * small:
        gram = gram.cached()

    def duel(number: int) -> tuple[np.ndarray, np.ndarray, Solution]:
        first, second = pairs[number]
        rows = np.concatenate([first, second])
        y = np.repeat([-1.0, 1.0], [len(first), len(second)])
        part, bounds, a = gram.take(rows), C[rows], None
        if len(rows) > WORKING_SET and (form := part.linear_form()):
            a = made_feasible(coordinate.descend(*form, part.diagonal, y, bounds, tol), y, bounds)
        elif start is not None:
            a = made_feasible(duel_column(start.coef, number)[rows], y, bounds)
        solution = solve(part, Problem(y, bounds, start=a), tol)
        support = np.flatnonzero(solution.a)
        return rows[support], (solution.a * y)[support], solution

    with single_threaded_blas():
        rows, values, solutions = zip(*map_threads(duel, range(len(pairs))), strict=True)
    starts = np.cumsum([0, *map(len, rows)])
    parts = (np.concatenate(values), np.concatenate(rows), starts)
    return Duals(
        coef=sparse.csc_array(parts, shape=(len(gram), len(pairs))),
        bias=np.array([solution.bias.sum() for solution in solutions]),
        objective=sum(solution.objective for solution in solutions),
    )


def duel_column(matrix: sparse.csc_array, number: int) -> np.ndarray:
    entries = slice(matrix.indptr[number], matrix.indptr[number + 1])
    column = np.zeros(matrix.shape[0])
    column[matrix.indices[entries]] = matrix.data[entries]
    return column


def made_feasible(coef: np.ndarray, y: np.ndarray, C: np.ndarray) -> np.ndarray:
    """The a nearby that is within the bounds and gives both classes the same sum."""
    a = np.clip(coef * y, 0, C)
    excess = a @ y
    # Taking it from as few rows as possible, and free ones first, leaves the rest at their bounds.
    heavier = np.flatnonzero(y * excess > 0)
    heavier = heavier[np.argsort(a[heavier] == C[heavier], kind="stable")]
    before = np.cumsum(a[heavier]) - a[heavier]
    a[heavier] -= np.clip(abs(excess) - before, 0, a[heavier])
    return a
