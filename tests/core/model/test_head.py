from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from kernelshift.model.calibration import Calibration, HeldOut
from kernelshift.model.head import ClassHead, winners
from kernelshift.params import Params


@given(st.integers(2, 6), st.integers(1, 40), st.integers(0, 99))
def test_offsets_count_alike_for_outputs_by_pair_and_by_class(count, rows, seed):
    rng = np.random.default_rng(seed)
    by_class, offsets = rng.normal(size=(rows, count)), rng.normal(size=count)
    by_pair = np.array([by_class[:, j] - by_class[:, i] for i, j in combinations(range(count), 2)])

    for one_vs_one, outputs in ((True, by_pair.T), (False, by_class)):
        head = ClassHead(tuple(range(count)), one_vs_one, offsets)
        assert_array_equal(
            winners(head.scores(outputs.copy())), (by_class + offsets).argmax(axis=1)
        )


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_a_new_threshold_replaces_the_old_one_and_keeps_the_probabilities(positive):
    outputs = np.linspace(-3, 3, 50)[:, None]
    head = ClassHead(("no", "yes"), calibration=Calibration(2.0, np.array([0, 0.5])))
    expected = 1 / (1 + np.exp(-2 * outputs[:, 0] - 0.5))
    unused = HeldOut(np.zeros(1), np.zeros(1, int), np.ones(1))

    for threshold in (0.9, 0.2):
        head = head.with_threshold(Params(positive=positive, threshold=threshold), unused)
        answer = head.answer(head.scores(outputs.copy()), np.zeros(50, bool), None)

        assert_allclose(answer.probabilities[:, 1], expected)
        chances = expected if positive == "yes" else 1 - expected
        assert_array_equal(answer.labels == positive, chances >= threshold)
