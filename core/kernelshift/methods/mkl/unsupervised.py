"""Weights from the rows alone (Zhuang et al., 2011): a good kernel rebuilds a row from neighbours.

With a 0/1 matrix D of neighbours, W = D .* K(beta) and squared distances Dist, minimise

    |X - W X|^2 + locality sum(W .* Dist) + neighbor_cost sum(D)

in turn over D, greedily, and over beta on the simplex. Only the standardised rows' inner
products G are needed.

Kernel values act as coefficients, so each kernel is centred and divided by the number of
neighbours. Values near 1 would overshoot, and the kernel that knows least of a row's neighbours,
having the smallest values there, would win.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kernelshift import progress
from kernelshift.arrays import sample_indices
from kernelshift.kernels import Linear
from kernelshift.methods.mkl.bank import RowBank
from kernelshift.methods.mkl.svm import CombinedSVM
from kernelshift.methods.mkl.task import Combination, Task
from kernelshift.model.scaling import Scaling
from kernelshift.solver import MatrixGram, Problem, solve

MAX_ROWS = 500
NEIGHBOURS = 10


@dataclass(frozen=True)
class Reconstruction:
    values: np.ndarray
    """The kernels, of shape (rows, kernels, rows)."""
    G: np.ndarray
    locality: float
    neighbor_cost: float

    @cached_property
    def pull(self) -> np.ndarray:
        """The objective's part that is linear in W."""
        lengths = self.G.diagonal()
        return self.locality * (lengths[:, None] + lengths - 2 * self.G) - 2 * self.G

    def row_costs(self, D: np.ndarray, K: np.ndarray) -> np.ndarray:
        W = D * K
        linear_and_square = (W * (self.pull + sparse.csr_array(W) @ self.G)).sum(axis=1)
        return self.G.diagonal() + linear_and_square + self.neighbor_cost * D.sum(axis=1)

    def neighbours(self, K: np.ndarray) -> np.ndarray:
        """The 0/1 matrix D. Each row adds the neighbour that lowers its cost most, if any does."""
        every = np.arange(len(K))
        D = np.zeros(K.shape, bool)
        changes = K * (self.pull + K * self.G.diagonal()) + self.neighbor_cost
        # A negative kernel value would be rewarded for distance.
        changes[K <= 0] = np.inf
        np.fill_diagonal(changes, np.inf)
        for _ in range(NEIGHBOURS):
            best = changes.argmin(axis=1)
            rows = np.flatnonzero(changes[every, best] < 0)
            added = rows, best[rows]
            D[added] = True
            changes[rows] += 2 * K[added][:, None] * self.G[best[rows]] * K[rows]
            changes[added] = np.inf
        return D

    def weights(self, D: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The best beta for these neighbours."""
        chosen = np.argsort(~D, axis=1, kind="stable")[:, :NEIGHBOURS]
        rows = np.arange(len(D))[:, None]
        W = self.values[rows, :, chosen] * D[rows, chosen, None]
        overlaps = self.G[chosen[:, :, None], chosen[:, None, :]]
        Q = 2 * np.einsum("ijm,ijh->mh", W, overlaps @ W)
        p = np.einsum("ijm,ij->m", W, self.pull[rows, chosen])
        size, ones = np.trace(self.G) or 1.0, np.ones(len(start))
        return solve(MatrixGram(Q / size), Problem(ones, ones, p / size, start=start), 1e-9).a


def unsupervised(task: Task) -> Combination:
    bank, params = task.bank, task.params
    rows = sample_indices(bank.n_rows, MAX_ROWS, task.rng())
    values = bank.values(rows, rows)
    if isinstance(bank, RowBank):
        X = bank.Z[rows]
        G = Linear().matrix(Scaling.standardising(X, None, task.data.encoder.indicators).apply(X))
    else:  # There are no columns, so the rows are points in the mean kernel's feature space.
        G = values.mean(axis=1)
    G = G - G.mean(axis=0) - G.mean(axis=1)[:, None] + G.mean()
    values = (values - values.mean(axis=(0, 2))[:, None]) / NEIGHBOURS
    problem = Reconstruction(values, G, params.locality, params.neighbor_cost)

    beta, D = bank.uniform, np.zeros(G.shape, bool)
    objectives, converged = [float(np.trace(G))], False
    K = beta @ problem.values
    for done in range(params.max_rounds):
        progress.report("learning weights", done / (done + 10))
        fresh = problem.neighbours(K)
        better = problem.row_costs(fresh, K) < problem.row_costs(D, K)
        D[better] = fresh[better]
        beta = problem.weights(D, beta)
        K = beta @ problem.values
        objectives.append(float(problem.row_costs(D, K).sum()))
        if converged := objectives[-2] - objectives[-1] <= params.weight_tol * objectives[0]:
            break
    return CombinedSVM(task, beta).combination(converged=converged, objectives=objectives)
