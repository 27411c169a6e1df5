from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

from benchmarks.shift_run_length import autoregressive, independent, measure
from kernelshift import DriftMonitor, InvalidInput
from kernelshift.shift.monitoring.dependence import Stretches, is_ordered
from kernelshift.shift.monitoring.run_length import centred, simulated_window_sums
from tests.core.shift.test_permutations import unbiased_mmd2
from tests.core.shift.test_two_sample import records


def normal(rows, seed, columns=4):
    return np.random.default_rng(seed).normal(size=(rows, columns))


@cache
def calibrated():
    return DriftMonitor(normal(400, 0), 20, 5000)


@pytest.fixture
def monitor():
    return calibrated().resumed()


def test_the_statistic_is_the_unbiased_mmd_of_each_window(monitor):
    reference, stream = normal(400, 0), normal(70, 1) + 0.3

    observed = monitor.observe(stream)

    spread = reference.clip(*np.quantile(reference, [0.01, 0.99], axis=0)).std(axis=0)
    sigma = np.median(pdist(reference / spread))
    assert np.isnan(observed.mmd2[:19]).all()
    for end in (20, 21, 40, 41, 59, 70):
        Z = np.vstack([reference, stream[end - 20 : end]]) / spread
        K = np.exp(-cdist(Z, Z, "sqeuclidean") / (2 * sigma**2))
        assert_allclose(observed.mmd2[end - 1], unbiased_mmd2(K, np.arange(420) < 400), atol=1e-5)


def test_simulated_windows_are_windows_of_the_reference():
    Z = normal(23, 0)
    K = np.exp(-cdist(Z, Z, "sqeuclidean") / 8).astype(np.float32)

    sums = simulated_window_sums(K, 5, 11 * 23, np.random.default_rng(0))

    order = np.random.default_rng(0).permutation(23)
    for stride, start in [(1, 0), (3, 7), (11, 22)]:
        rows = order[stride * (start + 1 + np.arange(5)) % 23]
        assert_allclose(sums[stride - 1, start], centred(K)[np.ix_(rows, rows)].sum(), atol=1e-5)
        per_sum = 1 / (5 * 4) + 1 / (18 * 17) + 2 / (5 * 18)
        mmd2 = unbiased_mmd2(K, np.isin(np.arange(23), rows))
        assert_allclose(sums[stride - 1, start] * per_sum, mmd2, atol=1e-5)


@given(st.lists(st.integers(1, 149), max_size=6, unique=True))
def test_how_the_stream_is_cut_and_resumed_does_not_matter(cuts):
    stream = autoregressive(4)(np.random.default_rng(1), 150)
    stream[110:, 1] += 9
    whole = calibrated().resumed()
    expected = whole.observe(stream)

    memory, parts = calibrated().memory, []
    for piece in np.split(stream, sorted(cuts)):
        monitor = calibrated().resumed(memory)
        parts.append(monitor.observe(piece))
        memory = monitor.memory

    assert_allclose(np.concatenate([part.mmd2 for part in parts]), expected.mmd2, atol=1e-5)
    assert_allclose(np.concatenate([part.threshold for part in parts]), expected.threshold, 1e-3)
    assert next(part.alarm.row for part in parts if part.alarm) == whole.alarm.row > 110


@pytest.mark.parametrize("draw", [independent(4), autoregressive(4)], ids=["shuffled", "ordered"])
def test_single_rows_give_what_the_whole_stream_gives(draw):
    rng = np.random.default_rng(0)
    whole, stream = DriftMonitor(draw(rng, 300), 15, 500), draw(rng, 130)
    stream[50, 0], stream[100:] = 1e9, stream[100:] + 5
    single = whole.resumed()

    expected, parts = whole.observe(stream), [single.observe(row) for row in stream]

    assert_allclose([part.mmd2[0] for part in parts], expected.mmd2, atol=1e-5)
    assert_allclose([part.threshold[0] for part in parts], expected.threshold, atol=1e-4)
    assert (single.alarm.row, single.alarm.columns) == (whole.alarm.row, whole.alarm.columns)


def test_a_stretchs_mean_is_that_of_its_rows():
    Z = normal(103, 0)
    K = np.exp(-cdist(Z, Z, "sqeuclidean") / 8)

    starts = np.linspace(0, 103 - 20, 25).round().astype(int)

    expected = np.transpose([K[:, start : start + 20].mean(axis=1) for start in starts])
    assert_allclose(Stretches(K, 20).means(K), expected)


def test_independent_rows_never_pass_for_an_ordered_reference():
    def seems_ordered(Z):
        K = np.exp(-squareform(pdist(Z, "sqeuclidean")) / (4 * Z.shape[1]))
        return is_ordered(K, 10, centred(K).std() / (1 - K.mean()))

    assert not any(seems_ordered(normal(100, seed)) for seed in range(1000))
    assert seems_ordered(autoregressive(4)(np.random.default_rng(0), 100))


def test_one_row_may_come_in_any_flat_form():
    frame = records(120, 0)[["length", "colour"]]
    calibrated, row = DriftMonitor(frame, 10, 100), pd.Series({"colour": "red", "length": None})

    def memory(rows):
        monitor = calibrated.resumed()
        monitor.observe(rows)
        return monitor.memory.recent

    for form in (row, row.to_dict(), [None, "red"], (np.nan, "red"), pd.Series([None, "red"])):
        assert_array_equal(memory(form), memory(row.to_frame().T))


def test_an_alarm_names_the_column_and_stands_until_reset(monitor):
    assert monitor.observe(normal(200, 1)).alarm is None

    alarm = monitor.observe(normal(40, 2) + np.array([0, 0, 3, 0])).alarm

    assert 200 < alarm.row < 220
    assert abs(alarm.row - alarm.changed_rows - 200) <= 4
    assert [column.name for column in alarm.columns] == ["x2"]
    assert monitor.observe(normal(100, 3)).alarm is None
    assert (monitor.state, monitor.seen) == ("alarm", 340)
    monitor.reset()
    monitor.observe(np.zeros(4))
    assert (monitor.state, monitor.seen) == ("ok", 1)


@pytest.mark.parametrize(
    "stream",
    [
        np.zeros((40, 4)),
        np.full((40, 4), 1e30),
        normal(200, 1) * 0.3,
        autoregressive(4, 0.99)(np.random.default_rng(0), 40) + 20,
    ],
    ids=["stuck", "huge", "narrower", "slow and far"],
)
def test_faults_do_not_pass_for_dependence(monitor, stream):
    assert monitor.observe(stream).alarm


def test_a_constant_column_that_changes_raises_an_alarm():
    monitor = DriftMonitor(np.full((60, 1), 7.0), 10, 100)
    assert monitor.observe(np.full(500, 7.0)).alarm is None
    assert monitor.observe(np.full(10, 7.1)).alarm


def test_a_reference_sorted_by_class_still_sees_a_shift_of_a_mixed_stream():
    def rows(count, seed):
        return normal(count, seed) + 6 * np.eye(4)[np.arange(count) * 3 // count]

    monitor, rng = DriftMonitor(rows(600, 0), 30, 5000), np.random.default_rng(0)

    assert monitor.observe(rows(600, 1)).alarm is None
    monitor.reset()
    assert monitor.observe(rng.permutation(rows(600, 2))).alarm is None
    assert monitor.observe(rng.permutation(rows(90, 3)) + np.array([0, 0, 0, 1.5])).alarm


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"colours": (0, 0, 1)}, "colour"),
        ({"words": "lost broken"}, "note"),
        ({"gaps": 1}, "length"),
    ],
)
def test_tables_are_watched_by_column_but_not_by_date(change, name):
    monitor = DriftMonitor(records(400, 0), 40, 5000)

    assert monitor.observe(records(400, 1, day=500)).alarm is None
    assert monitor.observe(records(1, 2).astype({"sent": str}).iloc[0].to_dict()).alarm is None
    assert monitor.observe(records(80, 3, **change)).alarm.columns[0].name == name


def test_sparse_rows_are_watched():
    X = sparse.random_array(
        (700, 30_000), density=0.002, format="csr", rng=np.random.default_rng(0)
    )
    monitor = DriftMonitor(X[:300], 20, 2000)
    assert monitor.observe(X[300:]).alarm is None
    assert monitor.observe(X[[0] * 20]).alarm


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": 50}, "needs 150 reference rows"),
        ({"window": 2}, "from 5 to 500"),
        ({"window": 20, "expected_run_length": 30}, "twice the window"),
        ({"ignore": ["x0", "x1", "x2", "x3"]}, "No column is left"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, cause):
    with pytest.raises(InvalidInput, match=cause):
        DriftMonitor(normal(100, 0), **options)


def test_bad_rows_leave_the_monitor_as_it_was(monitor):
    with pytest.raises(InvalidInput, match="3 values"):
        monitor.observe(np.ones((30, 3)))
    assert monitor.seen == 0


@pytest.mark.slow
def test_the_run_length_is_as_asked_and_survives_autocorrelation():
    assert 0.8 < measure("independent, short", 40, 10)["run length / asked"] < 1.2
    assert 0.85 < measure("independent, small reference", 200, 4)["run length / asked"] < 1.15
    assert measure("autocorrelated stream, short", 8, 5)["run length / asked"] > 0.5


def test_a_gas_batch_in_file_order_is_quiet_and_the_next_is_not(domain):
    X, following = domain("gas_drift/batch01")[0], domain("gas_drift/batch02")[0]
    monitor = DriftMonitor(X[::2], expected_run_length=5000)

    assert monitor.observe(X[1::2]).alarm is None
    assert monitor.observe(following).alarm
    monitor.reset()
    assert monitor.observe(np.random.default_rng(0).permutation(following)[:150]).alarm


def test_new_sentences_of_the_same_site_are_quiet(shared_data):
    yelp, imdb = (
        pd.read_csv(shared_data / "sentences" / f"{site}.csv")[["text"]].sample(
            frac=1, random_state=0
        )
        for site in ("yelp", "imdb")
    )
    monitor = DriftMonitor(yelp[:500], 100, 5000)

    assert monitor.observe(yelp[500:]).alarm is None
    assert monitor.observe(imdb[:300]).alarm
