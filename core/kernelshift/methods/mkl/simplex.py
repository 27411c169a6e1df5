"""The margin methods whose weights sum to 1."""

from dataclasses import dataclass

import numpy as np

from kernelshift.methods.mkl.descent import Objective, descend
from kernelshift.methods.mkl.svm import CombinedSVM
from kernelshift.methods.mkl.task import Combination, Task

CLEAR_OF_NOISE = 10


@dataclass(frozen=True)
class OnSimplex(Objective):
    """(mmd2'beta)^2 / 2 + theta J(beta), for weights that sum to 1."""

    mmd2: np.ndarray
    theta: float = 1.0
    sums_to_one = True

    def svm_at(self, weights: np.ndarray, near: CombinedSVM) -> CombinedSVM:
        return near.at(weights)

    def value(self, weights: np.ndarray, svm: CombinedSVM) -> float:
        return (self.mmd2 @ weights) ** 2 / 2 + self.theta * svm.objective

    def gradient(self, weights: np.ndarray, svm: CombinedSVM) -> np.ndarray:
        return (self.mmd2 @ weights) * self.mmd2 - self.theta * svm.squared_norms / 2

    def gap(self, weights: np.ndarray, gradient: np.ndarray) -> float:
        return float(weights @ gradient - gradient.min())


def simple_mkl(task: Task) -> Combination:
    """The least J on the simplex (Rakotomamonjy et al., 2008)."""
    task.bank.keep_distances()
    start = CombinedSVM(task, task.bank.uniform)
    end, report = descend(OnSimplex(np.zeros(len(task.bank))), start.weights, start)
    return end.svm.combination(**report)


def dtmkl(task: Task) -> Combination:
    """Prefers kernels in which the domains are close (Duan et al., 2012)."""
    task.bank.keep_distances()
    start = CombinedSVM(task, task.bank.uniform)
    # Both terms start level, unless the MMD is near its mean without shift, which is e'e.
    noise = 0.0 if task.contrast is None else task.contrast @ task.contrast
    level = max(task.mmd2 @ start.weights, CLEAR_OF_NOISE * noise) ** 2 / (start.objective or 1.0)
    theta = task.params.theta or level or 1.0
    end, report = descend(OnSimplex(task.mmd2, theta), start.weights, start)
    return end.svm.combination(**report, theta=theta, by_kernel={"mmd2": task.mmd2})
