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
from kernelshift.model.estimator import KernelClassifier
from kernelshift.model.finishing import Fit
from kernelshift.model.machine import winners
from kernelshift.model.rule import class_shares
from kernelshift.params import MMDParams
from kernelshift.shift.proportions import em_proportions

CONDITIONAL_ROUNDS = 5


class MMDSVC(KernelClassifier):
    """An SVM whose mean score is the same on the source and on an unlabelled target.

    Without `X_target`, it is an ordinary SVM. Several classes are fitted one against one.

    Parameters
    ----------
    C : float
        The cost of a training error.
    kernel : "rbf", "linear", "poly" or "laplace"
    gamma : float, optional
        The kernel's scale. By default, from the median distance between rows of both domains.
    degree, coef0
        Of the polynomial kernel.
    constraint : "marginal", "reweighted" or "conditional"
        "marginal" is Chen and Lengelle's (2017), and assumes equal class shares. "reweighted"
        first weights the source to the target's shares. "conditional" matches each class's mean,
        with the target's classes predicted and refined for up to five rounds.
    strength : float in [0, 1]
        1 enforces the constraint and 0 ignores it. Between, it is Quanz and Huan's (2009) penalty.
    penalty : float, optional
        That penalty's weight lambda, in place of `strength`.
    graph : float
        How strongly neighbouring rows must score alike (Sindhwani et al., 2005).
    target_proportions : dict, optional
        The target's class shares. Estimated if needed and not given.
    scaling : "none", "source" or "per_domain"
        Whose statistics standardise dense columns.
    class_weight : dict or "balanced", optional
    positive, threshold, target_recall : optional
        For two classes: predict `positive` from a probability up, or so as to reach a recall.
    tol : float
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : ndarray
    kernel_ : the kernel, with its `gamma`
    report_ : dict
    model_ : Model
    """

    method = "svm_mmd"
    params_model = MMDParams

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        constraint: str = "marginal",
        strength: float = 1.0,
        penalty: float | None = None,
        graph: float = 0.0,
        target_proportions: dict[Any, float] | None = None,
        scaling: str = "none",
        class_weight: dict[Any, float] | str | None = None,
        positive: Any = None,
        threshold: float | None = None,
        target_recall: float | None = None,
        tol: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.constraint = constraint
        self.strength = strength
        self.penalty = penalty
        self.graph = graph
        self.target_proportions = target_proportions
        self.scaling = scaling
        self.class_weight = class_weight
        self.positive = positive
        self.threshold = threshold
        self.target_recall = target_recall
        self.tol = tol
        self.random_state = random_state

    def _fit(self, data: TrainingData, params: MMDParams, rng: np.random.Generator) -> Fit:
        space = space_for(data, params, rng)
        self.kernel_ = space.kernel
        report = {"kernel": asdict(space.kernel), **space.describe()}
        C = params.C * data.cost
        progress.report("training", 0.1)
        deformed = space.deformation(params.graph) if params.graph else None
        if data.X_target is None or (params.strength == 0 and params.penalty is None):
            svm = space.fit(C, deformed)
        else:
            svm = _constrained(space, params, C, deformed, report)
        return Fit(svm.machine, svm.held_out, report)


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
