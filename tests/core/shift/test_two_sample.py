import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import binom, norm

from benchmarks.shift_false_alarms import CASES as NULL_CASES
from kernelshift import InvalidInput, mmd_test
from kernelshift.shift import mmd_matrix, pooled
from kernelshift.shift.pictures import histograms, projection
from kernelshift.shift.samples import Samples
from kernelshift.shift.two_sample import Comparison, ShiftOptions
from tests.core.shift.test_permutations import unbiased_mmd2


def normal(rows=200, columns=5, seed=0):
    return np.random.default_rng(seed).normal(size=(2, rows, columns))


def shifted_names(result):
    return [column.name for column in result.features if column.shifted]


def records(rows, seed, *, colours=(0.5, 0.3, 0.2), words="good fine okay bad", gaps=0.05, day=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "Order ID": [f"o-{seed}-{i:05}" for i in range(rows)],
            "length": np.where(rng.random(rows) < gaps, np.nan, rng.normal(50, 5, rows)),
            "colour": rng.choice(["red", "green", "blue"], rows, p=colours),
            "note": [
                " ".join(["the parcel was", *rng.choice(words.split(), 3), f"said user{i}"])
                for i in rng.integers(400, size=rows)
            ],
            "sent": pd.Timestamp("2026-01-01") + pd.to_timedelta(day + rng.random(rows) * 90, "D"),
        }
    )


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize(
    ("kernel", "gamma", "metric"),
    [("rbf", 0.1, "sqeuclidean"), ("rbf", 1e-8, "sqeuclidean"), ("laplace", 0.1, "cityblock")],
)
def test_one_kernel_gives_the_textbook_estimate(kernel, gamma, metric, offset):
    X, Y = normal() + offset
    Z = np.vstack([X, Y[:90] + 0.5])

    result = mmd_test(Z[:200], Z[200:], kernel=kernel, gamma=gamma)

    expected = unbiased_mmd2(np.exp(-gamma * cdist(Z, Z, metric)), np.arange(290) < 200)
    assert_allclose(result.mmd2, expected, rtol=1e-4)
    assert (result.test, result.rows_used, result.p_value) == (kernel, 290, 0.001)


def test_the_linear_kernel_measures_the_distance_between_the_means():
    X, Y = normal()
    Y += 1

    bias = sum(Z.var(axis=0, ddof=1).sum() / len(Z) for Z in (X, Y))

    squared_distance = np.sum((X.mean(axis=0) - Y.mean(axis=0)) ** 2)
    assert_allclose(mmd_test(X, Y, kernel="linear").mmd2 + bias, squared_distance, rtol=1e-5)


@given(st.integers(0, 1000))
def test_units_and_monotone_recodings_change_nothing(seed):
    X, Y = normal(30, 3, seed)

    def recoded(Z):
        return np.column_stack([Z[:, 0] * 1e-9, Z[:, 1] * 1e3 + 1e9, np.exp(3 * Z[:, 2])])

    options = {"features": True, "permutations": 49}
    assert mmd_test(recoded(X), recoded(Y), **options) == mmd_test(X, Y, **options)


def test_the_seed_decides():
    X, Y = normal(50)
    assert mmd_test(X, Y, random_state=1) == mmd_test(X, Y, random_state=1)
    assert mmd_test(X, Y, random_state=1) != mmd_test(X, Y, random_state=2)


@pytest.mark.parametrize("case", NULL_CASES)
def test_false_alarms_are_as_rare_as_alpha_says(case):
    rng = np.random.default_rng(0)
    results = [
        mmd_test(*NULL_CASES[case](rng, 40), alpha=0.2, permutations=19, features=True)
        for _ in range(60)
    ]

    most = binom.ppf(0.999, 60, 0.2)
    assert sum(result.shifted for result in results) <= most
    assert sum(bool(shifted_names(result)) for result in results) <= most


@pytest.mark.parametrize("kernel", [None, "rbf", "linear"])
def test_constant_data_has_not_shifted(kernel):
    result = mmd_test(np.full((30, 2), 0.1), np.full((20, 2), 0.1), kernel=kernel, features=True)

    assert (result.p_value, result.separability) == (1, 0.5)
    assert [column.p_value for column in result.features] == [1, 1]


def test_two_rows_against_two_prove_nothing():
    assert mmd_test([[0], [1]], [[100], [101]]).p_value > 0.25


@pytest.mark.parametrize(
    ("change", "columns"),
    [
        (lambda Y: Y + 0.6 * (np.arange(100) == 17), ["x17"]),
        (lambda Y: Y * np.where(np.arange(100) == 3, 1.7, 1), ["x3"]),
        (lambda Y: np.column_stack([np.sign(Y[:, 0]) + Y[:, 0] / 99, Y[:, 1:]]), ["x0"]),
        (lambda Y: np.column_stack([0.6 * Y[:, 0] + 0.8 * Y[:, 1], Y[:, 1:]]), []),
    ],
    ids=["mean", "variance", "shape", "correlation"],
)
def test_a_change_in_one_of_100_columns_is_found_and_named(change, columns):
    X, Y = normal(250, 100)

    result = mmd_test(X, change(Y), features=True, alpha=0.01, permutations=299)

    assert result.shifted
    assert shifted_names(result) == columns
    assert [c.p_value for c in result.features] == sorted(c.p_value for c in result.features)


def test_copies_count_once_but_a_dead_sensors_rows_count():
    X, Y = (np.repeat(Z, 3, axis=0) for Z in normal(100))
    assert (mmd_test(X, Y).rows_used, mmd_test(X, Y).copies_ignored) == (200, 400)

    X, Y = normal(100)
    assert mmd_test(np.vstack([X, X[:5]]), Y).copies_ignored == 5
    assert mmd_test(np.vstack([X, X]), Y, kernel="rbf").rows_used == 300

    X, Y = normal(150)
    Y[:45] = 0
    assert mmd_test(X, Y).shifted
    assert mmd_test(np.repeat(X, 2, axis=0), np.repeat(Y, 2, axis=0)).shifted
    assert mmd_test(np.zeros(20), np.ones(20)).p_value == 0.001


@pytest.mark.parametrize("distance", [0, 0.5, 2, 8])
def test_separability_is_close_to_the_best_possible_auc(distance):
    X, Y = normal(1000, 2)
    Y[:, 0] += distance

    result = mmd_test(X, Y, permutations=19)

    assert result.separability == pytest.approx(norm.cdf(distance / np.sqrt(2)), abs=0.04)


@pytest.mark.parametrize("kernel", [None, "rbf"])
@pytest.mark.parametrize(
    ("rows", "columns", "paired"), [(150, 60, 150), (400, 200, 400), (600, 80, 150)]
)
def test_rows_that_pair_up_are_as_separable_as_independent_ones(kernel, rows, columns, paired):
    X, Y = normal(rows, columns)
    twins, shift = np.vstack([X[:paired], Y[paired:]]), 1.2 * (np.arange(columns) == 0)

    independent, result = (mmd_test(X, Z + shift, kernel=kernel) for Z in (Y, twins))

    assert independent.separability - 0.05 < result.separability < norm.cdf(1.2 / np.sqrt(2)) + 0.04
    assert mmd_test(X, X, kernel=kernel).separability == 0.5


def test_extreme_rows_are_those_of_the_new_and_the_lost_cluster():
    X, Y = normal()
    X[10:30, 0] -= 6
    Y[50:70, 1] += 6
    X[10:30, 2] -= 6
    Y[50:70, 3] += 6

    result = mmd_test(X, Y, extreme_rows=5)

    assert {row.row for row in result.over_represented} < set(range(50, 70))
    assert {row.row for row in result.under_represented} < set(range(10, 30))


def test_many_rows_take_the_linear_test_which_uses_them_all():
    X, Y = normal(30_000, 2)
    Y[:, 1] += 0.05

    result = mmd_test(X, Y, features=True, permutations=99, alpha=0.01)

    assert (result.test, result.rows_used, result.shifted) == ("fused_blocks", 60_000, True)
    assert shifted_names(result) == ["x1"]
    assert result.separability < 0.55


def test_past_the_limit_of_values_a_share_of_the_rows_is_used(monkeypatch):
    monkeypatch.setattr(pooled, "MAX_CELLS", 1000)
    X, Y = normal(300)
    assert mmd_test(X, Y[:20]).rows_used == mmd_test(X, Y).rows_used == 200


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({}, None),
        ({"colours": (0.2, 0.3, 0.5)}, "colour"),
        ({"words": "good fine okay broken"}, "note"),
        ({"gaps": 0.3}, "length"),
        ({"day": 30}, "sent"),
    ],
)
def test_each_column_of_a_table_is_one_entry(change, name):
    a, b = records(200, 1), records(200, 2, **change)

    result = mmd_test(a, b[b.columns[::-1]].rename(columns=str.upper), features=True, alpha=0.01)

    assert {column.name for column in result.features} == {"length", "colour", "note", "sent"}
    assert shifted_names(result) == ([name] if name else [])
    assert result.shifted == bool(name)
    assert not mmd_test(a, b, ignore=[name or "sent"], alpha=0.01, permutations=199).shifted


def test_a_column_that_only_tells_the_samples_apart_is_reported():
    result = mmd_test(
        records(50, 1).assign(site="A"), records(50, 2).assign(site="B"), features=True
    )
    assert shifted_names(result) == ["site"]


def test_a_column_in_one_sample_only_is_refused_unless_ignored():
    a, b = ([{"v": value} for value in Z[:, 0]] for Z in normal(20))
    wider = [row | {"extra": "x"} for row in b]

    for samples in ((a, wider), (wider, a)):
        with pytest.raises(InvalidInput, match="extra"):
            mmd_test(*samples)
        assert not mmd_test(*samples, ignore=["extra"]).shifted


def test_sparse_rows_give_the_dense_result():
    X, Y = np.maximum(normal(80), 0)
    assert mmd_test(sparse.csr_matrix(X), Y, features=True) == mmd_test(X, Y, features=True)


def test_a_shift_among_rarely_filled_sparse_columns_is_found():
    rng = np.random.default_rng(0)

    def rows(first, count=300):
        columns = first + rng.integers(30_000, size=count * 100)
        cells = (np.ones(count * 100), (np.arange(count * 100) // 100, columns))
        return sparse.csr_array(cells, shape=(count, 200_000))

    assert mmd_test(rows(0), rows(15_000), permutations=99, alpha=0.01).shifted
    assert not mmd_test(rows(0), rows(0), permutations=99, alpha=0.01).shifted


@pytest.mark.parametrize(
    ("Y", "options", "cause"),
    [
        (np.ones((9, 3)), {}, r"same columns.*\[2, 3\]"),
        (np.ones((1, 2)), {}, "at least 2 rows"),
        (np.ones((0, 2)), {}, "matrix with rows"),
        (np.ones((3, 2, 2)), {}, "matrix with rows"),
        ([[1, 2], [3]], {}, "Row 2"),
        (np.array([[1, 2], [np.inf, 4]]), {}, "x0"),
        (np.ones((9, 2)), {"permutations": 9}, "at least 19"),
        (np.ones((9, 2)), {"alpha": 1.5}, "alpha"),
        (np.ones((9, 2)), {"kernel": "cosine"}, "kernel"),
        (np.ones((9, 2)), {"ignore": ["z"]}, "'z'"),
        (np.full((9, 2), 1e30), {"kernel": "poly", "gamma": 1e200}, "too large"),
    ],
)
def test_bad_input_is_refused_with_its_cause(Y, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        mmd_test(normal(9, 2)[0], Y, **options)


def test_the_callers_arrays_are_left_alone():
    X, Y = normal(20, 1)
    before = X.copy()
    mmd_test(X, Y, features=True)
    assert (before == X).all()


def test_the_matrix_orders_samples_by_distance_whatever_the_units():
    rng = np.random.default_rng(0)
    samples = [rng.normal([shift, 0], size=(150, 2)) * [1e-6, 1e6] for shift in (0, 0, 1, 3)]

    M = mmd_matrix(samples)

    assert_allclose(M, M.T)
    assert not M.diagonal().any()
    assert abs(M[0, 1]) < 0.01 < M[0, 2] < M[0, 3]


def test_the_projection_separates_only_samples_that_differ():
    def gap(shift):
        X, Y = normal(300, 30)
        Y[:, 0] += shift
        test = Comparison(Samples.of(X, Y), ShiftOptions(permutations=19), 0)
        points = projection(test.kernels, test.in_x)
        assert np.shape(points.a) == np.shape(points.b) == (300, 2)
        return np.mean(points.b, axis=0)[0] - np.mean(points.a, axis=0)[0]

    assert abs(gap(0)) < 0.3
    assert gap(3) > 1.3


def test_histograms_are_in_the_users_terms():
    a, b = records(300, 1), records(200, 2, words="good broken", colours=(1, 0, 0))

    length, colour, note, sent = histograms(Samples.of(a, b), ["length", "colour", "note", "sent"])

    clipped = a.length.dropna().clip(length.edges[0], length.edges[-1])
    assert_allclose(length.a, np.histogram(clipped, length.edges)[0] / 300, atol=0.004)
    assert_allclose(length.missing, [a.length.isna().mean(), b.length.isna().mean()])
    assert dict(zip(colour.labels, colour.b, strict=True)) == {"red": 1, "green": 0, "blue": 0}
    assert (note.labels[0], note.a[0]) == ("broken", 0)
    assert sent.labels[0].startswith("2026-01-0")


def test_a_histogram_spells_categories_as_most_rows_do():
    a, b = {"city": ["New York", "new york ", "New York", "Köln"]}, {"city": ["Köln", "KÖLN", "US"]}

    (city,) = histograms(Samples.of(a, b), ["city"])

    assert dict(zip(city.labels, city.a, strict=True)) == {"New York": 0.75, "Köln": 0.25, "US": 0}


def test_nothing_is_compiled():
    script = (
        "import sys, numpy, kernelshift as k; X = numpy.eye(30); k.mmd_test(X, X, features=True);"
        "k.DriftMonitor(X, 5, 100).observe(X); assert not {'numba', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
