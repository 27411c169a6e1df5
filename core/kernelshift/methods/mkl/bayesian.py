"""A probit model with a prior on the weights (Girolami and Rogers, 2005), by Gibbs sampling.

    f = F alpha,    F = [1, K(beta)]
    beta ~ Dirichlet(1),  alpha_i ~ N(0, 1 / l_i),  l_i ~ Gamma(1, rate b0)

A label is the sign of z ~ N(f, 1). Given alpha, beta is pinned so tightly that no proposal would be
accepted, so its Metropolis-Hastings step integrates alpha out. Several classes share beta, with a
model for each pair.

That step is cubic in the columns of F, so a first chain, for beta, has a sample of the rows as
centres. A second, at beta's mean, has them all. The result is its posterior mean of f.
"""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from kernelshift import progress
from kernelshift.errors import InvalidInput
from kernelshift.learners.folds import stratified_sample
from kernelshift.methods.mkl.task import Combination, Task
from kernelshift.model.calibration import HeldOut
from kernelshift.model.head import one_vs_one_scores
from kernelshift.report import Report

CONCENTRATION = 100
# b0 is this over the number of centres. With b0 = 1 the prior of f would widen with every centre,
# until any mix of kernels could separate the labels.
TOTAL_RATE = 30
CENTRES_FOR_WEIGHTS = 128
# With beta fixed, only a new l needs a new factorisation, so z and alpha are drawn more often.
DRAWS_PER_FACTOR = 10
# With beta fixed, the chain can be this many times shorter, and a fold's more so.
SHORTENING = 2
FOLD_SHORTENING = 5


class Design(NamedTuple):
    F: np.ndarray
    """Each row times the root of its cost."""
    curvature: np.ndarray
    """F'F."""


class Conditional(NamedTuple):
    """alpha given z and l has precision L L' and mean L'^-1 `whitened`."""

    L: np.ndarray
    whitened: np.ndarray

    @property
    def log_evidence(self) -> float:
        """log p(z | beta, l), less what does not depend on beta."""
        return self.whitened @ self.whitened / 2 - np.log(self.L.diagonal()).sum()

    @property
    def mean(self) -> np.ndarray:
        return dtrsv(self.L, self.whitened, lower=True, trans=True)


class PairChain:
    """The chain's state for one pair of classes. `values` has shape (kernels, rows, centres)."""

    def __init__(self, values: np.ndarray, y: np.ndarray, cost: np.ndarray) -> None:
        self.y, self.root = y, np.sqrt(cost)
        kernels, rows, centres = values.shape
        # The weights sum to 1, so any mix of these keeps the column of ones.
        self.designs = np.ones((kernels, rows, 1 + centres))
        self.designs[:, :, 1:] = values
        self.designs *= self.root[:, None]
        self.rates = np.append(1.0, np.full(centres, TOTAL_RATE / max(centres, TOTAL_RATE)))
        self.f, self.precisions = np.zeros(rows), 1 / self.rates

    def design(self, beta: np.ndarray) -> Design:
        F = (beta @ self.designs.reshape(len(beta), -1)).reshape(self.designs.shape[1:])
        return Design(F, F.T @ F)

    def draw_latents(self, rng: np.random.Generator) -> None:
        """A row of cost w gets the mean and variance of the average of w draws."""
        margin = self.y * self.f
        log_mass = special.log_ndtr(margin)
        noise = -special.ndtri_exp(log_mass - rng.exponential(size=len(margin)))
        mean = np.exp(-np.square(margin) / 2 - log_mass) / np.sqrt(2 * np.pi)
        self.z = self.f + self.y * (mean + (noise - mean) / self.root)

    def factor(self, design: Design) -> np.ndarray:
        precision = design.curvature.copy()
        # Beside very large costs or kernel values, rounding could make it indefinite.
        np.fill_diagonal(precision, precision.diagonal() * (1 + 1e-13) + self.precisions)
        # LAPACK and BLAS directly: with many classes, scipy's checks would take longer than they.
        L, failed = dpotrf(precision.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            raise InvalidInput("The weights or kernel values are too large for 'bayesian'.")
        return L

    def conditional(self, design: Design, L: np.ndarray | None = None) -> Conditional:
        L = self.factor(design) if L is None else L
        return Conditional(L, dtrsv(L, (self.root * self.z) @ design.F, lower=True))

    def draw_coefficients(
        self, design: Design, given: Conditional, rng: np.random.Generator
    ) -> None:
        self.alpha = Conditional(given.L, given.whitened + rng.normal(size=len(given.L))).mean
        self.f = design.F @ self.alpha / self.root

    def draw_precisions(self, rng: np.random.Generator) -> None:
        rates = self.rates + np.square(self.alpha) / 2
        self.precisions = rng.standard_gamma(1.5, len(rates)) / rates


def sample_weights(
    chains: list[PairChain], sweeps: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The draws of beta in the chain's second half, and the share of proposals accepted."""
    count = len(chains[0].designs)
    if count == 1:
        return np.ones((1, 1)), 0.0
    beta, betas, accepted = np.full(count, 1 / count), [], 0
    designs = [chain.design(beta) for chain in chains]
    for sweep in range(sweeps):
        progress.report("sampling", 0.6 * sweep / sweeps)
        for chain in chains:
            chain.draw_latents(rng)
        givens = list(map(PairChain.conditional, chains, designs))
        proposal = rng.dirichlet(CONCENTRATION * beta + 1)
        other_designs = [chain.design(proposal) for chain in chains]
        others = list(map(PairChain.conditional, chains, other_designs))
        gain = sum(new.log_evidence for new in others) - sum(old.log_evidence for old in givens)
        gain += _log_proposal(beta, proposal) - _log_proposal(proposal, beta)
        if gain > -rng.exponential():
            beta, designs, givens, accepted = proposal, other_designs, others, accepted + 1
        for chain, design, given in zip(chains, designs, givens, strict=True):
            chain.draw_coefficients(design, given, rng)
            chain.draw_precisions(rng)
        betas.append(beta)
    return np.array(betas[sweeps // 2 :]), accepted / sweeps


def _log_proposal(to: np.ndarray, origin: np.ndarray) -> float:
    exponents = CONCENTRATION * origin
    return special.xlogy(exponents, to).sum() - special.gammaln(exponents + 1).sum()


def mean_coefficients(chain: PairChain, sweeps: int, rng: np.random.Generator) -> np.ndarray:
    """The posterior mean of alpha under one kernel. Conditional means settle faster than draws."""
    design, means = chain.design(np.ones(1)), []
    for _ in range(-(-sweeps // DRAWS_PER_FACTOR)):
        L, whitened = chain.factor(design), []
        for _ in range(DRAWS_PER_FACTOR):
            chain.draw_latents(rng)
            given = chain.conditional(design, L)
            chain.draw_coefficients(design, given, rng)
            whitened.append(given.whitened)
        chain.draw_precisions(rng)
        means.append(Conditional(L, np.mean(whitened, axis=0)).mean)
    return np.mean(means[len(means) // 2 :], axis=0)


def _sides(task: Task, cost: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each pair's rows and their signs. Rows of cost 0 take no part."""
    sides = []
    for pair in combinations(range(task.n_classes), 2):
        rows = np.flatnonzero(np.isin(task.y, pair) & (cost > 0))
        sides.append((rows, np.where(task.y[rows] == pair[1], 1.0, -1.0)))
    return sides


def _kernel(task: Task, beta: np.ndarray) -> np.ndarray:
    basis = task.bank.precise_basis.weighted(beta * task.bank.scales)
    return basis.square(basis.rows[task.labelled])


def _fit(task: Task, K: np.ndarray, cost: np.ndarray, sweeps: int) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients of shape (rows, pairs) on the kernel K, and the biases."""
    sides, rng = _sides(task, cost), task.rng()
    coef, bias = np.zeros((len(K), len(sides))), np.zeros(len(sides))
    for number, (rows, y) in enumerate(sides):
        if len(rows):
            chain = PairChain(K[np.ix_(rows, rows)][None], y, cost[rows])
            mean = mean_coefficients(chain, sweeps, rng)
            bias[number], coef[rows, number] = mean[0], mean[1:]
    return coef, bias


def bayesian(task: Task) -> Combination:
    rng, sweeps, chains = task.rng(), task.params.sweeps, []
    for rows, y in _sides(task, task.cost):
        centres = rows[stratified_sample(task.y[rows], CENTRES_FOR_WEIGHTS, rng)[0]]
        chains.append(PairChain(task.bank.values(rows, centres).swapaxes(0, 1), y, task.cost[rows]))
    betas, acceptance = sample_weights(chains, sweeps, rng)
    del chains
    progress.report("training", 0.6)
    beta = betas.mean(axis=0)
    coef, bias = _fit(task, _kernel(task, beta), task.cost, sweeps // SHORTENING)
    terms = task.bank.terms(beta, coef, classes=task.y)
    held_out, report = partial(_held_out, task, beta), Report(acceptance=acceptance)
    return Combination(beta, terms, bias, held_out, report, by_kernel={"sd": betas.std(axis=0)})


def _held_out(task: Task, beta: np.ndarray) -> HeldOut:
    K, sweeps = _kernel(task, beta), task.params.sweeps // FOLD_SHORTENING

    def score_fold(is_held_out: np.ndarray) -> np.ndarray:
        coef, bias = _fit(task, K, np.where(is_held_out, 0, task.cost), sweeps)
        return one_vs_one_scores(K[is_held_out] @ coef + bias, task.n_classes)

    return task.cross_validate(score_fold)
