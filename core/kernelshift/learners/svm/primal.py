"""SVMs solved in the primal, at a cost linear in the rows: on columns or Nystroem features."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np

from kernelshift.arrays import Matrix, stack_rows
from kernelshift.kernels import Basis
from kernelshift.kernels.rows import Rows
from kernelshift.learners import Fit
from kernelshift.learners.folds import cross_validate, stratified_sample
from kernelshift.learners.least_squares import whitening
from kernelshift.learners.svm.base import SVM
from kernelshift.learners.svm.projection import Directions, Projection, deformation
from kernelshift.model.calibration import HeldOut
from kernelshift.model.term import Term
from kernelshift.parallel import map_threads, slices
from kernelshift.report import Report
from kernelshift.solver import Gram, KernelGram, MatrixGram
from kernelshift.solver.newton import Features, Shrinkage, StoredFeatures, solve_primal
from kernelshift.solver.regression import both_sides

LANDMARKS = 3000
# On this many rows, a rounder hinge classifies as well as a sharp one and takes far fewer passes.
LARGE_DATA_BAND = 0.5
# A fit to every tenth row brings the fit to all of them close, for a tenth of the cost.
WARM_UP_ROWS = 50_000
WARM_UP_STRIDE = 10


class PrimalSVM(SVM):
    """The linear kernel on dense rows."""

    # Here a direction adds nothing to the model's size, so its sample can be larger.
    max_direction_rows = 50_000
    contrasts_span_source = False

    @property
    def band(self) -> float:
        return self.tol

    def features_of(self, scaled_parts: Iterable[Matrix]) -> Features:
        return StoredFeatures(np.concatenate(list(scaled_parts), dtype=np.float64))

    @cached_property
    def features(self) -> Features:
        """The features of all source rows, scaled in pieces, as a copy would double the memory."""
        X = self.data.X
        return self.features_of(
            self.scalings[0].apply(X[part]) for part in slices(X.shape[0], 2**15)
        )

    @cached_property
    def sample(self) -> Features:
        """The features of the rows that contrasts are over."""
        return self.features_of([self.scaled_rows()])

    @cached_property
    def unit(self) -> float:
        """A typical length of a row of features."""
        few = self.sample.matrix(np.arange(0, len(self.y), 1 + len(self.y) // 100))
        return float(np.linalg.norm(few, axis=1).mean()) or 1.0

    @cached_property
    def axes(self) -> Gram:
        """The Gram matrix of the axes, each as long as a row, of which a direction is made here."""
        return MatrixGram(self.unit**2 * np.eye(self.features.width))

    def directions(self, E: np.ndarray, earlier: Projection | None = None) -> Directions:
        vectors = self.sample.weighted_sum(np.arange(len(E)), E)
        return Directions.of(self.axes, vectors / self.unit, earlier)

    def smoothing(self, rows: np.ndarray, E: np.ndarray) -> Projection:
        vectors = self.sample.weighted_sum(rows, E)
        return deformation(self.axes, np.arange(len(vectors)), vectors / self.unit)

    def describe(self) -> Report:
        return super().describe() | {"solver": "primal"}

    def term(self, weights: np.ndarray) -> Term:
        """The term for weights of shape (pairs, features)."""
        return Term(self.kernel, self.scalings[1], weights, (), len(weights))

    def fit(
        self, C: np.ndarray, projection: Projection | None = None, start: Fit | None = None
    ) -> Fit:
        V = np.zeros((self.features.width, 0)) if projection is None else projection.A * self.unit
        shrink = Shrinkage.removing(V)
        points = self.solve(C, shrink, start.solution if start else None)
        term = self.term(shrink(points[:, :-1]))
        held_out = partial(self.held_out, C, shrink, points)
        return self._as_fit(term, points[:, -1], held_out, points)

    def held_out(self, C: np.ndarray, shrink: Shrinkage, starts: np.ndarray) -> HeldOut:
        """Cross-validated scores of source rows, with the constraint kept as it is."""

        def score_fold(is_held_out: np.ndarray) -> np.ndarray:
            points = self.solve(np.where(is_held_out, 0, C), shrink, starts)
            features = self.features.take(np.flatnonzero(is_held_out))
            outputs = features.times(shrink(points[:, :-1]).T) + points[:, -1]
            return self.head.scores(outputs)

        return cross_validate(self.data, score_fold, np.random.default_rng(self.fold_seed))

    def solve(self, C: np.ndarray, shrink: Shrinkage, starts: np.ndarray | None) -> np.ndarray:
        """[u, b] for each pair of classes, or for numeric labels."""
        classes, everything = self.data.y, self.features
        pairs = list(combinations(range(self.data.n_classes), 2))

        def solve_output(number: int) -> np.ndarray:
            if self.data.is_numeric:
                rows, y, margins = both_sides(self.z, C, self.epsilon)
            else:
                rows = np.flatnonzero(np.isin(classes, pairs[number]) & (C > 0))
                y = np.where(classes[rows] == pairs[number][1], 1.0, -1.0)
                margins = np.ones(len(rows))
            is_all = len(rows) == len(C) and not self.data.is_numeric
            features, bounds = everything if is_all else everything.take(rows), C[rows]
            start = None if starts is None else starts[number]
            if start is None and len(rows) > WARM_UP_ROWS:
                few = np.arange(0, len(rows), WARM_UP_STRIDE)
                start = solve_primal(
                    features.take(few),
                    y[few],
                    bounds[few],
                    shrink,
                    LARGE_DATA_BAND,
                    None,
                    margins[few],
                )
            return solve_primal(features, y, bounds, shrink, self.band, start, margins)

        return np.array(map_threads(solve_output, range(self.head.n_outputs)))


class NystroemSVM(PrimalSVM):
    """Any kernel, within the span of some landmark rows."""

    @property
    def band(self) -> float:
        return LARGE_DATA_BAND

    @cached_property
    def landmarks(self) -> Matrix:
        """The landmarks, from both domains: only a direction in their span can be removed."""
        rng = np.random.default_rng(self.fold_seed)
        target = rng.permutation(len(self.target_rows))[: LANDMARKS // 10]
        source = stratified_sample(self.data.y[self.source_rows], LANDMARKS - len(target), rng)[0]
        rows = self.scaled_rows(source, target)
        return rows[rng.permutation(rows.shape[0])]

    @cached_property
    def W(self) -> np.ndarray:
        K = self.kernel.matrix(self.landmarks)
        return whitening(K, 1e-5 * (np.median(K.diagonal()) or 1))

    def features_of(self, scaled_parts: Iterable[Matrix]) -> Features:
        basis = KernelGram.of(self.kernel, self.landmarks).basis
        parts = [basis.prepare(part) for part in scaled_parts]
        tail = None if parts[0].tail is None else stack_rows([part.tail for part in parts])
        return NystroemFeatures(basis, self.W, Rows(np.vstack([part.head for part in parts]), tail))

    def describe(self) -> Report:
        return super().describe() | {"solver": "nystroem", "landmarks": self.landmarks.shape[0]}

    def term(self, weights: np.ndarray) -> Term:
        # Trained on float32 kernel values, so more digits in prediction would buy nothing.
        return Term.of(self.kernel, self.scalings[1], self.landmarks, self.W @ weights.T, tol=0.01)


@dataclass(frozen=True)
class NystroemFeatures:
    """F = k(rows, landmarks) W, where W W' is the inverse of the landmarks' kernel matrix.

    F is never stored. Computing the kernel again takes little longer than reading it, and applying
    W to vectors avoids the product with every row, which is most of the usual cost.
    """

    basis: Basis
    """The kernel, tied to the landmarks."""
    W: np.ndarray
    rows: Any

    @property
    def width(self) -> int:
        return self.W.shape[1]

    def times(self, w: np.ndarray) -> np.ndarray:
        return self.basis.product(self.rows, self.basis.rows, self.W @ w)

    def weighted_sum(self, rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return self.W.T @ self.basis.product(self.basis.rows, self.rows[rows], weight)

    def matrix(self, rows: np.ndarray) -> np.ndarray:
        return self.basis.matrix(self.rows[rows], self.basis.rows) @ self.W.astype(np.float32)

    def take(self, rows: np.ndarray) -> "NystroemFeatures":
        return replace(self, rows=self.rows[rows])
