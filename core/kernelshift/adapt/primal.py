"""SVMs solved in the primal, at a cost linear in the rows: on columns or Nystroem features."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from kernelshift.adapt import graph
from kernelshift.adapt.features import NystroemFeatures, StoredFeatures, whitening
from kernelshift.adapt.projection import Directions, Projection
from kernelshift.adapt.space import FittedSVM, Space
from kernelshift.arrays import Matrix, stack_rows
from kernelshift.kernels.rows import Rows
from kernelshift.model.calibration import HeldOut
from kernelshift.model.folds import cross_validate, stratified_sample
from kernelshift.model.machine import Machine, duel_scores
from kernelshift.model.term import Term
from kernelshift.parallel import map_threads, slices
from kernelshift.solver import Gram, KernelGram, MatrixGram
from kernelshift.solver.newton import Features, Squeeze, solve_primal

LANDMARKS = 3000
# On this many rows, a rounder hinge classifies as well as a sharp one and takes far fewer passes.
LARGE_DATA_BAND = 0.5
# A fit to every tenth row brings the fit to all of them close, for a tenth of the cost.
WARM_UP_ROWS = 50_000
WARM_UP_STRIDE = 10


class PrimalSpace(Space):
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
        """Of all source rows. Scaled in pieces, as a float64 copy would double the memory."""
        X = self.data.X
        return self.features_of(
            self.scalings[0].apply(X[part]) for part in slices(X.shape[0], 2**15)
        )

    @cached_property
    def sample(self) -> Features:
        """Of the rows that contrasts are over."""
        return self.features_of([self.scaled_rows()])

    @cached_property
    def unit(self) -> float:
        """A typical length of a row of features."""
        few = self.sample.matrix(np.arange(0, len(self.y), 1 + len(self.y) // 100))
        return float(np.linalg.norm(few, axis=1).mean()) or 1.0

    @cached_property
    def axes(self) -> Gram:
        """Here a direction is an explicit vector: a combination of axes, each as long as a row."""
        return MatrixGram(self.unit**2 * np.eye(self.features.width))

    def directions(self, E: np.ndarray, earlier: Projection | None = None) -> Directions:
        vectors = self.sample.weighted_sum(np.arange(len(E)), E)
        return Directions.of(self.axes, vectors / self.unit, earlier)

    def smoothing(self, rows: np.ndarray, E: np.ndarray) -> Projection:
        vectors = self.sample.weighted_sum(rows, E)
        return graph.deformation(self.axes, np.arange(len(vectors)), vectors / self.unit)

    def describe(self) -> dict[str, Any]:
        return {"solver": "primal"}

    def term(self, weights: np.ndarray) -> Term:
        """From weights of shape (duels, features)."""
        return Term(self.kernel, self.scalings[1], weights, (), len(weights))

    def fit(
        self, C: np.ndarray, projection: Projection | None = None, start: FittedSVM | None = None
    ) -> "PrimalSVM":
        V = np.zeros((self.features.width, 0)) if projection is None else projection.A * self.unit
        squeeze = Squeeze.removing(V)
        points = self.solve(C, squeeze, start.points if isinstance(start, PrimalSVM) else None)
        term = self.term(squeeze(points[:, :-1]))
        return PrimalSVM(
            Machine((term,), points[:, -1], self.data.n_classes), self, C, squeeze, points
        )

    def solve(self, C: np.ndarray, squeeze: Squeeze, starts: np.ndarray | None) -> np.ndarray:
        """[u, b] for each duel."""
        classes, everything = self.data.y, self.features
        pairs = list(combinations(range(self.data.n_classes), 2))

        def duel(number: int) -> np.ndarray:
            rows = np.flatnonzero(np.isin(classes, pairs[number]) & (C > 0))
            features = everything if len(rows) == len(C) else everything.take(rows)
            y, bounds = np.where(classes[rows] == pairs[number][1], 1.0, -1.0), C[rows]
            start = None if starts is None else starts[number]
            if start is None and len(rows) > WARM_UP_ROWS:
                few = np.arange(0, len(rows), WARM_UP_STRIDE)
                start = solve_primal(
                    features.take(few), y[few], bounds[few], squeeze, LARGE_DATA_BAND
                )
            return solve_primal(features, y, bounds, squeeze, self.band, start)

        return np.array(map_threads(duel, range(len(pairs))))


class NystroemSpace(PrimalSpace):
    """Any kernel, within the span of some landmark rows."""

    @property
    def band(self) -> float:
        return LARGE_DATA_BAND

    @cached_property
    def landmarks(self) -> Matrix:
        """Of both domains: a direction between them must lie in the span to be removed."""
        rng = np.random.default_rng(self.fold_seed)
        target = rng.permutation(len(self.target_rows))[: LANDMARKS // 10]
        source = stratified_sample(self.data.y[self.source_rows], LANDMARKS - len(target), rng)[0]
        rows = self.scaled_rows(source, target)
        return rows[rng.permutation(rows.shape[0])]

    @cached_property
    def W(self) -> np.ndarray:
        return whitening(self.kernel.matrix(self.landmarks))

    def features_of(self, scaled_parts: Iterable[Matrix]) -> Features:
        basis = KernelGram.of(self.kernel, self.landmarks).basis
        parts = [basis.prepare(part) for part in scaled_parts]
        tail = None if parts[0].tail is None else stack_rows([part.tail for part in parts])
        return NystroemFeatures(basis, self.W, Rows(np.vstack([part.head for part in parts]), tail))

    def describe(self) -> dict[str, Any]:
        return {"solver": "nystroem", "landmarks": self.landmarks.shape[0]}

    def term(self, weights: np.ndarray) -> Term:
        # Trained on float32 kernel values, so more digits in prediction would buy nothing.
        return Term.of(self.kernel, self.scalings[1], self.landmarks, self.W @ weights.T, tol=0.01)


@dataclass(eq=False)
class PrimalSVM(FittedSVM):
    machine: Machine
    space: PrimalSpace
    C: np.ndarray
    squeeze: Squeeze
    points: np.ndarray

    def held_out(self) -> HeldOut:
        space = self.space

        def score_fold(is_held_out: np.ndarray) -> np.ndarray:
            points = space.solve(np.where(is_held_out, 0, self.C), self.squeeze, self.points)
            features = space.features.take(np.flatnonzero(is_held_out))
            outputs = features.times(self.squeeze(points[:, :-1]).T) + points[:, -1]
            return duel_scores(outputs, space.data.n_classes)

        return cross_validate(space.data, score_fold, np.random.default_rng(space.fold_seed))
