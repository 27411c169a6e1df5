"""The SVM with MMD constraints."""

from dataclasses import replace

import numpy as np

from kernelshift import progress
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.svm import svm_for
from kernelshift.methods import contrasts
from kernelshift.methods.graph import graph_deformation
from kernelshift.model.head import winners
from kernelshift.params import LMParams, MMDParams, class_shares
from kernelshift.report import Report
from kernelshift.shift.proportions import em_proportions


def fit_lm(data: TrainingData, params: LMParams, rng: np.random.Generator) -> Fit:
    return fit_mmd(data, MMDParams(**dict(params)), rng)


def fit_mmd(data: TrainingData, params: MMDParams, rng: np.random.Generator) -> Fit:
    svm, C = svm_for(data, params, rng), params.C * data.cost
    progress.report("training", 0.1)
    deformed = graph_deformation(svm, params.graph) if params.graph else None
    if data.X_target is None or (params.strength == 0 and params.penalty is None):
        return svm.fit(C, deformed)
    target, n_target, report = data.X_target[svm.target_rows], len(svm.target_rows), Report()

    def constrained(E: np.ndarray, start: Fit | None = None) -> Fit:
        directions = svm.directions(E, deformed)
        report["constraint"] = {
            "kind": params.constraint,
            "directions": len(directions.eigenvalues),
            "mmd2": float(directions.eigenvalues.sum()),
            "source_rows": int(np.count_nonzero(svm.weight)),
            "target_rows": n_target,
        }
        tau = directions.tau(params.strength) if params.penalty is None else 0.5 / params.penalty
        return svm.fit(C, directions.projection(tau), start)

    def reweighted(shares: np.ndarray, start: Fit | None = None) -> Fit:
        by_class = zip(data.classes.tolist(), shares.tolist(), strict=True)
        report["target_proportions"] = dict(by_class)
        return constrained(contrasts.reweighted(svm.y, svm.weight, shares, n_target), start)

    if params.constraint == "marginal":
        fit = constrained(contrasts.marginal(svm.weight, n_target))
    elif params.target_proportions:
        fit = reweighted(class_shares(params.target_proportions, data.classes.tolist()))
    else:
        fit = svm.fit(C, deformed)
        if params.constraint == "reweighted":
            with progress.part(0.3, 0.7, "estimating class proportions"):
                probabilities = fit.calibrated().head.probabilities(fit.scores(target))
            fit = reweighted(em_proportions(probabilities, data.class_shares), fit)
    if params.constraint == "conditional":
        progress.report("matching classes", 0.3)
        fit = contrasts.match_classes(
            fit,
            lambda fit: winners(fit.scores(target)),
            lambda fit, labels: constrained(contrasts.conditional(svm.y, svm.weight, labels), fit),
        )
    return replace(fit, report=fit.report | report)
