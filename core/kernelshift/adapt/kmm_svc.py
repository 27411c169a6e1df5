"""The SVM on source rows weighted by kernel mean matching."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from kernelshift import progress
from kernelshift.adapt.choice import kernel_for, make_space
from kernelshift.adapt.kmm import MAX_JOINT_ROWS, TargetMean
from kernelshift.adapt.transfer_params import KMMParams
from kernelshift.arrays import sample_rows
from kernelshift.model.data import TrainingData
from kernelshift.model.estimator import KernelClassifier
from kernelshift.model.finishing import Fit
from kernelshift.model.scaling import Scaling

# Every class keeps this share of its weight, so that it can still be learned and calibrated.
MIN_CLASS_SHARE = 0.01


def fit_kmm(data: TrainingData, params: KMMParams, rng: np.random.Generator) -> Fit:
    scalings = scalings_for(data, params)
    kernel = kernel_for(data, scalings, params, rng)
    report: dict[str, Any] = {"kernel": asdict(kernel)}
    weights = np.ones(len(data.y))
    if data.X_target is not None:
        target = scalings[1].apply(sample_rows(data.X_target, MAX_JOINT_ROWS, rng))
        with progress.part(0, 0.5, "matching means"):
            match = TargetMean(kernel, target, params).match(
                scalings[0].apply(data.X), data.weight, rng
            )
        weights = match.weights
        report["kmm"] = {
            "mmd2": match.mmd2,
            "effective_rows": match.effective_rows,
            "rows_kept": int(np.count_nonzero(weights)),
            "largest_weight": float(weights.max()),
        }

    progress.report("training", 0.5)
    # Held-out rows are weighted too, so that probabilities are those of the target.
    weighted = replace(
        data, weight=_with_every_class(weights, data), X_target=None, y_target=data.y[:0]
    )
    space = make_space(weighted, kernel, scalings, rng, C=params.C, tol=params.tol)
    svm = space.fit(params.C * weighted.cost)
    by_input_row = _look_up(data.inputs.fingerprints, data.fingerprints, weights)
    shown = {"kernel_": kernel, "weights_": by_input_row}
    return Fit(svm.machine, svm.held_out, report | space.describe(), attributes=shown)


class KMMSVC(KernelClassifier):
    """An SVM that counts each source row by how typical it is of an unlabelled target.

    The weights are those of kernel mean matching (Huang et al., 2006). They suit a target that
    lies within the source, with the same labels for the same rows.

    Parameters
    ----------
    max_weight : float
        The largest weight of a row (Huang's B).
    weight_slack : float in [0, 1)
        How far the weights' mean may be from 1 (Huang's epsilon).
    C, kernel, gamma, degree, coef0, scaling, class_weight, positive, threshold, target_recall
        As for `MMDSVC`, like `tol` and `random_state`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_rows,)
        Each source row's factor on its `sample_weight`.
    classes_, kernel_, report_, model_
    """

    method = "kmm"
    params_model = KMMParams
    _fit = staticmethod(fit_kmm)

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        max_weight: float = 10.0,
        weight_slack: float = 0.0,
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
        self.max_weight = max_weight
        self.weight_slack = weight_slack
        self.scaling = scaling
        self.class_weight = class_weight
        self.positive = positive
        self.threshold = threshold
        self.target_recall = target_recall
        self.tol = tol
        self.random_state = random_state


def scalings_for(data: TrainingData, params: KMMParams) -> tuple[Scaling, Scaling]:
    """For the source and the target. A linear kernel's rows are centred in any case."""
    if params.kernel == "linear" and params.scaling == "none":
        return data.centrings()
    return data.scalings(params.scaling)


def _with_every_class(factors: np.ndarray, data: TrainingData) -> np.ndarray:
    """The rows' new weights. A class that was all but dropped is topped up evenly."""
    before, after = np.bincount(data.y, data.weight), np.bincount(data.y, data.weight * factors)
    shortfall = np.maximum(MIN_CLASS_SHARE - after[data.y] / before[data.y], 0)
    return data.weight * (factors + shortfall)


def _look_up(wanted: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The value of each wanted key; 0 for a row that was left out for its zero weight."""
    order = np.argsort(keys)
    found = order[np.searchsorted(keys, wanted, sorter=order) % len(keys)]
    return np.where(keys[found] == wanted, values[found], 0.0)
