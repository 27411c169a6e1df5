"""Multiple kernel learning as an estimator, which can also take precomputed matrices."""

from dataclasses import dataclass, field
from functools import update_wrapper
from typing import Any, Literal, Self

import numpy as np

from kernelshift.errors import InvalidInput
from kernelshift.estimators.base import KernelClassifier, SVMClassifier
from kernelshift.methods.mkl.params import MKLParams
from kernelshift.methods.mkl.precomputed import check_square, checked_matrices
from kernelshift.model import Model
from kernelshift.model.head import finite
from kernelshift.params import Params


class _LibraryParams(MKLParams):
    kernel: Literal["rbf", "linear", "poly", "laplace", "precomputed"] = "rbf"  # type: ignore[assignment]

    @property
    def most_kernels(self) -> int:
        return 1 if self.kernel == "precomputed" else super().most_kernels


@dataclass(kw_only=True, eq=False, repr=False)
class MKLClassifier(SVMClassifier):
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
        Each belongs to one algorithm or two; see `kernelshift.methods.mkl.params.MKLParams`.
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

    algorithm: str = field(default="lp", kw_only=False)
    kernels: list[dict[str, Any]] | None = None
    C: float = 1.0
    adapt: bool = False
    strength: float = 1.0
    target_proportions: dict[Any, float] | None = None
    weight_tol: float = 1e-3
    max_rounds: int = 100
    pair: Any = None
    delta: float | None = None
    p: float = 2.0
    l1_ratio: float = 0.5
    regularizer: str = "l1"
    penalty: float | None = None
    lam: float = 0.1
    theta: float | None = None
    sweeps: int = 500
    max_columns: int = 100
    consensus: float | None = None
    locality: float = 0.1
    neighbor_cost: float = 0.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **named: Any) -> Self:
        self._matrices = None
        if self.kernel == "precomputed":
            has_target = any(named.get(name) is not None for name in ("X_target", "sample_domain"))
            if has_target or self.kernels or self.algorithm == "pairwise":
                raise InvalidInput(
                    "Precomputed matrices leave no use for X_target, sample_domain, `kernels` or "
                    "'pairwise'. Target rows go into each matrix, after the labelled rows."
                )
            self._matrices = checked_matrices(X)
            check_square(self._matrices, len(y))
            X, target = np.split(np.arange(len(self._matrices[0]))[:, None], [len(y)])
            named["X_target"] = target if len(target) else None
        return super().fit(X, y, sample_weight, **named)

    update_wrapper(fit, KernelClassifier.fit)  # scikit-learn reads the signature.

    def _params(self) -> Params:
        params = _LibraryParams.checked({key: getattr(self, key) for key in MKLParams.model_fields})
        params._matrices = self._matrices
        return params

    @property
    def model_(self) -> Model:
        if self.kernel == "precomputed":
            raise InvalidInput(
                "A model on precomputed kernels cannot be saved or served: it cannot compare a new "
                "row with its training rows. Describe the kernels in `kernels` instead."
            )
        return super().model_

    def decision_function(self, X: Any) -> np.ndarray:
        if not self.__sklearn_is_fitted__() or (trained := self._matrices) is None:
            return super().decision_function(X)
        matrices = checked_matrices(X)
        if (len(matrices), matrices[0].shape[1]) != (len(trained), len(trained[0])):
            raise InvalidInput(
                f"The model takes {len(trained)} matrices of {len(trained[0])} columns, not "
                f"{len(matrices)} of {matrices[0].shape[1]}."
            )
        fit = self._training.fit
        outputs = np.tile(fit.scorer.bias, (len(matrices[0]), 1))
        for term in fit.attributes["_matrix_terms"]:
            outputs += term.evaluate(matrices)
        return finite(self._head.scores(outputs))
