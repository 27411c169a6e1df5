"""Gradient descent on the weights, and the algorithms that run it on the simplex."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelshift import progress
from kernelshift.mkl.svm import SVM
from kernelshift.mkl.task import Learned, Task

ARMIJO = 1e-4
MAX_BACKTRACKS = 8
# J's relative error is below this many times the solver's tolerance. Within it, gradients decide.
NOISE = 0.01
CLEAR_OF_NOISE = 10


class Objective(ABC):
    """A function of the weights, each value of which takes an SVM."""

    @abstractmethod
    def svm_at(self, weights: np.ndarray, near: SVM) -> SVM: ...

    @abstractmethod
    def value(self, weights: np.ndarray, svm: SVM) -> float: ...

    @abstractmethod
    def gradient(self, weights: np.ndarray, svm: SVM) -> np.ndarray: ...

    @abstractmethod
    def move(self, weights: np.ndarray, gradient: np.ndarray, step: float) -> np.ndarray:
        """The feasible weights a `step` downhill."""

    @abstractmethod
    def gap(self, weights: np.ndarray, gradient: np.ndarray) -> float:
        """How much may be left to gain."""


def descend(
    objective: Objective, weights: np.ndarray, svm: SVM
) -> tuple[np.ndarray, SVM, dict[str, Any]]:
    """Minimise from `weights` and their `svm`. Returns both at the end, and a report.

    Armijo's search starts from the step of Barzilai and Borwein, which is mostly accepted at once.
    """
    params = svm.task.params
    values, gradient = [objective.value(weights, svm)], objective.gradient(weights, svm)
    step = weights.mean() / (np.abs(gradient).max() or 1.0)
    for done in range(params.max_rounds):
        progress.report("learning weights", (done + 1) / (done + 15))
        if objective.gap(weights, gradient) <= params.weight_tol * values[-1]:
            break
        for _ in range(MAX_BACKTRACKS):
            trial = objective.move(weights, gradient, step)
            following = objective.svm_at(trial, svm)
            expected = gradient @ (trial - weights)
            change = objective.value(trial, following) - values[-1]
            if change <= ARMIJO * expected + NOISE * params.tol * values[-1]:
                break
            # To the lowest point of the parabola that fits what is known.
            step *= np.clip(expected / (2 * (expected - change)), 0.05, 0.5)
        else:
            break  # J has a corner here.
        moved, earlier = trial - weights, gradient
        weights, svm, gradient = trial, following, objective.gradient(trial, following)
        values.append(values[-1] + change)
        curvature = moved @ (gradient - earlier)
        step *= -expected / curvature if curvature > 0 else 4
    gap = objective.gap(weights, gradient) / (values[-1] or 1.0)
    return (
        weights,
        svm,
        {"converged": bool(gap <= params.weight_tol), "gap": gap, "objectives": values},
    )


@dataclass(frozen=True)
class OnSimplex(Objective):
    """(mmd2'beta)^2 / 2 + theta J(beta), for weights that sum to 1."""

    mmd2: np.ndarray
    theta: float = 1.0

    def svm_at(self, weights: np.ndarray, near: SVM) -> SVM:
        return near.at(weights)

    def value(self, weights: np.ndarray, svm: SVM) -> float:
        return (self.mmd2 @ weights) ** 2 / 2 + self.theta * svm.objective

    def gradient(self, weights: np.ndarray, svm: SVM) -> np.ndarray:
        return (self.mmd2 @ weights) * self.mmd2 - self.theta * svm.squared_norms / 2

    def move(self, weights: np.ndarray, gradient: np.ndarray, step: float) -> np.ndarray:
        """Along the reduced gradient: the largest weight takes up the change in the others."""
        largest = weights.argmax()
        change = np.maximum(step * (gradient[largest] - gradient), -weights)
        taken = change.sum()
        if taken > weights[largest]:
            change, taken = change * weights[largest] / taken, weights[largest]
        change[largest] = -taken
        return weights + change

    def gap(self, weights: np.ndarray, gradient: np.ndarray) -> float:
        return float(weights @ gradient - gradient.min())


def simple_mkl(task: Task) -> Learned:
    """The least J on the simplex (Rakotomamonjy et al., 2008)."""
    task.bank.keep_distances()
    start = SVM(task, task.bank.uniform)
    _, svm, report = descend(OnSimplex(np.zeros(len(task.bank))), start.weights, start)
    return svm.learned(**report)


def dtmkl(task: Task) -> Learned:
    """Prefers kernels in which the domains are close (Duan et al., 2012)."""
    task.bank.keep_distances()
    start = SVM(task, task.bank.uniform)
    # Both terms start level, unless the MMD is near its mean without shift, which is e'e.
    noise = 0.0 if task.contrast is None else task.contrast @ task.contrast
    level = max(task.mmd2 @ start.weights, CLEAR_OF_NOISE * noise) ** 2 / (start.objective or 1.0)
    theta = task.params.theta or level or 1.0
    _, svm, report = descend(OnSimplex(task.mmd2, theta), start.weights, start)
    return svm.learned(**report, theta=theta, by_kernel={"mmd2": task.mmd2})
