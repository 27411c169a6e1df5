"""Weights under a norm constraint, by alternating the SVM with a closed-form update.

For fixed parts w_m of the weight vector, with N_m = |w_m|^2 = beta_m^2 s_m, an update minimises
sum_m N_m / beta_m under the constraint. So J never rises. The updates are short and keep their
direction, so we stride further along them, in the weights' logarithms, wherever that lowers J.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from kernelshift import progress
from kernelshift.methods.mkl.svm import CombinedSVM
from kernelshift.methods.mkl.task import Combination, Task

Weights = np.ndarray

# This is measured in lengths of one update.
FIRST_STRIDE = 2.0
MAX_GROWTH = 3
# The most that a longer stride adds to the logarithm of a weight, which must be able to recover.
MAX_LEAP = 1.0
TINY = 1e-300


def lp(task: Task) -> Combination:
    """|beta|_p = 1 (Kloft et al., 2011)."""
    p = task.params.p

    def rescaled(weights: Weights) -> Weights:
        weights = weights / weights.max()
        return weights / np.linalg.norm(weights, p)

    def is_final(svm: CombinedSVM, _: Weights) -> bool:
        return lp_gap(svm, p) <= task.params.weight_tol * svm.objective

    return _alternate(task, lambda N: rescaled(N ** (1 / (p + 1))), rescaled, is_final)


def lp_gap(svm: CombinedSVM, p: float) -> float:
    """A bound on how far J is above its least value."""
    s = svm.squared_norms
    largest = s.max() or 1.0
    dual_norm = largest * np.linalg.norm(s / largest, p / (p - 1) if p > 1 else np.inf)
    return float(dual_norm - svm.weights @ s) / 2


def elastic_net(task: Task) -> Combination:
    """v sum(beta) + (1 - v) sum(beta^2) = 1 (Yang et al., 2011)."""
    v = task.params.l1_ratio

    def rescaled(weights: Weights) -> Weights:
        linear, square = v * weights.sum(), (1 - v) * weights @ weights
        return weights * 2 / (linear + np.sqrt(linear**2 + 4 * square))

    def is_final(svm: CombinedSVM, following: Weights) -> bool:
        return np.abs(following - svm.weights).max() < task.params.weight_tol / 10

    return _alternate(task, lambda N: elastic_update(N, v), rescaled, is_final)


def elastic_update(N: np.ndarray, v: float) -> Weights:
    """Solve beta_m^2 (v + 2 (1 - v) beta_m) = N_m / nu, with the nu that meets the constraint."""

    def solved(log_factor: float) -> Weights:
        wanted = N / N.max() * np.exp(log_factor)
        # Both terms' own roots lie above the root of their sum, from where Newton's method is safe.
        with np.errstate(divide="ignore", invalid="ignore"):
            beta = np.fmin(np.sqrt(wanted / v), np.cbrt(wanted / (2 - 2 * v)))
        for _ in range(7):
            slope = beta * (2 * v + (6 - 6 * v) * beta)
            beta -= (beta**2 * (v + (2 - 2 * v) * beta) - wanted) / np.where(slope > 0, slope, 1)
        return beta

    def excess(log_factor: float) -> float:
        beta = solved(log_factor)
        return v * beta.sum() + (1 - v) * beta @ beta - 1

    # The largest weight is between 1 / M and 1.
    return solved(brentq(excess, -3 * np.log(len(N)) - 1, 1))


def _next_stride(stride: float, earlier: np.ndarray, step: np.ndarray, weights: Weights) -> float:
    """The stride that would have left nothing of the `earlier` step (Barzilai and Borwein)."""
    before, left = (weights * earlier) @ earlier, (weights * earlier) @ step
    wanted = stride * before / (before - left) if before > left else np.inf
    return float(np.clip(wanted, 1, MAX_GROWTH * stride))


def _alternate(
    task: Task,
    update: Callable[[np.ndarray], Weights],
    rescaled: Callable[[Weights], Weights],
    is_final: Callable[[CombinedSVM, Weights], bool],
) -> Combination:
    params = task.params
    task.bank.keep_distances()
    svm = CombinedSVM(task, rescaled(task.bank.uniform))
    objectives, converged = [svm.objective], False
    stride, earlier = FIRST_STRIDE, None
    for done in range(params.max_rounds):
        progress.report("learning weights", (done + 1) / (done + 10))
        N = np.square(svm.weights) * svm.squared_norms
        following = update(N) if N.any() else svm.weights
        if converged := bool(is_final(svm, following)):
            break
        step = np.log((following + TINY) / (svm.weights + TINY))
        if earlier is not None:
            stride = _next_stride(stride, earlier, step, following)
        beyond = np.clip((stride - 1) * step, -MAX_LEAP, MAX_LEAP)
        leap = svm.at(rescaled(following * np.exp(beyond)))
        if stride > 1 and leap.objective > svm.objective:
            leap, stride = svm.at(following), 1.0
        svm, earlier = leap, step
        objectives.append(svm.objective)

    # The updates only approach zero, and a kernel with next to no weight would still cost time.
    kept = np.where(svm.weights > params.weight_tol * svm.weights.max(), svm.weights, 0)
    if (kept != svm.weights).any():
        svm = svm.at(rescaled(kept))
    return svm.combination(converged=converged, objectives=objectives)
