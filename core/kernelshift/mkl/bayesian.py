"""A probit model with a prior on the weights (Girolami and Rogers, 2005), by Gibbs sampling.

    f = F alpha,    F = [1, K(beta)]
    beta ~ Dirichlet(1),  alpha_i ~ N(0, 1 / l_i),  l_i ~ Gamma(1, rate b0)

A label is the sign of z ~ N(f, 1). Given alpha, beta is pinned so tightly that no proposal would be
accepted, so its Metropolis-Hastings step integrates alpha out. Several classes share beta, with a
model for each pair. The result is the posterior mean of f.
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from kernelshift import progress
from kernelshift.mkl.task import Learned, Task
from kernelshift.model.calibration import HeldOut
from kernelshift.model.machine import duel_scores

CONCENTRATION = 100
# b0 is this over the number of rows. With b0 = 1 the prior of f would widen with every row, until
# any mix of kernels could separate the labels.
TOTAL_RATE = 30
# With beta fixed, a fold's chain can be this many times shorter.
FOLD_SHORTENING = 5


class Design(NamedTuple):
    F: np.ndarray
    curvature: np.ndarray
    """F'WF, for the rows' costs W."""


class Conditional(NamedTuple):
    """alpha given z and l has precision L L' and mean L'^-1 `whitened`."""

    L: np.ndarray
    whitened: np.ndarray

    @property
    def log_evidence(self) -> float:
        """log p(z | beta, l), less what does not depend on beta."""
        return self.whitened @ self.whitened / 2 - np.log(self.L.diagonal()).sum()


class Duel:
    """The chain's state for one pair of classes."""

    def __init__(
        self, values: np.ndarray, rows: np.ndarray, y: np.ndarray, cost: np.ndarray
    ) -> None:
        self.rows, self.y, self.cost = rows, y, cost
        self.values = values[np.ix_(rows, np.arange(values.shape[1]), rows)]
        self.rates = np.append(1.0, np.full(len(rows), TOTAL_RATE / max(len(rows), TOTAL_RATE)))
        self.f, self.precisions = np.zeros(len(rows)), 1 / self.rates

    def design(self, beta: np.ndarray) -> Design:
        F = np.column_stack([np.ones(len(self.y)), beta @ self.values])
        weighted = np.sqrt(self.cost)[:, None] * F
        return Design(F, weighted.T @ weighted)

    def draw_latents(self, rng: np.random.Generator) -> None:
        """A row of cost w gets the mean and variance of the average of w draws."""
        margin = self.y * self.f
        log_mass = special.log_ndtr(margin)
        noise = -special.ndtri_exp(log_mass - rng.exponential(size=len(margin)))
        mean = np.exp(-np.square(margin) / 2 - log_mass) / np.sqrt(2 * np.pi)
        self.z = self.f + self.y * (mean + (noise - mean) / np.sqrt(self.cost))

    def conditional(self, design: Design) -> Conditional:
        precision = design.curvature.copy()
        # Beside very large costs or kernel values, rounding could make it indefinite.
        precision[np.diag_indices_from(precision)] *= 1 + 1e-13
        precision[np.diag_indices_from(precision)] += self.precisions
        L = np.linalg.cholesky(precision)
        pull = (self.cost * self.z) @ design.F
        return Conditional(L, solve_triangular(L, pull, lower=True, check_finite=False))

    def draw_coefficients(
        self, design: Design, given: Conditional, rng: np.random.Generator
    ) -> np.ndarray:
        """Draws alpha and then l. Returns alpha's conditional mean, which averages faster."""
        both = np.column_stack([given.whitened] * 2)
        both[:, 1] += rng.normal(size=len(both))
        mean, alpha = solve_triangular(given.L.T, both, check_finite=False).T
        self.f = design.F @ alpha
        self.precisions = rng.standard_gamma(1.5, len(alpha)) / (self.rates + np.square(alpha) / 2)
        return mean


@dataclass
class Posterior:
    betas: np.ndarray
    """The draws that were kept."""
    coef: np.ndarray
    """The mean of beta_m alpha, of shape (kernels, rows, duels)."""
    bias: np.ndarray
    acceptance: float


def sample(
    values: np.ndarray,
    y: np.ndarray,
    cost: np.ndarray,
    n_classes: int,
    sweeps: int,
    rng: np.random.Generator,
) -> Posterior:
    """`values` has shape (rows, kernels, rows). Rows of cost 0 take no part."""
    duels = []
    for pair in combinations(range(n_classes), 2):
        rows = np.flatnonzero(np.isin(y, pair) & (cost > 0))
        duels.append(Duel(values, rows, np.where(y[rows] == pair[1], 1.0, -1.0), cost[rows]))
    beta = np.full(values.shape[1], 1 / values.shape[1])
    designs = [duel.design(beta) for duel in duels]
    kept = sweeps - sweeps // 2
    betas, accepted = [], 0
    coef, bias = np.zeros((len(beta), len(y), len(duels))), np.zeros(len(duels))

    for sweep in range(sweeps):
        for duel in duels:
            duel.draw_latents(rng)
        givens = list(map(Duel.conditional, duels, designs))
        if len(beta) > 1:
            progress.report("sampling", sweep / sweeps)
            proposal = rng.dirichlet(CONCENTRATION * beta + 1)
            other_designs = [duel.design(proposal) for duel in duels]
            others = list(map(Duel.conditional, duels, other_designs))
            gain = sum(
                new.log_evidence - old.log_evidence for new, old in zip(others, givens, strict=True)
            )
            gain += _log_proposal(beta, proposal) - _log_proposal(proposal, beta)
            if gain > -rng.exponential():
                beta, designs, givens, accepted = proposal, other_designs, others, accepted + 1
        means = [
            duel.draw_coefficients(design, given, rng)
            for duel, design, given in zip(duels, designs, givens, strict=True)
        ]
        if sweep >= sweeps - kept:
            betas.append(beta)
            for number, (duel, mean) in enumerate(zip(duels, means, strict=True)):
                coef[:, duel.rows, number] += np.outer(beta, mean[1:])
                bias[number] += mean[0]
    return Posterior(np.array(betas), coef / kept, bias / kept, accepted / sweeps)


def _log_proposal(to: np.ndarray, origin: np.ndarray) -> float:
    exponents = CONCENTRATION * origin
    return special.xlogy(exponents, to).sum() - special.gammaln(exponents + 1).sum()


def bayesian(task: Task) -> Learned:
    values = task.bank.values(task.labelled, task.labelled)
    posterior = sample(values, task.y, task.cost, task.n_classes, task.params.sweeps, task.rng())
    beta = posterior.betas.mean(axis=0)
    report = {"acceptance": posterior.acceptance, "by_kernel": {"sd": posterior.betas.std(axis=0)}}
    terms = task.bank.separate_terms(task.labelled, posterior.coef)
    return Learned(beta, terms, posterior.bias, partial(_held_out, task, beta), report)


def _held_out(task: Task, beta: np.ndarray) -> HeldOut:
    K, rng = beta @ task.bank.values(task.labelled, task.labelled), task.rng()
    sweeps = task.params.sweeps // FOLD_SHORTENING

    def score_fold(is_held_out: np.ndarray) -> np.ndarray:
        cost = np.where(is_held_out, 0, task.cost)
        posterior = sample(K[:, None], task.y, cost, task.n_classes, sweeps, rng)
        return duel_scores(K[is_held_out] @ posterior.coef[0] + posterior.bias, task.n_classes)

    return task.cross_validate(score_fold)
