"""The graph deformation of Sindhwani, Niyogi and Belkin (2005).

The penalty `1/2 f(Z)' M f(Z)`, with M a graph's Laplacian, asks neighbours to score alike. Written
as M = E E', it is a penalty on directions with tau = 1, and gives the kernel K (I + M K)^-1.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from kernelshift.adapt.projection import Projection
from kernelshift.arrays import Matrix
from kernelshift.kernels import SquaredDistance
from kernelshift.solver import Gram

NEIGHBOURS = 10
# The step is cubic in the rows of the graph, so larger data sets are sampled.
MAX_GRAPH_ROWS = 2000
# It also holds a few matrices of all rows by the graph's rows.
MAX_GRAPH_VALUES = 40_000_000


def laplacian(Z: Matrix, neighbours: int = NEIGHBOURS) -> sparse.csr_array:
    """The normalised Laplacian of the symmetrised nearest-neighbour graph."""
    count = Z.shape[0]
    neighbours = min(neighbours, count - 1)
    distances = SquaredDistance().matrix(Z)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, neighbours, axis=1)[:, :neighbours]
    links = (np.repeat(np.arange(count), neighbours), nearest.ravel())
    graph = sparse.csr_array((np.ones(nearest.size), links), shape=(count, count))
    return sparse.csr_array(csgraph.laplacian(graph.maximum(graph.T), normed=True))


def factor(M: sparse.csr_array) -> np.ndarray:
    """E with E E' = M."""
    dense_M = M.toarray()
    # A Laplacian is singular; this much on the diagonal lets it factor and changes nothing else.
    dense_M[np.diag_indices_from(dense_M)] += 1e-12 * max(dense_M.max(), 1e-12)
    return linalg.cholesky(dense_M, lower=True, check_finite=False)


def deformation(gram: Gram, rows: np.ndarray, E: np.ndarray) -> Projection:
    """The projection with tau = 1 for the many directions E over `rows`, without an eigensystem."""
    U = gram.precise().product(rows, E)
    root = linalg.cholesky(E.T @ U[rows] + np.eye(E.shape[1]), lower=True, check_finite=False)
    A = np.zeros(U.shape)
    A[rows] = linalg.solve_triangular(root, E.T, lower=True, check_finite=False).T
    return Projection(linalg.solve_triangular(root, U.T, lower=True, check_finite=False).T, A)
