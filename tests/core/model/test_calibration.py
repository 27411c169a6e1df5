import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax

from kernelshift.model.calibration import MIN_SLOPE, PRIOR_VARIANCE, Calibration, HeldOut


@given(st.integers(0, 2**32 - 1), st.integers(2, 6), st.sampled_from([-2, 0, 1, 30]))
def test_the_fit_is_the_optimum_that_scipy_finds(seed, k, signal):
    rng = np.random.default_rng(seed)
    y, weight = rng.integers(k, size=80), rng.uniform(0.2, 2, 80)
    scores = 100 * (rng.normal(size=(80, k)) + signal * np.eye(k)[y])
    scores[:, 0] *= k > 2
    doubt = (1 / (np.bincount(y)[y] + 2) / (k - 1) ** 2)[:, None]
    targets = np.where(np.eye(k)[y], 1 - doubt, doubt / (k - 1)) * weight[:, None] / weight.mean()

    def log_probabilities(values):
        return log_softmax(values[0] * scores / abs(scores).mean() + values[1:], axis=1)

    def loss(values):
        return values @ values / 2 / PRIOR_VARIANCE - (targets * log_probabilities(values)).sum()

    bounds = [(MIN_SLOPE, None)] + [(None, None)] * k
    best = minimize(loss, np.ones(k + 1), bounds=bounds, tol=1e-14).x
    given_scores = scores if k > 2 else scores[:, 1]
    fitted = Calibration.fit(HeldOut(given_scores, y, weight), k)
    assert_allclose(fitted.probabilities(given_scores), np.exp(log_probabilities(best)), atol=1e-3)
