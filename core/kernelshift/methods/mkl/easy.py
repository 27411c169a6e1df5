"""EasyMKL (Aiolli and Donini, 2015): weights from a single problem on the mean kernel.

It finds the nearest points of two classes' convex hulls: min (1 - lam) c'Kc + lam |c|^2, where
c = a .* y and a sums to 1 in each class. Up to a factor, which the weights do not depend on, that
is the hard-margin SVM on K + lam / (1 - lam) I. Then beta_m is in proportion to c'K_m c.
"""

import numpy as np

from kernelshift import progress
from kernelshift.methods.mkl.svm import CombinedSVM
from kernelshift.methods.mkl.task import Combination, Task, shares
from kernelshift.solver import Gram, MatrixGram, solve_svm
from kernelshift.solver.gram import Submatrix

# The ridge keeps the dual variables far below any such bound.
UNBOUNDED = 1e100


def easy_mkl(task: Task) -> Combination:
    params = task.params
    progress.report("learning weights", 0.1)
    hulls = CombinedSVM(task, task.bank.uniform)
    gram = Ridged(hulls.gram(), params.lam / (1 - params.lam) / task.cost)
    bounds = np.full(len(task.y), UNBOUNDED)
    hulls.duals = solve_svm(gram, task.y, bounds, task.n_classes, tol=params.tol)
    progress.report("training", 0.6)
    return CombinedSVM(task, shares(hulls.squared_norms)).combination()


class Ridged(Gram):
    """K + diag(ridge)."""

    def __init__(self, whole: Gram, ridge: np.ndarray) -> None:
        self.whole = whole
        self.ridge = ridge
        self.diagonal = whole.diagonal + ridge
        self.rounding = whole.rounding

    def take(self, rows: np.ndarray) -> Gram:
        return Ridged(self.whole.take(rows), self.ridge[rows])

    def block(self, rows: np.ndarray) -> Submatrix:
        K, positions, P = self.whole.block(rows)
        K = K.take(positions, axis=0).take(positions, axis=1)
        K[np.diag_indices_from(K)] += self.ridge[rows]
        return MatrixGram(K).block(np.arange(len(rows)))._replace(P=P)

    def product(
        self, columns: np.ndarray, coef: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        own = np.zeros((len(self), *coef.shape[1:]))
        own[columns] = (coef.T * self.ridge[columns]).T
        return self.whole.product(columns, coef, rows) + (own if rows is None else own[rows])

    def cached(self) -> Gram:
        return Ridged(self.whole.cached(), self.ridge)

    def precise(self) -> Gram:
        return Ridged(self.whole.precise(), self.ridge)
