"""The coupled dual. Domain 0 is the labelled target rows, and each of S sources has relevance g_s:

    min 1/2 |w_0|^2 + sum_s g_s [1/2 |w_s|^2 + coupling/2 |w_0 - w_s|^2]
        + z (sum_target C_i hinge_i + S sum_s g_s sum_source C_i hinge_i)

Each hinge uses its own domain's w. The factors S and z = 1 + h sum(g), h = coupling/(1 + coupling),
give C its usual meaning: coupling 0 is the target's own SVM, and a very large one the pooled SVM.
The dual is an SVM on the kernel K .* M[d_i, d_j], and w_d = sum_i M[d, d_i] a_i y_i phi(x_i).
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from kernelshift.kernels.rows import squared_norms
from kernelshift.parallel import map_threads
from kernelshift.solver import Duals, Gram, Problem, solve, solve_svm
from kernelshift.solver.coupled import CoupledGram
from kernelshift.solver.newton import Shrinkage, StoredFeatures, hinge_duals, solve_primal
from kernelshift.solver.one_vs_one import pair_column
from kernelshift.solver.smo import made_feasible

# With fewer labelled target rows of either class, a pair takes its bias from all domains together.
MIN_ROWS_FOR_OWN_BIAS = 5
# A feature this large acts as a bias: its weight is so small that the penalty does not feel it.
BIAS_FEATURE = 1e4
# SMO's steps grow with the sum of C k(x, x). Up to this, they take less time than Newton's.
MAX_STIFFNESS = 150_000
MIN_BAND = 1e-6
# Newton's steps are cubic in the features, and hold them all.
MIN_ROWS_PER_FEATURE = 2
MAX_VALUES = 2**26


def coupling_matrix(relevance: np.ndarray, coupling: float) -> np.ndarray:
    """M. The relevances need not sum to 1."""
    h = coupling / (1 + coupling)
    u = np.append(1, np.full(len(relevance), h))
    own = np.append(0, 1 / (relevance * (1 + coupling)))
    return np.outer(u, u) + (1 + h * relevance.sum()) * np.diag(own)


@dataclass(frozen=True)
class CoupledDuals:
    """The solution of every pair, ordered as in `Duals`."""

    coef: sparse.csc_array
    """a .* y, of shape (rows, pairs)."""
    biases: np.ndarray
    """The biases, of shape (domains, pairs)."""
    M: np.ndarray
    domains: np.ndarray

    def of_domain(self, domain: int) -> Duals:
        """That domain's own SVM, on the plain kernel."""
        coef = self.coef.copy()
        coef.data *= self.M[domain, self.domains[coef.indices]]
        coef.eliminate_zeros()
        return Duals(coef, self.biases[domain], np.nan)


def solve_coupled(
    gram: Gram,
    classes: np.ndarray,
    n_classes: int,
    domains: np.ndarray,
    C: np.ndarray,
    relevance: np.ndarray,
    coupling: float,
    *,
    own_biases: bool,
    tol: float,
    start: CoupledDuals | None = None,
    features: np.ndarray | None = None,
) -> CoupledDuals:
    """C is each row's bound before its source's relevance. Rows with C = 0 take no part.

    `features` are the dense rows, if `gram` is their linear kernel.
    """
    M = coupling_matrix(relevance, coupling)
    coupled = CoupledGram(gram, domains, M)
    C = C * np.append(1, len(relevance) * relevance)[domains]
    counts = np.zeros((n_classes, len(M)), int)
    np.add.at(counts, (classes, domains), C > 0)
    by_pair = counts[np.column_stack(np.triu_indices(n_classes, 1))]
    earlier = None if start is None else Duals(start.coef, start.biases[0], np.nan)

    if coupling and not own_biases and features is None:
        duals = solve_svm(coupled, classes, C, n_classes, tol=tol, start=earlier)
        coef, biases = duals.coef, np.tile(duals.bias, (len(M), 1))
    else:
        groups = [_bias_groups(each, coupling, own_biases) for each in by_pair]
        coef, biases = _solve_in_groups(
            coupled, classes, n_classes, C, groups, tol, earlier, features
        )
    biases = _filled_in(biases, by_pair.sum(axis=1).T > 0, relevance, coupling)
    return CoupledDuals(coef, biases, M, domains)


def _solve_in_groups(
    gram: CoupledGram,
    classes: np.ndarray,
    n_classes: int,
    C: np.ndarray,
    bias_groups: list[np.ndarray],
    tol: float,
    start: Duals | None,
    features: np.ndarray | None,
) -> tuple[sparse.csc_array, np.ndarray]:
    """`solve_svm` with a bias for each of a pair's groups of domains: `CoupledDuals`' fields."""
    members = [np.flatnonzero((classes == label) & (C > 0)) for label in range(n_classes)]
    pairs = list(combinations(members, 2))

    def solve_pair(number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.concatenate(pairs[number])
        y = np.repeat([-1.0, 1.0], list(map(len, pairs[number])))
        domains, bounds = gram.domains[rows], C[rows]
        groups, a = bias_groups[number][domains], None
        if features is not None:
            a = warm_start(features[rows], y, bounds, domains, groups, gram.M, tol)
        if a is None and start is not None:
            a = pair_column(start.coef, number)[rows]
        if a is not None:
            for group in np.unique(groups):
                part = groups == group
                a[part] = made_feasible(a[part], y[part], bounds[part])
        solution = solve(gram.take(rows), Problem(y, bounds, groups=groups, start=a), tol)
        biases = np.zeros(len(gram.M))
        biases[domains] = solution.bias[groups]
        support = np.flatnonzero(solution.a)
        return rows[support], (solution.a * y)[support], biases

    rows, values, biases = zip(*map_threads(solve_pair, range(len(pairs))), strict=True)
    parts = (np.concatenate(values), np.concatenate(rows), np.cumsum([0, *map(len, rows)]))
    return sparse.csc_array(parts, shape=(len(gram), len(pairs))), np.array(biases).T


def _bias_groups(counts: np.ndarray, coupling: float, own_biases: bool) -> np.ndarray:
    """Which domains share a bias, from their numbers of rows, of shape (2 classes, domains).

    A bias of its own would explain all rows of a domain that has one class, and they would be lost.
    """
    own = np.arange(counts.shape[1])
    if coupling == 0:
        return own
    target, sources = counts[:, 0], counts[:, 1:]
    few_in_target = target.any() and target.min() < MIN_ROWS_FOR_OWN_BIAS
    if not own_biases or few_in_target or not sources.any(axis=1).all():
        return np.zeros_like(own)
    return np.minimum(own, 1) if (sources.any(axis=0) != sources.all(axis=0)).any() else own


def _filled_in(
    biases: np.ndarray, present: np.ndarray, relevance: np.ndarray, coupling: float
) -> np.ndarray:
    """A domain without rows in a pair has no bias there, and follows the others as its w does."""
    h = coupling / (1 + coupling)
    stiffness = relevance @ np.where(present[1:], coupling, h)
    pull = coupling * relevance @ (biases * present)[1:]
    target = np.where(present[0], biases[0], pull / (1 + stiffness))
    return np.vstack([target, np.where(present[1:], biases[1:], h * target)])


def warm_start(
    X: np.ndarray,
    y: np.ndarray,
    C: np.ndarray,
    domains: np.ndarray,
    groups: np.ndarray,
    M: np.ndarray,
    tol: float,
) -> np.ndarray | None:
    """Nearly c = a .* y for a linear kernel, or None where SMO needs no such help.

    With M = R R', the kernel x'z M[d, e] is the inner product of the features R[d] (x) x. So
    Newton's method solves the primal, and the rows' margins give duals for SMO to polish.
    """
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
