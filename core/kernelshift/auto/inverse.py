"""The inverse of a kernel matrix, in factored form."""

import numpy as np
from scipy.linalg import lapack

from kernelshift.parallel import slices

STRIP_ROWS = 200


def inverse_root(K: np.ndarray, ridge: np.ndarray | float) -> np.ndarray:
    """The lower triangular W for which W'W is the inverse of K + 1 + diag(ridge), in float32.

    It is the inverse of Cholesky's factor L, built a strip at a time. Nearly all the work is then
    in numpy's products, which can run side by side; scipy's LAPACK holds the interpreter lock.
    """
    W, ridges = np.zeros(K.shape, np.float32), np.broadcast_to(ridge, len(K))
    for rows in slices(len(K), STRIP_ROWS):
        done, strip = rows.start, K[rows, : rows.stop] + np.float32(1)
        # Taking the finished columns in parts skips most of the zeros above the diagonal.
        parts = slices(done, 2 * STRIP_ROWS)
        L = np.empty((len(strip), done), np.float32)
        for part in parts:
            np.matmul(strip[:, : part.stop], W[part, : part.stop].T, out=L[:, part])
        corner = strip[:, done:] - L @ L.T
        corner[np.diag_indices_from(corner)] += ridges[rows]
        factor, failed = lapack.spotrf(corner, lower=True)
        if failed:
            # Rows very far out have rounded distances, and then K is not quite positive definite.
            return inverse_root(K, 4 * ridge)
        W[rows, rows] = lapack.strtri(factor, lower=True, overwrite_c=True)[0]
        L = -W[rows, rows] @ L
        for part in parts:
            np.matmul(L[:, part.start :], W[part.start : done, part], out=W[rows, part])
    return W
