"""Kernel ridge regression on class indicators: a stand-in for SVMs whose held-out scores are free.

With G the inverse of K + 1 + ridge (the 1 is the bias) and Y the indicators, the coefficients are
a = G Y, and row i scores Y_i - a_i / G_ii under the model fitted without it.
"""

import numpy as np
from numpy.typing import DTypeLike

from kernelshift.learners import lapack

# This regularises about as much as C = 5 does in an SVM.
RIDGE = 0.1
MAX_CLASS_WEIGHT = 5

Scores = tuple[np.ndarray, np.ndarray]
"""Held-out scores of the source and scores of the target, with a column for each class."""


def indicators(y: np.ndarray, n_classes: int) -> np.ndarray:
    return np.eye(n_classes, dtype=np.float32)[y]


class Ridge:
    """Fitted to the source, with classes balanced. K covers its rows and then the target's."""

    def __init__(self, K: np.ndarray, y: np.ndarray, weight: np.ndarray, n_classes: int) -> None:
        self.K, self.n = K, len(y)
        totals = np.bincount(y, weight)
        mean_weight = totals[y] / np.bincount(y)[y]
        balancing = np.minimum(self.n / n_classes / np.bincount(y)[y], MAX_CLASS_WEIGHT)
        row_weight = np.clip(weight / mean_weight, 1e-3, MAX_CLASS_WEIGHT) * balancing
        self.G = lapack.invert(damped_factor(K[: self.n, : self.n], RIDGE / row_weight, 1))
        self.Y = indicators(y, n_classes) - np.float32(1 / n_classes)
        self.a = self.G @ self.Y

    def plain(self) -> Scores:
        return (self.Y - self.a / self.G.diagonal()[:, None], self._on_target(self.a))

    def constrained(self, E: np.ndarray) -> Scores:
        """The scores on the kernel K - U (E'U)^+ U' with U = K E, by Woodbury's identity.

        Scores then have no component along E's columns: see `svm.projection`.
        """
        E = E.astype(np.float32)
        U = self.K @ E
        B = self.G @ U[: self.n]
        core = (E.T @ U - U[: self.n].T @ B).astype(np.float64) + 1e-6 * np.eye(E.shape[1])
        H = np.linalg.pinv(core, hermitian=True).astype(np.float32)
        removed = H @ (B.T @ self.Y)
        a = self.a + B @ removed
        diagonal = self.G.diagonal() + np.einsum("ij,ij->i", B @ H, B)
        return (self.Y - a / diagonal[:, None], self._on_target(a) - U[self.n :] @ removed)

    def with_labels(self, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The target's scores once these of its rows join the fit.

        Target rows also share a function of their own, so that they can overrule the source.
        """
        n, n_classes = self.n, self.Y.shape[1]
        to_source = self.K[:n, n + rows] + 1
        explained = self.G @ to_source
        covariance = 2 * (self.K[n:, n + rows] + 1) - self._on_target(explained)
        scores = self._on_target(self.a)
        misses = indicators(y, n_classes) - 1 / n_classes - scores[rows]
        among = covariance[rows] + RIDGE * np.eye(len(rows))
        return scores + covariance @ np.linalg.solve(among, misses).astype(np.float32)

    def _on_target(self, a: np.ndarray) -> np.ndarray:
        return self.K[self.n :, : self.n] @ a + a.sum(axis=0)


def whitening(K: np.ndarray, damping: float = 1e-3) -> np.ndarray:
    """The upper triangular W with W W' = K^-1, damped so as not to magnify float32 rounding."""
    return lapack.invert_factor(damped_factor(K, damping, dtype=np.float64))


def damped_factor(
    K: np.ndarray, ridge: np.ndarray | float, constant: float = 0, dtype: DTypeLike = np.float32
) -> np.ndarray:
    """A matrix whose upper triangle is the Cholesky factor of K + constant + diag(ridge)."""
    system = np.add(K, constant, dtype=dtype, order="C")
    system[np.diag_indices_from(system)] += ridge
    if lapack.factorise(system):
        return system
    # Where rounding has left K not quite positive definite, a larger ridge stands in.
    return damped_factor(K, 4 * ridge, constant, dtype)


def held_out_misses(factor: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Each row's targets less its scores under the fit without it. Overwrites the factor."""
    W = lapack.invert_factor(factor)
    return W @ (W.T @ Y) / np.vecdot(W, W)[:, None]
