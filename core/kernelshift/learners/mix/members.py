"""The rows that the mix learns from, and the three kinds of member that are fitted to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple, cast

import numpy as np

from kernelshift.arrays import Matrix, count_distinct
from kernelshift.kernels import RBF, Exponential, Kernel, Linear, make_kernel
from kernelshift.learners import lapack
from kernelshift.learners.data import TrainingData
from kernelshift.learners.folds import (
    ENOUGH_OF_A_CLASS,
    ENOUGH_ROWS,
    FOLDS,
    out_of_fold,
    stratified_folds,
    stratified_sample,
)
from kernelshift.learners.least_squares import Ridge, whitening
from kernelshift.learners.logistic import LinearFit, fit_linear, targets_of
from kernelshift.learners.svm.dual import fold_scorer
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.scaling import Scaling
from kernelshift.model.term import Term
from kernelshift.parallel import map_threads, slices
from kernelshift.solver import KernelGram, solve_svm
from kernelshift.solver.loops import COMPILED

SVM_ROWS, SVM_C, SVM_TOL = 8000, 10.0, 0.02
PILOT_ROWS, SVM_GAMMA_FACTORS = 500, (1, 3)
LEAST_CHANCE = 1e-3
"""Equal rows are copies of one record if a row has less chance than this to meet its equal."""


class Member(NamedTuple):
    term: Term
    bias: np.ndarray
    held_out: np.ndarray
    """The logits of the rows that have a fold."""


@dataclass(frozen=True)
class Rows:
    """Source rows, sorted by fold. Those of fold -1 are never held out."""

    X: Matrix
    y: np.ndarray
    weight: np.ndarray
    folds: np.ndarray
    positions: np.ndarray
    """Where each is in the training data. One that recurs there may be in several folds."""
    n_classes: int
    values: np.ndarray | None
    """Numeric labels, which are then predicted in place of `y`."""

    @classmethod
    def of(
        cls, data: TrainingData, few: np.ndarray, most: int, unit: float, rng: np.random.Generator
    ) -> "Rows":
        """At most about `most` rows, with weights times `unit`. `few` is a sample of them."""
        rows, weight = np.arange(len(data.y)), data.weight
        if _recur_by_chance(data, few):
            # New rows will equal old ones too, so the held-out rows must be able to.
            counts = rng.multinomial(weight.astype(np.int64), np.full(FOLDS, 1 / FOLDS))
            rows, folds = counts.nonzero()
            weight = counts[rows, folds]
        else:
            folds = stratified_folds(data.y, data.groups, rng)
        chosen, stands_for = stratified_sample(data.y[rows], most, rng)
        weight = weight[chosen] * unit * stands_for / stands_for.mean()
        rows, folds = rows[chosen], folds[chosen]
        # Only as many folds are held out as a calibration needs.
        share = max(ENOUGH_ROWS / len(rows), ENOUGH_OF_A_CLASS / np.bincount(data.y[rows]).min())
        folds = np.where(folds < share * FOLDS, folds, -1)
        order = np.argsort(folds, kind="stable")
        rows = rows[order]
        values = data.values[rows] if data.is_numeric else None
        return cls(
            data.X[rows], data.y[rows], weight[order], folds[order], rows, data.n_classes, values
        )

    @cached_property
    def Y(self) -> np.ndarray:
        if self.values is not None:
            return self.values[:, None].astype(np.float32)
        return targets_of(self.y, self.n_classes)

    def some(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The places of about `count` different rows."""
        first = np.unique(self.positions, return_index=True)[1]
        return first[stratified_sample(self.y[first], count, rng)[0]]

    def held_out(self, outputs: np.ndarray) -> HeldOut:
        scores, is_out = outputs[:, 0] if self.n_classes <= 2 else outputs, self.folds >= 0
        y = self.y if self.values is None else self.values
        return HeldOut(scores, y[is_out], self.weight[is_out], self.positions[is_out])

    def linear(self, scaling: Scaling) -> Member:
        assert scaling.columns is not None
        coef, bias, held_out = self._fit(scaling.apply, len(scaling.columns))
        return Member(Term(Linear(), scaling, coef.T, (), len(bias)), bias, held_out)

    def kernel(self, scaling: Scaling, gamma: float, places: np.ndarray) -> Member:
        """The member whose centres are the rows at `places`, fitted on their Nystroem features."""
        centres = scaling.apply(self.X[places])
        kernel = Exponential(gamma / (2 * centres.var(axis=0).sum() or 1.0))
        basis = kernel.basis(centres, np.float32)
        basis.loops = COMPILED
        W = whitening(basis.square(basis.rows))
        rounded = W.astype(np.float32)

        def features(X: Matrix) -> np.ndarray:
            values = basis.block(basis.prepare(scaling.apply(X)), basis.rows)
            return lapack.times_triangular(values, rounded)

        coef, bias, held_out = self._fit(features, len(W))
        return Member(Term.of(kernel, scaling, centres, W @ coef, tol=0.01), bias, held_out)

    def svm(self, scalings: list[Scaling], rng: np.random.Generator) -> Member:
        """An SVM for each output against the rest, with the kernel that suits a ridge fit."""
        pilot = self.some(PILOT_ROWS, rng)

        def trial(scaling: Scaling, times: int) -> tuple[float, Scaling, Kernel]:
            Z = scaling.apply(self.X[pilot])
            median = cast(RBF, make_kernel("rbf", [Z], np.random.default_rng(0)))
            kernel = RBF(times * median.gamma)
            K = kernel.matrix(Z).astype(np.float32)
            ridge = Ridge(K, self.y[pilot], self.weight[pilot], self.n_classes)
            return float(np.square(ridge.plain()[0] - ridge.Y).sum()), scaling, kernel

        trials = map_threads(lambda each: trial(*each), product(scalings, SVM_GAMMA_FACTORS))
        _, scaling, kernel = min(trials, key=lambda found: found[0])
        used, stands_for = stratified_sample(self.y, SVM_ROWS, rng)
        Z = scaling.apply(self.X[used])
        C = SVM_C * self.weight[used] * stands_for / stands_for.mean()
        gram = KernelGram.of(kernel, Z).cached()

        def against_the_rest(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            duals = solve_svm(gram, y, C, 2, tol=SVM_TOL)
            scorer = fold_scorer(gram, y, C, 2, tol=SVM_TOL, start=duals)
            held_out = out_of_fold(self.folds[used], scorer, side_by_side=True)[1]
            return duals.coef.toarray()[:, 0], duals.bias[0], held_out

        parts = zip(*map_threads(against_the_rest, self.Y[used].T.astype(np.intp)), strict=True)
        coef, bias, of_used = (np.array(part).T for part in parts)
        outputs, is_new = np.zeros(self.Y.shape), self.folds >= 0
        outputs[used[is_new[used]]], is_new[used] = of_used, False
        if is_new.any():
            term = Term.of(kernel, scaling, Z, coef, tol=0.01)
            outputs[is_new] = term.evaluate(self.X[np.flatnonzero(is_new)]) + bias
        outputs = outputs[self.folds >= 0]
        calibration = Calibration.fit(self.held_out(outputs), self.n_classes)
        slope, offsets = calibration.slope, calibration.offsets
        offsets = np.diff(offsets) if self.n_classes == 2 else offsets
        term = Term.of(kernel, scaling, Z, slope * coef, tol=0.01)
        return Member(term, slope * bias + offsets, slope * outputs + offsets)

    def _fit(self, features: Callable[[Matrix], np.ndarray], width: int) -> LinearFit:
        F = np.empty((len(self.y), width), np.float32)
        map_threads(lambda part: np.copyto(F[part], features(self.X[part])), slices(len(F), 1024))
        return fit_linear(F, self.Y, self.weight, self.folds, is_numeric=self.values is not None)


def _recur_by_chance(data: TrainingData, few: np.ndarray) -> bool:
    """Whether equal rows are separate records, as those of a few category columns are."""
    distinct = data.n_distinct
    has_groups = count_distinct(data.groups) != distinct
    if has_groups or (data.weight % 1).any() or not distinct < data.weight.sum() < 2**53:
        return False
    counts = (np.unique(column, return_counts=True)[1] / len(few) for column in few.T)
    return bool(distinct * np.prod([shares @ shares for shares in counts]) > LEAST_CHANCE)
