"""The Bayesian, boosted, semi-supervised and unsupervised learners."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge

from kernelshift import MKLClassifier
from kernelshift.methods.mkl import bayesian, boosting, semi_supervised
from kernelshift.methods.mkl.dictionary import Dictionary
from kernelshift.methods.mkl.unsupervised import NEIGHBOURS, Reconstruction
from tests.core.methods.mkl.problems import (
    blobs,
    central_differences,
    combine,
    exact,
    make_task,
    matrices,
)

X, Y = blobs()
TARGET = blobs(50, seed=1, shift=1)[0]


def test_the_evidence_for_beta_is_the_density_of_the_latents():
    chain = bayesian.PairChain(matrices(X[:12], X[:12]), 2.0 * Y[:12] - 1, np.ones(12))
    chain.draw_latents(np.random.default_rng(0))
    chain.precisions = np.linspace(0.5, 3, 13)
    ours, exact_values = [], []
    for beta in np.array([[0.2, 0.3, 0.5], [0.9, 0.05, 0.05]]):
        design = chain.design(beta)
        ours.append(chain.conditional(design).log_evidence)
        covariance = np.eye(12) + design.F / chain.precisions @ design.F.T
        exact_values.append(stats.multivariate_normal(cov=covariance).logpdf(chain.z))
    assert_allclose(np.diff(ours), np.diff(exact_values))


@pytest.mark.slow
def test_the_chain_finds_the_posterior_that_importance_sampling_does(monkeypatch):
    monkeypatch.setattr(bayesian, "CONCENTRATION", 3)  # Long strides, so that a short chain does.
    rng, y = np.random.default_rng(0), np.array([0, 0, 0, 1, 1, 1])
    K = np.array([0.5 * (y[:, None] == y), np.eye(6) * 0.3])
    beta = rng.dirichlet([1, 1], 200_000)
    alpha = rng.normal(size=(200_000, 7)) / np.sqrt(rng.exponential(size=(200_000, 7)))
    f = alpha[:, :1] + np.einsum("dm,mij,dj->di", beta, K, alpha[:, 1:], optimize=True)
    likelihood = special.ndtr((2 * y - 1) * f).prod(axis=1)
    expected = likelihood @ beta / likelihood.sum()

    betas, _ = bayesian.sample_weights([bayesian.PairChain(K, 2.0 * y - 1, np.ones(6))], 6000, rng)

    assert expected[0] > 0.56
    assert_allclose(betas.mean(axis=0), expected, atol=0.03)


def test_the_second_chain_finds_the_mean_scores_that_importance_sampling_does(monkeypatch):
    rng, y = np.random.default_rng(0), np.array([-1.0, 1, -1, 1, 1, -1, 1])
    K = 0.6 * matrices(X[:7], X[:7])[1]
    F = np.column_stack([np.ones(7), K])
    alpha = rng.normal(size=(400_000, 8)) / np.sqrt(rng.exponential(size=(400_000, 8)))
    likelihood = special.ndtr(y * (alpha @ F.T)).prod(axis=1)
    expected = likelihood @ np.tanh(alpha @ F.T) / likelihood.sum()

    # The mean itself has too heavy a tail to compare, so the draws are watched.
    chain, draws, draw = (
        bayesian.PairChain(K[None], y, np.ones(7)),
        [],
        bayesian.PairChain.draw_coefficients,
    )
    monkeypatch.setattr(
        bayesian.PairChain,
        "draw_coefficients",
        lambda *given: (draw(*given), draws.append(chain.f)),
    )
    mean = bayesian.mean_coefficients(chain, 20_000, rng)

    assert_allclose(np.tanh(draws).mean(axis=0), expected, atol=0.05)
    assert_allclose(F @ mean, np.mean(draws[10_000:], axis=0), atol=0.05)


@pytest.mark.parametrize("cost", [1, 4])
def test_latents_have_the_moments_of_an_average_of_truncated_normals(cost):
    count = 100_000
    chain = bayesian.PairChain(np.ones((1, count, 1)), -np.ones(count), np.full(count, cost))
    chain.f = np.full(count, 0.7)
    chain.draw_latents(np.random.default_rng(0))
    one = stats.truncnorm(-np.inf, -0.7, loc=0.7)
    assert_allclose([chain.z.mean(), cost * chain.z.var()], [one.mean(), one.var()], atol=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_boosting_round_adds_the_best_column_and_refits_by_ridge(n_classes):
    task = make_task(*blobs(n_classes=n_classes), C=2)
    dictionary = Dictionary(task, 1000)
    F = dictionary.F
    standard, labels = F / F.std(axis=0), boosting._labels(task)
    rounds = list(boosting._rounds(dictionary, task.cost, 8))
    for before, after in pairwise(rounds):
        gains = np.linalg.norm(standard.T @ (labels - before.outputs), axis=1)
        gains[before.columns] = 0
        assert after.columns == [*before.columns, gains.argmax()]
        chosen = standard[:, after.columns]
        expected = Ridge(0.5).fit(chosen, labels).predict(chosen).reshape(labels.shape)
        assert_allclose(F[:, after.columns] @ after.coef + after.bias, expected, atol=1e-8)
        assert after.objective <= before.objective


def test_boosting_with_a_narrow_kernel_goes_on_while_it_gains():
    X, y = load_digits(return_X_y=True)
    model = MKLClassifier("mark", scaling="source").fit(X[:300], y[:300])
    assert model.report_["kernel_columns"] > 50
    assert np.abs(model._training.fit.held_out().scores).max() < 5


def test_boosting_stores_only_its_columns_and_its_objective_never_rises():
    model = exact("mark", max_columns=7).fit(*blobs(200, 3))
    stored = sum(term.centres.shape[0] for term in model._training.fit.scorer.terms)
    assert stored == model.report_["kernel_columns"] <= 7
    assert (np.diff(model.report_["objectives"]) <= 0).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_s3mkl_gradient(n_classes):
    task = make_task(*blobs(n_classes=n_classes), TARGET, algorithm="s3mkl")
    problem = replace(semi_supervised.make_problem(task, Dictionary(task, 100))[0], consensus=2.0)
    outputs = np.random.default_rng(0).normal(size=(110, problem.start().shape[1]))
    slopes = central_differences(lambda point: problem.smooth(point)[0], outputs)
    assert_allclose(problem.smooth(outputs)[1], slopes, atol=1e-8)


def test_the_consensus_term_is_the_mean_divergence_over_bins():
    task = make_task(X, Y, TARGET, algorithm="s3mkl")
    problem = replace(semi_supervised.make_problem(task, Dictionary(task, 100))[0], consensus=1.0)
    outputs = np.random.default_rng(0).normal(size=(110, 1))
    theta = 0
    for bins in problem.bins.T:
        divergences = []
        for one in np.intersect1d(bins[:60], bins[60:]):
            labels = task.y[bins[:60] == one]
            q = (labels.sum() + 1) / (len(labels) + 2)
            p = special.expit(outputs[60:][bins[60:] == one]).mean()
            divergences.append(stats.entropy([q, 1 - q], [p, 1 - p]))
        theta += np.mean(divergences) / semi_supervised.PROJECTIONS
    assert problem.smooth(outputs)[0] - problem.smooth(outputs[:60])[0] == pytest.approx(theta)


def test_s3mkl_without_consensus_is_group_lasso_logistic_regression():
    """Checked by the conditions that characterise the minimum of that convex problem."""
    penalty, K = 0.08, matrices(X, X, X)
    model = exact("s3mkl", consensus=0, penalty=penalty, weight_tol=1e-8, max_rounds=2000)
    scores = model.fit(X, Y, X_target=TARGET).decision_function(X)
    residuals = (Y - special.expit(scores)) / len(Y)
    pulls = K @ residuals
    lengths, kept = np.linalg.norm(pulls, axis=1), model.kernel_weights_ > 0
    assert 0 < kept.sum() < 3
    assert residuals.sum() == pytest.approx(0, abs=1e-6)
    assert_allclose(lengths[kept], penalty, rtol=1e-4)
    assert (lengths[~kept] < penalty).all()
    # Each alpha_m is a positive multiple of its pull.
    columns = np.column_stack([*np.einsum("mij,mj->mi", K, pulls)[kept], np.ones(60)])
    multiples = np.linalg.lstsq(columns, scores)[0]
    assert (multiples[:-1] > 0).all()
    assert_allclose(columns @ multiples, scores, atol=1e-3)


def test_each_unsupervised_step_lowers_the_stated_objective():
    K = matrices(X, X) / NEIGHBOURS
    problem = Reconstruction(K.swapaxes(0, 1), X @ X.T, locality=0.1, neighbor_cost=0.02)

    def objective(D, beta):
        W = D * combine(beta, K)
        distant = np.vdot(W, cdist(X, X, "sqeuclidean"))
        return np.square(X - W @ X).sum() + 0.1 * distant + 0.02 * D.sum()

    start = np.full(3, 1 / 3)
    D = problem.neighbours(combine(start, K))
    beta = problem.weights(D, start)
    assert problem.row_costs(D, combine(beta, K)).sum() == pytest.approx(objective(D, beta))
    assert not D.diagonal().any()
    assert D.sum(axis=1).max() == NEIGHBOURS
    assert objective(D, start) < objective(0 * D, start)
    others = np.vstack([np.eye(3), np.random.default_rng(0).dirichlet(np.ones(3), 50)])
    assert objective(D, beta) <= min(objective(D, other) for other in others) + 1e-6


def test_the_unsupervised_objective_never_rises_and_ignores_labels():
    model, relabelled = (
        exact("unsupervised", weight_tol=1e-9).fit(X, y) for y in (Y, np.arange(60) < 20)
    )
    assert len(model.report_["objectives"]) > 2
    assert (np.diff(model.report_["objectives"]) <= 1e-9).all()
    assert_allclose(relabelled.kernel_weights_, model.kernel_weights_, atol=1e-6)
