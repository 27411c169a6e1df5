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

from kernelshift.adapt.coupled_gram import CoupledGram
from kernelshift.parallel import map_threads
from kernelshift.solver import Duals, Gram, Problem, solve
from kernelshift.solver.one_vs_one import duel_column, made_feasible

# With fewer labelled target rows of either class, a duel takes its bias from all domains together.
MIN_ROWS_FOR_OWN_BIAS = 5


def coupling_matrix(relevance: np.ndarray, coupling: float) -> np.ndarray:
    """M. The relevances need not sum to 1."""
    h = coupling / (1 + coupling)
    u = np.append(1, np.full(len(relevance), h))
    own = np.append(0, 1 / (relevance * (1 + coupling)))
    return np.outer(u, u) + (1 + h * relevance.sum()) * np.diag(own)


@dataclass(frozen=True)
class CoupledDuals:
    """The solution of every duel, ordered as in `Duals`."""

    coef: sparse.csc_array
    """a .* y, of shape (rows, duels)."""
    biases: np.ndarray
    """Of shape (domains, duels)."""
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
) -> CoupledDuals:
    """C is each row's bound before its source's relevance. Rows with C = 0 take no part."""
    M = coupling_matrix(relevance, coupling)
    coupled = CoupledGram(gram, domains, M)
    C = C * np.append(1, len(relevance) * relevance)[domains]
    members = [np.flatnonzero((classes == label) & (C > 0)) for label in range(n_classes)]
    pairs = list(combinations(members, 2))

    def duel(number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.concatenate(pairs[number])
        y = np.repeat([-1.0, 1.0], list(map(len, pairs[number])))
        counts = np.array([np.bincount(domains[side], minlength=len(M)) for side in pairs[number]])
        group_of = _bias_groups(counts, coupling, own_biases)
        groups, a = group_of[domains[rows]], None
        if start is not None:
            a = duel_column(start.coef, number)[rows]
            for group in np.unique(groups):
                part = groups == group
                a[part] = made_feasible(a[part], y[part], C[rows][part])
        solution = solve(coupled.take(rows), Problem(y, C[rows], groups=groups, start=a), tol)

        present = counts.sum(axis=0) > 0
        biases = np.zeros(len(M))
        biases[present] = solution.bias[group_of[present]]
        _fill_in_biases(biases, present, relevance, coupling)
        support = np.flatnonzero(solution.a)
        return rows[support], (solution.a * y)[support], biases

    rows, values, biases = zip(*map_threads(duel, range(len(pairs))), strict=True)
    parts = (np.concatenate(values), np.concatenate(rows), np.cumsum([0, *map(len, rows)]))
    coef = sparse.csc_array(parts, shape=(len(gram), len(pairs)))
    return CoupledDuals(coef, np.array(biases).T, M, domains)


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


def _fill_in_biases(
    biases: np.ndarray, present: np.ndarray, relevance: np.ndarray, coupling: float
) -> None:
    """The bias of a domain without rows is undetermined, and follows the others as its w does."""
    h = coupling / (1 + coupling)
    if not present[0]:
        stiffness = relevance @ np.where(present[1:], coupling, h)
        biases[0] = coupling * (relevance @ biases[1:]) / (1 + stiffness)
    biases[1:][~present[1:]] = h * biases[0]
