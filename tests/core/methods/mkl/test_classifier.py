import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernelshift import InvalidInput, MKLClassifier, load, save
from kernelshift.kernels import Linear
from kernelshift.kernels.composite import Sum
from kernelshift.methods import METHODS
from kernelshift.methods.mkl import ALGORITHMS
from kernelshift.methods.mkl.params import MKLParams
from kernelshift.tables import Column, as_table
from kernelshift.training import train
from tests.core.methods.mkl.problems import blobs, exact, matrices

X, Y = blobs()
TARGET, Y_TARGET = blobs(50, seed=1, shift=0.3)
QUICK = {"sweeps": 60, "max_rounds": 10}
WEIGHING = [name for name in ALGORITHMS if name not in ("mean", "product", "pairwise")]


def reloaded(model):
    file = io.BytesIO()
    save(model, file)
    return load(file)


@parametrize_with_checks([MKLClassifier(max_rounds=10)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_estimator_takes_every_parameter_of_a_job_with_the_same_default():
    defaults = MKLParams(scaling="none").model_dump()
    assert MKLClassifier().get_params() == defaults | {"random_state": 0}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_several_classes_and_sparse_rows_through_the_model_file(algorithm):
    (rows, y), (new, truth) = (blobs(90, 3, seed, distance=4) for seed in (0, 1))
    labels = np.array(["a", "b", "c"])
    model = MKLClassifier(algorithm, **QUICK).fit(
        sparse.csr_array(rows), labels[y], X_target=sparse.csr_array(new)
    )
    model = pickle.loads(pickle.dumps(model))
    loaded = reloaded(model)
    assert np.mean(model.predict(new) == labels[truth]) > 0.9
    assert_allclose(
        loaded.predict_proba(sparse.csr_array(new)), model.predict_proba(new), atol=1e-9
    )
    assert loaded.predict_proba(new)[np.arange(90), truth].mean() > 0.75
    assert list(loaded.report["kernel_weights"].values()) == model.kernel_weights_.tolist()
    assert loaded.unfamiliar(np.vstack([new[:1], new[:1] + 100])).tolist() == [False, True]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_job_names_its_columns(algorithm):
    def table(rows, y):
        return as_table(dict(zip("abcd", rows.T, strict=True)) | {"y": y}, "y")

    kernels = [{"columns": ["A", "b"]}, {"kernel": "poly", "columns": [3]}]
    params = {"algorithm": algorithm, "kernels": kernels, "threshold": 0.4} | QUICK
    model = train("mkl", params, [table(X, Y)], table(TARGET, Y_TARGET))
    assert list(model.report["kernel_weights"]) == ["rbf(a, b)", "poly(d)"]
    assert model.report["rows"]["target_labels_used"] == (50 if algorithm == "dtmkl" else 0)
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] >= 0.4)


@pytest.mark.parametrize("algorithm", WEIGHING)
def test_the_informative_kernel_among_nine_of_noise_ranks_first(algorithm):
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    rows = rng.normal(size=(120, 30))
    rows[:, 12:15] += 2 * y[:, None]
    kernels = [{"columns": range(first, first + 3)} for first in range(0, 30, 3)]
    model = MKLClassifier(algorithm, kernels=kernels, sweeps=200).fit(rows, y)
    assert model.kernel_weights_.argmax() == 4


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "pairwise"])
@pytest.mark.parametrize("rows", [[[0.0], [1.0]], [[1.0], [1.0]], [[0.0], [1.0], [1.0], [2.0]]])
def test_hardly_any_data_still_gives_a_model(algorithm, rows):
    model = MKLClassifier(algorithm, sweeps=10, max_rounds=3).fit(rows, np.arange(len(rows)) % 3)
    assert_allclose(reloaded(model).predict_proba(rows).sum(axis=1), 1)


def test_kernels_of_zero_weight_are_not_stored_and_linear_ones_collapse():
    rows = np.random.default_rng(0).normal(size=(200, 4))
    y = rows[:, 0] + 2 * np.abs(rows[:, 1]) - 2 * np.abs(rows[:, 2]) > 0
    kernels = [
        {"kernel": "linear", "columns": [0, 3], "each_column": True},
        {"columns": [1, 2, 3], "each_column": True},
    ]
    model = MKLClassifier("simple_mkl", kernels=kernels, C=0.1).fit(rows, y)
    assert_array_equal(model.kernel_weights_ > 0, [True, False, True, True, False])
    linear, rest = model._training.fit.scorer.terms
    assert (type(linear.kernel), np.flatnonzero(linear.centres).tolist()) == (Linear, [0])
    assert (type(rest.kernel), rest.kernel.kernels) == (Sum, tuple(model.kernels_[2:4]))


def test_a_bank_fuses_text_categories_and_numbers():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    words = np.array([["slow", "broken", "late"], ["great", "quick", "fine"]])
    filler = rng.choice([f"word{i}" for i in range(40)], (300, 5))
    frame = pd.DataFrame(
        {
            "review": [
                " ".join([rng.choice(words[label]), *rest])
                for label, rest in zip(y, filler, strict=True)
            ],
            "colour": rng.choice(["red", "green"], 300),
            "price": rng.normal(size=300),
            "always": 1.0,
        }
    )
    kernels = [
        {"kernel": "linear", "columns": ["review"], "name": "words"},
        {"kernel": "laplace", "columns": ["colour", "price", "always"], "each_column": True},
    ]
    model = MKLClassifier("centered_alignment", kernels=kernels).fit(frame[:200], y[:200])
    weights = model.report_["kernel_weights"]
    assert list(weights) == ["words", "laplace(colour)", "laplace(price)", "laplace(always)"]
    assert weights["words"] > 0.9
    assert weights["laplace(always)"] == 0
    assert np.mean(reloaded(model).predict(frame[200:]) == y[200:]) > 0.95


def test_the_default_bank_is_five_bandwidths_and_the_linear_kernel():
    model = MKLClassifier("mean", gamma=0.16).fit(X, Y)
    assert model.kernel_names_ == [*(f"rbf x{width}" for width in (0.25, 0.5, 1, 2, 4)), "linear"]
    assert_allclose([kernel.gamma for kernel in model.kernels_[:5]], [2.56, 0.64, 0.16, 0.04, 0.01])


def test_equal_kernels_get_names_of_their_own():
    model = MKLClassifier("mean", kernels=[{}, {}, {"name": "rbf #2"}, {}]).fit(X, Y)
    assert len(set(model.kernel_names_)) == len(model.kernel_weights_) == 4


@pytest.mark.parametrize("algorithm", ["lp", "gmkl", "mark"])
def test_a_far_origin_changes_nothing(algorithm):
    near, far = (MKLClassifier(algorithm, tol=1e-8).fit(X + offset, Y) for offset in (0, 1e7))
    assert np.mean(near.predict(TARGET) == far.predict(TARGET + 1e7)) >= 0.9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("algorithm", ["lp", "pairwise"])
@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_unit_of_measurement_changes_nothing(unit, algorithm):
    rows, y = blobs(500, distance=0.5)
    usual, odd = (MKLClassifier(algorithm).fit(rows * factor, y) for factor in (1, unit))
    assert_allclose(odd.decision_function(X * unit), usual.decision_function(X), atol=0.02)


@pytest.mark.parametrize("algorithm", ["lp", "easy_mkl", "bayesian", "mark", "s3mkl"])
def test_class_weights_move_the_decision(algorithm):
    plain, tilted = (
        MKLClassifier(algorithm, C=0.1, class_weight=weights, **QUICK).fit(
            *blobs(100, distance=0.6)
        )
        for weights in (None, {1: 10})
    )
    assert tilted.predict(TARGET).sum() > plain.predict(TARGET).sum() + 3


def test_stored_distances_give_the_same_model():
    rows, y = blobs(300)
    wide = np.hstack([rows, np.zeros((300, 300))])
    computed, stored = (MKLClassifier(gamma=0.1).fit(A, y) for A in (rows, wide))
    assert_allclose(stored.kernel_weights_, computed.kernel_weights_, atol=1e-3)
    assert_allclose(stored.decision_function(wide), computed.decision_function(rows), atol=1e-2)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"algorithm": "magic"}, "algorithm: Input should be 'mean'"),
        ({"algorithm": "mark", "adapt": True}, "'mark' fits none"),
        ({"kernels": [{"columns": ["nope"]}]}, "lacks the columns 'nope'"),
        ({"kernels": [{"columns": [4]}]}, "positions run from 0 to 3"),
        ({"kernels": [{"kernel": "linear", "widths": [1, 2]}]}, "widths is for"),
        ({"kernels": [{}] * 129}, "at most 128 kernels"),
        ({"algorithm": "pairwise", "pair": ([0], [1, 2])}, "same number of columns"),
        ({"algorithm": "pairwise", "pair": ([0, 1], [1, 2])}, "a column twice"),
    ],
)
def test_bad_parameters_name_their_cause(params, message):
    with pytest.raises(InvalidInput, match=message):
        MKLClassifier(**params).fit(X, Y)


@pytest.mark.parametrize(
    ("params", "rows", "message"),
    [
        ({"algorithm": "bayesian"}, 2001, "at most 2,000 source rows.*'lp'"),
        ({"algorithm": "bayesian", "kernels": [{}] * 128}, 1025, "at most 1,024"),
        ({}, 100_001, "at most 100,000 source rows.*'svm_mmd'"),
    ],
)
def test_too_many_rows_are_refused_before_training(params, rows, message):
    method = METHODS["mkl"]
    params = method.params.checked(params)
    params.check_rows(rows - 1)
    with pytest.raises(InvalidInput, match=message):
        params.check_rows(rows)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"kernels": [{"columns": ["d"]}]}, "lacks the columns 'd'"),
        ({"algorithm": "pairwise"}, "3 columns"),
    ],
)
def test_columns_are_checked_before_training(params, message):
    with pytest.raises(InvalidInput, match=message):
        MKLParams.checked(params).check_columns([Column(name, "number") for name in "abc"])


def test_a_file_whose_kernel_names_a_missing_column_is_refused():
    file, damaged = io.BytesIO(), io.BytesIO()
    save(exact("mean").fit(X, Y), file)
    with zipfile.ZipFile(file) as archive, zipfile.ZipFile(damaged, "w") as copy:
        manifest = json.loads(archive.read("manifest.json"))
        manifest["model"]["scorer"]["terms"][-1]["kernel"]["kernels"][2]["columns"] = [[0, 10**12]]
        for name in archive.namelist():
            copy.writestr(name, json.dumps(manifest) if "json" in name else archive.read(name))
    with pytest.raises(InvalidInput, match="columns do not fit"):
        load(damaged)


def test_the_parameters_load_no_solver():
    code = (
        "import sys, kernelshift.methods.mkl.params; print({'numba', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


class TestPrecomputed:
    pooled = np.vstack([X, TARGET])
    train, new = matrices(pooled, pooled), matrices(TARGET, pooled)

    @pytest.mark.parametrize(
        "algorithm", ["product", "centered_alignment", "lp", "easy_mkl", "dtmkl"]
    )
    def test_matrices_give_the_model_of_their_kernels(self, algorithm):
        expected = exact(algorithm, adapt=True).fit(X, Y, X_target=TARGET)
        model = exact(algorithm, kernels=None, kernel="precomputed", adapt=True).fit(self.train, Y)
        assert_allclose(model.kernel_weights_, expected.kernel_weights_, atol=1e-6)
        assert_allclose(
            model.decision_function(self.new), expected.decision_function(TARGET), atol=1e-5
        )

    @pytest.mark.parametrize("algorithm", WEIGHING)
    def test_every_learner_takes_them(self, algorithm):
        model = MKLClassifier(algorithm, kernel="precomputed", threshold=0.4, **QUICK)
        predicted = model.fit(list(self.train), Y).predict(self.new)
        assert np.mean(predicted == Y_TARGET) > 0.75
        assert_array_equal(predicted, model.predict_proba(self.new)[:, 1] >= 0.4)

    def test_a_float32_copy_of_larger_matrices_gives_the_same_model(self):
        rows, y = blobs(300)
        model = MKLClassifier(kernel="precomputed").fit(matrices(rows, rows), y)
        expected = exact("lp").fit(rows, y).decision_function(TARGET)
        assert_allclose(model.decision_function(matrices(TARGET, rows)), expected, atol=0.01)

    def test_misuse_names_its_cause(self):
        model = MKLClassifier(kernel="precomputed").fit(self.train, Y)
        with pytest.raises(InvalidInput, match="cannot be saved or served"):
            save(model, io.BytesIO())
        with pytest.raises(InvalidInput, match="3 matrices of 110 columns, not 2 of 110"):
            model.predict(self.new[:2])
        with pytest.raises(InvalidInput, match="must be square"):
            model.fit(self.new, Y)
        with pytest.raises(InvalidInput, match="positive semidefinite"):
            model.fit(1 - self.train, Y)
        with pytest.raises(InvalidInput, match="kernel: Input should be"):
            METHODS["mkl"].params.checked({"kernel": "precomputed"})
