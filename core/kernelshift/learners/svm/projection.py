"""Penalties on directions in feature space, as a low-rank change of the kernel.

The columns of E define directions `d_j = sum_i E[i, j] phi(z_i)`. Adding
`sum_j <d_j, w>^2 / (2 tau)` to an SVM's primal turns its kernel matrix K into

    K - U (G + tau I)^+ U',    U = K E,    G = E' K E

With E the difference of the domains' means, G is the squared MMD. Then tau = 0 is the constraint of
Chen and Lengelle (2017), and tau > 0 the penalty of Quanz and Huan (2009).
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from kernelshift.solver import Gram

# Dividing by an eigenvalue at the level of rounding would remove an arbitrary direction.
NEGLIGIBLE = 1e-10
# Float32 kernel values resolve an eigenvalue well down to this many times their rounding.
RESOLVED = 100


@dataclass(frozen=True)
class Projection:
    """The changed kernel is K - P P', where P = K A. Both have a row for each row of K.

    A model with dual coefficients c on the changed kernel has coefficients c - A P'c on K.
    """

    P: np.ndarray
    A: np.ndarray

    @classmethod
    def none(cls, rows: int) -> "Projection":
        return cls(np.zeros((rows, 0)), np.zeros((rows, 0)))

    def coefficients(self, c: np.ndarray) -> np.ndarray:
        return c - self.A @ (self.P.T @ c)


@dataclass(frozen=True)
class Directions:
    """Directions with their costly part, U, computed. Any tau is cheap from here."""

    coef: np.ndarray
    """The coefficients for which U = K coef. Without an earlier projection, they are E."""
    U: np.ndarray
    eigenvalues: np.ndarray
    """The eigenvalues of G, without the negligible ones."""
    eigenvectors: np.ndarray
    earlier: Projection

    @classmethod
    def of(cls, gram: Gram, E: np.ndarray, earlier: Projection | None = None) -> "Directions":
        """The directions in the kernel `gram`, as changed by any `earlier` projection."""
        earlier = earlier or Projection.none(len(gram))
        coef = earlier.coefficients(E)
        U = gram.times(coef)
        eigenvalues, eigenvectors = np.linalg.eigh(E.T @ U)
        rounding = gram.rounding.mean()
        if rounding and not eigenvalues.min(initial=np.inf) > RESOLVED * rounding:
            U = gram.precise().times(coef)
            eigenvalues, eigenvectors = np.linalg.eigh(E.T @ U)
        keep = eigenvalues > NEGLIGIBLE * np.median(gram.diagonal)
        return cls(coef, U, eigenvalues[keep], eigenvectors[:, keep], earlier)

    def tau(self, strength: float) -> float:
        """The tau that removes the share `strength` of a typical direction."""
        if strength == 0:
            return np.inf
        return (1 - strength) / strength * self.eigenvalues.sum() / max(self.coef.shape[1], 1)

    def projection(self, tau: float = 0.0) -> Projection:
        if tau == np.inf:
            return self.earlier
        W = self.eigenvectors / np.sqrt(self.eigenvalues + tau)
        P, A = self.U @ W, self.coef @ W
        return Projection(np.hstack([self.earlier.P, P]), np.hstack([self.earlier.A, A]))


def deformation(gram: Gram, rows: np.ndarray, E: np.ndarray) -> Projection:
    """The projection with tau = 1 for the many directions E over `rows`, without an eigensystem."""
    U = gram.precise().product(rows, E)
    root = linalg.cholesky(E.T @ U[rows] + np.eye(E.shape[1]), lower=True, check_finite=False)
    A = np.zeros(U.shape)
    A[rows] = linalg.solve_triangular(root, E.T, lower=True, check_finite=False).T
    return Projection(linalg.solve_triangular(root, U.T, lower=True, check_finite=False).T, A)
