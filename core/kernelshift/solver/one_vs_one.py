"""An SVM for any number of classes: one binary problem, a pair, for each pair of them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from kernelshift.parallel import map_threads, single_threaded_blas, slices
from kernelshift.solver import coordinate, smo
from kernelshift.solver.decomposition import DIRECT_SIZE, WORKING_SET, Problem, solve, steps_at_once
from kernelshift.solver.gram import Gram, Submatrix
from kernelshift.solver.smo import made_feasible

# Small pairs go to the compiled loop together, about this many variables at a time.
BATCH_VARIABLES = 4096
# With more pairs than this, multiplying by the zeros in a dense coef costs too much.
MAX_DENSE_PAIRS = 64


@dataclass(frozen=True)
class Duals:
    """Pairs are ordered (0, 1), (0, 2), ..., (1, 2), ...; a positive score is for the second."""

    coef: sparse.csc_array
    """a .* y, of shape (rows, pairs). The scores are K @ coef + bias."""
    bias: np.ndarray
    objective: float
    """The dual objective, summed over the pairs."""

    def outputs(self, gram: Gram, classes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Every pair's score for these rows of `gram`."""
        if len(self.bias) <= MAX_DENSE_PAIRS:
            coef = self.coef.toarray()
            support = np.flatnonzero(coef.any(axis=1))
            return gram.product(support, coef[support], rows) + self.bias
        # A class's rows take part in its own pairs alone.
        entry_pairs = np.repeat(np.arange(len(self.bias)), np.diff(self.coef.indptr))
        entry_classes = classes[self.coef.indices]
        by_class = np.argsort(entry_classes, kind="stable")
        out = np.repeat(self.bias[:, None], len(rows), axis=1)
        for entries in np.split(by_class, np.flatnonzero(np.diff(entry_classes[by_class])) + 1):
            support, row = np.unique(self.coef.indices[entries], return_inverse=True)
            pairs, column = np.unique(entry_pairs[entries], return_inverse=True)
            coef = np.zeros((len(support), len(pairs)))
            coef[row, column] = self.coef.data[entries]
            out[pairs] += gram.product(support, coef, rows).T
        return out.T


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
    its pairs. `start` may come from another kernel or other bounds; it is made feasible here.
    """
    members = [np.flatnonzero((classes == label) & (C > 0)) for label in range(n_classes)]
    pairs = list(combinations(members, 2))
    largest = sum(sorted(map(len, members))[-2:])
    # Pairs this small need most of their matrix, and each class's block serves all its pairs.
    small = WORKING_SET if n_classes == 2 or gram.linear_form() else DIRECT_SIZE
    if 2 * len(gram) <= n_classes * small:
        gram = gram.cached()
    can_batch = largest <= DIRECT_SIZE and np.isfinite(gram.diagonal).all()
    block = gram.as_block() if can_batch else None

    def solved(numbers: slice) -> tuple[np.ndarray, ...]:
        batch = _Batch(pairs[numbers], C)
        if start is not None:
            batch.start_from(start.coef, numbers.start)
        unsolved = range(len(batch.bias)) if block is None else batch.optimise(block, gram, tol)
        for pair in unsolved:
            batch.solve(pair, gram, tol)
        support = np.flatnonzero(batch.c)
        counts = np.diff(np.searchsorted(support, batch.starts))
        return batch.c[support], batch.rows[support], counts, batch.bias, batch.objective

    batches = slices(len(pairs), 1 if block is None else BATCH_VARIABLES // max(largest, 1))
    with single_threaded_blas():
        parts = zip(*map_threads(solved, batches), strict=True)
    values, rows, counts, bias, objectives = map(np.concatenate, parts)
    starts = np.append(0, np.cumsum(counts))
    coef = sparse.csc_array((values, rows, starts), shape=(len(gram), len(pairs)))
    return Duals(coef, bias, float(objectives.sum()))


class _Batch:
    """Pairs laid end to end: pair d has the entries `starts[d]:starts[d + 1]` of rows, y, C, c."""

    def __init__(self, pairs: list[tuple[np.ndarray, np.ndarray]], C: np.ndarray) -> None:
        sides = [side for pair in pairs for side in pair]
        sizes = [len(side) for side in sides]
        self.starts = np.cumsum([0, *sizes])[::2].copy()
        self.rows = np.concatenate(sides)
        self.y = np.repeat([-1.0, 1.0] * len(pairs), sizes)
        self.C = C[self.rows].astype(np.float64, copy=False)
        self.c = np.zeros(len(self.rows))
        self.bias, self.objective = np.zeros((2, len(pairs)))

    def entries(self, pair: int) -> slice:
        return slice(self.starts[pair], self.starts[pair + 1])

    def start_from(self, coef: sparse.csc_array, first_column: int) -> None:
        for pair in range(len(self.bias)):
            own = self.entries(pair)
            self.c[own] = pair_column(coef, first_column + pair)[self.rows[own]]

    def optimise(self, block: Submatrix, gram: Gram, tol: float) -> list[int]:
        """All at once, on a stored matrix. Returns the pairs that need more steps or digits."""
        limit = steps_at_once(int(np.diff(self.starts).max()))
        square = smo.Square(*block, gram.diagonal)
        arrays = self.starts, self.rows, self.y, self.C, self.c
        self.bias, self.objective, steps = smo.optimise_pairs(square, *arrays, tol, limit).T
        pairs = np.repeat(np.arange(len(steps)), np.diff(self.starts))
        squared_errors = np.square(self.c * gram.rounding[self.rows])
        is_coarse = np.bincount(pairs, squared_errors, len(steps)) > tol**2
        return np.flatnonzero(is_coarse | (steps >= limit)).tolist()

    def solve(self, pair: int, gram: Gram, tol: float) -> None:
        own = self.entries(pair)
        rows, y, C, c = self.rows[own], self.y[own], self.C[own], self.c[own]
        is_everything = len(rows) == len(gram) and (np.diff(rows) > 0).all()
        part = gram if is_everything else gram.take(rows)
        if len(rows) > WORKING_SET and (form := part.linear_form()):
            c = coordinate.descend(*form, part.diagonal, y, C, tol)
        solution = solve(part, Problem(y, C, start=made_feasible(c, y, C)), tol)
        self.c[own] = solution.a * y
        self.bias[pair], self.objective[pair] = solution.bias.sum(), solution.objective


def pair_column(matrix: sparse.csc_array, number: int) -> np.ndarray:
    entries = slice(matrix.indptr[number], matrix.indptr[number + 1])
    column = np.zeros(matrix.shape[0])
    column[matrix.indices[entries]] = matrix.data[entries]
    return column
