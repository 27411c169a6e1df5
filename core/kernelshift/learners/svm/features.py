"""Finite feature maps whose inner products are a kernel, exactly or nearly."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from kernelshift.kernels import Basis


@dataclass(frozen=True)
class StoredFeatures:
    F: np.ndarray

    @property
    def width(self) -> int:
        return self.F.shape[1]

    def times(self, w: np.ndarray) -> np.ndarray:
        return self.F @ w

    def weighted_sum(self, rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return self.F[rows].T @ weight

    def matrix(self, rows: np.ndarray) -> np.ndarray:
        return self.F[rows]

    def take(self, rows: np.ndarray) -> "StoredFeatures":
        return StoredFeatures(self.F[rows])


@dataclass(frozen=True)
class NystroemFeatures:
    """F = k(rows, landmarks) W, where W W' is the inverse of the landmarks' kernel matrix.

    F is never stored. Computing the kernel again takes little longer than reading it, and applying
    W to vectors avoids the product with every row, which is most of the usual cost.
    """

    basis: Basis
    """Of the landmarks."""
    W: np.ndarray
    rows: Any

    @property
    def width(self) -> int:
        return self.W.shape[1]

    def times(self, w: np.ndarray) -> np.ndarray:
        return self.basis.product(self.rows, self.basis.rows, self.W @ w)

    def weighted_sum(self, rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return self.W.T @ self.basis.product(self.basis.rows, self.rows[rows], weight)

    def matrix(self, rows: np.ndarray) -> np.ndarray:
        return self.basis.matrix(self.rows[rows], self.basis.rows) @ self.W.astype(np.float32)

    def take(self, rows: np.ndarray) -> "NystroemFeatures":
        return replace(self, rows=self.rows[rows])


def whitening(K: np.ndarray) -> np.ndarray:
    """W with W W' = K^-1, damped so that it does not magnify float32 rounding. Overwrites K."""
    K[np.diag_indices_from(K)] += 1e-5 * np.median(K.diagonal())
    root = linalg.cholesky(K, overwrite_a=True, check_finite=False)
    return linalg.lapack.dtrtri(root, overwrite_c=True)[0]
