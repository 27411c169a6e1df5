"""The plain SVM. Its kernel and size decide whether it is solved in the dual or the primal."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from kernelshift import progress
from kernelshift.arrays import sample_rows
from kernelshift.kernels import RBF, Linear, make_kernel
from kernelshift.kernels.bandwidth import MEDIAN_ROWS
from kernelshift.kernels.rows import squared_norms
from kernelshift.learners import Fit
from kernelshift.learners.data import TrainingData
from kernelshift.learners.svm.base import SVM
from kernelshift.learners.svm.dual import DualSVM
from kernelshift.learners.svm.primal import NystroemSVM, PrimalSVM
from kernelshift.model.scaling import Scaling
from kernelshift.params import EPSILON, SVMParams, SVRParams

# Nystroem features cost accuracy, so they wait until they are also the faster way.
MAX_EXACT_ROWS = 200_000
MAX_NYSTROEM_SPARSE_COLUMNS = 1500
MAX_SMO_STIFFNESS = 20_000
# Newton's method cannot reach a very small tolerance.
MIN_PRIMAL_TOL = 1e-6


def fit_svm(data: TrainingData, params: SVRParams, rng: np.random.Generator) -> Fit[Any]:
    svm = svm_for(data, params, rng)
    progress.report("training", 0.1)
    return svm.fit(params.C * data.cost)


def svm_for(data: TrainingData, params: SVRParams, rng: np.random.Generator) -> SVM:
    """The SVM with the scaling and the kernel that `params` name."""
    scalings = data.scalings(params.scaling)
    kernel = kernel_for(data, scalings, params, rng)
    return make_svm(data, kernel, scalings, rng, C=params.C, tol=params.tol, epsilon=params.epsilon)


def kernel_for(
    data: TrainingData,
    scalings: tuple[Scaling, Scaling],
    params: SVMParams,
    rng: np.random.Generator,
) -> Any:
    samples = [
        scaling.apply(sample_rows(X, MEDIAN_ROWS, rng))
        for scaling, X in zip(scalings, (data.X, data.X_target), strict=True)
        if X is not None and params.gamma is None
    ]
    return make_kernel(
        params.kernel, samples, rng, gamma=params.gamma, degree=params.degree, coef0=params.coef0
    )


def make_svm(
    data: TrainingData,
    kernel: Any,
    scalings: tuple[Scaling, Scaling],
    rng: np.random.Generator,
    *,
    C: float = 1.0,
    tol: float = 1e-3,
    epsilon: float | None = None,
) -> SVM:
    """The quickest kind of SVM for these rows. C only guides the choice; each fit has its own."""
    settings = rng, tol, EPSILON if epsilon is None else epsilon
    large, is_sparse = data.X.shape[0] > MAX_EXACT_ROWS, sparse.issparse(data.X)
    is_wide = data.X.shape[1] > MAX_NYSTROEM_SPARSE_COLUMNS
    if large and is_sparse and is_wide and isinstance(kernel, RBF):
        # No few landmarks span wide, sparse rows. But such rows are nearly orthogonal, and there
        # the RBF kernel is close to a constant plus 2 gamma exp(-1/2) x'z at the median bandwidth.
        factor = np.full(data.X.shape[1], np.sqrt(1.2 * kernel.gamma))
        scalings = replace(scalings[0], factor=factor), replace(scalings[1], factor=factor)
        kernel = Linear()
    if not isinstance(kernel, Linear):
        return (NystroemSVM if large else DualSVM)(data, kernel, scalings, *settings)
    if is_sparse:
        return DualSVM(data, kernel, scalings, *settings)
    if all(scaling.is_identity for scaling in scalings):
        scalings = data.centrings()
    primal = tol >= MIN_PRIMAL_TOL and _is_slow_for_smo(data, scalings[0], C)
    return (PrimalSVM if primal else DualSVM)(data, kernel, scalings, *settings)


def _is_slow_for_smo(data: TrainingData, scaling: Scaling, C: float) -> bool:
    """Whether Newton beats SMO, whose steps on a linear kernel grow with the rows and C |x|^2."""
    pair_rows = 2 * len(data.y) / data.n_classes
    # Newton's steps are cubic in the columns, and many pairs cannot share them.
    if pair_rows < (3 if data.n_classes <= 2 else 10) * data.X.shape[1]:
        return False
    stiffness = C * squared_norms(scaling.apply(data.X[:: 1 + len(data.y) // 100])).mean()
    # Its many short numpy calls also keep pairs from running side by side.
    newton_cost = (1 + (data.X.shape[1] / 100) ** 2) * (1 if data.n_classes <= 2 else 2)
    return pair_rows * stiffness > MAX_SMO_STIFFNESS * newton_cost or pair_rows > 20_000
