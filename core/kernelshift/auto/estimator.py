"""Adaptation without target labels, as a scikit-learn estimator."""

from typing import Any

from kernelshift.auto.method import fit_auto
from kernelshift.auto.params import AutoParams
from kernelshift.model.estimator import KernelClassifier


class AutoAdaptSVC(KernelClassifier):
    """An SVM that adapts to `X_target` as far as the evidence allows, and says what it did.

    It chooses the scaling, the bandwidth and C, tests for shift, and lets adapted candidates vote
    on the target's labels. In doubt it keeps the model of the source alone. Labels in `y_target`,
    however few, weigh the candidates and join the training.

    Parameters
    ----------
    metric : "accuracy", "balanced_accuracy" or "f1", optional
        What the labels should maximise. By default accuracy, or balanced accuracy if one of two
        classes is under 5% of the source.
    target_proportions : dict, optional
        The target's class shares, if you know them.
    C, gamma : float, optional
        Chosen if not given.
    kernel : "rbf", "linear", "poly" or "laplace"
        Of the final model.
    class_weight, positive, threshold, target_recall, random_state
        As for `MMDSVC`.

    Attributes
    ----------
    report_ : dict
        Its `verdict` is "adapted", "source_only" or "unreliable", and its `summary` says why.
    classes_, model_
    """

    method = "auto"
    params_model = AutoParams
    _fit = staticmethod(fit_auto)

    def __init__(
        self,
        *,
        metric: str | None = None,
        target_proportions: dict[Any, float] | None = None,
        C: float | None = None,
        kernel: str = "rbf",
        gamma: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        positive: Any = None,
        threshold: float | None = None,
        target_recall: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.metric = metric
        self.target_proportions = target_proportions
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.class_weight = class_weight
        self.positive = positive
        self.threshold = threshold
        self.target_recall = target_recall
        self.random_state = random_state
