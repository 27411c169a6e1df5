"""The SVM with MMD constraints, as a scikit-learn estimator."""

from typing import Any

from kernelshift.adapt.mmd import fit_mmd
from kernelshift.model.estimator import KernelClassifier
from kernelshift.params import MMDParams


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
    _fit = staticmethod(fit_mmd)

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
