"""The graph deformation of Sindhwani, Niyogi and Belkin (2005).

The penalty `1/2 f(Z)' M f(Z)`, with M a graph's Laplacian, asks neighbours to score alike. Written
as M = E E', it is a penalty on directions with tau = 1, and gives the kernel K (I + M K)^-1.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from kernelshift.arrays import Matrix, sample_indices
from kernelshift.kernels import SquaredDistance
from kernelshift.learners.svm.base import SVM
from kernelshift.learners.svm.projection import Projection

NEIGHBOURS = 10
# The step is cubic in the rows of the graph, so larger data sets are sampled.
MAX_GRAPH_ROWS = 2000
# It also holds a few matrices of all rows by the graph's rows.
MAX_GRAPH_VALUES = 40_000_000


def graph_deformation(svm: SVM, strength: float) -> Projection:
    """The deformation of an SVM's kernel, on a sample of each domain if there are many rows."""
    n_source, n_target = len(svm.source_rows), len(svm.target_rows)
    size = min(MAX_GRAPH_ROWS, MAX_GRAPH_VALUES // (n_source + n_target))
    from_target = min(n_target, max(size // 2, size - n_source))
    source = sample_indices(n_source, size - from_target, svm.rng)
    target = sample_indices(n_target, from_target, svm.rng)
    M = strength * laplacian(svm.scaled_rows(source, target))
    return svm.smoothing(np.append(source, n_source + target), factor(M))


def neighbour_graph(nearest: np.ndarray, dtype: type = np.float64) -> sparse.csr_array:
    """The graph that links two rows if either is among the other's `nearest`."""
    count, k = nearest.shape
    links: Any = (np.ones(nearest.size, dtype), nearest.ravel(), k * np.arange(count + 1))
    graph = sparse.csr_array(links, shape=(count, count))
    return graph.maximum(graph.T)


def laplacian(Z: Matrix) -> sparse.csr_array:
    """The normalised Laplacian of the rows' neighbour graph."""
    k, distances = min(NEIGHBOURS, Z.shape[0] - 1), SquaredDistance().matrix(Z)
    np.fill_diagonal(distances, np.inf)
    graph = neighbour_graph(np.argpartition(distances, k, axis=1)[:, :k])
    return sparse.csr_array(csgraph.laplacian(graph, normed=True))


def factor(M: sparse.csr_array) -> np.ndarray:
    """E with E E' = M."""
    dense_M = M.toarray()
    # A Laplacian is singular; this much on the diagonal lets it factor and changes nothing else.
    dense_M[np.diag_indices_from(dense_M)] += 1e-12 * max(dense_M.max(), 1e-12)
    return linalg.cholesky(dense_M, lower=True, check_finite=False)
