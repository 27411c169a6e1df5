"""Shift tests, what explains them, and monitors."""

import copy
import statistics
import time
import timeit
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from benchmarks import shift_peers
from benchmarks.shift_run_length import autoregressive
from benchmarks.wide.harness import Table, command, measure, service
from kernelshift import DriftMonitor, mmd_test
from kernelshift.evaluate.impact import model_impact
from kernelshift.shift import mmd_matrix, pictures, witness
from kernelshift.shift.pooled import Pooled
from kernelshift.shift.proportions import em_proportions
from kernelshift.shift.samples import Samples
from kernelshift.shift.two_sample import Comparison, ShiftOptions
from kernelshift.tables import as_table
from kernelshift.training import train
from tests.server.models import register

timed = partial(measure, budget=0.1)


def numbers(rows, columns, seed):
    """Odd seeds move the first column, the further the more columns there are."""
    X = np.random.default_rng(seed).normal(size=(rows, columns))
    X[:, 0] += seed % 2 * (0.4 + columns / 10_000)
    return X


def counts(rows, seed, columns=50_000, filled=60):
    rng = np.random.default_rng(seed)
    words = (columns ** rng.random(rows * filled)).astype(np.int32) - 1 + seed % 2
    cells = (np.ones(len(words)), (np.arange(len(words), dtype=np.int32) // filled, words))
    return sparse.csr_array(cells, shape=(rows, columns))


def mixed(rows, seed):
    rng = np.random.default_rng(seed)
    words = (3000 ** rng.random((rows, 12))).astype(int)
    return (
        pd.DataFrame(numbers(rows, 6, seed))
        .add_prefix("x")
        .assign(
            plan=rng.choice(["Free", "Team", "Pro"], rows),
            city=[f"City {i}" for i in rng.integers(40, size=rows)],
            day=pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(300, size=rows), "D"),
            note=[" ".join(f"w{word}" for word in row) for row in words],
        )
    )


def ordered(rows, seed):
    return autoregressive(50)(np.random.default_rng(seed), rows)


def draw(rows, columns, seed):
    """`columns` is a count, "sparse", "mixed" or "ordered"."""
    kinds = {"sparse": counts, "mixed": mixed, "ordered": ordered}
    return kinds[columns](rows, seed) if columns in kinds else numbers(rows, columns, seed)


def pair(rows, columns):
    return [draw(rows, columns, seed) for seed in (0, 1)]


def shape(rows, columns):
    return f"{rows:,} {columns}" if isinstance(columns, str) else f"{rows:,} x {columns:,}"


def beside(ours, peer_seconds, tenth=None):
    return {
        "Library, s": ours.seconds,
        "Peer, s": peer_seconds,
        "Ratio": peer_seconds / ours.seconds,
        "MiB": round(ours.mib),
        "Growth": ours.seconds / timed(tenth).seconds if tenth else "",
    }


def post(server, path, **body):
    return server.http.post(f"/v1/{path}", json=body).raise_for_status().json()


def stored(server, X, name="sample"):
    """Upload X as Parquet or svmlight. The file stays in the server's scratch folder."""
    from sklearn.datasets import dump_svmlight_file

    for earlier in server.folder.glob(f"{name}.*"):
        earlier.unlink()
    path = server.folder / f"{name}.{'svm' if sparse.issparse(X) else 'parquet'}"
    if sparse.issparse(X):
        dump_svmlight_file(X, np.zeros(X.shape[0]), str(path))
    else:
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
        frame.to_parquet(path, compression=None, use_dictionary=False)
    reply = server.http.post("/v1/datasets", content=path.read_bytes(), params={"name": path.name})
    return {"dataset": reply.raise_for_status().json()["id"]}


TEST_INPUTS = [
    (200, 2),
    (200, 5000),
    (2000, 50),
    (2000, 1000),
    (100_000, 20),
    (2000, "sparse"),
    (3000, "mixed"),
]


def test_rows(wanted):
    """Two samples of that many rows each, with a small shift, and 999 permutations. `sparse` is
    50,000 columns of word counts; `mixed` has numbers, categories, a date and a text. The peer is a
    [baseline](../../benchmarks/shift_baselines.py) far faster than any package: scikit-learn's
    `rbf_kernel` in float32, all permutations as one product, and the same folds as ours. Beside the
    default test it adds scipy's Kolmogorov-Smirnov test of each column, and still does less: one
    kernel, and no effect size. HTTP compares stored datasets; the CLI starts, uploads two files and
    compares them. Growth is the time over that for a tenth of the rows.
    """
    from benchmarks import shift_baselines as baseline

    def peer_test(X, Y, folds, features):
        Z = baseline.pooled(X, Y)
        return baseline.mmd_test(Z, X.shape[0], folds), features and baseline.column_tests(Z)

    with service() as server:
        for rows, columns in TEST_INPUTS:
            if not wanted(name := shape(rows, columns)):
                continue
            (X, Y), tenth = pair(rows, columns), pair(rows // 10, columns)
            folds = Pooled(
                Samples.of(X, Y), 1, np.random.default_rng(0), as_given=True
            ).splits.folds
            a, b = stored(server, X, "a"), stored(server, Y, "b")
            for kernel in (None, "rbf"):
                options = {"kernel": kernel, "features": not kernel}
                ours = timed(partial(mmd_test, X, Y, **options))
                peer = timed(partial(peer_test, X, Y, folds, not kernel))
                http = timed(partial(post, server, "mmd", a=a, b=b, **options), server=server)
                assert http.result["rows_used"] == ours.result.rows_used > 1.99 * rows
                if not kernel:
                    assert {ours.result.shifted, http.result["shifted"]} == {True}
                    cli = timed(
                        partial(command, server, "mmd", *sorted(server.folder.glob("[ab].*")))
                    ).seconds
                elif columns != "mixed":  # Each side has its own random bandwidth and folds.
                    assert np.isclose(ours.result.mmd2, peer.result[0][0], rtol=0.2, atol=2e-5)
                yield {
                    "Rows": name,
                    "Test": "one kernel" if kernel else "default, with columns",
                    **beside(ours, peer.seconds, partial(mmd_test, *tenth, **options)),
                    "HTTP, s": http.seconds,
                    "HTTP ratio": peer.seconds / http.seconds,
                    "CLI, s": "" if kernel else cli,
                }
    if wanted(name := shape(1_000_000, 20)):
        X, Y = pair(1_000_000, 20)
        ours = timed(partial(mmd_test, X, Y, features=True))
        tenth = timed(partial(mmd_test, X[:100_000], Y[:100_000], features=True))
        yield {
            "Rows": name,
            "Test": "default, with columns",
            "Library, s": ours.seconds,
            "MiB": round(ours.mib),
            "Growth": ours.seconds / tenth.seconds,
        }


PACKAGES = {
    "evidently": (shift_peers.evidently_seconds, [(200, 10), (2000, 50), (100_000, 20)]),
    "alibi": (shift_peers.alibi_seconds, [(200, 10), (2000, 50)]),
    "frouros": (shift_peers.frouros_seconds, [(200, 10), (2000, 50)]),
}


def package_rows(wanted):
    """The default test with columns, and 999 permutations, beside other packages, each in its own
    environment. One column has moved. A time is the median of three runs after a warm-up. The work
    differs. Evidently's `DataDriftPreset` tests each column alone, with no test of whole rows and
    no correction for their number, and also prepares a chart of each; it is not rendered.
    alibi-detect and frouros run their MMD test with one kernel, and a Kolmogorov-Smirnov test of
    each column. They take 100 permutations (alibi-detect's default) and 20 (the fewest that can
    reach 0.05), and their time grows with that number. Both need all pairs of rows, so they are not
    run on 100,000.
    """
    runs = 3
    for peer, (function, shapes) in PACKAGES.items():
        for rows, columns in shapes:
            if not wanted(f"{peer}, {shape(rows, columns)}"):
                continue
            X, Y = pair(rows, columns)
            test = partial(mmd_test, X, Y, features=True)
            result = test()
            ours = statistics.median(timeit.repeat(test, number=1, repeat=runs))
            seconds, verdict = shift_peers.call(peer, function, X, Y, runs)
            shifted = sum(column.shifted for column in result.features)
            yield {
                "Peer": peer,
                "Rows": shape(rows, columns),
                "Library, s": ours,
                "Peer, s": seconds,
                "Ratio": seconds / ours,
                "We find": f"p = {result.p_value:.2g}; columns: {shifted}",
                "Peer finds": verdict,
            }


def parts_of_a_test(X, Y):
    """Our call for each part, on a test that is set up."""
    samples = Samples.of(X, Y)
    test = Comparison(samples, ShiftOptions(), 0)
    names = [samples.columns.name(i) for i in range(min(6, len(samples.columns.widths)))]

    def columns():
        pooled = copy.copy(test.pooled)
        del pooled.column_tests
        return pooled.column_tests.shifts(0.05)

    return {
        "per-column tests": columns,
        "separability": partial(witness.separability, test.kernels, test.in_x),
        "witness rows": partial(witness.witness, test.kernels, test.in_x),
        "projection": partial(pictures.projection, test.kernels, test.in_x),
        "histograms": partial(pictures.histograms, samples, names),
        "pairwise": partial(mmd_matrix, [X, Y, X, Y]),
    }


def part_rows(wanted):
    """What explains a shift, each part timed alone on the inputs above. The peers are scipy's
    `ks_2samp`, scikit-learn's `rbf_kernel`, `roc_auc_score`, `KernelPCA` and `SVC`, numpy's
    `histogram`, and EM as its paper writes it, each on as many rows as we use. They take one kernel
    where our separability and the test of `impact` take up to four, and they rank no values.
    `pairwise` compares four samples, and `impact` is against a model of 2,000 rows. Over HTTP, the
    first five parts come in one request, with the test.
    """
    with service() as server:
        for rows, columns in [
            (200, 2),
            (2000, 1000),
            (100_000, 20),
            (2000, "sparse"),
            (3000, "mixed"),
        ]:
            yield from explanations(server, rows, columns, wanted)
        for rows, columns in [(200, 2), (100_000, 20)]:
            if wanted(name := f"impact, {shape(rows, columns)}"):
                yield {"Part": name} | impact(server, rows, columns)
    for rows, classes in [(200, 2), (100_000, 10), (10_000, 100)]:
        if wanted(name := f"class proportions, {rows:,} rows, {classes} classes"):
            yield {"Part": name} | proportions(rows, classes)


def explanations(server, rows, columns, wanted):
    from benchmarks import shift_baselines as baseline

    peers = {
        "per-column tests": lambda: baseline.column_tests(Z),
        "separability": lambda: baseline.separability(Z),
        "witness rows": lambda: baseline.witness(Z, Z),
        "projection": lambda: baseline.projection(Z),
        "histograms": lambda: baseline.histograms(Z, 6),
        "pairwise": lambda: baseline.mmd_matrix([X, Y, X, Y]),
    }
    if not (names := [part for part in peers if wanted(f"{part}, {shape(rows, columns)}")]):
        return
    X, Y = pair(rows, columns)
    Z, a, b = baseline.pooled(X, Y), stored(server, X), stored(server, Y)
    tenth = pair(rows // 10, columns)
    parts, small_parts = parts_of_a_test(X, Y), parts_of_a_test(*tenth)
    details = {"extreme_rows": 10, "projection": True, "histograms": 6}
    test = timed(partial(post, server, "mmd", a=a, b=b, **details))
    matrix = timed(partial(post, server, "mmd/matrix", samples=[a, b, a, b]))
    for part in names:
        yield {
            "Part": f"{part}, {shape(rows, columns)}",
            **beside(timed(parts[part]), timed(peers[part]).seconds, small_parts[part]),
            "HTTP, s": (matrix if part == "pairwise" else test).seconds,
        }


def impact(server, rows, columns):
    from sklearn.svm import SVC

    from benchmarks import shift_baselines as baseline

    source, X = numbers(2000, columns, 0), numbers(rows, columns, 1)
    y = source[:, 0] + numbers(2000, 1, 2)[:, 0] > 0
    model, svc = train("svm", {}, [as_table(source, labels=y)], None), SVC().fit(source, y)
    register(server.http, f"m{columns}", model)
    ours = partial(model_impact, model, None, shifted=True, alpha=0.05, seed=0)
    peer = timed(partial(baseline.impact, svc, svc.decision_function(source), X))
    request = partial(post, server, "mmd", a={"model": f"m{columns}"}, b=stored(server, X))
    row = beside(timed(partial(ours, X)), peer.seconds, partial(ours, X[: rows // 10]))
    return row | {"HTTP, s": timed(request).seconds}


def proportions(rows, classes):
    from benchmarks import shift_baselines as baseline

    rng, even = np.random.default_rng(0), np.full(classes, 1 / classes)
    y = rng.choice(classes, rows, p=rng.dirichlet(np.full(classes, 3)))
    probabilities = softmax(2 * rng.normal(2 * np.eye(classes)[y]), axis=1)
    ours, peer = (
        timed(partial(em, probabilities, even)) for em in (em_proportions, baseline.em_proportions)
    )
    assert np.allclose(ours.result, peer.result, atol=1e-4)
    return beside(ours, peer.seconds, partial(em_proportions, probabilities[: rows // 10], even))


MONITOR_INPUTS = [
    (200, 2, 20),
    (2000, 50, 50),
    (1000, "ordered", 50),
    (1000, 1000, 100),
    (2000, "sparse", 50),
    (2000, "mixed", 50),
]
RUN_LENGTH, STREAM_ROWS = 200, 1000


def monitor_rows(wanted):
    """A reference of that many rows, and an expected run length of 200. `ordered` is 50 columns
    with autocorrelation 0.8, which only we allow for. The peer is alibi-detect's `MMDDriftOnline`
    on PyTorch, which takes numbers only, one row a call; it calibrates on 500 simulated streams,
    fewer than it advises. An update's time is for 1,000 rows in all. Over HTTP every call commits
    the monitor's state, and 1,000 single rows are reckoned from 50.
    """
    inputs = {f"{shape(r, c)}, window {w}": (r, c, w) for r, c, w in MONITOR_INPUTS}
    inputs = {name: sizes for name, sizes in inputs.items() if wanted(name)}
    data = {name: (draw(r, c, 0), draw(STREAM_ROWS, c, 2), w) for name, (r, c, w) in inputs.items()}
    dense = {name: case for name, case in data.items() if isinstance(case[0], np.ndarray)}
    arguments = [RUN_LENGTH, *(value for case in dense.values() for value in case)]
    seconds = dense and shift_peers.call("alibi", shift_peers.alibi_monitor_seconds, *arguments)
    peers = dict(zip(dense, seconds, strict=True))
    with service() as server:
        for name, case in data.items():
            set_up, updates = peers.get(name, (None, None))
            for step, ours, http in monitor_steps(server, *case):
                peer = set_up if step == "set-up" else updates
                yield {
                    "Reference": name,
                    "Step": step,
                    "Library, s": ours.seconds,
                    "Peer, s": peer or "",
                    "Ratio": peer / ours.seconds if peer else "",
                    "MiB": round(ours.mib),
                    "HTTP, s": http,
                }


def monitor_steps(server, reference, stream, window):
    dataset = stored(server, reference)["dataset"]
    settings = {"window": window, "expected_run_length": RUN_LENGTH}
    ours, start = timed(partial(DriftMonitor, reference, **settings)), time.perf_counter()
    post(server, "monitors", name=dataset, dataset=dataset, **settings)
    yield "set-up", ours, time.perf_counter() - start

    monitor, sent = ours.result, as_json(stream)
    rows = sent if isinstance(stream, pd.DataFrame) else stream
    for size in (1, STREAM_ROWS):
        calls = [rows[i : i + size] for i in range(0, STREAM_ROWS, size)]
        requests = [sent[i : i + size] for i in range(0, STREAM_ROWS, size)][:50]

        def observe(calls=calls):
            for call in calls:
                monitor.observe(call)

        def send(requests=requests):
            for request in requests:
                post(server, f"monitors/{dataset}/observe", rows=request)

        # An alarm stands after the first round, so the best round has none to explain.
        http = measure(send, budget=0.2).seconds * len(calls) / len(requests)
        yield f"{size:,} a call", measure(observe, budget=0.3), http


def as_json(X):
    if isinstance(X, pd.DataFrame):
        return X.astype({"day": str}).to_dict("records")
    if sparse.issparse(X):
        return [dict(zip(map(str, row.indices), row.data, strict=True)) for row in X]
    return X.tolist()


TABLES = {
    "shift_tests": Table("Shift tests", test_rows),
    "shift_packages": Table("Shift tests beside other packages", package_rows),
    "shift_parts": Table("Explaining a shift", part_rows),
    "monitors": Table("Monitors", monitor_rows),
}
