"""The SVM of the source alone, with its scaling, bandwidth and C chosen by cross-validation."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from kernelshift.adapt.choice import make_space
from kernelshift.auto.goal import Goal
from kernelshift.auto.params import AutoParams
from kernelshift.auto.sample import Sample
from kernelshift.auto.views import Geometry, View
from kernelshift.kernels import make_kernel
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.data import TrainingData
from kernelshift.model.folds import stratified_folds
from kernelshift.model.machine import Machine, duel_scores, winners
from kernelshift.parallel import map_threads
from kernelshift.solver import Duals, MatrixGram, solve_svm

USUAL_C = 10.0
COSTS = (1.0, USUAL_C, 100.0)
# Times the median bandwidth's gamma.
NARROWINGS = (1, 4, 16, 64)
FOLD_TOL = 1e-2
# A narrow kernel does not reach a shifted target, so there it must gain this much on the source.
CLEAR_WIN = 0.05

Shift = Literal["none", "near", "far"]


class Trial(NamedTuple):
    view: View
    kernel: Any
    narrowing: int
    C: float
    held_out: HeldOut
    loss: float
    """The held-out log loss, weighted by the goal. It is steadier than accuracy."""
    accuracy: float
    """Weighted likewise."""


@dataclass(frozen=True)
class SourceOnly:
    chosen: Trial
    trials: list[Trial]
    machine: Machine
    held_out: HeldOut
    calibration: Calibration
    solver: dict[str, Any]

    @classmethod
    def fit(
        cls,
        data: TrainingData,
        sample: Sample,
        geometries: list[Geometry],
        params: AutoParams,
        goal: Goal,
        rng: np.random.Generator,
        *,
        shift: Shift,
    ) -> "SourceOnly":
        """Choose on the sample, and then train on all of `data`."""
        trials = _trials(sample.data, geometries, params, goal, rng)
        chosen = _choose(trials, shift, params.C or USUAL_C)
        scalings = (chosen.view.source, chosen.view.target)
        source = replace(data, X_target=None, y_target=data.y_target[:0])
        space = make_space(source, chosen.kernel, scalings, rng, C=chosen.C)
        weight = data.weight * sample.weight_unit
        svm = space.fit(chosen.C * weight * goal.training_weights(data.y, weight)[data.y])
        held_out = chosen.held_out if sample.is_whole_source else svm.held_out()
        calibration = Calibration.fit(held_out, data.n_classes)
        return cls(chosen, trials, svm.machine, held_out, calibration, space.describe())


def _trials(
    data: TrainingData,
    geometries: list[Geometry],
    params: AutoParams,
    goal: Goal,
    rng: np.random.Generator,
) -> list[Trial]:
    folds = stratified_folds(data.y, data.groups, rng)
    cost = data.weight * goal.training_weights(data.y, data.weight)[data.y]

    def along_costs(view: View, kernel: Any, narrowing: int, K: np.ndarray) -> list[Trial]:
        gram, trials = MatrixGram(K), list[Trial]()
        starts: dict[int, Duals] = {}
        for C in [params.C] if params.C else COSTS:
            outputs = np.empty((len(folds), data.n_classes * (data.n_classes - 1) // 2))
            for fold in np.unique(folds):
                bounds = np.where(folds == fold, 0, C * cost)
                starts[fold] = solve_svm(
                    gram, data.y, bounds, data.n_classes, tol=FOLD_TOL, start=starts.get(fold)
                )
                rows = np.flatnonzero(folds == fold)
                outputs[rows] = starts[fold].outputs(gram, data.y, rows)
            held_out = HeldOut(duel_scores(outputs, data.n_classes), data.y, data.weight)
            scores = _loss_and_accuracy(held_out._replace(weight=cost), data.n_classes)
            trials.append(Trial(view, kernel, narrowing, C, held_out, *scores))
            if _best(trials) is not trials[-1]:
                break
        return trials

    def along_kernels(geometry: Geometry) -> list[Trial]:
        """Like C, the kernel is tightened only while that helps."""
        view, trials = geometry.view, list[Trial]()
        if params.kernel != "rbf" or params.gamma:
            rows = view.source.apply(data.X)
            kernel = make_kernel(
                params.kernel, [rows], np.random.default_rng(0), gamma=params.gamma
            )
            return along_costs(view, kernel, 1, kernel.matrix(rows))
        for narrowing in NARROWINGS:
            narrow = geometry.of_source().narrowed(narrowing)
            trials += along_costs(view, narrow.kernel, narrowing, narrow.K)
            if _best(trials).narrowing != narrowing:
                break
        return trials

    return [trial for trials in map_threads(along_kernels, geometries) for trial in trials]


def _choose(trials: list[Trial], shift: Shift, usual_C: float) -> Trial:
    """The further away the target, the less fine tuning on the source says about it."""
    if shift == "far":
        trials = [trial for trial in trials if usual_C == trial.C]
    best, widest = _best(trials), _best([trial for trial in trials if trial.narrowing == 1])
    return best if shift == "none" or best.accuracy > widest.accuracy + CLEAR_WIN else widest


def _best(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.loss)


def _loss_and_accuracy(held_out: HeldOut, n_classes: int) -> tuple[float, float]:
    probabilities = Calibration.fit(held_out, n_classes).probabilities(held_out.scores)
    own = probabilities[np.arange(len(held_out.y)), held_out.y]
    is_right = own >= probabilities.max(axis=1)
    loss, right = np.average([-np.log(own + 1e-4), is_right], axis=1, weights=held_out.weight)
    return float(loss), float(right)


def accuracy(held_out: HeldOut) -> float:
    return float(np.average(winners(held_out.scores) == held_out.y, weights=held_out.weight))
