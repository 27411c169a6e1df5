import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.multi_source_tasks import tasks
from kernelshift import MMDSVC, InvalidInput, MultiSourceSVC, load, save
from kernelshift.methods.multi_source import rows, transfer
from kernelshift.methods.multi_source.relevance import relevance
from kernelshift.tables import as_table
from kernelshift.training import train


@parametrize_with_checks([MultiSourceSVC()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def blobs(n, n_classes=2, seed=0):
    y = np.arange(n) % n_classes
    return np.random.default_rng(seed).normal(size=(n, 5)) + 2.5 * np.eye(5)[y], y


def problem(n_classes=2, labelled=30, n_sources=3, seed=0):
    """The arguments of `fit`, and the target's true labels."""
    X, y = blobs(150 * n_sources, n_classes, seed)
    target, truth = blobs(400, n_classes, seed + 100)
    y_target = np.where(np.arange(400) < labelled, truth, np.nan)
    domains = np.arange(len(y)) // 150
    return {"X": X, "y": y, "domains": domains, "X_target": target, "y_target": y_target}, truth


def accuracy(model, arguments, truth):
    return model.fit(**arguments).score(arguments["X_target"], truth)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("fault", ["flipped", "random labels", "other features"])
def test_a_misleading_source_loses_its_weight(fault, n_classes, seed):
    arguments, truth = problem(n_classes, seed=seed)
    model, rng = MultiSourceSVC(), np.random.default_rng(seed)
    clean = accuracy(model, arguments, truth)
    assert model.relevance_.min() > 0.1

    if fault == "flipped":
        arguments["y"][:150] = (arguments["y"][:150] + 1) % n_classes
    elif fault == "random labels":
        rng.shuffle(arguments["y"][:150])
    else:
        arguments["X"][:150] = rng.normal(size=(150, 5))

    assert accuracy(model, arguments, truth) > clean - 0.03
    assert model.relevance_[0] < (0.01 if fault == "flipped" else 0.06)
    assert model.relevance_.sum() == pytest.approx(1)


@pytest.mark.parametrize("n_sources", [1, 2])
def test_if_every_source_is_flipped_the_target_learns_alone(n_sources):
    arguments, truth = problem(n_sources=n_sources)
    model = MultiSourceSVC()
    alone = MMDSVC(C=10).fit(arguments["X_target"][:30], truth[:30])
    expected = alone.score(arguments["X_target"], truth)
    assert accuracy(model, arguments | {"y": 1 - arguments["y"]}, truth) > expected - 0.02
    assert model.relevance_.sum() < 0.01


def test_labels_of_one_class_reveal_a_flipped_source_too():
    arguments, truth = problem()
    arguments["y"][:150] ^= 1
    arguments["y_target"][truth == 0] = np.nan
    model = MultiSourceSVC()
    assert accuracy(model, arguments, truth) > 0.88
    assert model.relevance_[0] < 0.01


def test_without_labels_relevance_follows_the_mmd_and_cannot_see_a_flip():
    arguments, _ = problem(labelled=0)
    arguments["X"][150:300] += 1
    model = MultiSourceSVC(gamma=0.1).fit(**arguments)
    mmd2 = np.array([source["mmd2"] for source in model.report_["sources"]])
    closeness = np.exp(-mmd2 / mmd2.mean())
    assert mmd2.argmax() == 1
    assert_allclose(model.relevance_, closeness / closeness.sum())

    arguments["y"][:150] ^= 1
    assert_allclose(model.fit(**arguments).relevance_, closeness / closeness.sum(), rtol=1e-4)


def test_sources_at_no_distance_are_equally_relevant():
    assert_array_equal(relevance(np.zeros(4), np.ones(4)), 0.25)


@pytest.mark.parametrize("own_biases", [False, True])
def test_sources_that_each_hold_one_class_still_teach(own_biases):
    arguments, truth = problem(3, labelled=2)
    arguments["domains"] = arguments["y"]
    assert accuracy(MultiSourceSVC(own_biases=own_biases), arguments, truth) > 0.8


def test_a_class_that_only_the_target_has_is_learned():
    arguments, truth = problem(3, labelled=60)
    arguments["y_target"] = np.where(np.arange(400) < 60, truth, None)
    known = arguments["y"] < 2
    arguments |= {name: arguments[name][known] for name in ("X", "y", "domains")}
    model = MultiSourceSVC()
    assert accuracy(model, arguments, truth) > 0.85
    assert model.predict_proba(arguments["X_target"])[truth == 2, 2].mean() > 0.6


def test_own_biases_absorb_an_offset_along_the_boundary_normal():
    arguments, truth = problem()
    arguments["X_target"] += [6, -6, 0, 0, 0]
    assert accuracy(MultiSourceSVC(kernel="linear"), arguments, truth) > 0.9


def test_per_domain_scaling_treats_each_source_on_its_own():
    arguments, _ = problem()
    model, target = MultiSourceSVC(scaling="per_domain", gamma=0.1, tol=1e-9), arguments["X_target"]
    expected = model.fit(**arguments).decision_function(target)
    arguments["X"][:150] = 1000 * arguments["X"][:150] + 7
    assert_allclose(model.fit(**arguments).decision_function(target), expected, atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplace"])
def test_sparse_rows_give_the_dense_model_and_it_survives_saving(kernel, tmp_path):
    arguments, _ = problem(3)
    model, target = (
        MultiSourceSVC(kernel=kernel, gamma=0.1, kmm_share=0, tol=1e-7),
        arguments["X_target"],
    )
    expected = model.fit(**arguments).predict_proba(target)

    model.fit(**arguments | {name: sparse.csr_array(arguments[name]) for name in ("X", "X_target")})
    save(copy.deepcopy(model), tmp_path / "model.ksm")

    assert_allclose(load(tmp_path / "model.ksm").predict_proba(target), expected, atol=5e-3)


@pytest.mark.parametrize("labelled", [0, 8, 350])
def test_probabilities_are_close_to_the_true_ones_beside_a_flipped_source(labelled):
    arguments, _ = problem(labelled=labelled, n_sources=5)
    arguments["y"][:150] ^= labelled > 0
    new, _ = blobs(2000, seed=7)
    true = 1 / (1 + np.exp(2.5 * (new[:, 0] - new[:, 1])))
    estimated = MultiSourceSVC().fit(**arguments).predict_proba(new)[:, 1]
    assert np.abs(estimated - true).mean() < 0.05


def test_held_out_scores_owe_nothing_to_the_rows_own_label():
    arguments, _ = problem(labelled=200)
    arguments["y_target"][:200] = np.random.default_rng(0).integers(2, size=200)
    model = MultiSourceSVC(gamma=3.0, search=True).fit(**arguments)
    assert model.score(arguments["X_target"][:200], arguments["y_target"][:200]) > 0.9
    assert max(tried["accuracy"] for tried in model.report_["search"]) < 0.62


def test_the_default_coupling_loosens_only_where_the_target_differs():
    arguments, truth = problem(labelled=200)
    assert MultiSourceSVC().fit(**arguments).report_["setting"]["coupling"] == 100

    target = arguments["X_target"]
    truth = (target[:, 1] - target[:, 0] > 3 * target[:, 2]).astype(int)
    arguments["y_target"][:200] = truth[:200]
    chosen, fixed = MultiSourceSVC(C_target=1), MultiSourceSVC(C_target=1, coupling=100)
    assert accuracy(chosen, arguments, truth) > accuracy(fixed, arguments, truth) + 0.02
    assert "search" not in fixed.report_


def test_search_repairs_a_poor_start_and_reports_what_it_fitted():
    X, y = make_moons(900, noise=0.1, random_state=0)
    y_target = np.where(np.arange(300) < 60, y[600:], np.nan)
    arguments = {"X": X[:600], "y": y[:600], "X_target": X[600:], "y_target": y_target}
    model = MultiSourceSVC(C=0.03, search=True)

    assert accuracy(MultiSourceSVC(C=0.03), arguments, y[600:]) < 0.93
    assert accuracy(model, arguments, y[600:]) > 0.97
    chosen = MultiSourceSVC(**model.report_["setting"]).fit(**arguments)
    assert_allclose(model.decision_function(X), chosen.decision_function(X), atol=0.02)


@pytest.mark.parametrize(("noise", "compressed"), [(0.35, True), (0.05, False)])
def test_extreme_points_are_used_where_support_vectors_are_many(noise, compressed, monkeypatch):
    monkeypatch.setattr(transfer, "MIN_SUPPORT_TO_COMPRESS", 1000)
    X, y = make_moons(8000, noise=noise, random_state=0)
    model, full = (MultiSourceSVC(compress=c).fit(X[:4000], y[:4000]) for c in ("auto", False))

    assert model.report_["compressed"] == compressed
    assert (model.report_["rows_kept"] < 1200) == compressed
    assert np.mean(model.predict(X[4000:]) == full.predict(X[4000:])) > 0.99
    assert np.abs(model.predict_proba(X[4000:]) - full.predict_proba(X[4000:])).mean() < 0.02


def test_extreme_points_are_not_used_in_many_dimensions(monkeypatch):
    monkeypatch.setattr(transfer, "MIN_SUPPORT_TO_COMPRESS", 100)
    X = np.random.default_rng(0).normal(size=(400, 30))
    assert not MultiSourceSVC().fit(X, np.arange(400) % 2).report_["compressed"]


def test_past_the_row_limit_a_sample_stands_in_and_small_sources_stay(monkeypatch):
    monkeypatch.setattr(rows, "MAX_SOURCE_ROWS", 200)
    monkeypatch.setattr(rows, "MAX_TARGET_ROWS", 20)
    arguments, truth = problem(labelled=60)
    arguments["domains"] = np.arange(450) < 4
    model = MultiSourceSVC()
    assert accuracy(model, arguments, truth) > 0.9
    assert [source["rows"] for source in model.report_["sources"]] == [446, 4]
    assert model.report_["sources"][1]["rows_kept"] == 4
    assert model.report_["rows_kept"] <= 200


@given(st.data())
def test_any_small_mix_of_domains_classes_and_labels_trains(data):
    n, m = data.draw(st.integers(2, 25)), data.draw(st.integers(1, 12))
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    X, target = np.split(rng.integers(3, size=(n + m, data.draw(st.integers(1, 3)))), [n])
    y = np.append([0, 1], rng.integers(4, size=n - 2))
    model = MultiSourceSVC(
        kernel=data.draw(st.sampled_from(["rbf", "linear"])),
        scaling=data.draw(st.sampled_from(["none", "per_domain"])),
        compress=data.draw(st.booleans()),
        kmm_share=data.draw(st.sampled_from([0, 0.25, 1])),
    )
    y_target = rng.choice([0, 1, 5, np.nan, np.nan], m)
    model.fit(X, y, domains=rng.integers(4, size=n), X_target=target, y_target=y_target)
    assert_allclose(model.predict_proba(target).sum(axis=1), 1)
    assert 0 < model.relevance_.sum() <= 1 + 1e-9


@pytest.mark.parametrize(
    ("params", "change", "message"),
    [
        ({"coupling": 0}, {"y_target": None}, "raise coupling"),
        ({"search": True}, {"y_target": None}, "at least 10 labelled target rows"),
        ({"kmm_share": 2}, {}, "kmm_share"),
        ({}, {"domains": np.arange(600)}, "600 sources; the limit is 500"),
    ],
)
def test_what_cannot_work_names_its_cause(params, change, message):
    with pytest.raises(InvalidInput, match=message):
        MultiSourceSVC(**params).fit(**problem(n_sources=4)[0] | change)


def test_a_job_reports_on_its_sources_in_their_order():
    def table(X, labels):
        return as_table(dict(zip("abcde", X.T, strict=True)) | {"y": list(labels)}, "y")

    names = np.array(["no", "yes"], object)
    (X, y), (target, truth) = blobs(200), blobs(100, seed=1)
    sources = [table(X[:120], names[1 - y[:120]]), table(X[120:], names[y[120:]])]
    few = np.where(np.arange(100) < 20, names[truth], None)

    model = train("multi_ftl_svm", {}, sources, table(target, few))

    flipped, sound = model.report["sources"]
    assert (flipped["rows"], sound["rows"], model.report["rows_kept"]) == (120, 80, 200)
    assert flipped["relevance"] < 0.01
    assert flipped["target_accuracy"] < 0.2 < 0.8 < sound["target_accuracy"]
    assert 40 < sound["effective_rows"] < 80
    assert np.mean(model.predict(target) == names[truth]) > 0.9


@pytest.mark.slow
@pytest.mark.usefixtures("shared_data")
def test_on_mail_it_beats_either_domain_alone_and_survives_a_flipped_inbox():
    task = next(tasks("spam"))
    labelled = ~np.isnan(task.y_target)

    def coupled(y):
        model = MultiSourceSVC().fit(
            task.X, y, domains=task.domains, X_target=task.X_target, y_target=task.y_target
        )
        return task.accuracy(model.predict(task.X_target))

    for X, y in [(task.X, task.y), (task.X_target[labelled], task.truth[labelled])]:
        assert coupled(task.y) > task.accuracy(MMDSVC(C=10).fit(X, y).predict(task.X_target))
    assert coupled(task.y ^ (task.domains == 0)) > coupled(task.y) - 2
