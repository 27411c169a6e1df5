import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import balanced_accuracy_score, f1_score, recall_score
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernelshift import InvalidInput, load, progress, save
from kernelshift.estimators import AutoAdaptSVC
from tests.core.auto.domains import blobs, few_labels, hidden_but


@pytest.fixture(scope="module")
def offset():
    """Three clear classes, of which the target's are read by sensors with another offset."""
    X, y = blobs(300, seed=0)
    X_target, y_target = blobs(300, seed=1, offset=4)
    return X, y, X_target, y_target, AutoAdaptSVC().fit(X, y, X_target=X_target)


def test_it_undoes_an_offset_that_ruins_a_plain_svm(offset):
    X, y, _, _, model = offset
    X_new, y_new = blobs(1000, seed=2, offset=4)
    assert SVC().fit(X, y).score(X_new, y_new) < 0.75
    assert model.score(X_new, y_new) > 0.97
    assert model.report_["verdict"] == "adapted"


def test_a_sample_of_a_large_source_is_enough_to_adapt(offset, monkeypatch):
    monkeypatch.setattr("kernelshift.auto.refit.MAX_SOURCE_ROWS", 60)
    X, y, X_target, _, whole = offset

    model = AutoAdaptSVC().fit(X, y, X_target=X_target)

    assert model.score(*blobs(1000, seed=2, offset=4)) > 0.97
    assert not np.allclose(model.decision_function(X_target), whole.decision_function(X_target))


def test_a_row_scores_alone_as_in_a_batch_and_after_loading(offset, tmp_path):
    _, _, X_target, _, model = offset
    save(model, tmp_path / "model.ksm")
    loaded = load(tmp_path / "model.ksm")
    alone = np.vstack([loaded.decision_function(row[None]) for row in X_target[:20]])
    assert_allclose(alone, model.decision_function(X_target)[:20], atol=1e-3)
    assert loaded.report == model.report_
    assert_array_equal(model.predict_proba(X_target).argmax(axis=1), model.predict(X_target))


def test_the_report_counts_the_changed_predictions_and_claims_no_target_accuracy(offset):
    _, _, X_target, y_target, model = offset
    report = model.report_
    votes = {candidate["name"]: candidate for candidate in report["candidates"]}
    assert report["changed"] == pytest.approx(votes["source_only"]["agreement"] * -1 + 1, abs=0.02)
    assert f"{report['changed']:.0%}" in report["summary"]
    assert sum(candidate["weight"] for candidate in votes.values()) == pytest.approx(1)
    shares = [entry["target"] for entry in report["class_proportions"]]
    assert_allclose(shares, np.bincount(y_target) / len(y_target), atol=0.06)
    assert "labelled_target_accuracy" not in json.dumps(report, allow_nan=False)
    assert len(set(report["worth_labelling"])) == 20
    assert max(report["worth_labelling"]) < len(X_target)


def test_the_same_seed_gives_the_same_model(offset):
    X, y, X_target, _, model = offset
    again = AutoAdaptSVC().fit(X, y, X_target=X_target)
    assert_array_equal(again.decision_function(X_target), model.decision_function(X_target))


def test_without_a_shift_the_source_only_model_is_kept():
    X, y = blobs(300, seed=0, gap=2)
    X_target, _ = blobs(300, seed=1, gap=2)
    model = AutoAdaptSVC(gamma=0.05).fit(X, y, X_target=X_target)
    assert (model.report_["verdict"], model.report_["changed"]) == ("source_only", 0)
    spread = X.std(axis=0) if model.report_["view"] == "standardised" else 1
    oracle = SVC(C=model.report_["C"], gamma=0.05).fit(X / spread, y)
    assert np.mean(oracle.predict(X_target / spread) == model.predict(X_target)) > 0.98


@pytest.mark.parametrize("stated", [None, {0: 0.9, 1: 0.1}])
def test_new_class_shares_move_the_boundary_to_where_bayes_puts_it(stated):
    X, y = blobs(800, seed=0, shares=[0.5, 0.5], gap=1.5, columns=2)
    X_target, _ = blobs(800, seed=1, shares=[0.9, 0.1], gap=1.5, columns=2)
    X_new, y_new = blobs(4000, seed=2, shares=[0.9, 0.1], gap=1.5, columns=2)
    model = AutoAdaptSVC(target_proportions=stated).fit(X, y, X_target=X_target)
    assert model.report_["finding"] == "new_shares"
    assert model.report_["class_proportions"][1]["target"] == pytest.approx(0.1, abs=0.06)
    # Bayes reaches 0.917, and the source's best boundary 0.773.
    assert model.score(X_new, y_new) > 0.89


def test_a_covariate_shift_across_overlapping_classes_costs_little():
    rng = np.random.default_rng(0)

    def draw(mean):
        X = rng.normal(mean, size=(600, 4))
        return X, X.sum(axis=1) > rng.logistic(size=600)

    (X, y), (X_target, _), (X_new, y_new) = draw(0), draw(0.6), draw(0.6)
    adapted = AutoAdaptSVC().fit(X, y, X_target=X_target).score(X_new, y_new)
    assert adapted > AutoAdaptSVC().fit(X, y).score(X_new, y_new) - 0.04


def test_far_domains_with_overlapping_classes_are_unreliable_and_stay_unadapted():
    X, y = blobs(300, seed=0, shares=[0.5, 0.5], gap=1.5)
    X_target = np.random.default_rng(1).exponential(size=(300, 1)) * np.ones(X.shape[1]) + 3
    model = AutoAdaptSVC().fit(X, y, X_target=X_target)
    assert (model.report_["verdict"], model.report_["changed"]) == ("unreliable", 0)
    assert "Do not rely" in model.report_["summary"]


def test_labels_reveal_flipped_classes_that_no_shift_test_can_see():
    X, y = blobs(300, seed=0, shares=[0.5, 0.5])
    X_target, y_target = blobs(300, seed=1, shares=[0.5, 0.5])
    model = AutoAdaptSVC().fit(X, y, X_target=X_target, y_target=few_labels(1 - y_target, 12))
    assert model.score(X_target, 1 - y_target) > 0.93


def test_a_misleading_source_is_outvoted_by_the_labels():
    X, y = blobs(400, seed=0, shares=[0.5, 0.5])
    site = np.where(np.arange(400) < 250, "flipped", "sound")
    X_target, y_target = blobs(200, seed=1, shares=[0.5, 0.5])
    model = AutoAdaptSVC().fit(
        X,
        np.where(site == "flipped", 1 - y, y),
        domains=site,
        X_target=X_target,
        y_target=few_labels(y_target, 12),
    )
    assert model.score(X_target, y_target) > 0.95
    assert "multi_ftl_svm" in [candidate["name"] for candidate in model.report_["candidates"]]


def test_target_labels_of_one_class_do_no_harm(offset):
    X, y, X_target, y_target, _ = offset
    given = hidden_but(y_target, np.flatnonzero(y_target == 1)[:10])
    model = AutoAdaptSVC().fit(X, y, X_target=X_target, y_target=given)
    assert model.score(X_target, y_target) > 0.95
    assert not set(model.report_["worth_labelling"]) & set(np.flatnonzero(~np.isnan(given)))


@pytest.mark.parametrize("source_classes", [1, 2])
def test_a_class_that_only_the_target_has_is_learned(source_classes):
    X, y = blobs(300, seed=0)
    X_target, y_target = blobs(200, seed=1)
    old = y < source_classes
    model = AutoAdaptSVC().fit(X[old], y[old], X_target=X_target, y_target=few_labels(y_target, 24))
    assert model.classes_.tolist() == [0, 1, 2]
    assert np.mean(model.predict(X_target) == y_target) > 0.9


def test_rare_positives_are_found_by_default():
    rare = {"shares": [0.98, 0.02], "gap": 2.5}
    (X, y), (X_target, _) = blobs(1400, seed=0, **rare), blobs(400, seed=1, **rare)
    X_new, y_new = blobs(8000, seed=2, **rare)
    by_metric = {
        metric: AutoAdaptSVC(metric=metric).fit(X, y, X_target=X_target)
        for metric in (None, "accuracy", "f1")
    }
    labels = {metric: model.predict(X_new) for metric, model in by_metric.items()}
    assert by_metric[None].report_["metric"] == "balanced_accuracy"
    assert balanced_accuracy_score(y_new, labels[None]) > 0.85
    assert recall_score(y_new, labels["accuracy"]) < 0.6
    assert f1_score(y_new, labels["f1"]) > f1_score(y_new, labels[None]) + 0.1
    assert by_metric[None].predict_proba(X_new)[:, 1].mean() == pytest.approx(0.02, abs=0.015)


@pytest.mark.parametrize("shift", [0, 3])
def test_target_recall_is_reached(shift):
    domain = {"shares": [0.7, 0.3], "gap": 2}
    X, y = blobs(600, seed=0, **domain)
    X_target, y_target = blobs(600, seed=1, offset=shift, **domain)
    model = AutoAdaptSVC(target_recall=0.95).fit(X, y, X_target=X_target)
    assert recall_score(y_target, model.predict(X_target)) == pytest.approx(0.95, abs=0.06)


@pytest.mark.parametrize("stated_groups", [False, True])
def test_copies_and_groups_do_not_leak_across_folds(stated_groups):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(80), 4)
    X, y = rng.normal(size=(80, 30))[person], rng.integers(2, size=80)[person]
    if stated_groups:
        X += rng.normal(scale=0.01, size=X.shape)
    model = AutoAdaptSVC().fit(X, y, groups=person if stated_groups else None)
    # The labels are random, so only a leak could predict them.
    assert model.report_["source_only"]["source_accuracy"] < 0.7


def test_sparse_rows_adapt_to_new_words():
    rng = np.random.default_rng(0)

    def documents(first_own_word):
        y = rng.integers(2, size=300)
        rates = np.full((300, 100), 0.02)
        rates[:, :10] += 0.1 * (np.arange(10) % 2 == y[:, None])
        rates[:, first_own_word : first_own_word + 40] += 0.3 * (np.arange(40) % 2 == y[:, None])
        return sparse.csr_array(rng.poisson(rates).astype(float)), y

    (X, y), (X_target, y_target) = documents(10), documents(50)
    assert SVC().fit(X.toarray(), y).score(X_target.toarray(), y_target) < 0.75
    assert AutoAdaptSVC().fit(X, y, X_target=X_target).score(X_target, y_target) > 0.9


@pytest.mark.parametrize("rows", [1, 5, 25])
def test_a_tiny_target_does_no_harm(rows):
    X, y = blobs(200, seed=0)
    X_new, y_new = blobs(500, seed=1)
    model = AutoAdaptSVC().fit(X, y, X_target=X_new[:rows])
    assert model.report_["verdict"] == "source_only"
    assert model.score(X_new, y_new) > 0.95


@pytest.mark.parametrize("params", [{"kernel": "linear"}, {"gamma": 0.05, "C": 2.0}])
def test_a_given_kernel_or_cost_is_used(offset, params):
    X, y, X_target, _, _ = offset
    report = AutoAdaptSVC(**params).fit(X, y, X_target=X_target).report_
    used = {
        "kernel": report["kernel"]["name"],
        "gamma": report["kernel"].get("gamma"),
        "C": report["C"],
    }
    assert params.items() <= used.items()


def test_progress_names_its_stages_and_never_goes_back(offset):
    X, y, X_target, _, _ = offset
    seen = []
    with progress.listening(lambda stage, fraction: seen.append((stage, fraction))):
        AutoAdaptSVC().fit(X, y, X_target=X_target)
    stages, fractions = zip(*seen, strict=True)
    assert len(set(stages)) == 4
    assert list(fractions) == sorted(fractions)


@pytest.mark.parametrize(
    ("params", "cause"),
    [({"metric": "auc"}, "metric"), ({"target_proportions": {"cat": 1.0}}, "'cat'")],
)
def test_bad_parameters_are_named(params, cause):
    X, y = blobs(30, seed=0)
    with pytest.raises(InvalidInput, match=cause):
        AutoAdaptSVC(**params).fit(X, y, X_target=X)


@pytest.mark.slow
@parametrize_with_checks([AutoAdaptSVC()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("labels", [0, 100])
def test_rare_positives_are_still_found_after_an_offset(labels):
    rare = {"shares": [0.98, 0.02], "gap": 4}
    X, y = blobs(900, seed=0, **rare)
    X_target, y_target = blobs(500, seed=1, offset=6, **rare)
    X_new, y_new = blobs(4000, seed=2, offset=6, **rare)
    model = AutoAdaptSVC().fit(X, y, X_target=X_target, y_target=few_labels(y_target, labels))
    assert balanced_accuracy_score(y_new, model.predict(X_new)) > 0.9


def test_stated_shares_settle_how_far_overlapping_classes_moved():
    X, y = blobs(600, seed=0, shares=[0.5, 0.5], gap=2)
    moved = {"shares": [0.8, 0.2], "gap": 2, "offset": -1.2}
    (X_target, _), (X_new, y_new) = blobs(600, seed=1, **moved), blobs(3000, seed=2, **moved)
    model = AutoAdaptSVC(target_proportions={0: 0.8}).fit(X, y, X_target=X_target)
    # Bayes reaches 0.888, and the source's best boundary 0.64.
    assert model.score(X_new, y_new) > 0.85


@pytest.mark.slow
def test_choices_are_made_on_a_bounded_sample_and_the_fit_uses_every_row():
    X, y = blobs(4000, seed=0)
    X_target, y_target = blobs(4000, seed=1, offset=4)
    given = hidden_but(y_target, np.arange(900))
    mix, model = (
        AutoAdaptSVC(C=C).fit(X, y, X_target=X_target, y_target=given) for C in (None, 10)
    )
    assert mix.report_["correction"]["labels"] == 900
    sample = model.report_["sample"]
    assert max(sample.values()) <= 1500
    unsampled_labels = 900 - sample["labelled_target_rows"]
    assert model.report_["target_rows"] == sample["target_rows"] + unsampled_labels
    assert model.score(X_target, y_target) > 0.97


@pytest.mark.parametrize("spread", [0, 16])
def test_a_target_of_constants_or_noise_is_unreliable(spread):
    X, y = load_digits(return_X_y=True)
    X_target = spread * np.random.default_rng(0).random((200, 64))
    model = AutoAdaptSVC().fit(X[:200], y[:200], X_target=X_target)
    assert (model.report_["verdict"], model.report_["changed"]) == ("unreliable", 0)


def test_labels_that_confirm_an_unshifted_svm_join_it_without_any_guessed_ones():
    (X, y), (X_target, y_target) = blobs(300, seed=0), blobs(300, seed=1)
    model = AutoAdaptSVC(C=1).fit(X, y, X_target=X_target, y_target=few_labels(y_target, 10))
    assert model.report_["target_rows"] == 10
    assert model.score(X_target, y_target) > 0.96


@pytest.mark.parametrize("params", [{}, {"C": 1}, {"gamma": 0.1}, {"kernel": "rbf"}])
def test_without_a_target_it_is_the_mix_unless_a_parameter_selects_an_svm(params):
    report = AutoAdaptSVC(**params).fit(*blobs(200, seed=0)).report_
    assert ("members" in report, "C" in report) == (not params, bool(params))
    assert f"{report['source_only']['source_accuracy']:.0%}" in report["summary"]
    assert "expected" not in report


def test_a_source_whose_weight_is_nearly_all_on_one_row_still_gets_a_report():
    X, y, weight = np.array([[0.0], [1.0], [2.0]]), [0, 1, 1], [1000.5, 0.01, 0.01]
    model = AutoAdaptSVC().fit(X, y, weight, X_target=np.linspace(0, 2, 30)[:, None])
    assert model.report_["shift"]["p_value"] > 0


@pytest.mark.parametrize(("weight", "is_dropped"), [(0, True), (3, False)])
def test_a_column_that_left_the_sources_range_is_dropped_unless_it_matters(weight, is_dropped):
    rng = np.random.default_rng(0)

    def draw(years):
        X = np.column_stack([rng.normal(size=(800, 5)), rng.uniform(0, 2, 800)])
        y = 2 * X[:, 0] * X[:, 1] + weight * (X[:, 5] - 1) > rng.logistic(size=800)
        X[:, 5] = X[:, 5] + years * (1 + (X[:, 5] > 1.5))
        return X, y

    (X, y), (X_target, y_target) = draw(0), draw(3)
    model = AutoAdaptSVC().fit(X, y, X_target=X_target)

    assert (model.report_.get("strayed_columns") == ["x5"]) == is_dropped
    assert ("does without 'x5'" in model.report_["summary"]) == is_dropped
    assert model.report_["verdict"] == "unreliable"
    if is_dropped:
        assert (
            model.score(X_target, y_target)
            > AutoAdaptSVC().fit(X, y).score(X_target, y_target) + 0.05
        )


def test_the_verdict_source_only_means_the_very_model_that_no_target_gives():
    (X, y), (X_target, _) = blobs(700, seed=0, gap=2), blobs(1600, seed=1, gap=2, offset=0.5)
    kept, alone = AutoAdaptSVC().fit(X, y, X_target=X_target), AutoAdaptSVC().fit(X, y)
    assert kept.report_["finding"] == "no_clear_gain"
    assert_array_equal(kept.decision_function(X_target), alone.decision_function(X_target))


def test_the_summary_names_a_metric_that_the_user_did_not_choose():
    X, y = blobs(600, seed=0, shares=[0.97, 0.03])
    switched, chosen = (AutoAdaptSVC(metric=m).fit(X, y).report_ for m in (None, "accuracy"))
    assert "aims at balanced accuracy" in switched["summary"]
    assert "balanced" not in chosen["summary"]


@pytest.mark.parametrize("params", [{}, {"kernel": "rbf"}])
def test_a_target_stranded_by_new_units_is_brought_back_to_the_sources(params):
    domain = {"shares": [0.5, 0.5], "gap": 2}
    (X, y), (X_target, y_target) = blobs(500, seed=0, **domain), blobs(500, seed=1, **domain)
    X_target[:, 0] = 1.8 * X_target[:, 0] + 32
    model = AutoAdaptSVC(**params).fit(X, y, X_target=X_target)
    assert model.report_["finding"] == "rescaled"
    assert model.score(X_target, y_target) > 0.8  # Bayes reaches 0.841.
