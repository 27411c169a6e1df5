"""A start for a coupled pair with a linear kernel, on which SMO alone can take very many steps.

With M = R R', the kernel x'z M[d, e] is the inner product of the features R[d] (x) x, so Newton's
method solves the primal. The rows' margins then give the duals, which SMO has only to polish.
"""

import numpy as np

from kernelshift.kernels.rows import squared_norms
from kernelshift.learners.svm.features import StoredFeatures
from kernelshift.solver.newton import Shrinkage, hinge_duals, solve_primal

# A feature this large acts as a bias: its weight is so small that the penalty does not feel it.
BIAS_FEATURE = 1e4
# SMO's steps grow with the sum of C k(x, x). Up to this, they take less time than Newton's.
MAX_STIFFNESS = 150_000
MIN_BAND = 1e-6
# Newton's steps are cubic in the features, and hold them all.
MIN_ROWS_PER_FEATURE = 2
MAX_VALUES = 2**26


def warm_start(
    X: np.ndarray,
    y: np.ndarray,
    C: np.ndarray,
    domains: np.ndarray,
    groups: np.ndarray,
    M: np.ndarray,
    tol: float,
) -> np.ndarray | None:
    """Nearly c = a .* y, with a bias for each group. None where SMO needs no help."""
    present, domains = np.unique(domains, return_inverse=True)
    M, width = M[np.ix_(present, present)], len(present) * X.shape[1]
    stiffness = C @ (squared_norms(X) * M.diagonal()[domains])
    is_narrow = MIN_ROWS_PER_FEATURE * width <= len(y) <= MAX_VALUES / max(width, 1)
    if not is_narrow or stiffness <= MAX_STIFFNESS * (1 + (width / 100) ** 2):
        return None

    R = np.linalg.cholesky(M)
    own_bias = groups[:, None] == np.unique(groups)[1:]
    F = np.hstack([(R[domains, :, None] * X[:, None]).reshape(len(y), -1), BIAS_FEATURE * own_bias])
    band, unchanged = max(tol, MIN_BAND), Shrinkage.removing(np.zeros((F.shape[1], 0)))
    point = solve_primal(StoredFeatures(F), y, C, unchanged, band)
    shortfall = 1 - y * (F @ point[:-1] + point[-1])
    return y * hinge_duals(shortfall, C, band)
