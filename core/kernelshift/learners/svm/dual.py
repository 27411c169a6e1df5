"""SVMs solved in the dual, on the kernel itself."""

from functools import cached_property, partial

import numpy as np

from kernelshift.arrays import Matrix
from kernelshift.learners import Fit
from kernelshift.learners.folds import FoldScorer, cross_validate
from kernelshift.learners.svm.base import SVM
from kernelshift.learners.svm.projection import Directions, Projection, deformation
from kernelshift.model.calibration import HeldOut
from kernelshift.model.head import one_vs_one_scores
from kernelshift.model.term import Term
from kernelshift.solver import Duals, Gram, KernelGram, solve_svm, training_dtype
from kernelshift.solver.regression import solve_svr


class DualSVM(SVM):
    # Every row of a direction becomes a centre of the model, so larger domains are sampled.
    max_direction_rows = 5000
    contrasts_span_source = True

    @cached_property
    def rows(self) -> Matrix:
        return self.scaled_rows()

    @cached_property
    def gram(self) -> Gram:
        dtype = training_dtype(self.kernel, self.rows.shape[0], self.tol)
        return KernelGram.of(self.kernel, self.rows, dtype)

    def directions(self, E: np.ndarray, earlier: Projection | None = None) -> Directions:
        return Directions.of(self.gram, E, earlier)

    def smoothing(self, rows: np.ndarray, E: np.ndarray) -> Projection:
        return deformation(self.gram, rows, E)

    def fit(
        self, C: np.ndarray, projection: Projection | None = None, start: Fit | None = None
    ) -> Fit:
        data, count = self.data, len(self.gram)
        projection = projection or Projection.none(count)
        P = projection.P[: len(C)]
        duals = self.solve(self.source_gram(P), C, start.solution if start else None)

        coef, low_rank = duals.coef, None
        if count > len(C):
            coef = coef.copy()
            coef.resize((count, coef.shape[1]))
        if P.shape[1]:
            low_rank = (projection.A, -(duals.coef.T @ P).T)
        term = Term.of(
            self.kernel,
            self.scalings[1],
            self.rows,
            coef,
            low_rank=low_rank,
            classes=np.append(data.y, np.full(count - len(C), data.n_classes)),
            tol=self.tol,
            rounding=self.gram.rounding if self.gram.rounding.any() else None,
        )
        return self._as_fit(term, duals.bias, partial(self.held_out, C, P, duals), duals)

    def held_out(self, C: np.ndarray, P: np.ndarray, duals: Duals) -> HeldOut:
        """Cross-validated scores of source rows, with the constraint kept as it is."""
        data, gram = self.data, self.source_gram(P)
        # The folds together compute most rows of the kernel if a good part are support vectors.
        if data.n_classes > 2 or duals.coef.nnz > len(gram) / 4:
            gram = gram.cached()

        def score_fold(is_held_out: np.ndarray) -> np.ndarray:
            others = self.solve(gram, np.where(is_held_out, 0, C), duals)
            return self.head.scores(others.outputs(gram, data.y, np.flatnonzero(is_held_out)))

        return cross_validate(data, score_fold, np.random.default_rng(self.fold_seed))

    def solve(self, gram: Gram, C: np.ndarray, start: Duals | None) -> Duals:
        if self.data.is_numeric:
            return solve_svr(gram, self.z, C, self.epsilon, self.tol, start)
        return solve_svm(gram, self.data.y, C, self.data.n_classes, tol=self.tol, start=start)

    def source_gram(self, P: np.ndarray) -> Gram:
        whole = self.gram if len(P) == len(self.gram) else self.gram.take(np.arange(len(P)))
        return whole.minus(P)


def fold_scorer(
    gram: Gram,
    y: np.ndarray,
    C: np.ndarray,
    n_classes: int,
    *,
    tol: float,
    start: Duals | None = None,
    solved: dict[int, Duals] | None = None,
    chained: bool = False,
) -> FoldScorer:
    """Scores a fold by the SVM of the other rows, which starts from `start` if that is given.

    `solved` keeps each fold's solution, from which a later scorer with other bounds starts. If
    `chained`, each fold starts from the one before.
    """

    def score_fold(is_held_out: np.ndarray) -> np.ndarray:
        nonlocal start
        rows, bounds = np.flatnonzero(is_held_out), np.where(is_held_out, 0, C)
        earlier = start if solved is None else solved.get(rows[0], start)
        duals = solve_svm(gram, y, bounds, n_classes, tol=tol, start=earlier)
        start = duals if chained else start
        if solved is not None:
            solved[rows[0]] = duals
        return one_vs_one_scores(duals.outputs(gram, y, rows), n_classes)

    return score_fold
