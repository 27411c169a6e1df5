import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC

from kernelshift import InvalidInput, MKLClassifier
from kernelshift.learners.folds import stratified_folds
from kernelshift.methods.mkl import ALGORITHMS, heuristics
from tests.core.methods.mkl.problems import BANK, blobs, combine, exact, make_task, matrices

X, Y = blobs()
NEW = blobs(30, seed=1)[0]
ON_A_SUM = [
    name
    for name, algorithm in ALGORITHMS.items()
    if algorithm.ends_in_svm and name not in ("product", "pairwise", "gmkl")
]


def libsvm_scores(train, new):
    return SVC(kernel="precomputed", tol=1e-9).fit(train, Y).decision_function(new)


def cosine(A, B):
    return np.vdot(A, B) / np.linalg.norm(A) / np.linalg.norm(B)


def centred(K):
    H = np.eye(K.shape[-1]) - 1 / K.shape[-1]
    return H @ K @ H


def label_kernel(y):
    same = (y[:, None] == y).astype(float)
    return 2 * same - 1 if y.max() == 1 else same


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("algorithm", ON_A_SUM)
def test_the_model_is_a_plain_svm_on_the_weighted_kernels(algorithm, count):
    model = exact(algorithm, kernels=BANK[:count]).fit(X, Y)
    kernels = (combine(model.kernel_weights_, matrices(A, X, X)[:count]) for A in (X, NEW))
    assert_allclose(model.decision_function(NEW), libsvm_scores(*kernels), atol=1e-4)
    assert count > 1 or model.kernel_weights_ == pytest.approx([1])


def test_the_product_is_elementwise_with_unit_variance():
    train, new = (matrices(A, X).prod(axis=0) for A in (X, NEW))
    expected = libsvm_scores(train / (1 - train.mean()), new / (1 - train.mean()))
    assert_allclose(exact("product").fit(X, Y).decision_function(NEW), expected, atol=1e-4)


@pytest.mark.parametrize("scaling", ["none", "source", "per_domain"])
def test_swapping_the_members_of_a_pair_changes_nothing(scaling):
    rows, swap = X * [1, 1, 3, 1] + [0, 0, 5, 0], [2, 3, 0, 1]
    model, other = (
        MKLClassifier("pairwise", scaling=scaling, gamma=0.2, tol=1e-10).fit(A, Y, X_target=NEW)
        for A in (rows, np.where(Y[:, None], rows, rows[:, swap]))
    )
    assert_allclose(model.decision_function(NEW[:, swap]), model.decision_function(NEW), atol=1e-9)
    assert_allclose(other.decision_function(NEW), model.decision_function(NEW), atol=1e-6)


def test_pairs_of_named_columns_match_their_categories_by_name():
    rng = np.random.default_rng(0)
    a, b = (
        rng.choice(list("pqr"), 200, p=[0.6, 0.3, 0.1]),
        rng.choice(list("pqrs"), 200, p=[0.1, 0.3, 0.5, 0.1]),
    )
    frame = pd.DataFrame(
        {"a": a, "b": b, "size a": rng.normal(size=200), "size b": rng.normal(size=200)}
    )
    model = MKLClassifier("pairwise", pair=(["a", "size a"], ["B", "size b"]), C=100).fit(
        frame, a == b
    )
    known = frame[frame.b != "s"]
    swapped = known.set_axis(["b", "a", "size b", "size a"], axis=1)
    assert_allclose(model.decision_function(swapped), model.decision_function(known), atol=1e-8)
    assert model.score(frame, a == b) > 0.97


@pytest.mark.parametrize("delta", [None, 0.3])
def test_accuracy_weights_follow_cross_validated_accuracy(delta):
    task = make_task(X, Y, delta=delta)
    rows, y = task.data.X, task.y
    folds = PredefinedSplit(stratified_folds(y, task.data.groups, task.rng()))
    svc = SVC(kernel="precomputed", tol=1e-9)
    accuracies = np.array(
        [np.mean(cross_val_predict(svc, K, y, cv=folds) == y) for K in matrices(rows, rows, rows)]
    )
    excess = accuracies - (delta or accuracies.min() - 0.01)
    assert_allclose(heuristics.accuracy(task).weights, excess / excess.sum())


def test_a_delta_above_every_accuracy_is_refused():
    with pytest.raises(InvalidInput, match="best kernel's accuracy"):
        exact("accuracy", delta=0.999).fit(X, Y)


@pytest.mark.parametrize(("rows", "tol", "error"), [(60, 1e-10, 1e-7), (500, 1e-3, 1e-3)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_alignment_weights_follow_their_formulas(n_classes, rows, tol, error):
    X, y = blobs(rows, n_classes)
    K, labels = matrices(X, X, X), label_kernel(y)
    alignments = np.array([cosine(one, labels) for one in K])
    assert_allclose(
        exact("alignment", tol=tol).fit(X, y).kernel_weights_,
        alignments / alignments.sum(),
        atol=error,
    )
    v = nnls(centred(K).reshape(3, -1).T, labels.ravel())[0]
    assert_allclose(
        exact("centered_alignment", tol=tol).fit(X, y).kernel_weights_, v / v.sum(), atol=error
    )


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(2, 4), st.floats(0, 3))
def test_centred_alignment_is_at_least_that_of_any_single_kernel(seed, n_classes, distance):
    X, y = blobs(31, n_classes, seed, distance=distance)
    model = exact("centered_alignment").fit(X, y)
    K, labels = centred(matrices(X, X, X)), centred(label_kernel(y))
    reached = cosine(combine(model.kernel_weights_, K), labels)
    assert reached >= max(cosine(one, labels) for one in K) - 1e-9
    assert model.report_["alignment"] == pytest.approx(reached)


def test_alignment_counts_a_row_by_its_weight():
    counts = np.arange(60) % 3 + 1
    rows, y = np.repeat(X, counts, axis=0), np.repeat(Y, counts)
    model = exact("centered_alignment").fit(X, Y, counts)
    v = nnls(centred(matrices(rows, rows, X)).reshape(3, -1).T, label_kernel(y).ravel())[0]
    assert_allclose(model.kernel_weights_, v / v.sum(), atol=1e-7)
