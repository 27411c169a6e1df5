"""A single SVM of the source, with its scaling, bandwidth and C chosen by cross-validation."""

from dataclasses import asdict, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from kernelshift.auto.goal import Goal
from kernelshift.auto.sample import Sample
from kernelshift.auto.views import Geometry, View
from kernelshift.kernels import make_kernel
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.folds import out_of_fold, stratified_folds
from kernelshift.learners.svm import make_svm
from kernelshift.learners.svm.dual import fold_scorer
from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.head import winners
from kernelshift.parallel import map_threads
from kernelshift.params import AutoParams
from kernelshift.solver import Duals, MatrixGram

USUAL_C = 10.0
COSTS = (1.0, USUAL_C, 100.0)
# These multiply the median bandwidth's gamma.
GAMMA_FACTORS = (1, 4, 16, 64)
FOLD_TOL = 1e-2
# A narrow kernel does not reach a shifted target, so there it must gain this much on the source.
CLEAR_WIN = 0.05

Shift = Literal["none", "near", "far"]


class Trial(NamedTuple):
    """One setting of the SVM, and how it did on held-out source rows."""

    view: View
    kernel: Any
    gamma_factor: int
    C: float
    held_out: HeldOut
    loss: float
    """The held-out log loss, weighted by the goal. It is steadier than accuracy."""
    accuracy: float
    """The held-out accuracy, weighted likewise."""


class Tuning(NamedTuple):
    chosen: Trial
    trials: list[Trial]


def tune(
    data: TrainingData,
    geometries: list[Geometry],
    params: AutoParams,
    goal: Goal,
    rng: np.random.Generator,
    shift: Shift,
) -> Tuning:
    """Choose the settings on a sample."""
    trials = _trials(data, geometries, params, goal, rng)
    return Tuning(_choose(trials, shift, params.C or USUAL_C), trials)


def fit_tuned(
    data: TrainingData, sample: Sample, chosen: Trial, goal: Goal, rng: np.random.Generator
) -> Fit:
    """The calibrated SVM of the whole source."""
    scalings = (chosen.view.source, chosen.view.target)
    svm = make_svm(data.without_target(), chosen.kernel, scalings, rng, C=chosen.C)
    weight = data.weight * sample.weight_unit
    fit = svm.fit(chosen.C * weight * goal.training_weights(data.y, weight)[data.y])
    fit = described(fit, chosen.view, chosen.kernel, chosen.C)
    return fit.calibrated(chosen.held_out if sample.is_whole_source else None)


def described(fit: Fit, view: View, kernel: Any, C: float) -> Fit:
    return replace(fit, report=fit.report | {"view": view.name, "kernel": asdict(kernel), "C": C})


def _trials(
    data: TrainingData,
    geometries: list[Geometry],
    params: AutoParams,
    goal: Goal,
    rng: np.random.Generator,
) -> list[Trial]:
    folds = stratified_folds(data.y, data.groups, rng)
    cost = data.weight * goal.training_weights(data.y, data.weight)[data.y]

    def along_costs(view: View, kernel: Any, gamma_factor: int, K: np.ndarray) -> list[Trial]:
        gram, trials = MatrixGram(K), list[Trial]()
        solved: dict[int, Duals] = {}
        for C in [params.C] if params.C else COSTS:
            scorer = fold_scorer(
                gram, data.y, C * cost, data.n_classes, tol=FOLD_TOL, solved=solved
            )
            held_out = HeldOut(out_of_fold(folds, scorer)[1], data.y, data.weight)
            scores = _loss_and_accuracy(held_out._replace(weight=cost), data.n_classes)
            trials.append(Trial(view, kernel, gamma_factor, C, held_out, *scores))
            if _best(trials) is not trials[-1]:
                break
        return trials

    def along_kernels(geometry: Geometry) -> list[Trial]:
        """The trials in one view. Like C, the kernel is tightened only while that helps."""
        view, trials = geometry.view, list[Trial]()
        if params.fixes_kernel:
            rows = view.source.apply(data.X)
            kernel = make_kernel(
                params.kernel or "rbf", [rows], np.random.default_rng(0), gamma=params.gamma
            )
            return along_costs(view, kernel, 1, kernel.matrix(rows))
        for gamma_factor in GAMMA_FACTORS:
            narrow = geometry.with_gamma_times(gamma_factor)
            trials += along_costs(view, narrow.kernel, gamma_factor, narrow.of_source())
            if _best(trials).gamma_factor != gamma_factor:
                break
        return trials

    return [trial for trials in map_threads(along_kernels, geometries) for trial in trials]


def _choose(trials: list[Trial], shift: Shift, usual_C: float) -> Trial:
    """The further away the target, the less fine tuning on the source says about it."""
    if shift == "far":
        trials = [trial for trial in trials if usual_C == trial.C]
    best, widest = _best(trials), _best([trial for trial in trials if trial.gamma_factor == 1])
    return best if shift == "none" or best.accuracy > widest.accuracy + CLEAR_WIN else widest


def _best(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.loss)


def _loss_and_accuracy(held_out: HeldOut, n_classes: int) -> tuple[float, float]:
    calibration = Calibration.fit(held_out, n_classes)
    calibrated = held_out._replace(scores=calibration.probabilities(held_out.scores))
    return calibration.log_loss(held_out), accuracy(calibrated)


def accuracy(held_out: HeldOut) -> float:
    return float(np.average(winners(held_out.scores) == held_out.y, weights=held_out.weight))
