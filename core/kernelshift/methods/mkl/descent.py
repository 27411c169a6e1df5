"""Minimises a smooth function of the weights, each value of which takes an SVM."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from kernelshift import progress
from kernelshift.methods.mkl.svm import CombinedSVM

# J's relative error is below this many times the solver's tolerance. Within it, gradients decide.
NOISE = 0.01
# Rounding leaves this share of the mean starting weight, of a weight that has reached 0.
NEGLIGIBLE = 1e-9


class Objective(ABC):
    sums_to_one: ClassVar[bool] = False
    """Whether the weights must. They are never negative."""

    @abstractmethod
    def svm_at(self, weights: np.ndarray, near: CombinedSVM) -> CombinedSVM: ...

    @abstractmethod
    def value(self, weights: np.ndarray, svm: CombinedSVM) -> float: ...

    @abstractmethod
    def gradient(self, weights: np.ndarray, svm: CombinedSVM) -> np.ndarray: ...

    @abstractmethod
    def gap(self, weights: np.ndarray, gradient: np.ndarray) -> float:
        """How much may be left to gain."""


class Point(NamedTuple):
    weights: np.ndarray
    svm: CombinedSVM
    value: float
    gradient: np.ndarray
    gap: float
    """The duality gap, as a share of the value."""

    @classmethod
    def of(cls, objective: Objective, weights: np.ndarray, svm: CombinedSVM) -> "Point":
        value, gradient = objective.value(weights, svm), objective.gradient(weights, svm)
        return cls(weights, svm, value, gradient, objective.gap(weights, gradient) / (value or 1.0))


class _Converged(Exception):
    """Ends the optimiser, whose own test cannot see the gap."""


def descend(
    objective: Objective, weights: np.ndarray, svm: CombinedSVM
) -> tuple[Point, dict[str, Any]]:
    """Minimise from `weights` and their `svm`. Returns the best point, and a report.

    Sequential quadratic programming learns the curvature, and so needs far fewer SVMs than the
    papers' steps along the gradient.
    """
    params, best = svm.task.params, Point.of(objective, weights, svm)
    values, unit = [best.value], weights.mean()
    # Scaled so that the first step changes no weight by more than the mean weight.
    slopes = best.gradient - (best.gradient.mean() if objective.sums_to_one else 0)
    scale = np.abs(slopes).max() * unit or 1.0

    def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        progress.report("learning weights", len(values) / (len(values) + 8))
        # With no weight at all there would be no kernel.
        trial = unit * (np.where(x > NEGLIGIBLE, x, 0) if x.max() > NEGLIGIBLE else x + NEGLIGIBLE)
        trial /= trial.sum() if objective.sums_to_one else 1
        point = best
        if not np.allclose(trial, best.weights, rtol=1e-12, atol=0):
            point = Point.of(objective, trial, objective.svm_at(trial, best.svm))
            if point.value <= min(values) * (1 + NOISE * params.tol):
                best = point
                values.append(point.value)
        if best.gap <= params.weight_tol:
            raise _Converged
        return point.value / scale, point.gradient * unit / scale

    count = len(weights)
    same_sum = LinearConstraint(np.ones(count), count, count)
    with suppress(_Converged):
        minimize(
            evaluate,
            weights / unit,
            method="SLSQP",
            jac=True,
            bounds=[(0, None)] * count,
            constraints=[same_sum] if objective.sums_to_one else [],
            options={"maxiter": params.max_rounds, "ftol": 1e-14},
        )
    converged = bool(best.gap <= params.weight_tol)
    return best, {"converged": converged, "gap": best.gap, "objectives": values}
