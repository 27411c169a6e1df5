"""SVMs solved in the dual, on the kernel itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelshift.adapt import graph
from kernelshift.adapt.projection import Directions, Projection
from kernelshift.adapt.space import FittedSVM, Space
from kernelshift.arrays import Matrix
from kernelshift.model.calibration import HeldOut
from kernelshift.model.folds import cross_validate
from kernelshift.model.machine import Machine, duel_scores
from kernelshift.model.term import Term
from kernelshift.solver import Duals, Gram, KernelGram, solve_svm, training_dtype


class ExactSpace(Space):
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
        return graph.deformation(self.gram, rows, E)

    def fit(
        self, C: np.ndarray, projection: Projection | None = None, start: FittedSVM | None = None
    ) -> "ExactSVM":
        data, count = self.data, len(self.gram)
        projection = projection or Projection.none(count)
        P = projection.P[: len(C)]
        earlier = start.duals if isinstance(start, ExactSVM) else None
        duals = solve_svm(
            self.source_gram(P), data.y, C, data.n_classes, tol=self.tol, start=earlier
        )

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
        return ExactSVM(Machine((term,), duals.bias, data.n_classes), self, C, P, duals)

    def source_gram(self, P: np.ndarray) -> Gram:
        whole = self.gram if len(P) == len(self.gram) else self.gram.take(np.arange(len(P)))
        return whole.minus(P)


@dataclass(eq=False)
class ExactSVM(FittedSVM):
    machine: Machine
    space: ExactSpace
    C: np.ndarray
    P: np.ndarray
    duals: Duals

    def held_out(self) -> HeldOut:
        space, data = self.space, self.space.data
        gram = space.source_gram(self.P)
        # The folds together compute most rows of the kernel if a good part are support vectors.
        if data.n_classes > 2 or self.duals.coef.nnz > len(gram) / 4:
            gram = gram.cached()

        def score_fold(is_held_out: np.ndarray) -> np.ndarray:
            C = np.where(is_held_out, 0, self.C)
            duals = solve_svm(gram, data.y, C, data.n_classes, tol=space.tol, start=self.duals)
            return duel_scores(
                duals.outputs(gram, data.y, np.flatnonzero(is_held_out)), data.n_classes
            )

        return cross_validate(data, score_fold, np.random.default_rng(space.fold_seed))
