"""By simulation, ranges hold the true figure nine times in ten."""

import numpy as np
import pytest

from kernelshift.evaluate.ranges import difference, measured

ERRORS = {
    "normal": (lambda rng, n: np.abs(rng.normal(size=n)), np.sqrt(2 / np.pi)),
    "exponential": (lambda rng, n: rng.exponential(size=n), 1),
    "lognormal": (lambda rng, n: rng.lognormal(size=n), np.exp(0.5)),
}


def share_holding(truth, draw):
    rng = np.random.default_rng(0)
    return np.mean([(found := draw(rng)).low <= truth <= found.high for _ in range(1500)])


@pytest.mark.parametrize("rows", [50, 500])
@pytest.mark.parametrize("accuracy", [0.6, 0.85, 0.97])
def test_accuracy(rows, accuracy):
    held = share_holding(accuracy, lambda rng: measured(rng.random(rows) > accuracy, False))
    assert 0.87 < held < 0.95


@pytest.mark.parametrize("rows", [50, 500])
@pytest.mark.parametrize("kind", ERRORS)
def test_mean_absolute_error(rows, kind):
    errors, mean = ERRORS[kind]
    assert 0.86 < share_holding(mean, lambda rng: measured(errors(rng, rows), True)) < 0.93


@pytest.mark.parametrize(("won", "lost"), [(0.24, 0.14), (0.03, 0.01), (0.004, 0.004)])
def test_a_difference_of_accuracies_on_the_same_rows(won, lost):
    def draw(rng):
        luck = rng.random(200)
        return difference((luck < lost) | (luck > 0.9), (luck > 0.9 - won), False)

    assert 0.88 < share_holding(won - lost, draw) <= (0.94 if won > 0.1 else 1)


def test_a_difference_of_errors_on_the_same_rows():
    def draw(rng):
        size = rng.lognormal(sigma=0.5, size=200)
        return difference(size * rng.exponential(size=200), size * rng.exponential(1.5, 200), True)

    assert share_holding(-0.5 * np.exp(0.125), draw) == pytest.approx(0.9, abs=0.03)
