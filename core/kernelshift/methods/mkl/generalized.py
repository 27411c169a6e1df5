"""GMKL (Varma and Babu, 2009): minimise J(beta) + r(beta) over beta >= 0, for any smooth K(beta).

A bank of RBF kernels is multiplied, K(beta) = exp(-sum_m beta_m gamma_m D_m), which learns a
bandwidth for each group of columns. Any other bank is summed.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from kernelshift.arrays import Matrix, dense
from kernelshift.kernels import RBF
from kernelshift.kernels.composite import Product, columns_of, on_columns, unwrapped
from kernelshift.methods.mkl.bank import RowBank, Tiles
from kernelshift.methods.mkl.descent import Objective, descend
from kernelshift.methods.mkl.svm import CombinedSVM
from kernelshift.methods.mkl.task import Combination, Task

# A row further out than so many bandwidths is as unlike the others as one this far.
FARTHEST = 1e6


@dataclass(frozen=True)
class PenalisedSum(Objective):
    """r(beta) = penalty sum(beta^power) / power."""

    task: Task
    power: int
    penalty: float = 0.0

    def svm_at(self, weights: np.ndarray, near: CombinedSVM | None) -> CombinedSVM:
        return near.at(weights) if near else CombinedSVM(self.task, weights)

    def slope(self, svm: CombinedSVM) -> np.ndarray:
        """dJ/dbeta."""
        return -svm.squared_norms / 2

    def value(self, weights: np.ndarray, svm: CombinedSVM) -> float:
        return svm.objective + self.penalty * np.sum(weights**self.power) / self.power

    def gradient(self, weights: np.ndarray, svm: CombinedSVM) -> np.ndarray:
        return self.slope(svm) + self.penalty * weights ** (self.power - 1)

    def gap(self, weights: np.ndarray, gradient: np.ndarray) -> float:
        """The first-order gain from doubling or dropping weights, or from reviving one."""
        return float(weights @ np.abs(gradient) + weights.mean() * max(0, -gradient.min()))


class PenalisedProduct(PenalisedSum):
    def svm_at(self, weights: np.ndarray, near: CombinedSVM | None) -> CombinedSVM:
        bank = self.task.bank
        assert isinstance(bank, RowBank)
        factors = tuple(
            on_columns(RBF(weight * kernel.gamma), spans)
            for (kernel, spans), weight in zip(map(unwrapped, bank.kernels), weights, strict=True)
            if weight * kernel.gamma > 0
        )
        task = replace(self.task, bank=bank.only(Product(factors)))
        return near.at(np.ones(1), task) if near else CombinedSVM(task, np.ones(1))

    def slope(self, svm: CombinedSVM) -> np.ndarray:
        """gamma_m coef'(D_m .* K) coef / 2, for all groups from one pass over K.

        With V = K .* (coef coef'), feature x adds sum_ij V_ij (x_i - x_j)^2 to its groups.
        """
        bank, (A, mix) = self.task.bank, svm.low_rank
        assert isinstance(bank, RowBank)
        coef = svm.duals.coef
        if len(mix):
            whole = A @ mix
            whole[: coef.shape[0]] += coef.toarray()
            coef = sparse.csc_array(whole)
        rows, c = svm.task.bank.support(coef)
        if not len(rows):
            return np.zeros(len(bank))
        used, stretch = Product(bank.kernels).stretches(bank.Z.shape[1])
        X = _in_bandwidths(bank.Z[rows][:, used], stretch).astype(c.dtype)
        squares = X * X

        def by_feature(a: slice, b: slice, tiles: Tiles) -> np.ndarray:
            V = tiles.total()
            V *= c[a] * c[b].T if c.shape[1] == 1 else dense(c[a] @ c[b].T)
            if a == b:  # These add nothing but rounding, and are the largest.
                np.fill_diagonal(V, 0)
            height, width = (np.ones(size, V.dtype) for size in V.shape)
            own = V @ width @ squares[a] + height @ V @ squares[b]
            return own - 2 * (X[a] * (V @ X[b])).sum(axis=0)

        sums = np.zeros(bank.Z.shape[1])
        sums[used] = svm.task.bank.sum_over_tiles(rows, by_feature, c.dtype == np.float64)
        sums[used] /= np.square(stretch)
        return np.array(
            [
                kernel.gamma * sums[columns_of(spans, len(sums))].sum() / 2
                for kernel, spans in map(unwrapped, bank.kernels)
            ]
        )


def _in_bandwidths(X: Matrix, stretch: np.ndarray) -> Matrix:
    """Rows with the same differences times `stretch`, whose squares neither cancel nor overflow."""
    if sparse.issparse(X):
        values = np.clip(X.data * stretch[X.indices], -FARTHEST, FARTHEST)
        return sparse.csr_array((values, X.indices, X.indptr), X.shape)
    centre = np.median(X, axis=0).astype(np.float64)
    return np.clip((X - centre) * stretch, -FARTHEST, FARTHEST)


def gmkl(task: Task) -> Combination:
    bank, params = task.bank, task.params
    multiplies = isinstance(bank, RowBank) and all(
        isinstance(unwrapped(kernel)[0], RBF) for kernel in bank.kernels
    )
    if not multiplies:
        bank.keep_distances()
    power = 1 if params.regularizer == "l1" else 2
    objective = (PenalisedProduct if multiplies else PenalisedSum)(task, power)
    start = objective.svm_at(bank.uniform, None)
    # By default, scaling all the starting weights together neither gains nor loses. Weight then
    # only moves between kernels, so a bank of one needs a `penalty` to learn anything.
    gain = max(-objective.slope(start) @ bank.uniform, start.objective / 100)
    penalty = params.penalty or gain / np.sum(bank.uniform**power)
    end, report = descend(replace(objective, penalty=penalty), bank.uniform, start)
    form = "product" if multiplies else "sum"
    return end.svm.combination(end.weights, **report, form=form, penalty=penalty)
