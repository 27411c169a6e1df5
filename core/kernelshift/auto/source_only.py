"""The SVM of the source alone, with its scaling, bandwidth and C chosen by cross-validation."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kernelshift.adapt.choice import make_space
from kernelshift.auto.candidates import balanced_accuracy
from kernelshift.auto.goal import Goal
from kernelshift.auto.params import AutoParams
from kernelshift.auto.sample import Sample
from kernelshift.auto.views import Geometry, View
from kernelshift.kernels import RBF, make_kernel
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.data import TrainingData
from kernelshift.model.folds import stratified_folds
from kernelshift.model.machine import Machine, duel_scores, winners
from kernelshift.parallel import map_threads
from kernelshift.solver import Duals, MatrixGram, solve_svm

USUAL_C = 10.0
COSTS = (1.0, USUAL_C, 100.0)
# Times the median bandwidth's gamma.
NARROWINGS = (1, 4)
FOLD_TOL = 1e-2
# Narrow kernels and large C suit the source more often than the target, so any setting but the
# usual one has to win by this many standard errors.
CLEAR_WIN = 2.0


class Trial(NamedTuple):
    view: View
    kernel: Any
    C: float
    is_usual: bool
    held_out: HeldOut
    losses: np.ndarray
    """Each row's held-out log loss, weighted by the goal."""


@dataclass(frozen=True)
class SourceOnly:
    chosen: Trial
    trials: list[Trial]
    machine: Machine
    held_out: HeldOut
    calibration: Calibration
    solver: dict[str, Any]

    @property
    def balanced_accuracy(self) -> float:
        scores, y, weight = self.held_out
        return balanced_accuracy(y, winners(scores), weight)

    @classmethod
    def fit(
        cls,
        data: TrainingData,
        sample: Sample,
        geometries: list[Geometry],
        params: AutoParams,
        goal: Goal,
        rng: np.random.Generator,
    ) -> "SourceOnly":
        """Choose on the sample, and then train on all of `data`."""
        trials = _trials(sample.data, geometries, params, goal, rng)
        chosen = _choose(trials)
        scalings = (chosen.view.source, chosen.view.source)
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

    def along_costs(setting: tuple[View, Any, np.ndarray, bool]) -> list[Trial]:
        view, kernel, K, is_usual = setting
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
            losses = _losses(held_out._replace(weight=cost), data.n_classes)
            usual = is_usual and (params.C or USUAL_C) == C
            trials.append(Trial(view, kernel, C, usual, held_out, losses))
            # Once a larger C has stopped helping, a still larger one is only slower.
            if C >= USUAL_C and len(trials) > 1 and losses.sum() >= trials[-2].losses.sum():
                break
        return trials

    settings = [each for geometry in geometries for each in _kernels(geometry, data, params, rng)]
    return [trial for trials in map_threads(along_costs, settings) for trial in trials]


def _kernels(
    geometry: Geometry, data: TrainingData, params: AutoParams, rng: np.random.Generator
) -> list[tuple[View, Any, np.ndarray, bool]]:
    """Each kernel to try in this view, its matrix on the source, and whether it is the usual."""
    view, n = geometry.view, geometry.n_source
    if params.kernel != "rbf" or params.gamma:
        rows = view.source.apply(data.X)
        kernel = make_kernel(params.kernel, [rows], rng, gamma=params.gamma)
        return [(view, kernel, kernel.matrix(rows), True)]
    K = geometry.K[:n, :n]
    return [
        (
            view,
            RBF(times * geometry.kernel.gamma),
            np.maximum(K, 1e-3) ** times if times > 1 else K,
            times == 1,
        )
        for times in NARROWINGS
    ]


def _losses(held_out: HeldOut, n_classes: int) -> np.ndarray:
    probabilities = Calibration.fit(held_out, n_classes).probabilities(held_out.scores)
    own = probabilities[np.arange(len(held_out.y)), held_out.y]
    return -np.log(own + 1e-4) * held_out.weight / held_out.weight.mean()


def _choose(trials: list[Trial]) -> Trial:
    def loss(trial: Trial) -> float:
        return float(trial.losses.mean())

    usual, best = (
        min((trial for trial in trials if trial.is_usual), key=loss),
        min(trials, key=loss),
    )
    gains = usual.losses - best.losses
    return best if gains.mean() > CLEAR_WIN * gains.std() / np.sqrt(len(gains)) else usual


def accuracy(held_out: HeldOut) -> float:
    return float(np.average(winners(held_out.scores) == held_out.y, weights=held_out.weight))
