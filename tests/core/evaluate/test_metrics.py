"""Metrics of answers that no model of ours gave, against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from kernelshift.evaluate.metrics import classification_metrics


@given(st.integers(0, 999), st.sampled_from(["a", "b"]))
def test_two_classes_with_tied_probabilities(seed, positive):
    rng = np.random.default_rng(seed)
    truth, second = rng.permutation(np.arange(60) % 3 // 2), rng.integers(0, 11, 60) / 10
    probabilities, predicted = np.column_stack([1 - second, second]), (second > 0.5).astype(int)

    found = classification_metrics(("a", "b"), truth, predicted, probabilities, positive=positive)

    side = "ab".index(positive)
    ranked = truth == side, probabilities[:, side]
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(*ranked))
    assert found.pr_auc == pytest.approx(metrics.average_precision_score(*ranked))
    assert found.confusion == metrics.confusion_matrix(truth, predicted).tolist()
    f1 = metrics.f1_score(truth, predicted, average=None)
    assert [each.f1 for each in found.by_class] == pytest.approx(f1)
