"""Labels that are kept for scoring cannot reach a model."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks import auto as benchmark
from benchmarks import auto_tables
from kernelshift import AutoAdaptSVC
from tests.core.auto.domains import blobs


@pytest.mark.parametrize("revealed", [0, 10])
def test_the_benchmark_fits_the_same_model_whatever_the_hidden_labels(revealed, monkeypatch):
    (X, y), (X_target, y_target) = blobs(120, seed=0), blobs(120, seed=1, offset=3)
    fit, scores = AutoAdaptSVC.fit, []

    def recording_fit(self, *args, **kwargs):
        fit(self, *args, **kwargs)
        if "X_target" in kwargs:
            scores.append(self.decision_function(X_target))
        return self

    monkeypatch.setattr(AutoAdaptSVC, "fit", recording_fit)
    scrambled = np.where(np.arange(120) < revealed, y_target, (y_target + 1) % 3)
    accuracies = []
    for labels in (y_target, scrambled):
        task = SimpleNamespace(X=X, y=y, X_target=X_target, X_test=X_target)
        task.y_target = task.y_test = labels
        rows = np.arange(revealed)
        accuracies.append(
            benchmark.revealing(task, rows) if revealed else benchmark.unaided(task)["auto"]
        )
    assert_array_equal(*scores)
    assert accuracies[0] > 90 > 15 > accuracies[1]


@pytest.mark.parametrize("revealed", [0, 10])
def test_nor_do_they_reach_the_benchmark_on_tables(revealed):
    (X, y), (X_target, y_target) = blobs(120, seed=0), blobs(120, seed=1, offset=3)
    scrambled = np.where(np.arange(120) < revealed, y_target, (y_target + 1) % 3)
    tasks = [
        SimpleNamespace(
            X=X, y=y, X_target=X_target, y_target=labels, X_test=X_target, y_test=labels
        )
        for labels in (y_target, scrambled)
    ]
    right, wrong = (auto_tables.auto(task, revealed) for task in tasks)
    assert (right["confidence"], right["expected"]) == (wrong["confidence"], wrong["expected"])
    assert right["accuracy"] > 90 > 15 > wrong["accuracy"]
