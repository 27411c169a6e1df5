import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernelshift import AutoAdaptSVR, InvalidInput, load, save
from kernelshift.kernels import Linear
from kernelshift.learners.value_correction import correct_values
from kernelshift.model.scaling import Scaling
from kernelshift.model.scorer import Scorer
from kernelshift.model.term import Term


def truth(X):
    return 2 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * (X[:, 3] > 0)


def rows(count, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 5)) + shift * np.eye(5)[0]
    return X, truth(X) + 0.3 * rng.normal(size=count)


def rmse(values, y):
    return np.sqrt(np.mean(np.square(values - y)))


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def first(y, count):
    return np.where(np.arange(len(y)) < count, y, np.nan)


@pytest.fixture(scope="module")
def plain():
    return AutoAdaptSVR().fit(*rows(1500), X_target=rows(400, 1)[0])


@pytest.mark.slow
@parametrize_with_checks([AutoAdaptSVR()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_without_shift_it_beats_trees_and_keeps_its_promises(plain):
    X, y = rows(4000, 2)
    trees, expected = HistGradientBoostingRegressor().fit(*rows(1500)), plain.report_["expected"]

    assert rmse(plain.predict(X), y) < rmse(trees.predict(X), y)
    assert 0.88 <= coverage(plain, X, y) <= 0.93
    assert (plain.report_["verdict"], expected["metric"]) == ("source_only", "mae")
    assert (
        expected["low"]
        < np.abs(plain.predict(X) - y).mean()
        < expected["high"]
        < 1.3 * expected["low"]
    )


def test_a_saved_model_answers_alike_and_for_one_row_as_for_many(plain):
    X, file = rows(300, 2)[0], io.BytesIO()
    save(plain, file)

    model = load(file)

    assert (model.task, model.classes) == ("regression", ())
    assert (model.predict(X) == plain.predict(X)).all()
    assert model.predict_interval(X[:1]) == pytest.approx(plain.predict_interval(X)[:1], abs=1e-3)
    with pytest.raises(InvalidInput, match="predict_interval"):
        model.predict_proba(X)


def test_values_follow_a_trend_beyond_the_source_and_intervals_widen(plain):
    far = [np.array([[x, 0, 0, 0, 0]]) for x in (0.0, 5.0, 6.0)]

    values = [plain.predict(row)[0] for row in far]
    widths = [np.ptp(plain.predict_interval(row)) for row in far]

    assert values[2] > values[1] > rows(1500)[1].max()
    assert values[1] == pytest.approx(10, abs=1.5)
    assert 1.5 * widths[0] < widths[1] < widths[2]


def test_a_far_target_is_unreliable_until_labels_show_otherwise():
    X_target, y_target = rows(300, 1, shift=5)

    without, with_labels = (
        AutoAdaptSVR().fit(*rows(500), X_target=X_target, y_target=first(y_target, count)).report_
        for count in (0, 30)
    )

    assert (without["verdict"], without["finding"]) == ("unreliable", "too_far")
    assert "Do not rely" in without["summary"]
    assert (with_labels["verdict"], with_labels["expected"]["labels_used"]) == ("adapted", 30)


def test_skewed_labels_get_unbiased_values_and_intervals_that_grow_and_stay_positive():
    def prices(count, seed):
        X, y = rows(count, seed)
        return X, np.maximum(1000 * np.exp(y / 2) - 100, 0)

    model, (X, y) = AutoAdaptSVR().fit(*prices(2000, 0)), prices(6000, 1)
    values, intervals = model.predict(X), model.predict_interval(X)

    assert model.report_["link"] != "linear"
    assert values.mean() == pytest.approx(y.mean(), rel=0.04)
    assert intervals.min() == 0
    for half in (values < np.median(values), values >= np.median(values)):
        assert 0.85 < coverage(model, X[half], y[half]) < 0.96


@pytest.mark.parametrize("fault", ["heavy tails", "a code"])
def test_wild_labels_do_not_bend_the_model(fault):
    (X, y), X_new = rows(1000), rows(500, 1)[0]
    if fault == "a code":
        y[::40] = -9999
    else:
        y += 0.3 * np.random.default_rng(3).standard_cauchy(len(y))

    assert rmse(AutoAdaptSVR().fit(X, y).predict(X_new), truth(X_new)) < 0.65


@pytest.mark.parametrize("change", ["higher labels", "reversed labels", "another unit"])
def test_fifty_labels_correct_the_values_and_the_intervals(change):
    X, y = rows(1300, 1)
    y = {"higher labels": 1.5 * y + 20, "reversed labels": -y}.get(change, y)
    X = 1.8 * X + 32 if change == "another unit" else X

    model = AutoAdaptSVR().fit(*rows(600), X_target=X[:300], y_target=first(y[:300], 50))

    assert model.score(X[300:], y[300:]) > 0.88
    assert 0.8 < coverage(model, X[300:], y[300:]) < 0.99
    assert model.report_["verdict"] == "adapted"


def test_labels_overrule_a_misleading_source():
    (X, y), (X_target, y_target) = rows(800), rows(600, 1)
    domains = np.arange(800) % 2
    y = np.where(domains, y, 3 * X[:, 4])

    model = AutoAdaptSVR().fit(
        X, y, domains=domains, X_target=X_target, y_target=first(y_target, 15)
    )

    assert [c["name"] for c in model.report_["candidates"] if c["chosen"]] == ["source_2/corrected"]
    assert model.score(X_target[15:], y_target[15:]) > 0.9


@pytest.mark.parametrize("noise_in", ["source", "target"])
def test_labels_that_are_noise_make_it_unreliable(noise_in):
    (X, y), (X_target, y_target) = rows(400), rows(200, 1)
    noise = np.random.default_rng(5).normal(size=400)
    y, y_target = (noise, None) if noise_in == "source" else (y, first(noise[:200], 100))

    report = AutoAdaptSVR().fit(X, y, X_target=X_target, y_target=y_target).report_

    assert report["finding"] == {"source": "unlearnable", "target": "fails_on_labels"}[noise_in]


def test_minus_one_marks_unlabelled_rows_if_no_label_is_negative():
    (X, y), (X_target, y_target) = rows(200), rows(100, 1)
    y_target = np.nan_to_num(first(y_target + 20, 10), nan=-1)

    report = AutoAdaptSVR().fit(X, y + 20, X_target=X_target, y_target=y_target).report_

    assert report["rows"]["target_labels_used"] == 10


def test_wide_sparse_rows_get_a_single_svr_that_labels_correct():
    rng = np.random.default_rng(0)
    X = sparse.hstack(
        [rng.normal(size=(600, 3)), sparse.random_array((600, 2000), density=0.001, rng=rng)]
    ).tocsr()
    y = np.asarray(X[:, :3].sum(axis=1)).ravel()

    model = AutoAdaptSVR().fit(X[:300], y[:300], X_target=X[300:], y_target=first(y[300:] + 5, 20))

    assert "members" not in model.report_
    assert model.score(X[320:], y[320:] + 5) > 0.9


def test_the_order_of_rows_does_not_matter():
    (X, y), (X_target, y_target) = rows(300), rows(100, 1, shift=1)
    y_target = first(y_target, 20)

    forward, backward = (
        AutoAdaptSVR().fit(
            X[::step], y[::step], X_target=X_target[::step], y_target=y_target[::step]
        )
        for step in (1, -1)
    )

    assert forward.predict_interval(X) == pytest.approx(backward.predict_interval(X))


def test_a_corrections_held_out_scores_are_those_of_refits(monkeypatch):
    monkeypatch.setattr("kernelshift.learners.value_correction.tamed", lambda errors: errors)
    (X, z), target = rows(12), rows(200, 1)[0]
    scorer = Scorer((Term(Linear(), Scaling(), np.ones((1, 5)), (), 1),), np.zeros(1))
    # Without the one row, the process would lose a centre too.
    monkeypatch.setattr("kernelshift.learners.value_correction.MOST_CENTRES", 0)
    monkeypatch.setattr(
        "kernelshift.learners.value_correction.sample_indices",
        lambda n, most, rng: np.arange(n if most else 4),
    )

    def corrected(rows):
        return correct_values(scorer, 0.5, X[rows], z[rows], target, np.zeros(5, bool), None)

    refits = [corrected(np.arange(12) != i).scorer.outputs(X[[i]])[0, 0] for i in range(4, 12)]

    assert corrected(slice(None)).held_out[4:] == pytest.approx(refits, abs=1e-6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(2, 60),
    st.sampled_from([1e-9, 1, 1e12]),
    st.sampled_from([0, 1e3]),
    st.integers(0, 5),
    st.booleans(),
)
def test_any_labels_give_finite_values_inside_their_intervals(count, unit, offset, labels, is_rare):
    (X, y), (X_target, y_target) = rows(count, count), rows(25, 1, shift=2)
    y = np.eye(count)[0] if is_rare else y

    model = AutoAdaptSVR().fit(
        X,
        unit * (y + offset),
        X_target=X_target,
        y_target=first(unit * (y_target + offset), labels),
    )

    values, (low, high) = model.predict(X_target), model.model_.predict_interval(X_target).T
    assert np.isfinite([low, high]).all()
    assert ((low <= values) & (values <= high) & (low < high)).all()


def test_labels_that_mean_something_new_are_learned_from_alone():
    (X, y), (X_target, _), (X_new, _) = rows(800), rows(200, 1), rows(1000, 2)

    def meaning(X):
        return 2 * X[:, 3] + 2 * np.abs(X[:, 2])

    noise = np.random.default_rng(0).normal(0, 0.3, 1200)
    model = AutoAdaptSVR().fit(X, y, X_target=X_target, y_target=meaning(X_target) + noise[:200])

    y_new = meaning(X_new) + noise[200:]
    assert rmse(model.predict(X_new), y_new) < 0.5
    assert coverage(model, X_new, y_new) == pytest.approx(0.9, abs=0.06)
    assert "those rows alone" in model.report_["summary"]


@pytest.mark.parametrize(("moved", "verdict"), [(0, "unreliable"), (1, "source_only")])
def test_values_that_rest_on_an_untested_trend_are_unreliable(moved, verdict):
    """Among many columns, one that leaves its range does not make the target as a whole far."""
    rng = np.random.default_rng(0)
    X, X_target = rng.random((2, 800, 60))
    X_target[:, moved] += 1
    y = 5 * X[:, 0] + rng.normal(size=800) / 4

    report = AutoAdaptSVR().fit(X, y, X_target=X_target).report_

    assert report["shift"]["distance"] < 0.5
    assert report["verdict"] == verdict
