"""The estimators inside pipelines and searches, and under other libraries' conventions."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from kernelshift import MMDSVC, AutoAdaptSVC, InvalidInput, MKLClassifier, MultiSourceSVC

RNG = np.random.default_rng(0)
Y = np.arange(120) % 2
X, TARGET = (1000 + 50 * (RNG.normal(size=(120, 3)) + 2 * Y[:, None] + shift) for shift in (0, 1))


def expected(rows=slice(None)):
    scaler = StandardScaler().fit(X[rows])
    model = MMDSVC().fit(scaler.transform(X[rows]), Y[rows], X_target=scaler.transform(TARGET))
    return model.decision_function(scaler.transform(TARGET))


def pipeline():
    return Pipeline([("scale", StandardScaler()), ("svc", MMDSVC())], transform_input=["X_target"])


def test_a_pipeline_transforms_the_target_when_told_to():
    with sklearn.config_context(enable_metadata_routing=True):
        fitted = pipeline().fit(X, Y, X_target=TARGET)

    assert_allclose(fitted.decision_function(TARGET), expected())


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_that_would_not_transform_the_target_is_refused(routing):
    name = "X_target" if routing else "mmdsvc__X_target"

    with sklearn.config_context(enable_metadata_routing=routing):
        with pytest.raises(InvalidInput, match="transform_input"):
            make_pipeline(StandardScaler(), MMDSVC()).fit(X, Y, **{name: TARGET})
        make_pipeline("passthrough", MMDSVC()).fit(X, Y, **{name: TARGET})


def test_every_fold_of_a_pipeline_gets_the_whole_target():
    with sklearn.config_context(enable_metadata_routing=True):
        folds = cross_validate(
            pipeline(),
            X,
            Y,
            params={"X_target": TARGET},
            return_estimator=True,
            return_indices=True,
        )

    for fitted, rows in zip(folds["estimator"], folds["indices"]["train"], strict=True):
        assert_allclose(fitted.decision_function(TARGET), expected(rows))


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_search_does_not_cut_a_target_that_is_as_long_as_the_source(n_jobs):
    def target_rows(model, *_):
        return len(model.model_.reference.target) + 1000 * (len(model.classes_) - 2)

    labels = [None] * 119 + [5]  # Its row is outside the last fold's part.
    search = GridSearchCV(
        MultiSourceSVC(), {"C": [1]}, scoring=target_rows, cv=KFold(3), n_jobs=n_jobs
    )

    assert search.fit(X, Y, X_target=TARGET, y_target=labels).best_score_ == 1120


@pytest.mark.parametrize("classes", [[0, 1], ["no", "yes"]])
def test_minus_one_marks_an_unlabelled_row(classes):
    y = np.array(classes, object)[Y]

    with_none, with_minus_one = (
        AutoAdaptSVC().fit(X, y, X_target=TARGET, y_target=[*y[:10], *[mark] * 110])
        for mark in (None, -1)
    )

    assert with_minus_one.classes_.tolist() == classes
    assert_array_equal(with_minus_one.predict_proba(TARGET), with_none.predict_proba(TARGET))


@pytest.mark.parametrize("estimator", [AutoAdaptSVC, MMDSVC, MKLClassifier])
@pytest.mark.parametrize(
    "masked", [np.full(120, -1), np.full(120, np.nan), 1 - Y], ids=["-1", "NaN", "unmasked"]
)
def test_sample_domain_names_the_target_whose_labels_for_scoring_stay_unseen(estimator, masked):
    domain = np.repeat([1, -2], 120)

    packed = estimator().fit(np.vstack([X, TARGET]), np.append(Y, masked), sample_domain=domain)

    apart = estimator().fit(X, Y, X_target=TARGET)
    assert packed.classes_.tolist() == [0, 1]
    assert_array_equal(packed.decision_function(TARGET), apart.decision_function(TARGET))


def test_sample_domain_passes_on_the_labels_of_a_partly_masked_target():
    frame, y = pd.DataFrame(np.vstack([X, TARGET])), np.r_[Y, Y[:10], [-1] * 110]

    model = AutoAdaptSVC().fit(frame, y, sample_domain=np.repeat([1, -2], 120))

    assert model.report_["sample"]["labelled_target_rows"] == 10


def test_an_estimator_on_a_frame_learns_the_time_of_day():
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(60 * 1440, size=900), "min")
    frame, y = pd.DataFrame({"at": at, "label": RNG.normal(size=900)}), at.hour >= 12

    model = AutoAdaptSVC().fit(frame[:600], y[:600])

    assert model.score(frame[600:], y[600:]) > 0.93
    assert "time of day" in model.report_["columns"][0]["treatment"]
