"""The SVM with MMD constraints, and the plain SVM as its special case."""

from dataclasses import asdict
from typing import Any

import numpy as np

from kernelshift import progress
from kernelshift.adapt import contrasts
from kernelshift.adapt.choice import space_for
from kernelshift.adapt.projection import Projection
from kernelshift.adapt.space import FittedSVM, Space
from kernelshift.model.calibration import Calibration
from kernelshift.model.data import TrainingData
from kernelshift.model.finishing import Fit
from kernelshift.model.machine import winners
from kernelshift.model.rule import class_shares
from kernelshift.params import LMParams, MMDParams, SVMParams
from kernelshift.shift.proportions import em_proportions

CONDITIONAL_ROUNDS = 5


def fit_mmd(data: TrainingData, params: MMDParams, rng: np.random.Generator) -> Fit:
    space = space_for(data, params, rng)
    report = {"kernel": asdict(space.kernel), **space.describe()}
    C = params.C * data.cost
    progress.report("training", 0.1)
    deformed = space.deformation(params.graph) if params.graph else None
    if data.X_target is None or (params.strength == 0 and params.penalty is None):
        svm = space.fit(C, deformed)
    else:
        svm = _constrained(space, params, C, deformed, report)
    return Fit(svm.machine, svm.held_out, report, attributes={"kernel_": space.kernel})


def fit_plain(data: TrainingData, params: SVMParams, rng: np.random.Generator) -> Fit:
    return fit_mmd(data, MMDParams(**dict(params), strength=0), rng)


def fit_lm(data: TrainingData, params: LMParams, rng: np.random.Generator) -> Fit:
    return fit_mmd(data, MMDParams(**dict(params)), rng)


def _constrained(
    space: Space,
    params: MMDParams,
    C: np.ndarray,
    deformed: Projection | None,
    report: dict[str, Any],
) -> FittedSVM:
    data, weight, n_target = space.data, space.weight, len(space.target_rows)
    assert data.X_target is not None
    target = data.X_target[space.target_rows]

    def fit(E: np.ndarray, start: FittedSVM | None = None) -> FittedSVM:
        directions = space.directions(E, deformed)
        report["constraint"] = {
            "kind": params.constraint,
            "directions": len(directions.eigenvalues),
            "mmd2": float(directions.eigenvalues.sum()),
            "source_rows": int(np.count_nonzero(weight)),
            "target_rows": n_target,
        }
        tau = directions.tau(params.strength) if params.penalty is None else 0.5 / params.penalty
        return space.fit(C, directions.projection(tau), start)

    def reweighted(shares: np.ndarray, start: FittedSVM | None = None) -> FittedSVM:
        report["target_proportions"] = dict(
            zip(data.classes.tolist(), shares.tolist(), strict=True)
        )
        return fit(contrasts.reweighted(space.y, weight, shares, n_target), start)

    if params.constraint == "marginal":
        return fit(contrasts.marginal(weight, n_target))
    if params.target_proportions:
        svm = reweighted(class_shares(params.target_proportions, data.classes.tolist()))
    else:
        svm = space.fit(C, deformed)
        if params.constraint == "reweighted":
            with progress.part(0.3, 0.7, "estimating class proportions"):
                shares = _estimated_shares(svm, data, target)
            svm = reweighted(shares, svm)
    if params.constraint == "conditional":
        labels = None
        for done in range(CONDITIONAL_ROUNDS):
            progress.report("matching classes", (done + 1) / (CONDITIONAL_ROUNDS + 1))
            previous, labels = labels, winners(svm.machine.scores(target))
            if previous is not None and np.array_equal(previous, labels):
                break
            svm = fit(contrasts.conditional(space.y, weight, labels), svm)
    return svm


def _estimated_shares(svm: FittedSVM, data: TrainingData, target: Any) -> np.ndarray:
    calibration = Calibration.fit(svm.held_out(), data.n_classes)
    source_shares = np.bincount(data.y, data.weight, data.n_classes) / data.weight.sum()
    return em_proportions(calibration.probabilities(svm.machine.scores(target)), source_shares)
