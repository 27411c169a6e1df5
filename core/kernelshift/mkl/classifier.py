"""The estimator."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from kernelshift.errors import InvalidInput
from kernelshift.mkl.fitting import fit_mkl, linear_term
from kernelshift.mkl.params import MKLParams
from kernelshift.mkl.precomputed import MatrixTerm, check_square, checked_matrices
from kernelshift.model import Model
from kernelshift.model.data import TrainingData
from kernelshift.model.estimator import KernelClassifier
from kernelshift.model.finishing import Fit
from kernelshift.model.fitted import finite_scores


class _LibraryParams(MKLParams):
    kernel: Literal["rbf", "linear", "poly", "laplace", "precomputed"] = "rbf"  # type: ignore[assignment]

    @property
    def most_kernels(self) -> int:
        return 1 if self.kernel == "precomputed" else super().most_kernels


class MKLClassifier(KernelClassifier):
    """A classifier on a learned combination of kernels.

    Parameters
    ----------
    algorithm : str
        "mean", "product" or "pairwise" (fixed rules); "accuracy", "alignment" or
        "centered_alignment" (heuristics); "simple_mkl", "lp", "elastic_net", "gmkl", "easy_mkl" or
        "dtmkl" (margin methods); "bayesian", "mark", "s3mkl" or "unsupervised".
    kernels : list of dict, optional
        The bank. An entry has any of `kernel`, `columns` (names or positions), `each_column`,
        `gamma`, `widths` (multiples of the bandwidth), `degree`, `coef0` and `name`.
    kernel, gamma, degree, coef0
        For the default bank: `kernel` at five bandwidths around `gamma`, and the linear kernel.
        With `kernel="precomputed"`, X is a list of kernel matrices: for `fit` over the labelled
        rows and then any target rows, and for `predict` between new rows and all of those.
    C : float
        The cost of a training error.
    adapt : bool
        Add the MMD constraint, with its `strength`. It assumes that the target's class shares
        are the source's, or else `target_proportions`.
    weight_tol, max_rounds
        When the algorithms that iterate stop.
    pair, delta, p, l1_ratio, regularizer, penalty, lam, theta, sweeps, max_columns, consensus, \
locality, neighbor_cost
        Each belongs to one algorithm or two; see `kernelshift.mkl.params.MKLParams`.
    scaling, class_weight, positive, threshold, target_recall, tol, random_state
        As for `MMDSVC`.

    Attributes
    ----------
    classes_ : ndarray
    kernel_names_ : list of str
    kernel_weights_ : ndarray of shape (n_kernels,)
        A kernel of weight 0 is not in the model.
    kernel_scales_ : ndarray of shape (n_kernels,)
        The factor that gives each kernel unit variance, before its weight; 0 for a constant one.
    kernels_ : list
        The kernel functions, with their `gamma`.
    report_ : dict
    model_ : Model
    """

    method = "mkl"
    params_model = _LibraryParams
    _matrices: list[np.ndarray] | None = None
    _matrix_terms: list[MatrixTerm]

    def __init__(
        self,
        algorithm: str = "lp",
        *,
        kernels: list[dict[str, Any]] | None = None,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        C: float = 1.0,
        adapt: bool = False,
        strength: float = 1.0,
        target_proportions: dict[Any, float] | None = None,
        weight_tol: float = 1e-3,
        max_rounds: int = 100,
        pair: Any = None,
        delta: float | None = None,
        p: float = 2.0,
        l1_ratio: float = 0.5,
        regularizer: str = "l1",
        penalty: float | None = None,
        lam: float = 0.1,
        theta: float | None = None,
        sweeps: int = 500,
        max_columns: int = 100,
        consensus: float | None = None,
        locality: float = 0.1,
        neighbor_cost: float = 0.0,
        scaling: str = "none",
        class_weight: dict[Any, float] | str | None = None,
        positive: Any = None,
        threshold: float | None = None,
        target_recall: float | None = None,
        tol: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        self.algorithm = algorithm
        self.kernels = kernels
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.C = C
        self.adapt = adapt
        self.strength = strength
        self.target_proportions = target_proportions
        self.weight_tol = weight_tol
        self.max_rounds = max_rounds
        self.pair = pair
        self.delta = delta
        self.p = p
        self.l1_ratio = l1_ratio
        self.regularizer = regularizer
        self.penalty = penalty
        self.lam = lam
        self.theta = theta
        self.sweeps = sweeps
        self.max_columns = max_columns
        self.consensus = consensus
        self.locality = locality
        self.neighbor_cost = neighbor_cost
        self.scaling = scaling
        self.class_weight = class_weight
        self.positive = positive
        self.threshold = threshold
        self.target_recall = target_recall
        self.tol = tol
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_target: Any = None,
        y_target: Any = None,
        domains: Any = None,
        groups: Any = None,
        sample_domain: Any = None,
    ) -> Self:
        self._matrices = None
        if self.kernel == "precomputed":
            has_target = X_target is not None or sample_domain is not None
            if has_target or self.kernels or self.algorithm == "pairwise":
                raise InvalidInput(
                    "Precomputed matrices leave no use for X_target, sample_domain, `kernels` or "
                    "'pairwise'. Target rows go into each matrix, after the labelled rows."
                )
            self._matrices = checked_matrices(X)
            check_square(self._matrices, len(y))
            X, X_target = np.split(np.arange(len(self._matrices[0]))[:, None], [len(y)])
            X_target = X_target if len(X_target) else None
        return super().fit(
            X,
            y,
            sample_weight,
            X_target=X_target,
            y_target=y_target,
            domains=domains,
            groups=groups,
            sample_domain=sample_domain,
        )

    fit.__doc__ = KernelClassifier.fit.__doc__

    def _fit(self, data: TrainingData, params: MKLParams, rng: np.random.Generator) -> Fit:
        return fit_mkl(data, params, rng, self._matrices)

    @property
    def model_(self) -> Model:
        if self._matrices is not None:
            raise InvalidInput(
                "A model on precomputed kernels cannot be saved or served: it cannot compare a new "
                "row with its training rows. Describe the kernels in `kernels` instead."
            )
        return super().model_

    def decision_function(self, X: Any) -> np.ndarray:
        trained = self._matrices
        if trained is None or not self.__sklearn_is_fitted__():
            return super().decision_function(X)
        matrices = checked_matrices(X)
        if (len(matrices), matrices[0].shape[1]) != (len(trained), len(trained[0])):
            raise InvalidInput(
                f"The model takes {len(trained)} matrices of {len(trained[0])} columns, not "
                f"{len(matrices)} of {matrices[0].shape[1]}."
            )
        outputs = np.zeros((len(matrices[0]), len(self.machine_.bias)))
        for term in self._matrix_terms:
            outputs += term.evaluate(matrices)
        decoder = replace(self.machine_, terms=(linear_term(np.eye(outputs.shape[1])),))
        return finite_scores(decoder, outputs)
